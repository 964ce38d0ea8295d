"""Two turns with parallel tool calls, on each API and on other makers' servers."""

import pytest

from support import Call
from support.providers import ANSWER, KEYS, LOOKUP, Reply
from support.providers.desk import COMPATIBLE, FOLLOW_UP, INSTRUCTIONS, MODELS, OLDER_CLAUDE, QUESTION, assert_answered

EVERY_MODEL = {**MODELS, **COMPATIBLE, "older claude": OLDER_CLAUDE}


def two_calls(request):
    return Reply(ANSWER) if request.results else Reply(calls=[LOOKUP, Call("lookup", {"id": "456"})])


@pytest.mark.parametrize("name", EVERY_MODEL.values(), ids=EVERY_MODEL)
def test_each_result_goes_back_and_the_next_turn_has_the_history(desk, stand_in, tools, name):
    stand_in.respond(two_calls)
    tools.answers["lookup"] = lambda order: f"Parcel {order['id']}"
    desk.use(name)
    assert_answered(desk.send())

    first, second = stand_in.requests
    assert sorted(order["id"] for _, order in tools.runs) == ["123", "456"]
    assert "Parcel 123" in second.results[0] and "Parcel 456" in second.results[1]
    assert first.system == second.system == INSTRUCTIONS

    assert_answered(desk.send(FOLLOW_UP))
    assert stand_in.requests[-1].said == [QUESTION, ANSWER, FOLLOW_UP]
    assert stand_in.refusals == []


def test_a_built_in_provider_is_asked_for_a_stream_with_its_own_key_alone(desk, stand_in, api):
    provider, _, name = MODELS[api].partition(":")
    desk.use(MODELS[api], uses=[])
    assert_answered(desk.send())

    [request] = stand_in.requests
    assert (request.api, request.model, request.key) == (api, name, KEYS[f"{provider.upper()}_API_KEY"])
    assert request.body.get("stream") or request.path.endswith(":streamGenerateContent")
    assert [key for key in KEYS.values() if key in str(request.headers)] == [request.key]


def test_a_failed_tool_is_reported_in_a_form_that_the_api_takes(desk, stand_in, api):
    stand_in.script(Reply(calls=[Call("lookup", {"id": 123})]))
    desk.use(MODELS[api])
    assert_answered(desk.send())
    assert "schema" in stand_in.requests[1].results[0]
