"""What Claude alone needs: room to think, cache marks, and no thinking whose conversation has changed since."""

import json

import pytest

from support import Call
from support.agents import fork, steps
from support.providers import ANSWER, Reply
from support.providers.desk import FOLLOW_UP, MODELS, OLDER_CLAUDE, QUESTION, assert_answered

CLAUDE = MODELS["anthropic"]


def test_the_default_limit_has_room_for_thinking_and_an_answer(desk, stand_in):
    desk.use(CLAUDE, uses=[])
    assert_answered(desk.send())
    assert stand_in.requests[0].body["max_tokens"] >= 16_000


@pytest.mark.parametrize("name", [CLAUDE, OLDER_CLAUDE])
def test_every_request_asks_for_caching_with_no_more_marks_than_are_allowed(desk, stand_in, name):
    desk.use(name, instructions="Follow the shop's rules. " * 2000)
    for text in (QUESTION, FOLLOW_UP, "Thanks"):
        assert_answered(desk.send(text))
    marks = [json.dumps(request.body).count('"cache_control"') for request in stand_in.requests]
    assert min(marks) >= 1 and stand_in.refusals == []


def test_it_goes_on_answering_while_the_state_in_its_instructions_changes(desk, stand_in):
    for step in ("one", "two", "three"):
        change = Call("set_state", {"scope": "conversation", "key": "step", "value": step})
        stand_in.script(Reply(calls=[change]), Reply(ANSWER))
    desk.use(CLAUDE, "state = true", uses=[])
    for text in (QUESTION, FOLLOW_UP, "Thanks"):
        assert_answered(desk.send(text))
    assert stand_in.requests[-1].system != stand_in.requests[0].system


def test_it_goes_on_answering_after_an_earlier_message_is_masked(desk):
    desk.use(CLAUDE)
    first = desk.send("My key is sk-proj-" + "a" * 40)
    assert_answered(first)
    assert "[redacted]" in first["user_message"]
    for text in (FOLLOW_UP, "Thanks"):
        assert_answered(desk.send(text))


def test_it_goes_on_answering_after_its_instructions_are_edited(desk, stand_in):
    desk.use(CLAUDE)
    assert_answered(desk.send())
    desk.use(CLAUDE, instructions="Be brief.")
    for text in (FOLLOW_UP, "Thanks"):
        assert_answered(desk.send(text))
    assert stand_in.requests[-1].system == "Be brief."


def test_a_fork_with_new_instructions_answers(desk, stand_in):
    desk.use(CLAUDE)
    [tool] = steps(desk.send(), "tool")
    assert_answered(fork(desk.server, tool, instructions="Be brief."))
    assert stand_in.requests[-1].system == "Be brief."
