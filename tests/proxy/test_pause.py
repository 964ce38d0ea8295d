"""A pause is a held reply. A response's headers arrive while it is held, so a test decides first and reads after."""

import gzip
import http.client
import os
import re
import signal

import pytest

from support import Call, wait_until
from support.agents import act, cancel, column, decide, only, refusal, steps
from support.providers import ANSWER, LOOKUP, Reply, Whole

from .cases import each_api, each_host, each_stream, every_wire, on, only_run
from .hosts import Proxy, Wire, proxy_env
from .reading import QUESTION, REFUND, SHIPPED, asks_for, break_at, cards, decide_held, results, the_turn, turns

REFUSALS = {"reject": {"reason": "Too much"}, "answer": {"output": {"paid": "Too much"}}}


@pytest.fixture
def proxy(connect, server):
    """It holds every call of `refund`."""
    break_at(server, "refund")
    return connect(server)


@pytest.fixture
def hold(proxy, upstream):
    """Sends a message that the model answers with these calls. Gives the chat and its unread response."""

    def hold(*calls, text="", **options):
        upstream.script(Reply(text, calls or [REFUND]))
        chat = proxy.chat(**options).add(QUESTION)
        return chat, chat.open()

    return hold


def read_until_held(response):
    """Reads up to a newline sent on its own, which keeps a held connection alive."""
    body = b""
    while (piece := response.read1()).strip():
        body += piece
    assert piece, f"the reply ended: {body}"
    return body + piece


def without_blank_lines(body):
    return re.sub(rb"[\r\n]+", b"\n", body).strip()


@every_wire
def test_an_approved_call_is_handed_over_in_the_upstreams_own_bytes(hold, server, upstream):
    chat, response = hold(text="One moment.")
    card = cards(server, "paused")[0]
    assert (card["name"], card["input"]) == ("refund", {"id": "123"})
    assert (card["pause"]["editable"], card["pause"]["output"]) == (True, "allowed")
    the_turn(server, "paused")

    decide_held(server)
    heard = chat.read(response)
    assert without_blank_lines(heard.body) == without_blank_lines(upstream.exchanges[0].answer.body)
    cards(server, "running")
    assert chat.finish(heard) == ANSWER
    assert results(server, the_turn(server, "ok")) == [({"id": "123"}, SHIPPED)]


@on(Wire("chat", False), Wire("chat", True), Wire("responses", True), Wire("anthropic", True), Wire("gemini", True))
def test_while_a_call_is_held_the_program_gets_the_text_and_signs_of_life_but_not_the_call(hold, server, wire):
    chat, response = hold(text="Wait.")
    so_far = read_until_held(response)
    assert (b"Wait." in so_far, b'"123' in so_far, b"_1_0" in so_far) == (wire.stream, False, False)

    decide_held(server)
    assert [call.arguments for call in chat.hear(so_far + response.read()).calls] == [{"id": "123"}]


@every_wire
def test_an_edit_reaches_the_program_and_the_model(hold, server, upstream):
    chat, response = hold(text="One moment.")
    decide_held(server, input={"id": "é9"})
    heard = chat.read(response)
    assert (heard.text, [call.arguments for call in heard.calls]) == ("One moment.", [{"id": "é9"}])

    assert chat.finish(heard) == ANSWER
    card = only(server, the_turn(server, "ok"), "tool")
    assert (card["input"], card["decision"]["original_input"]) == ({"id": "é9"}, {"id": "123"})


@every_wire
def test_the_program_never_sees_a_call_that_was_answered(hold, server, upstream):
    chat, response = hold()
    decide_held(server, "answer", **REFUSALS["answer"])
    heard = chat.read(response)
    assert (heard.error, heard.text, heard.calls) == (None, ANSWER, [])
    assert b"_1_0" not in heard.body
    assert ["Too much" in result for result in upstream.requests[1].results] == [True]

    turn = the_turn(server, "ok")
    assert (turn["final_text"], turn["llm_calls"], turn["input_tokens"]) == (ANSWER, 2, 2000)
    card = only(server, turn, "tool")
    assert (card["status"], card["output"]) == ("ok", {"paid": "Too much"})


@every_wire
def test_a_rejected_call_is_hidden_from_the_program_and_put_back_in_later_requests(hold, server, upstream):
    chat, response = hold(text="One moment.")
    upstream.script(asks_for(LOOKUP))
    decide_held(server, "reject", reason="Too much")
    heard = chat.read(response)
    assert ([call.name for call in heard.calls], b"_1_0" in heard.body) == (["lookup"], False)
    assert chat.finish(heard) == chat.ask("And now?") == ANSWER

    assert (len(upstream.requests), upstream.refusals) == (5, [])
    for request in upstream.requests[1:]:
        assert (str(request.body).count("Too much"), "".join(request.said).count("One moment.")) == (1, 1)
    first, second = turns(server, 2, "ok")
    assert (first["conversation_id"], len(steps(second, "tool"))) == (second["conversation_id"], 1)
    rejected, ran = steps(first, "tool")
    assert (rejected["status"], rejected["note"], ran["status"]) == ("cancelled", "rejected", "ok")


