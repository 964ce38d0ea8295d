"""The requests of a conversation fit the types in the provider's own Python package."""

import base64
import json

from support.agents import PNG
from support.providers.desk import FOLLOW_UP, MODELS, assert_answered
from support.providers.sdk_types import type_errors


def test_a_conversation_with_tools_thinking_and_settings(desk, stand_in, api):
    desk.use(MODELS[api], 'settings = { max_output_tokens = 4000, reasoning_effort = "low" }')
    assert_answered(desk.send())
    assert_answered(desk.send(FOLLOW_UP))

    assert len(stand_in.requests) == 4
    for request in stand_in.requests:
        errors = type_errors(request)
        assert errors is None, errors


def test_a_message_that_is_only_an_image(desk, stand_in, api):
    data = base64.b64encode(PNG).decode()
    desk.use(MODELS[api])
    assert_answered(desk.send("", images=[{"mime_type": "image/png", "data": data}]))

    for request in stand_in.requests:
        errors = type_errors(request)
        assert errors is None, errors
        assert data in json.dumps(request.body)
