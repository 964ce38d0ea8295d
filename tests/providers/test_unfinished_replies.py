"""A reply that is refused, filtered or cut fails its turn, and says why."""

import re

import pytest

from support import Call
from support.agents import only
from support.providers import EXPLANATION, LOOKUP, Reply, Stream, Usage
from support.providers.desk import FOLLOW_UP, MODELS, assert_answered
from support.traces import pick

HALF = "The first half of"
FILTERED = "(?i)filter|safety|block|refus|policy"
# For each API and way of stopping, a pattern for the turn's error.
CAUSES = {
    **{(api, "tokens"): "max_output_tokens" for api in MODELS},
    **{(api, "refused"): FILTERED for api in MODELS},
    ("anthropic", "refused"): EXPLANATION,
    ("anthropic", "window"): "(?i)context|window",
}

each_ending = pytest.mark.parametrize(("api", "stop"), CAUSES)


def assert_failed(turn, cause):
    assert turn["status"] == "error"
    assert re.search(cause, turn["error"])


@each_ending
def test_with_nothing_said_the_turn_names_the_cause_and_the_conversation_goes_on(desk, stand_in, api, stop):
    stand_in.script(Reply(stop=stop))
    desk.use(MODELS[api])
    assert_failed(desk.send(), CAUSES[api, stop])
    assert len(stand_in.requests) == 1
    assert_answered(desk.send(FOLLOW_UP))


@each_ending
def test_its_text_is_kept_and_its_tokens_are_counted(desk, stand_in, api, stop):
    stand_in.script(Reply(HALF, stop=stop, usage=Usage(input=1000, output=50)))
    desk.use(MODELS[api])
    turn = desk.send()

    assert_failed(turn, CAUSES[api, stop])
    assert only(desk.server, turn, "message")["output"] == HALF
    assert pick(turn, "final_text", "input_tokens", "output_tokens") == (HALF, 1000, 50)
    assert turn["cost_usd"] > 0


@each_ending
def test_its_calls_never_run_and_are_not_left_open_in_the_history(desk, stand_in, tools, api, stop):
    stand_in.script(Reply(HALF, calls=[LOOKUP, Call("lookup", {"id": "456"})], stop=stop), Reply("Sorry."))
    desk.use(MODELS[api])
    assert_failed(desk.send(), CAUSES[api, stop])
    assert_answered(desk.send(FOLLOW_UP), "Sorry.")
    assert (tools.runs, stand_in.refusals) == ([], [])


WORDS = "I cannot help with that."
DECLINED = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "refusal", "refusal": WORDS}],
}
PART = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
# Refusals that no finish reason shows.
OTHER_REFUSALS = {
    "chat": Stream(
        [
            {"choices": [{"index": 0, "delta": {"role": "assistant", "refusal": WORDS}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
            "[DONE]",
        ]
    ),
    "responses": Stream(
        [
            {"type": "response.output_item.added", "output_index": 0, "item": {**DECLINED, "content": []}},
            {"type": "response.refusal.delta", **PART, "delta": WORDS},
            {"type": "response.refusal.done", **PART, "refusal": WORDS},
            {"type": "response.output_item.done", "output_index": 0, "item": DECLINED},
            {"type": "response.completed", "response": {"status": "completed", "output": [DECLINED]}},
        ],
        named=True,
    ),
    "gemini": Stream([{"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}}]),
}


@pytest.mark.parametrize("api", OTHER_REFUSALS)
def test_a_refusal_in_a_field_of_its_own_fails_the_turn_too(desk, stand_in, api):
    stand_in.script(OTHER_REFUSALS[api])
    desk.use(MODELS[api])
    assert_failed(desk.send(), f"{FILTERED}|{WORDS}")
    assert len(stand_in.requests) == 1
    assert_answered(desk.send(FOLLOW_UP))
