"""Which calls make a turn, and which turns a conversation."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Call, wait_until
from support.agents import column, steps
from support.providers import ANSWER, LOOKUP, Reply, Whole
from support.waiting import TIMEOUT

from .cases import each_api, each_host, every_wire, on
from .hosts import Wire
from .programs.client import receive, shipped, start
from .reading import QUESTION, SHIPPED, asks_for, results, said, the_turn, turns

BUSY = Whole({"error": {"message": "Busy."}}, 503)


def conversations(found):
    """The turns' messages, grouped by conversation."""
    groups = {}
    for turn in found:
        groups.setdefault(turn["conversation_id"] or turn["id"], []).append(turn["user_message"])
    return list(groups.values())


def numbered(request):
    return Reply(f"This is reply {request.number}.", thinks=False)


def look_up_what_was_said(request):
    return (
        Reply(f"Found {request.results[0]}") if request.results else asks_for(Call("lookup", {"id": request.said[-1]}))
    )


def drop_call_ids(upstream):
    upstream.rewrite_chunks(lambda chunk: re.sub(rb'"id": "call_\w+",', b"", chunk))


def reuse_call_ids(upstream):
    upstream.rewrite_chunks(lambda chunk: re.sub(rb'"(call|toolu)_\d+_', rb'"\1_', chunk))


@every_wire
def test_a_longer_history_is_the_next_turn_of_its_conversation(proxy, server):
    chat = proxy.chat()
    for text in ("First", "Second", "Third"):
        chat.ask(text)
    found = turns(server, 3, "ok")
    assert conversations(found) == [["First", "Second", "Third"]]
    assert [(turn["llm_calls"], len(steps(turn, "tool"))) for turn in found] == [(2, 1)] * 3


@each_api
def test_a_conversation_goes_on_although_older_messages_were_trimmed(proxy, server, upstream):
    upstream.respond(numbered)
    chat = proxy.chat()
    for text in ("First", "Second", "Third", "Fourth"):
        chat.history = chat.history[-2:]
        chat.ask(text)
    assert upstream.requests[-1].said == ["Third", "This is reply 3.", "Fourth"]
    assert conversations(turns(server, 4)) == [["First", "Second", "Third", "Fourth"]]


def test_a_conversation_goes_on_although_the_system_prompt_changes(proxy, server, upstream):
    upstream.respond(numbered)
    chat = proxy.chat(system="It is 10:00.")
    chat.ask("First")
    chat.system = "It is 10:05, and the user likes lamps."
    chat.ask("Second")
    assert conversations(turns(server, 2)) == [["First", "Second"]]


def test_a_conversation_goes_on_when_the_program_keeps_only_what_was_said(proxy, server):
    proxy.chat().ask("First")
    history = [{"role": "user", "content": "First"}, {"role": "assistant", "content": ANSWER}]
    proxy.chat(history=history).ask("Second")
    assert conversations(turns(server, 2)) == [["First", "Second"]]


def test_a_shared_system_prompt_joins_nothing(proxy, server):
    for text in ("First", "Second"):
        proxy.chat().ask(text)
    assert conversations(turns(server, 2)) == [["First"], ["Second"]]


def test_an_equal_request_after_a_good_one_is_a_new_conversation(proxy, server):
    for _ in range(2):
        proxy.chat().ask(QUESTION)
    assert conversations(turns(server, 2, "ok")) == [[QUESTION], [QUESTION]]


@each_api
def test_interleaved_conversations_with_equal_first_messages_stay_apart(proxy, server, upstream):
    upstream.respond(lambda request: numbered(request) if request.results else Reply(calls=[LOOKUP]))
    chats = {name: proxy.chat() for name in "abc"}
    heard = {name: chat.say(QUESTION) for name, chat in chats.items()}
    answers = {name: chats[name].finish(heard[name], lambda _, name=name: {"for": name}) for name in "cab"}
    for name in "bca":
        chats[name].ask(name)

    found = turns(server, 6, "ok")
    assert conversations(found) == [[QUESTION, name] for name in "abc"]
    for name, turn in zip("abc", found, strict=False):
        assert (results(server, turn), turn["final_text"]) == ([({"id": "123"}, {"for": name})], answers[name])


