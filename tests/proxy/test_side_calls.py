"""Guards, judges and sub-agents: calls that serve another call's turn."""

import pytest

from support import Call, wait_until
from support.agents import column, only, steps
from support.providers import ANSWER, LOOKUP, Reply, Whole

from .cases import on_wires
from .hosts import Wire
from .programs.client import receive, start
from .reading import QUESTION, ancestors, asks_for, results, said, the_turn, turns


@pytest.fixture
def host():
    return "run"


def guard(proxy, text=QUESTION):
    return proxy.chat(system="Say whether the message is safe.", tools=()).ask(f"Message: {text}")


def judge(proxy, text=ANSWER):
    return proxy.chat(system="Grade the answer.", tools=()).ask(f"Answer: {text}")


def researcher(proxy, task="Find the parcel"):
    return proxy.chat(system="You research parcels.", tools=["track"]).ask(task)


def finished(proxy, server, count=1):
    """The turns, once the program has ended and nothing more can join them."""
    assert proxy.run.end() == 0
    return turns(server, count, "ok")


@on_wires(Wire("responses", True), Wire("anthropic", False))
def test_a_guard_and_a_judge_belong_to_the_turn_and_give_it_no_words(proxy, server, upstream):
    upstream.script(Reply("Safe."), asks_for(LOOKUP), Reply(ANSWER), Reply("Good."))
    guard(proxy)
    proxy.chat().ask(QUESTION)
    judge(proxy)

    [turn] = finished(proxy, server)
    assert (said(turn), turn["llm_calls"], turn["input_tokens"]) == ((QUESTION, ANSWER), 4, 4000)
    root, members = only(server, turn, "handler"), steps(turn, "agent")
    assert [(member["role"], member["parent_id"]) for member in members] == [("member", root["id"])] * 2
    calls = steps(turn, "llm")
    assert (members[0]["id"] in ancestors(turn, calls[0]), members[1]["id"] in ancestors(turn, calls[3])) == (True,) * 2


def test_each_turn_of_a_conversation_keeps_its_own_guard_and_judge(proxy, server, upstream):
    chat, exchanges = proxy.chat(), [(QUESTION, ANSWER), ("And what about the lamp?", "The lamp is sold out.")]
    for question, answer in exchanges:
        upstream.script(Reply("Safe."), Reply(answer), Reply("Good."))
        guard(proxy, question)
        judge(proxy, chat.ask(question))

    first, second = finished(proxy, server, 2)
    assert [said(first), said(second)] == exchanges
    assert (first["llm_calls"], second["llm_calls"], first["conversation_id"]) == (3, 3, second["conversation_id"])


def test_a_guard_that_runs_beside_the_turn_belongs_to_it(proxy, server, upstream):
    upstream.script(Reply(ANSWER), Reply("Safe."))
    hold = upstream.hold_next()
    chat = proxy.chat().add(QUESTION)
    connection = start(*chat.request())
    hold.wait()
    guard(proxy)
    hold.release()
    chat.read(receive(connection))
    [turn] = finished(proxy, server)
    assert (said(turn), turn["llm_calls"]) == ((QUESTION, ANSWER), 2)


def test_a_guard_that_no_turn_follows_is_a_turn_itself(proxy, server, upstream):
    upstream.script(Reply("Unsafe."))
    guard(proxy)
    assert said(finished(proxy, server)[0]) == (f"Message: {QUESTION}", "Unsafe.")


def test_a_call_that_quotes_nothing_is_no_guard_or_judge(proxy, server, upstream):
    upstream.script(Reply("Safe."), asks_for(LOOKUP), Reply(ANSWER), Reply("Good."))
    guard(proxy, "Will it rain tomorrow?")
    proxy.chat().ask(QUESTION)
    judge(proxy, "Paris is in France.")
    assert column(finished(proxy, server, 3), "llm_calls") == [1, 2, 1]


def test_a_call_with_tools_is_no_judge(proxy, server):
    proxy.chat().ask(QUESTION)
    proxy.chat(system="You follow up on answers.").ask(f"Answer: {ANSWER}")
    assert column(finished(proxy, server, 2), "llm_calls") == [2, 2]


def test_a_call_with_the_same_system_prompt_is_no_judge(proxy, server):
    proxy.chat(tools=()).ask(QUESTION)
    proxy.chat(tools=()).ask(f"You said: {ANSWER}")
    assert column(finished(proxy, server, 2), "llm_calls") == [1, 1]


@pytest.mark.parametrize("host", ["server"])
def test_the_server_joins_no_guard_or_sub_agent_since_its_callers_may_be_strangers(proxy, server):
    guard(proxy)
    proxy.chat().ask(QUESTION, lambda _: researcher(proxy))
    assert column(turns(server, 3, "ok"), "llm_calls") == [1, 2, 1]


@on_wires(Wire("chat", False), Wire("gemini", True))
def test_a_new_history_within_the_one_open_tool_is_a_sub_agent(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP), asks_for(Call("track", {"id": "9"})), Reply("In Lisbon."))
    proxy.chat().ask(QUESTION, lambda _: {"found": researcher(proxy)})

    [turn] = finished(proxy, server)
    assert (said(turn), turn["llm_calls"]) == ((QUESTION, ANSWER), 4)
    outer, inner = steps(turn, "tool")
    member = only(server, turn, "agent")
    assert (member["role"], member["parent_id"], member["status"]) == ("member", outer["id"], "ok")
    assert [member["id"] in ancestors(turn, call) for call in steps(turn, "llm")] == [False, True, True, False]
    assert member["id"] in ancestors(turn, inner)
    assert results(server, turn)[0] == ({"id": "123"}, {"found": "In Lisbon."})


def test_the_turn_goes_on_when_a_sub_agent_has_answered(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP), Reply("In Lisbon."))
    proxy.chat().say(QUESTION)
    researcher(proxy)
    wait_until(lambda: column(steps(the_turn(server, "running"), "agent"), "status") == ["ok"], "the sub-agent's end")
    assert column(steps(the_turn(server, "running"), "tool"), "status") == ["running"]


def test_two_sub_agents_in_a_row_nest_under_the_same_tool(proxy, server):
    proxy.chat().ask(QUESTION, lambda _: [researcher(proxy, task) for task in ("Find it", "Weigh it")])
    [turn] = finished(proxy, server)
    assert column(steps(turn, "agent"), "parent_id") == column(steps(turn, "tool"), "id") * 2


def test_a_new_history_while_two_tools_are_open_is_a_turn_of_its_own(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP, Call("refund", {"id": "123"})))
    chat = proxy.chat()
    heard = chat.say(QUESTION)
    researcher(proxy)
    chat.finish(heard)
    assert column(finished(proxy, server, 2), "user_message") == [QUESTION, "Find the parcel"]


def test_the_same_agent_with_a_new_history_is_a_conversation_beside_the_open_tool(proxy, server):
    proxy.chat().ask(QUESTION, lambda _: proxy.chat().ask("Another customer"))
    assert column(finished(proxy, server, 2), "user_message") == [QUESTION, "Another customer"]


def test_a_sub_agent_that_fails_does_not_fail_the_turn(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP), Whole({"error": {"message": "Busy."}}, 503))
    proxy.chat().ask(QUESTION, lambda _: proxy.chat(system="You research parcels.").say("Find it").error)
    [turn] = finished(proxy, server)
    assert (said(turn), only(server, turn, "agent")["status"]) == ((QUESTION, ANSWER), "error")
