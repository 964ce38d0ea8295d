"""The providers' own clients work with the stand-ins, which shows that those speak each API as the clients know it.

The packages are slow to import, so each test imports its own.
"""

import asyncio
import json

import pytest

from support.providers import ANSWER, EXPLANATION, LOOKUP, THOUGHT, Reply, mcp_server
from support.providers.sdk_types import type_errors

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
ASKED = {"role": "user", "content": "Where is order 123?"}


@pytest.fixture
def openai_client(stand_in):
    import openai

    http = openai.DefaultHttpxClient(trust_env=False)
    url = f"{stand_in.url}/v1"
    with openai.OpenAI(base_url=url, api_key="key", http_client=http, _strict_response_validation=True) as client:
        yield client


def assert_types_tell_right_from_wrong(request, message):
    """The package's types accept what it sent, and refuse that once this message has an unknown field."""
    assert type_errors(request) is None
    message["unknown_field"] = 1
    assert "unknown_field" in type_errors(request)


def test_openai_on_chat_completions(openai_client, stand_in):
    from openai import BadRequestError

    def send(*messages):
        tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
        options = {"model": "gpt-5.4-mini", "tools": tools, "stream_options": {"include_usage": True}}
        with openai_client.chat.completions.stream(messages=messages, **options) as stream:
            return stream.get_final_completion()

    first = send(ASKED)
    [call] = first.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("lookup", LOOKUP.arguments)
    assert (first.usage.prompt_tokens, first.usage.prompt_tokens_details.cached_tokens) == (1000, 400)

    function = {"name": call.function.name, "arguments": call.function.arguments}
    asked = {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
    result = {"role": "tool", "tool_call_id": call.id, "content": "Shipped"}
    assert send(ASKED, asked, result).choices[0].message.content == ANSWER
    with pytest.raises(BadRequestError, match="must be followed by its tool message"):
        send(ASKED, asked)
    assert_types_tell_right_from_wrong(stand_in.requests[1], stand_in.requests[1].body["messages"][1])


def test_openai_on_responses(openai_client, stand_in):
    from openai import BadRequestError

    tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA, "strict": False}]
    options = {"model": "gpt-6.2-sol", "tools": tools, "reasoning": {"summary": "auto"}, "store": False}

    def send(*items):
        with openai_client.responses.stream(input=items, **options) as stream:
            return stream.get_final_response()

    first = send(ASKED)
    thinking, call = (item.model_dump(exclude_none=True, exclude={"parsed_arguments"}) for item in first.output)
    assert (thinking["summary"][0]["text"], json.loads(call["arguments"])) == (THOUGHT, LOOKUP.arguments)
    assert (first.usage.output_tokens, first.usage.output_tokens_details.reasoning_tokens) == (50, 30)

    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Shipped"}
    assert send(ASKED, thinking, call, result).output_text == ANSWER
    assert stand_in.requests[1].thinking_from == {1}
    with pytest.raises(BadRequestError, match="required 'reasoning' item"):
        send(ASKED, call, result)
    assert_types_tell_right_from_wrong(stand_in.requests[1], stand_in.requests[1].body["input"][2])

    stand_in.script(Reply("Half", stop="tokens"))
    *_, last = openai_client.responses.create(input=[ASKED], stream=True, **options)
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")


def test_anthropic(stand_in):
    import anthropic

    http = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(
        base_url=stand_in.url, api_key="key", http_client=http, _strict_response_validation=True
    )
    options = {"model": "claude-sonnet-5-5", "max_tokens": 900, "tools": [{"name": "lookup", "input_schema": SCHEMA}]}

    def send(*messages, **more):
        with client.beta.messages.stream(messages=messages, **options, **more) as stream:
            return stream.get_final_message()

    first = send(ASKED, thinking={"type": "adaptive", "display": "summarized"})
    thinking, call = first.content
    assert (thinking.thinking, call.input) == (THOUGHT, LOOKUP.arguments)
    assert (first.usage.input_tokens, first.usage.cache_read_input_tokens) == (600, 400)

    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "Shipped"}]}
    history = [ASKED, {"role": "assistant", "content": first.content}, result]
    assert send(*history).content[-1].text == ANSWER
    assert stand_in.requests[1].thinking_from == {1}
    assert_types_tell_right_from_wrong(stand_in.requests[1], stand_in.requests[1].body["messages"][2]["content"][0])

    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        send(*history, system="Be brief.")
    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    changed = send(*history, system="Be brief.", thinking=dropping, betas=["thinking-binding-controls-2026-08-01"])
    assert changed.content[-1].text == ANSWER

    stand_in.script(Reply(stop="refused"))
    assert EXPLANATION in send(ASKED).stop_details.explanation


def test_google(stand_in):
    from google import genai

    http = {"base_url": stand_in.url, "client_args": {"trust_env": False}}
    client = genai.Client(vertexai=False, api_key="key", http_options=http)
    config = {
        "system_instruction": "Be brief.",
        "tools": [{"function_declarations": [{"name": "lookup", "parameters_json_schema": SCHEMA}]}],
        "thinking_config": {"include_thoughts": True, "thinking_level": "low"},
    }
    chat = client.chats.create(model="gemini-3.5-flash", config=config)

    chunks = list(chat.send_message_stream(ASKED["content"]))
    parts = [part for chunk in chunks for part in chunk.parts]
    [call] = [part.function_call for part in parts if part.function_call]
    assert ("".join(part.text for part in parts if part.thought), call.args) == (THOUGHT, LOOKUP.arguments)
    assert chunks[-1].usage_metadata.thoughts_token_count == 30

    result = genai.types.Part.from_function_response(name="lookup", response={"output": "Shipped"})
    assert "".join(chunk.text or "" for chunk in chat.send_message_stream(result)) == ANSWER
    assert stand_in.requests[1].thinking_from == {1}
    unsigned = [ASKED["content"], genai.types.Part(function_call=call), result]
    with pytest.raises(genai.errors.ClientError, match="thought_signature"):
        client.models.generate_content(model="gemini-3.5-flash", contents=unsigned)
    assert_types_tell_right_from_wrong(stand_in.requests[1], stand_in.requests[1].body["contents"][0]["parts"][0])

    stand_in.script(Reply("Half", stop="tokens"))
    *_, last = client.models.generate_content_stream(model="gemini-3.5-flash", contents="Hi")
    assert last.candidates[0].finish_reason == genai.types.FinishReason.MAX_TOKENS


@pytest.mark.parametrize("version", [mcp_server.OLDER, mcp_server.NEWER])
def test_mcp(tmp_path, version):
    from mcp import Client, StdioServerParameters, stdio_client

    program, *arguments = mcp_server.command(version, {"stock": mcp_server.text("Three")}, tmp_path)

    async def call():
        with (tmp_path / "stderr").open("w") as log:
            async with Client(stdio_client(StdioServerParameters(command=program, args=arguments), log)) as client:
                [tool] = (await client.list_tools()).tools
                result = await client.call_tool(tool.name)
                return client.protocol_version, result.content[0].text

    assert asyncio.run(call()) == (version, "Three")
