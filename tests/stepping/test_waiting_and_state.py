"""A pause's schema and clock, state that two turns change, and a member with a role's name."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import call
from support.agents import act, decide, details, ends_turn, only, refusal, steps
from support.team import TEAM, plan

COUNTER = """
[triggers.count]
event = "visit"
agent = "helper"
[tools.count]
http = "{url}/count"
state = true
"""


def tighten_the_schema(server):
    server.config = server.config.replace('type = "string"', 'type = "string", maxLength = 3')
    server.restart()


def test_an_edit_is_checked_against_todays_schema(serve, model, tools):
    model.script(call("refund", id="12345"), "Done.")
    server = serve()
    paused = only(server, server.send("Go"), "tool")
    tighten_the_schema(server)

    turn = decide(server, paused, input={"id": "123"})
    assert (tools.runs, turn["error_count"]) == ([("refund", {"id": "123"})], 0)


def test_an_edit_that_only_fits_the_old_schema_is_refused(serve, model):
    model.script(call("refund", id="1"), "Done.")
    server = serve()
    paused = only(server, server.send("Go"), "tool")
    tighten_the_schema(server)

    assert "`id`" in refusal(act(server, paused, "decision", decision="approve", input={"id": "12345"}), 400)
    assert server.turn(paused["turn_id"])["status"] == "paused"


def test_a_tools_duration_leaves_out_the_persons_wait(serve, model):
    model.script(call("refund", id="1"), "Done.")
    server = serve()
    paused = only(server, server.send("Go"), "tool")
    time.sleep(1)  # The wait under test.
    began = time.monotonic()
    turn = decide(server, paused)
    since_deciding_ms = (time.monotonic() - began) * 1000

    pairs = server.get(f"/api/v1/turns/{turn['id']}/compare/{turn['id']}")["pairs"]
    [step] = [pair["steps"][0] for pair in pairs if pair["steps"][0]["kind"] == "tool"]
    assert step["duration_ms"] <= since_deciding_ms
    assert steps(turn, "tool")[0]["waited_ms"] >= 1000


def test_turns_that_change_one_key_at_once_add_up_or_report_a_conflict(serve, model, tools, database):
    def add_one(given):
        together.wait()
        return {"result": "Counted", "state": {"bot": {"visits": given["state"]["bot"].get("visits", 2) + 1}}}

    def visit(_=None):
        [turn] = server.post("/api/v1/triggers", {"type": "visit"}, wait=True)["turns"]
        return details(server, server.turn(turn["id"]), "state")

    tools.answers["count"] = add_one
    tools.socket.listen(32)
    model.respond(lambda request: "Done." if request.messages[-1]["role"] == "tool" else call("count"))
    server = serve(COUNTER.format(url=tools.url), uses=["count"])
    together = threading.Barrier(1)
    assert visit()[0]["output"] == {"visits": 3}

    together = threading.Barrier(10, timeout=20)
    with ThreadPoolExecutor(10) as pool:
        cards = [card for cards in pool.map(visit, range(10)) for card in cards]
    conflicts = [card for card in cards if card["status"] == "error" and "conflict" in card["error"].lower()]

    together = threading.Barrier(1)
    assert visit()[0]["input"]["visits"] + len(conflicts) == 13


def test_a_member_named_orchestrator_is_still_a_member(start_server, team, tools):
    team.first["mentalist"] = [plan().replace('"scorer"', '"orchestrator"')]
    config = TEAM.format(settings="").replace('"scorer"]', '"orchestrator"]').replace(".scorer]", ".orchestrator]")
    server = start_server(config + tools.table("lookup") + tools.table("refund"))
    stream = server.events(conversation="c1", members=False)
    turn = server.send("Go")

    assert (turn["status"], len(team.calls["scorer"])) == ("ok", 1)
    spans = [event.data for event in stream.until(ends_turn) if event.name == "span"]
    messages = [span for span in spans if (span["kind"], span["status"]) == ("message", "ok")]
    assert {span["output_preview"]["text"] for span in messages} == {"From the response_generator."}