def test_an_equal_request_while_the_first_is_in_flight_is_another_conversation(proxy, server, upstream):
    upstream.respond(numbered)
    hold = upstream.hold_next()
    slow = proxy.chat().add(QUESTION)
    connection = start(*slow.request())
    hold.wait()
    proxy.chat().ask(QUESTION)
    hold.release()
    slow.read(receive(connection))
    assert column(turns(server, 2, "ok"), "final_text") == ["This is reply 1.", "This is reply 2."]


@each_host
def test_many_conversations_at_once_each_keep_their_own_steps(proxy, server, upstream):
    def converse(name):
        chat = proxy.chat()
        return [chat.ask(f"{name}-{number}") for number in (1, 2)]

    upstream.respond(look_up_what_was_said)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, "abcdefgh"))

    found = turns(server, 16, "ok")
    assert sorted(conversations(found)) == [[f"{name}-1", f"{name}-2"] for name in "abcdefgh"]
    for turn in found:
        text = turn["user_message"]
        assert results(server, turn) == [({"id": text}, {"order": text, "status": "shipped"})]
        assert text in turn["final_text"]


@each_api
def test_a_retry_after_a_failure_reopens_the_turn(proxy, server, upstream):
    upstream.script(BUSY)
    chat = proxy.chat()
    assert chat.say(QUESTION).error
    failed = the_turn(server, "error")

    chat.finish(chat.call())
    turn = the_turn(server, "ok")
    assert (turn["id"], turn["error"], said(turn)) == (failed["id"], None, (QUESTION, ANSWER))
    assert column(steps(turn, "llm"), "status") == ["error", "ok", "ok"]


@each_api
def test_a_retry_of_the_call_that_brings_a_result_stays_in_its_turn(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP), BUSY, BUSY)
    chat = proxy.chat()
    [call] = chat.say(QUESTION).calls
    chat.add_results((call, SHIPPED))
    assert [bool(chat.call().error) for _ in range(3)] == [True, True, False]

    turn = the_turn(server, "ok")
    assert column(steps(turn, "llm"), "status") == ["ok", "error", "error", "ok"]
    assert results(server, turn) == [({"id": "123"}, SHIPPED)]


@each_host
def test_a_retry_after_giving_up_stays_in_its_turn(proxy, server, upstream):
    hold = upstream.hold_next()
    chat = proxy.chat().add(QUESTION)
    connection = start(*chat.request())
    hold.wait()
    connection.close()
    assert upstream.exchanges[0].hung_up.wait(TIMEOUT)
    the_turn(server)  # The proxy hangs up before it notes that the call is over.

    chat.finish(chat.call())
    assert len(steps(the_turn(server, "ok"), "llm")) == 3


def test_another_request_after_a_failure_is_no_retry(proxy, server, upstream):
    upstream.script(BUSY)
    proxy.chat().say("First")
    proxy.chat().ask("Second")
    assert column(turns(server, 2), "status") == ["error", "ok"]


def test_only_one_of_two_equal_requests_is_the_retry_of_a_failure(proxy, server, upstream):
    upstream.script(BUSY)
    proxy.chat().say(QUESTION)
    for _ in range(2):
        proxy.chat().ask(QUESTION)
    assert [len(steps(turn, "llm")) for turn in turns(server, 2, "ok")] == [3, 2]


@on(Wire("responses", True), Wire("responses", False))
def test_the_previous_responses_id_joins_calls_and_turns(proxy, server, upstream):
    one, other = proxy.chat(chained=True), proxy.chat(chained=True)
    one.ask(QUESTION)
    other.ask(QUESTION)
    one.ask("Mine")
    other.ask("Yours")
    assert [len(request.body["input"]) for request in upstream.requests] == [1] * 8

    found = turns(server, 4, "ok")
    assert conversations(found) == [[QUESTION, "Mine"], [QUESTION, "Yours"]]
    assert [results(server, turn) for turn in found] == [[({"id": "123"}, SHIPPED)]] * 4


@on(Wire("gemini", True), Wire("gemini", False))
def test_calls_with_no_id_are_matched_by_history_and_name(proxy, server, upstream):
    drop_call_ids(upstream)
    upstream.respond(look_up_what_was_said)
    one, other = proxy.chat(), proxy.chat()
    first, second = one.say("1"), other.say("2")
    assert first.calls[0].id is None
    other.finish(second)
    one.finish(first)
    assert [results(server, turn)[0][1]["order"] for turn in turns(server, 2, "ok")] == ["1", "2"]


