"""A replay of a traced call sends the original request, or says what differs."""

import base64
import json

import pytest

from support.agents import PNG, column, replay, steps
from support.traces import otlp_span, send_otlp

PIXEL = base64.b64encode(PNG).decode()
IMAGE_URL = f"data:image/png;base64,{PIXEL}"
CALLS = {"call_a": {"id": "1"}, "call_b": {"id": "2"}}


def gen_ai(image=None):
    image = image or {"type": "blob", "modality": "image", "mime_type": "image/png", "content": PIXEL}
    calls = [{"type": "tool_call", "id": id, "name": "lookup", "arguments": given} for id, given in CALLS.items()]
    messages = [
        {"role": "user", "parts": [{"type": "text", "content": "Which order is this?"}, image]},
        {"role": "assistant", "parts": calls},
        *({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "Sent"}]} for id in CALLS),
    ]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.temperature": 0.25,
        "gen_ai.request.max_tokens": 77,
        "gen_ai.input.messages": json.dumps(messages),
    }


def open_inference():
    messages = {
        "0.message.role": "user",
        "0.message.contents.0.message_content.type": "text",
        "0.message.contents.0.message_content.text": "Which order is this?",
        "0.message.contents.1.message_content.type": "image",
        "0.message.contents.1.message_content.image.image.url": IMAGE_URL,
        "1.message.role": "assistant",
    }
    for index, (id, given) in enumerate(CALLS.items()):
        asked, answered = f"1.message.tool_calls.{index}.tool_call", f"{index + 2}.message"
        messages |= {f"{asked}.id": id, f"{asked}.function.name": "lookup"}
        messages |= {f"{asked}.function.arguments": json.dumps(given)}
        messages |= {f"{answered}.role": "tool", f"{answered}.tool_call_id": id, f"{answered}.content": "Sent"}
    return {
        "openinference.span.kind": "LLM",
        "llm.provider": "openai",
        "llm.model_name": "gpt-4o",
        "llm.invocation_parameters": json.dumps({"temperature": 0.25, "max_tokens": 77}),
        **{f"llm.input_messages.{key}": value for key, value in messages.items()},
    }


@pytest.fixture
def send_again(model, server):
    """Traces a call with these attributes and replays it. Gives the answer, and what the model was sent."""

    def send_again(attributes):
        model.script("Replayed.")
        answer = replay(server, steps(send_otlp(server, otlp_span(1, attributes)), "llm")[0])
        return answer, model.requests[0].body

    return send_again


@pytest.mark.parametrize("dialect", [gen_ai, open_inference])
def test_settings_and_images_are_sent_again(send_again, dialect):
    _, sent = send_again(dialect())
    assert (sent.get("temperature"), sent.get("max_completion_tokens", sent.get("max_tokens"))) == (0.25, 77)
    text, image = sent["messages"][0]["content"]
    assert (text["text"], image["image_url"]["url"]) == ("Which order is this?", IMAGE_URL)


@pytest.mark.parametrize("is_split", [False, True], ids=["one message", "a message for each"])
def test_parallel_calls_are_sent_as_one_message(send_again, is_split):
    attributes = gen_ai()
    if is_split:  # As instrumentations of the Responses API record them.
        user, asked, *results = json.loads(attributes["gen_ai.input.messages"])
        each = [{**asked, "parts": [part]} for part in asked["parts"]]
        attributes["gen_ai.input.messages"] = json.dumps([user, *each, *results])
    messages = send_again(attributes)[1]["messages"]
    assert column(messages, "role") == ["user", "assistant", "tool", "tool"]
    assert column(messages[1]["tool_calls"], "id") == column(messages[2:], "tool_call_id") == list(CALLS)


def test_an_image_that_the_trace_does_not_hold_is_noted(send_again):
    answer, _ = send_again(gen_ai(image={"type": "file", "modality": "image", "file_id": "file-1"}))
    assert any("image" in note for note in answer["notes"])
