"""A conversation, a fork or a replay that moves to another API takes its messages along, but no signed thinking."""

import json

import pytest

from support.agents import fork, replay, steps
from support.providers import ANSWER, THOUGHT, signature
from support.providers.desk import COMPATIBLE, FOLLOW_UP, MODELS, QUESTION, assert_answered

SIGNERS = {"openrouter": COMPATIBLE["openrouter"], "google": COMPATIBLE["google"]}
SIGNERS |= {api: MODELS[api] for api in ("responses", "anthropic", "gemini")}
MOVES = [
    *((old, new) for old in ("responses", "anthropic", "gemini") for new in MODELS if new != old),
    ("openrouter", "anthropic"),
    ("google", "responses"),
]

pytestmark = pytest.mark.parametrize(("old", "new"), MOVES)


@pytest.fixture
def turn(desk, stand_in, old):
    """A turn on the old API that called a tool and answered, in requests 1 and 2."""
    desk.use(SIGNERS[old])
    turn = desk.send()
    assert_answered(turn)
    assert stand_in.requests[1].thinking_from == {1}
    return turn


def first_request_after_the_move(stand_in, new):
    request = stand_in.requests[2]
    body = json.dumps(request.body)
    assert (request.api, stand_in.refusals) == (new, [])
    assert signature(1) not in body and signature(2) not in body
    assert not any(THOUGHT in text for text in request.said)
    return request


def test_the_next_message(desk, stand_in, turn, new):
    desk.use(MODELS[new])
    assert_answered(desk.send(FOLLOW_UP))
    assert first_request_after_the_move(stand_in, new).said == [QUESTION, ANSWER, FOLLOW_UP]


def test_a_fork_between_a_call_and_its_answer(desk, stand_in, turn, new):
    assert_answered(fork(desk.server, steps(turn, "tool")[0], model=MODELS[new], output="Lost"))
    [result] = first_request_after_the_move(stand_in, new).results
    assert "Lost" in result


def test_a_replay_of_the_answer(desk, stand_in, turn, new):
    both = replay(desk.server, steps(turn, "llm")[1], model=MODELS[new])
    assert both["replay"]["output"]["content"] == ANSWER
    [result] = first_request_after_the_move(stand_in, new).results
    assert "123" in result
