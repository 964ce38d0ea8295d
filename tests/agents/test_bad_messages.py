"""Messages that are refused, each with its cause."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Hold, say
from support.agents import refusal

PATH = "/api/v1/conversations/c1/messages"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"text": " \n"}, 400, "empty"),
        ({"text": "x" * 100_001}, 413, "the limit is 100000"),
        ({}, 400, "`text`"),
        ({"text": 5}, 400, "expected a string"),
        ({"text": "Hi", "agent": "suport"}, 404, "did you mean `support`"),
        ({"text": "Hi", "user_id": "u" * 201}, 400, "user id"),
        ({"text": "Hi", "stepmode": True}, 400, "unknown field `stepmode`"),
        ({"text": "Hi", "debug": 3}, 400, "0, 1 or 2"),
    ],
)
def test_a_bad_message_is_refused_and_starts_no_turn(server, body, status, cause):
    assert cause in refusal(server.http.post(PATH, json=body), status)
    assert server.turns() == []


def test_malformed_json_is_located(server):
    response = server.http.post(PATH, content=b'{"text": "Hi', headers={"Content-Type": "application/json"})
    assert "line 1" in refusal(response, 400)


def test_of_messages_sent_at_once_a_conversation_takes_one(serve, model, database):
    model.respond(lambda _: say("One two", hold=Hold()))
    server = serve()
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: server.http.post(PATH, json={"text": "Hi"}), range(6)))
    assert sorted(response.status_code for response in responses) == [200, *[409] * 5]
    assert "busy" in refusal(server.http.post(PATH, json={"text": "Hi"}), 409)
    assert len(server.turns()) == 1


def test_odd_text_reaches_the_model_and_comes_back_unchanged(serve, model, database):
    text = "</script><b>\0 👩‍👩‍👧 \u202e ${HOME} \\n"
    model.respond(lambda request: request.messages[-1]["content"])
    turn = serve().send(text, "a/b c?é")
    assert (turn["conversation_id"], turn["user_message"], turn["final_text"]) == ("a/b c?é", text, text)
