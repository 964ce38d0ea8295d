"""Export and import of the turns that the proxy recorded."""

import json

from support.agents import act, fork, steps

from .cases import on, on_wires
from .hosts import ASKS_ONCE, Program, Wire
from .reading import QUESTION, SHIPPED, exported, printed, results, said, the_turn
from .upstream import Raw

KEPT = ("kind", "name", "status", "parent_id", "input", "output", "usage", "proxied", "started_at", "ended_at")


def move(source, target):
    assert target.post("/api/v1/import", exported(source).encode())["turns"] == 1
    return target.turn(source.turns()[0]["id"])


def in_full(server, turn):
    return [[server.span(turn["id"], span["id"]).get(key) for key in KEPT] for span in turn["spans"]]


@on(Wire("responses", True), Wire("gemini", False))
def test_a_proxied_turn_arrives_whole_and_can_be_forked(proxy, server, serve, upstream):
    proxy.chat().ask(QUESTION)
    turn, other = the_turn(server), serve()
    moved = move(server, other)
    assert in_full(other, moved) == in_full(server, turn)
    assert (said(moved), moved["cost_usd"]) == (said(turn), turn["cost_usd"])

    forked = fork(other, steps(moved, "tool")[0], output="Lost")
    assert (forked["status"], "Lost" in upstream.requests[-1].results[0]) == ("ok", True)


def test_warnings_arrive_too(proxy, server, serve, upstream):
    upstream.raw(Raw([b"<html>"]))
    proxy.chat().add(QUESTION).open().read()
    warnings = the_turn(server)["warnings"]
    assert (move(server, serve())["warnings"], len(warnings)) == (warnings, 1)


@on_wires(Wire("anthropic", True))
def test_an_imported_turn_of_a_program_passes_as_an_offline_test(install, server, serve, upstream, wire):
    install()
    turn, other = server.send(QUESTION), serve()
    program = Program(other, wire, ASKS_ONCE)
    moved = move(server, other)
    assert (in_full(other, moved), program.ran) == (in_full(server, turn), [])

    program.save(moved)
    printed(program.test("--offline", "--agent", "program"), 0)
    assert len(upstream.exchanges) == 2


def test_a_turn_that_was_exported_while_paused_starts_no_program(install, server, serve, wire):
    install()
    server.send(QUESTION, step_mode=True)
    other = serve()
    program = Program(other, wire, ASKS_ONCE)
    [card] = steps(move(server, other), "tool")
    assert act(other, card, "decision", decision="approve").status_code == 409
    assert program.ran == []


def test_a_proxied_turn_survives_the_trip_through_otlp(proxy, server, serve):
    proxy.chat().ask(QUESTION)
    turn, other = the_turn(server), serve()
    other.post("/v1/traces", json.loads(exported(server, format="otlp")))
    moved = the_turn(other)
    assert (said(moved), moved["input_tokens"]) == (said(turn), 2000)
    assert results(other, moved) == [({"id": "123"}, SHIPPED)]
