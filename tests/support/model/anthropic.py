"""Replies as Anthropic Messages."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .script import Chunk, Reply, words

SIGNATURE = "scripted-signature"
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


@dataclass
class _Block:
    start: dict[str, Any]
    deltas: list[dict[str, Any]]


def stream(reply: Reply, request: dict[str, Any], number: int) -> Iterator[tuple[Chunk, bool]]:
    """Each chunk, and whether it counts as a piece."""
    yield {"type": "message_start", "message": _message(reply, request, number, output_tokens=1)}, False
    yield {"type": "ping"}, False
    for index, block in enumerate(_blocks(reply, number)):
        yield {"type": "content_block_start", "index": index, "content_block": block.start}, False
        for delta in block.deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}, delta["type"] != "signature_delta"
        yield {"type": "content_block_stop", "index": index}, False
    delta = {"stop_reason": _stop_reason(reply), "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}}, False
    yield {"type": "message_stop"}, False


def whole(reply: Reply, request: dict[str, Any], number: int) -> dict[str, Any]:
    content = [block.start for block in _blocks(reply, number)]
    calls = iter(reply.calls)
    for block in content:
        if block["type"] == "thinking":
            block.update(thinking=reply.reasoning, signature=SIGNATURE)
        elif block["type"] == "text":
            block.update(text=reply.text)
        else:
            block.update(input=json.loads(next(calls).json))
    message = _message(reply, request, number, reply.output_tokens)
    return {**message, "content": content, "stop_reason": _stop_reason(reply)}


def error(reply: Reply) -> dict[str, Any]:
    return {"type": "error", "error": {"type": ERRORS.get(reply.status, "api_error"), "message": reply.text}}


def _blocks(reply: Reply, number: int) -> Iterator[_Block]:
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(reply.reasoning)]
        signature = {"type": "signature_delta", "signature": SIGNATURE}
        yield _Block({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature])
    if reply.text:
        yield _Block({"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in words(reply.text)])
    for index, call in enumerate(reply.calls):
        call_id = call.id or f"toolu_{number}_{index}"
        start = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}, **call.extra}
        yield _Block(start, [{"type": "input_json_delta", "partial_json": part} for part in call.fragments()])


def _message(reply: Reply, request: dict[str, Any], number: int, output_tokens: int) -> dict[str, Any]:
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        # Anthropic leaves cached tokens out of input_tokens.
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": output_tokens,
        },
    }


def _stop_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_use" if reply.calls else "end_turn")
