"""Replies as OpenAI Chat Completions."""

import time
from collections.abc import Iterator
from typing import Any

from .script import Call, Chunk, Reply, words


def stream(reply: Reply, request: dict[str, Any], number: int) -> Iterator[tuple[Chunk, bool]]:
    """Each chunk, and whether it counts as a piece."""
    head = _head("chat.completion.chunk", request, number)

    def chunk(finish: str | None = None, **delta: Any) -> Chunk:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content=""), False
    for word in words(reply.reasoning):
        yield chunk(reasoning_content=word), True
    for word in words(reply.text):
        yield chunk(content=word), True
    for index, call in enumerate(reply.calls):
        yield chunk(tool_calls=[{"index": index, **_call(call, "", number, index)}]), False
        for fragment in call.fragments():
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": fragment}}]), True
    yield chunk(_finish(reply)), False
    # As in the real API, a stream reports usage only when asked.
    if (request.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": _usage(reply)}, False
    yield "[DONE]", False


def whole(reply: Reply, request: dict[str, Any], number: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_call(call, call.json, number, index) for index, call in enumerate(reply.calls)]
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return {**_head("chat.completion", request, number), "choices": [choice], "usage": _usage(reply)}


def error(reply: Reply) -> dict[str, Any]:
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    return {"error": {"message": reply.text, "type": kind, "param": None, "code": None}}


def _head(kind: str, request: dict[str, Any], number: int) -> dict[str, Any]:
    return {"id": f"chatcmpl-{number}", "object": kind, "created": int(time.time()), "model": request.get("model")}


def _call(call: Call, arguments: str, number: int, index: int) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or f"call_{number}_{index}", "type": "function", "function": function, **call.extra}


def _finish(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.calls else "stop")


def _usage(reply: Reply) -> dict[str, Any]:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
    }
