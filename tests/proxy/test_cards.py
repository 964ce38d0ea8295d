"""The steps of a turn, as the proxy infers them from requests and replies."""

import pytest

from support import Call
from support.agents import column, details, only, steps
from support.providers import ANSWER, LOOKUP, THOUGHT, Reply

from .cases import each_api, each_host, every_wire, on_postgres, only_run
from .programs.client import SYSTEM, receive, shipped, start
from .reading import QUESTION, SHIPPED, asks_for, cards, results, said, the_turn, turns


@every_wire
def test_a_tool_loop_is_one_turn_with_all_its_steps(proxy, server, wire):
    chat = proxy.chat()
    chat.ask(QUESTION)
    turn = the_turn(server, "ok")
    assert (turn["origin"], said(turn), turn["warnings"]) == ("live", (QUESTION, ANSWER), [])
    assert (turn["llm_calls"], turn["input_tokens"], turn["output_tokens"]) == (2, 2000, 100)
    assert turn["cost_usd"] > 0
    assert {(span["status"], span["proxied"]) for span in turn["spans"]} == {("ok", True)}

    root = only(server, turn, "handler")
    assert (root["input"], root["output"], only(server, turn, "message")["output"]) == (QUESTION, ANSWER, ANSWER)
    assert (column(steps(turn, "tool"), "name"), results(server, turn)) == (["lookup"], [({"id": "123"}, SHIPPED)])
    first, second = details(server, turn, "llm")
    assert (first["name"], first["usage"]["cached_tokens"]) == (chat.model, 400)
    assert column(first["input"]["messages"], "content") == [SYSTEM, QUESTION]
    assert [tool["function"]["name"] for tool in first["input"]["tools"]] == ["lookup", "refund"]
    assert second["input"]["messages"][-1]["role"] == "tool"
    if wire.api != "chat":
        assert [THOUGHT in str(span) for span in details(server, turn, "reasoning")] == [True, True]


@each_api
def test_a_card_runs_from_its_call_until_its_result(proxy, server, upstream):
    chat = proxy.chat()
    [call] = chat.say(QUESTION).calls
    assert cards(server, "running")[0]["input"] == {"id": "123"}
    assert not the_turn(server, "running")["final_text"]

    hold = upstream.hold_next()
    connection = start(*chat.add_results((call, SHIPPED)).request())
    assert cards(server, "ok")[0]["output"] == SHIPPED
    the_turn(server, "running")
    hold.release()
    assert chat.read(receive(connection)).text == the_turn(server, "ok")["final_text"]


@each_api
def test_results_of_parallel_calls_reach_their_own_cards_in_any_order(proxy, server, upstream):
    upstream.script(asks_for(*[Call("lookup", {"id": id}) for id in "123"]))
    chat = proxy.chat()
    calls = chat.say(QUESTION).calls
    cards(server, "running", 3)
    chat.add_results(*[(call, shipped(call)) for call in reversed(calls)]).call()
    assert [(given["id"], got["order"]) for given, got in results(server, the_turn(server))] == [(n, n) for n in "123"]


@pytest.mark.parametrize(("sent", "shown"), [("Shipped", "Shipped"), ("[1, 2]", [1, 2]), ("007", "007"), ("", "")])
def test_a_result_is_parsed_only_if_it_is_an_object_or_a_list(proxy, server, sent, shown):
    proxy.chat().ask(QUESTION, lambda _: sent)
    assert results(server, the_turn(server)) == [({"id": "123"}, shown)]


def test_a_result_that_claude_is_told_is_an_error_fails_its_card(proxy, server):
    chat = proxy.chat(api="anthropic")
    [call] = chat.say(QUESTION).calls
    chat.add_results((call, "No such order")).history[-1]["content"][0]["is_error"] = True
    chat.call()
    card = only(server, the_turn(server, "ok"), "tool")
    assert (card["status"], card["error"]) == ("error", "No such order")


def test_a_call_with_broken_arguments_is_handed_over_and_shown(proxy, server, upstream):
    upstream.script(asks_for(Call("lookup", '{"id": ')))
    assert proxy.chat().add(QUESTION).open().read() == upstream.exchanges[0].answer.body
    assert cards(server, "running")[0]["input"] == '{"id": '


@each_api
def test_text_beside_a_tool_call_is_not_the_answer(proxy, server, upstream):
    upstream.script(Reply("One moment.", [LOOKUP]))
    proxy.chat().ask(QUESTION)
    turn = the_turn(server)
    assert column(details(server, turn, "message"), "output") == ["One moment.", ANSWER]
    assert turn["final_text"] == ANSWER


@only_run
def test_a_card_is_incomplete_if_the_program_ends_first(proxy, server):
    proxy.chat().say(QUESTION)
    assert proxy.run.end() == 0
    [listed] = server.turns()
    assert (listed["status"], steps(server.turn(listed["id"]), "tool")[0]["status"]) == ("incomplete", "incomplete")


def test_the_server_keeps_a_card_open_while_other_turns_come_and_go(proxy, server):
    slow = proxy.chat()
    heard = slow.say("First")
    proxy.chat().ask("Second")
    assert column(turns(server, 2, "running", "ok"), "status")[0] == "running"
    slow.finish(heard)
    assert column(turns(server, 2, "ok"), "llm_calls") == [2, 2]


def test_a_result_for_a_call_that_the_proxy_never_saw_still_makes_a_turn(proxy, server, upstream):
    chat = proxy.chat(env=upstream.env)
    heard = chat.say(QUESTION)
    chat.env = proxy.env
    assert chat.finish(heard) == ANSWER
    assert said(the_turn(server, "ok")) == (QUESTION, ANSWER)


@each_host
@on_postgres
def test_a_turn_is_stored_in_postgres(database, proxy, server):
    proxy.chat(stream=True).ask(QUESTION)
    turn = the_turn(server, "ok")
    assert (said(turn), results(server, turn)) == ((QUESTION, ANSWER), [({"id": "123"}, SHIPPED)])
    assert column(server.turns(q="shipped", tool="lookup"), "id") == [turn["id"]]
