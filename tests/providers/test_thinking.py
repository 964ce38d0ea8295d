"""A model's own thinking shows as a card, and goes back intact to the provider that signed it."""

import pytest

from support import Call, Hold
from support.agents import column, decide, details, only
from support.providers import ANSWER, THOUGHT, Reply
from support.providers.desk import COMPATIBLE, MODELS, assert_answered

THINKERS = {**MODELS, **COMPATIBLE}
SHOW_IT = ["responses", "anthropic", "gemini", "deepseek", "mistral", "openrouter"]
SIGN_IT = ["responses", "anthropic", "gemini", "google", "openrouter"]


@pytest.mark.parametrize("maker", SHOW_IT)
def test_it_streams_into_a_reasoning_card_before_the_answer(desk, stand_in, maker):
    hold = Hold()
    stand_in.script(Reply(ANSWER, hold=hold))
    desk.use(THINKERS[maker], uses=[])
    events = desk.server.events(conversation=desk.conversation)
    turn = desk.send(wait=False)
    try:
        hold.wait()
        assert stand_in.requests[0].shows_thinking, "the model was not asked to show its thinking"
        first = events.until(lambda event: event.name == "delta")[-1].data
    finally:
        hold.release()
        events.close()

    assert first["kind"] == "reasoning" and THOUGHT.startswith(first["text"])
    turn = desk.server.wait_for_turn(turn["id"])
    assert_answered(turn)
    assert only(desk.server, turn, "reasoning")["output"] == THOUGHT


@pytest.mark.parametrize("maker", SIGN_IT)
def test_its_signature_goes_back_with_each_call_that_it_led_to(desk, stand_in, maker):
    stand_in.script(Reply(calls=[Call("lookup", {"id": "1"})]), Reply(calls=[Call("lookup", {"id": "2"})]))
    desk.use(THINKERS[maker])
    assert_answered(desk.send())
    assert [request.thinking_from for request in stand_in.requests] == [set(), {1}, {1, 2}]


def test_deepseek_gets_it_back_on_every_earlier_reply(desk, stand_in):
    desk.use(COMPATIBLE["deepseek"])
    turn = desk.send()
    assert column(details(desk.server, turn, "reasoning"), "output") == [THOUGHT, THOUGHT]

    assert_answered(desk.send("Thanks"))
    replies = [message for message in stand_in.requests[-1].body["messages"] if message["role"] == "assistant"]
    assert column(replies, "reasoning_content") == [THOUGHT] * 3


@pytest.mark.parametrize("maker", ["responses", "anthropic", "gemini"])
def test_its_signature_outlives_a_pause_and_a_restart(start_server, stand_in, tools, maker):
    stand_in.script(Reply(calls=[Call("refund", {"id": "1"})]))
    agent = f'[agents.desk]\nmodel = "{MODELS[maker]}"\ntools = ["refund"]\n'
    server = start_server(agent + tools.table("refund", "approve = true"), env=stand_in.env)
    paused = only(server, server.send("Refund order 1"), "tool")

    assert_answered(decide(server.restart(kill=True), paused))
    assert stand_in.requests[1].thinking_from == {1}