@each_api
def test_the_exchange_is_put_back_while_its_turn_is_in_the_history_and_no_longer(hold, server, upstream, wire):
    # A model that binds its thinking to the whole history would refuse any trimming.
    options = {"model": "claude-sonnet-5"} if wire.api == "anthropic" else {}
    upstream.script(Reply("Hello."))
    chat, response = hold(**options)
    chat.read(response)
    length = len(chat.history)
    response = chat.add("Refund it").open()
    decide_held(server, "reject", reason="Too much")
    chat.read(response)

    upstream.respond(lambda request: Reply(f"Reply {request.number}."))
    for keeps_the_turn in (True, False):
        del chat.history[:length]
        length = len(chat.history)
        chat.ask("And now?")
        assert ("Too much" in str(upstream.requests[-1].body)) == keeps_the_turn


@each_api
def test_the_exchange_is_put_back_in_its_own_conversation_only(hold, proxy, server, upstream):
    chat, response = hold()
    decide_held(server, "reject", reason="Too much")
    chat.read(response)

    other = proxy.chat()
    other.ask(QUESTION)
    other.ask("And now?")
    assert not [request.number for request in upstream.requests[2:] if "Too much" in str(request.body)]
    chat.ask("And now?")
    assert "Too much" in str(upstream.requests[-1].body)


@every_wire
def test_of_two_parallel_calls_the_program_gets_only_the_approved_one(hold, server, upstream, wire):
    # Without the first call of a stream, the second needs a new index.
    refused = 0 if wire.stream else 1
    chat, response = hold(Call("refund", {"id": "0"}), Call("refund", {"id": "1"}))
    held, kept, decision = cards(server, "paused", 2), 1 - refused, list(REFUSALS)[refused]
    decide(server, held[kept], wait=False)
    decide(server, held[refused], decision, wait=False, **REFUSALS[decision])
    heard = chat.read(response)
    assert [call.arguments for call in heard.calls] == [{"id": str(kept)}]

    assert chat.finish(heard) == ANSWER
    assert sorted("Too much" in result for result in upstream.requests[1].results) == [False, True]
    assert results(server, the_turn(server, "ok"))[kept][1] == {"order": str(kept), "status": "shipped"}
    chat.ask("And now?")
    assert str(upstream.requests[-1].body).count("Too much") == 1


@on(Wire("chat", True), Wire("anthropic", False))
def test_no_call_is_handed_over_until_all_are_decided(hold, server):
    chat, response = hold(LOOKUP, REFUND, Call("refund", {"id": "9"}))
    first, second = cards(server, "paused", 2)
    decide(server, first, wait=False)
    so_far = read_until_held(response)
    assert b"refund" not in so_far

    decide(server, second, wait=False, input={"id": "10"})
    calls = chat.hear(so_far + response.read()).calls
    assert [(call.name, call.arguments["id"]) for call in calls] == [
        ("lookup", "123"),
        ("refund", "123"),
        ("refund", "10"),
    ]


@on(Wire("anthropic", True), Wire("responses", False))
def test_a_model_that_asks_again_after_a_rejection_is_held_again(hold, server, upstream):
    chat, response = hold()
    upstream.script(asks_for(Call("refund", {"id": "2"})), asks_for(Call("refund", {"id": "3"})))
    decide_held(server, "reject", reason="Not the first")
    assert decide_held(server, "reject", reason="Not the second")["input"] == {"id": "2"}
    decide_held(server)
    heard = chat.read(response)
    assert [call.arguments for call in heard.calls] == [{"id": "3"}]

    assert chat.finish(heard) == ANSWER
    assert re.findall("Not the (first|second)", str(upstream.requests[-1].body)) == ["first", "second"]
    assert column(steps(the_turn(server, "ok"), "tool"), "status") == ["cancelled", "cancelled", "ok"]


@on(Wire("responses", True), Wire("responses", False))
@pytest.mark.parametrize("calls", [[REFUND], [REFUND, LOOKUP]], ids=["alone", "one of two"])
def test_a_rejection_holds_in_a_chain_of_response_ids(hold, server, upstream, calls):
    chat, response = hold(*calls, chained=True)
    decide_held(server, "reject", reason="Too much")
    assert chat.finish(chat.read(response)) == chat.ask("And now?") == ANSWER
    assert ["Too much" in result for result in upstream.requests[1].results].count(True) == 1
    assert (upstream.refusals, len(turns(server, 2, "ok"))) == ([], 2)


