"""Retries, and errors that name their cause."""

from datetime import datetime

import pytest

from support import Call, Reply, fail, say, wait_until
from support.agents import cancel, column, details, only, steps
from support.process import free_port

AT_ONCE = {"Retry-After": "0"}


def seconds_between(earlier, later):
    start, end = (datetime.fromisoformat(time.replace("Z", "+00:00")) for time in (earlier, later))
    return (end - start).total_seconds()


def test_busy_answers_are_retried_with_each_attempt_visible(serve, model, provider):
    model.script(fail(429, "Slow down", AT_ONCE), fail(500, headers=AT_ONCE), fail(529, headers=AT_ONCE), "Finally.")
    server = serve()
    turn = server.send("Go")

    attempts = details(server, turn, "llm")
    assert column(attempts, "status") == ["error", "error", "error", "ok"]
    assert column(attempts, "note") == [None, "attempt 2", "attempt 3", "attempt 4"]
    assert "HTTP 429: Slow down" in attempts[0]["error"]
    assert (turn["status"], turn["iterations"], turn["error_count"], turn["input_tokens"]) == ("ok", 1, 3, 100)
    assert not turn["cost_incomplete"]


def test_the_wait_is_retry_after_or_else_a_growing_backoff(serve, model):
    model.script(fail(503), fail(503), fail(429, headers={"Retry-After": "1"}), "Finally.")
    server = serve()
    attempts = details(server, server.send("Go"), "llm")
    for failed, following, wait in zip(attempts, attempts[1:], [0.5, 1, 1], strict=False):
        assert seconds_between(failed["ended_at"], following["started_at"]) >= wait * 0.9


def test_retry_after_may_be_a_date(serve, model):
    model.script(fail(429, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), "Finally.")
    server = serve()
    assert "Trying again in 0" in details(server, server.send("Go"), "llm")[0]["error"]


def test_retries_end_after_four_attempts(serve, model):
    model.respond(lambda _: fail(503, "Down for repairs", AT_ONCE))
    turn = serve().send("Go")
    assert (turn["status"], len(model.requests)) == ("error", 4)
    assert "Down for repairs" in turn["error"]
    assert column(steps(turn, "iteration"), "exit_reason") == ["errored"]


def test_a_wait_of_over_a_minute_is_not_sat_out(serve, model):
    model.script(fail(429, "Quota used up", {"Retry-After": "3600"}))
    turn = serve().send("Go")
    assert (turn["status"], len(model.requests)) == ("error", 1)


def test_a_turn_can_be_stopped_between_attempts(serve, model):
    model.script(fail(429, headers={"Retry-After": "50"}))
    server = serve()
    turn = server.send("Go", wait=False)
    wait_until(lambda: server.turn(turn["id"])["error_count"], "the first attempt to fail")
    assert (cancel(server, turn)["status"], len(model.requests)) == ("cancelled", 1)


def test_a_wrong_key_is_named_and_not_retried(serve, model, provider):
    model.script(fail(401, "Incorrect API key"))
    turn = serve().send("Go")
    assert (turn["status"], len(model.requests)) == ("error", 1)
    assert f"check {provider.upper()}_API_KEY" in turn["error"]


def test_an_unknown_model_is_named(serve, model):
    model.script(fail(404, "The model does not exist"))
    assert "Check the model's name" in serve().send("Go")["error"]


def test_an_unreachable_server_is_named(serve, provider):
    address = f"http://127.0.0.1:{free_port()}"
    error = serve(env={f"{provider.upper()}_BASE_URL": address}).send("Go")["error"]
    assert f"Cannot reach the model server at {address}" in error
    assert "refused" in error


def test_a_local_server_needs_no_key(serve, model):
    model.script("Hi.")
    assert serve(env={"OPENAI_API_KEY": ""}).send("Go")["status"] == "ok"
    assert "authorization" not in model.requests[0].headers


def test_a_stream_cut_short_is_an_error_that_keeps_its_text(serve, model, provider):
    model.script(say("One two three four", cut_after=2), "Recovered.")
    server = serve()
    turn = server.send("Go")

    assert (turn["status"], len(model.requests)) == ("error", 1)
    assert "cut short" in turn["error"]
    assert only(server, turn, "llm")["output"]["content"] == "One two"
    message = only(server, turn, "message")
    assert (message["status"], message["output"]) == ("incomplete", "One two")
    assert server.send("Again")["final_text"] == "Recovered."


def test_a_call_in_a_stream_that_was_cut_never_runs(serve, model, tools, provider):
    model.script(Reply(calls=[Call("lookup", {"id": "1"})], cut_after=2))
    assert (serve().send("Go")["status"], tools.runs) == ("error", [])


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [({"error": {"message": "Context too long"}}, "Context too long"), ("<html>", "this is not JSON: <html>")],
)
def test_a_bad_event_in_the_stream_fails_the_turn(serve, model, chunk, cause):
    model.script(Reply(chunks=[{"choices": [{"delta": {"content": "So"}}]}, chunk, "[DONE]"]))
    assert cause in serve().send("Go")["error"]


def test_an_overloaded_event_before_any_text_is_retried(serve, model):
    model.script(Reply(chunks=[{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}]), "Hi.")
    assert serve(on="anthropic:claude-sonnet-4-5").send("Go")["final_text"] == "Hi."


def test_a_web_page_in_place_of_a_model_is_named_and_not_retried(serve, model):
    model.script(Reply(chunks=[b"<html>Welcome</html>"], headers={"Content-Type": "text/html; charset=utf-8"}))
    turn = serve().send("Go")
    assert (turn["status"], len(model.requests)) == ("error", 1)
    assert all(words in turn["error"] for words in (model.url, "web page", "OPENAI_BASE_URL"))