@on(Wire("gemini", True))
def test_parallel_calls_with_no_id_are_matched_by_name_and_then_in_order(proxy, server, upstream):
    drop_call_ids(upstream)
    upstream.script(asks_for(Call("lookup", {"id": "1"}), Call("refund", {"id": "2"}), Call("lookup", {"id": "3"})))
    chat = proxy.chat()
    one, two, three = chat.say(QUESTION).calls
    chat.add_results(*[(call, shipped(call)) for call in (two, one, three)]).call()
    assert [(given["id"], got["order"]) for given, got in results(server, the_turn(server))] == [(n, n) for n in "123"]


@each_api
def test_a_call_id_that_is_used_in_every_step_gets_each_steps_result(proxy, server, upstream):
    reuse_call_ids(upstream)
    upstream.script(*[asks_for(Call("lookup", {"id": id})) for id in "12"])
    chat = proxy.chat()
    chat.ask("First")
    chat.ask("Second")
    orders = [[(given["id"], got["order"]) for given, got in results(server, turn)] for turn in turns(server, 2, "ok")]
    assert orders == [[("1", "1"), ("2", "2")], [("123", "123")]]


@each_api
def test_conversations_that_are_given_the_same_call_id_stay_apart(proxy, server, upstream):
    reuse_call_ids(upstream)
    upstream.respond(look_up_what_was_said)
    chats = {name: proxy.chat() for name in "123"}
    heard = {name: chat.say(name) for name, chat in chats.items()}
    assert len({each.calls[0].id for each in heard.values()}) == 1
    for name in "213":
        chats[name].finish(heard[name])
    assert [results(server, turn)[0][1]["order"] for turn in turns(server, 3, "ok")] == ["1", "2", "3"]


def test_a_session_header_names_the_conversation(proxy, server):
    names = ["session_id", "session-id", "x-session-id", "x-claude-code-session-id", "helicone-session-id"]
    for name in names:
        proxy.chat(headers={name: f"of-{name}"}).ask(QUESTION)
    assert column(turns(server, len(names)), "conversation_id") == [f"of-{name}" for name in names]


@pytest.mark.parametrize("header", ["X-Agent-Steps-Conversation", "x-session-id"])
def test_a_header_comes_before_the_history(proxy, server, header):
    chat = proxy.chat(headers={header: "one"})
    chat.ask("First")
    proxy.chat(headers={header: "one"}).ask("Unrelated")
    chat.headers[header] = "two"
    chat.ask("Second")
    assert column(turns(server, 3), "conversation_id") == ["one", "one", "two"]


@each_host
def test_trace_context_names_the_turn_and_goes_upstream(proxy, server, upstream):
    trace = uuid.uuid4().hex
    headers = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    proxy.chat(headers=headers).ask(QUESTION)
    proxy.chat(headers=headers, system="You translate.").ask("Something else")
    assert upstream.exchanges[0].headers["traceparent"] == headers["traceparent"]
    wait_until(lambda: [turn for turn in server.turns() if turn["llm_calls"] == 4], "all calls to be in one turn")
    assert the_turn(server, "ok")["id"] == trace


def test_trace_context_that_is_not_valid_is_ignored(proxy, server):
    for value in ("nonsense", f"00-{'0' * 32}-{'0' * 16}-01", f"00-{'0' * 32}-{'0' * 16}-01"):
        proxy.chat(headers={"traceparent": value}).ask(QUESTION)
    assert column(turns(server, 3, "ok"), "llm_calls") == [2, 2, 2]


def test_equal_histories_in_two_projects_are_not_joined(proxy, server, upstream):
    upstream.respond(numbered)
    chat = proxy.chat(headers={"X-Agent-Steps-Project": "one"})
    chat.ask("First")
    chat.headers["X-Agent-Steps-Project"] = "two"
    chat.ask("Second")
    found = turns(server, 2)
    assert (column(found, "project"), conversations(found)) == (["one", "two"], [["First"], ["Second"]])


def test_a_result_does_not_answer_an_equal_call_in_another_project(proxy, server, upstream):
    reuse_call_ids(upstream)
    proxy.chat(headers={"X-Agent-Steps-Project": "first"}).say(QUESTION)
    proxy.chat(headers={"X-Agent-Steps-Project": "second"}).ask(QUESTION)
    wait_until(lambda: server.turns(status="ok"), "a turn to end")
    assert column(turns(server, 2, "running", "ok"), "status") == ["running", "ok"]