@on(Wire("gemini", True))
def test_one_of_two_calls_with_no_ids_can_be_rejected(hold, server, upstream):
    upstream.rewrite_chunks(lambda chunk: re.sub(rb'"id": "call_\w+",', b"", chunk))
    chat, response = hold(Call("refund", {"id": "1"}), Call("refund", {"id": "2"}))
    first, second = cards(server, "paused", 2)
    decide(server, first, "reject", wait=False, reason="Too much")
    decide(server, second, wait=False)
    assert chat.finish(chat.read(response)) == ANSWER
    # With no ids, only their order tells the model which result is whose.
    assert ["Too much" in result for result in upstream.requests[1].results] == [True, False]
    assert results(server, the_turn(server, "ok"))[1][1]["order"] == "2"


@on(Wire("chat", False), Wire("anthropic", True))
def test_a_compressed_reply_can_be_held_and_edited(hold, server, upstream):
    def compress(answer):
        answer.chunks = [gzip.compress(answer.body)]
        answer.headers.append(("Content-Encoding", "gzip"))

    upstream.rewrite = compress
    chat, response = hold(headers={"Accept-Encoding": "gzip"})
    decide_held(server, input={"id": "9"})
    body = response.read()
    body = gzip.decompress(body) if response.headers["Content-Encoding"] else body
    assert [call.arguments for call in chat.hear(body).calls] == [{"id": "9"}]


@on(Wire("anthropic", True), Wire("responses", False))
def test_a_call_with_no_breakpoint_passes_untouched(proxy, upstream):
    assert proxy.chat().say(QUESTION).body == upstream.exchanges[0].answer.body


def test_an_error_keeps_its_status_although_a_breakpoint_is_set(proxy, upstream):
    upstream.script(Whole({"error": {"message": "Slow down."}}, 429))
    assert proxy.chat().add(QUESTION).open().status == 429


@every_wire
def test_an_error_after_a_hold_goes_in_the_body(hold, server, upstream):
    chat, response = hold()
    upstream.script(Whole({"error": {"message": "Overloaded."}}, 529))
    decide_held(server, "reject")
    assert response.status == 200
    assert "Overloaded." in str(chat.read(response).error)
    the_turn(server, "error")


@each_stream
def test_a_call_at_a_breakpoint_is_not_handed_over_when_its_stream_ends_early(hold, server, upstream):
    def drop_the_ending(answer):
        endings = rb'"finish_reason": "|"stop_reason": "|finishReason|response\.completed'
        del answer.chunks[next(at for at, chunk in enumerate(answer.chunks) if re.search(endings, chunk)) :]

    upstream.rewrite_next(drop_the_ending)
    _, response = hold()
    assert b"_1_0" not in response.read()
    the_turn(server, "error")


def test_a_call_with_broken_arguments_is_held_too_and_can_be_mended(hold, server):
    chat, response = hold(Call("refund", '{"id": '))
    decide_held(server, input={"id": "9"})
    assert [call.arguments for call in chat.read(response).calls] == [{"id": "9"}]


@only_run
def test_a_sub_agents_call_is_held_and_its_rejection_stays_with_the_sub_agent(proxy, server, upstream):
    upstream.script(asks_for(LOOKUP), asks_for(REFUND))
    outer, inner = proxy.chat(), proxy.chat(system="You handle refunds.")
    heard = outer.say(QUESTION)
    response = inner.add("Refund it").open()
    decide_held(server, "reject", reason="Too much")
    assert inner.read(response).text == outer.finish(heard) == ANSWER
    assert ["Too much" in str(request.body) for request in upstream.requests] == [False, False, True, False]
    assert column(steps(the_turn(server, "ok"), "tool"), "status") == ["ok", "cancelled"]


@each_api
def test_stopping_a_held_turn_gives_the_program_an_error(hold, server):
    chat, response = hold()
    cancel(server, the_turn(server, "paused"))
    heard = chat.read(response)
    assert (bool(heard.error), b"_1_0" in heard.body) == (True, False)
    assert steps(the_turn(server, "cancelled"), "tool")[0]["status"] == "cancelled"


@on(Wire("anthropic", True), Wire("responses", False))
def test_a_call_whose_client_gave_up_cannot_be_approved(hold, server, upstream):
    _, response = hold()
    [card] = cards(server, "paused")
    response.close()
    turn = the_turn(server)
    assert (turn["status"] == "ok", steps(turn, "tool")[0]["status"] in ("cancelled", "incomplete")) == (False, True)
    refusal(act(server, card, "decision", decision="approve"), 409)
    assert len(upstream.requests) == 1


