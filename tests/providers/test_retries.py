"""Which of each API's failures are tried again, and how the others are reported."""

import pytest

from support.agents import column, only, steps
from support.providers import Reset, Stream, Whole
from support.providers.desk import COMPATIBLE, MODELS, assert_answered

CLAUDE_BEGINS = {
    "type": "message_start",
    "message": {"id": "msg_1", "role": "assistant", "content": [], "usage": {"input_tokens": 9, "output_tokens": 1}},
}
RESPONSE_BEGINS = {"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}}


def busy(status):
    return Whole({"error": {"message": f"Busy with {status}"}}, status, {"Retry-After": "0"})


def stream(api, *events):
    return Stream(list(events), named=api in ("responses", "anthropic"))


def claude_error(kind, message="Busy"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def response_failed(code, message="Busy"):
    response = {"id": "resp_1", "status": "failed", "output": [], "error": {"code": code, "message": message}}
    return {"type": "response.failed", "response": response}


BUSY_EVENT = {
    "chat": {"error": {"code": 502, "message": "Busy"}},
    "responses": response_failed("server_error"),
    "anthropic": claude_error("overloaded_error"),
    "gemini": {"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}},
}
BUSY_STREAMS = {
    "openrouter 502": ("chat", [BUSY_EVENT["chat"]]),
    "openai server_error": ("chat", [{"error": {"type": "server_error", "code": None, "message": "Busy"}}]),
    "response failed": ("responses", [RESPONSE_BEGINS, BUSY_EVENT["responses"]]),
    "response error": ("responses", [RESPONSE_BEGINS, {"type": "error", "code": "server_error", "message": "Busy"}]),
    "claude overloaded": ("anthropic", [BUSY_EVENT["anthropic"]]),
    "claude api_error": ("anthropic", [CLAUDE_BEGINS, claude_error("api_error")]),
    "gemini 503": ("gemini", [BUSY_EVENT["gemini"]]),
}
# The events in which each API begins its answer with "So".
FIRST_WORD = {
    "chat": [{"choices": [{"index": 0, "delta": {"content": "So"}}]}],
    "responses": [
        RESPONSE_BEGINS,
        {
            "type": "response.output_item.added",
            "output_index": 0,
            "item": {"type": "message", "id": "msg_1", "role": "assistant", "content": []},
        },
        {
            "type": "response.output_text.delta",
            "item_id": "msg_1",
            "output_index": 0,
            "content_index": 0,
            "delta": "So",
        },
    ],
    "anthropic": [
        CLAUDE_BEGINS,
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "So"}},
    ],
    "gemini": [{"candidates": [{"content": {"role": "model", "parts": [{"text": "So"}]}}]}],
}
BROKE = "You have no credit left"
NO_QUOTA = {"error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": BROKE}}
NO_CREDIT = {
    "chat": ("chat", Whole(NO_QUOTA, 429)),
    "responses": ("responses", Whole(NO_QUOTA, 429)),
    "in a response": ("responses", stream("responses", RESPONSE_BEGINS, response_failed("insufficient_quota", BROKE))),
    "openrouter": ("chat", Whole({"error": {"code": 402, "message": BROKE}}, 402)),
    "claude": ("anthropic", Whole(claude_error("billing_error", BROKE), 402)),
}


def test_a_timeout_a_rate_limit_and_a_server_error_are_each_tried_again(desk, stand_in, api):
    stand_in.script(busy(408), busy(429), busy(503))
    desk.use(MODELS[api], uses=[])
    turn = desk.send()
    assert_answered(turn)
    assert column(steps(turn, "llm"), "status") == ["error", "error", "error", "ok"]


def test_a_connection_that_is_reset_is_tried_again(desk, stand_in, api):
    stand_in.script(Reset())
    desk.use(MODELS[api], uses=[])
    assert_answered(desk.send())
    assert len(stand_in.requests) == 2


@pytest.mark.parametrize(("api", "events"), BUSY_STREAMS.values(), ids=BUSY_STREAMS)
def test_a_busy_event_before_any_output_is_tried_again(desk, stand_in, api, events):
    stand_in.script(stream(api, *events))
    desk.use(MODELS[api], uses=[])
    assert_answered(desk.send())
    assert len(stand_in.requests) == 2


def test_a_busy_event_after_some_text_fails_the_turn_and_keeps_the_text(desk, stand_in, api):
    stand_in.script(stream(api, *FIRST_WORD[api], BUSY_EVENT[api]))
    desk.use(MODELS[api], uses=[])
    turn = desk.send()
    assert (turn["status"], len(stand_in.requests)) == ("error", 1)
    assert "Busy" in turn["error"]
    assert only(desk.server, turn, "message")["output"] == "So"


def test_failures_of_every_kind_share_four_attempts(desk, stand_in):
    stand_in.script(Reset(), stream("chat", BUSY_EVENT["chat"]), busy(429), busy(500))
    desk.use(MODELS["chat"], uses=[])
    turn = desk.send()
    assert (turn["status"], len(stand_in.requests)) == ("error", 4)
    assert "Busy with 500" in turn["error"]


@pytest.mark.parametrize(("api", "answer"), NO_CREDIT.values(), ids=NO_CREDIT)
def test_an_account_without_credit_is_not_tried_again(desk, stand_in, api, answer):
    stand_in.script(answer)
    desk.use(MODELS[api], uses=[])
    turn = desk.send()
    assert (turn["status"], len(stand_in.requests)) == ("error", 1)
    assert BROKE in turn["error"]


@pytest.mark.parametrize("name", [COMPATIBLE["google"], MODELS["gemini"]])
def test_an_error_that_google_wraps_in_a_list_is_reported_as_its_message(desk, stand_in, name):
    stand_in.script(Whole([{"error": {"code": 400, "message": "The key is wrong", "status": "INVALID_ARGUMENT"}}], 400))
    desk.use(name, uses=[])
    error = desk.send()["error"]
    assert "The key is wrong" in error and "{" not in error
    assert len(stand_in.requests) == 1