@each_host
def test_a_client_that_gave_up_and_tries_again_is_held_again_in_the_same_turn(hold, server, upstream):
    chat, response = hold()
    cards(server, "paused")
    response.close()
    the_turn(server)

    upstream.script(asks_for(REFUND))
    response = chat.open()
    decide_held(server)
    assert chat.finish(chat.read(response)) == the_turn(server, "ok")["final_text"]


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
@only_run
def test_a_held_call_is_not_handed_over_when_the_dashboard_is_lost(hold, server, signum):
    chat, response = hold(stream=True)
    cards(server, "paused")
    os.kill(server.process.pid, signum)
    heard = chat.read(response)
    assert (bool(heard.error), b"_1_0" in heard.body) == (True, False)


@only_run
def test_a_held_call_of_run_outlasts_a_restart_of_the_dashboard(hold, server):
    chat, response = hold()
    cards(server, "paused")
    decide_held(server.restart(kill=True))
    assert chat.finish(chat.read(response)) == the_turn(server, "ok")["final_text"]


def test_a_call_that_the_server_held_when_it_died_is_lost_and_not_left_waiting(hold, server):
    _, response = hold()
    [card] = cards(server, "paused")
    server.restart(kill=True)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)) as lost:
        response.read()
    assert b"refund" not in getattr(lost.value, "partial", b"")
    assert cancel(server, {"id": card["turn_id"]})["status"] == "cancelled"


def test_a_server_can_be_stopped_while_it_holds_a_call(hold, server):
    _, response = hold()
    cards(server, "paused")
    assert server.stop() == 0
    # The connection is cut, or an error that names the tool comes first. Neither holds the call.
    try:
        received = response.read()
    except http.client.IncompleteRead as cut:
        received = cut.partial
    assert b"tool_calls" not in received


def test_step_mode_holds_every_call(wrap, server):
    chat = wrap("--url", server.url, "--step").chat().add(QUESTION)
    response = chat.open()
    assert decide_held(server)["name"] == "lookup"
    assert chat.finish(chat.read(response)) == ANSWER


@each_host
def test_a_breakpoint_can_be_set_and_removed_while_the_program_runs(proxy, server):
    def is_held():
        with proxy.chat().add(QUESTION).open() as response:
            return not response.read1().strip()

    assert not is_held()
    break_at(server, "lookup")
    wait_until(is_held, "the breakpoint to hold a call")
    server.http.delete("/api/v1/breakpoints/lookup").raise_for_status()
    wait_until(lambda: not is_held(), "calls to pass again")


@each_host
def test_a_conversations_breakpoint_holds_only_that_conversation(connect, server):
    server.http.put("/api/v1/breakpoints/lookup", params={"conversation": "watched"}).raise_for_status()
    proxy = connect(server)
    chat = proxy.chat(headers={"X-Agent-Steps-Conversation": "watched"}).add(QUESTION)
    response = chat.open()
    cards(server, "paused")
    assert proxy.chat(headers={"X-Agent-Steps-Conversation": "other"}).ask(QUESTION) == ANSWER
    decide_held(server)
    assert chat.finish(chat.read(response)) == ANSWER


@each_host
def test_an_edit_that_does_not_fit_the_schema_is_refused_and_the_first_decision_wins(hold, server):
    chat, response = hold()
    [card] = cards(server, "paused")
    refusal(act(server, card, "decision", wait=False, decision="approve", input={"id": 5}), 400)
    decide(server, card, wait=False)
    refusal(act(server, card, "decision", wait=False, decision="reject"), 409)
    assert [call.arguments for call in chat.read(response).calls] == [{"id": "123"}]


def test_approving_a_call_with_a_masked_argument_hands_over_the_real_one(hold, server):
    chat, response = hold(Call("refund", {"id": "1", "password": "open-sesame"}))
    assert decide_held(server)["input"]["password"] == "[redacted]"
    assert chat.read(response).calls[0].arguments == {"id": "1", "password": "open-sesame"}


@each_host
def test_an_edit_never_hands_the_program_a_mask(hold, server):
    chat, response = hold(Call("refund", {"id": "1", "password": "open-sesame"}))
    [card] = cards(server, "paused")
    edit = act(server, card, "decision", wait=False, decision="approve", input={**card["input"], "id": "2"})
    if not edit.is_success:
        decide(server, card, wait=False)
    assert chat.read(response).calls[0].arguments["password"] == "open-sesame"


def test_a_call_held_by_one_replica_can_be_decided_at_another(start_server, env, postgres_url, upstream, wire):
    holder, other = (start_server("", env=env, database=postgres_url) for _ in range(2))
    break_at(holder, "lookup")
    chat = Proxy(proxy_env(holder.url), wire).chat().add(QUESTION)
    response = chat.open()
    decide_held(other, input={"id": "9"})
    assert chat.finish(chat.read(response)) == ANSWER
    assert results(other, the_turn(other, "ok")) == [({"id": "9"}, {"order": "9", "status": "shipped"})]
