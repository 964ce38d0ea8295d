"""Anthropic's Messages API. Claude 4.5 thinks only on a budget; later models think unasked."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .wire import (
    EXPLANATION,
    THOUGHT,
    Answer,
    Refused,
    Reply,
    Request,
    Stream,
    Whole,
    bearer,
    offered,
    pieces,
    require,
    require_known,
    signature,
    text_of,
)

FIELDS = """model messages max_tokens cache_control container context_management diagnostics inference_geo metadata
output_config service_tier speed stop_sequences stream system temperature thinking tool_choice tools top_k top_p"""
BINDING_BETA = "thinking-binding-controls-2026-08-01"
ENDINGS = {"done": "end_turn", "tokens": "max_tokens", "window": "model_context_window_exceeded", "refused": "refusal"}


def error(refusal: Refused) -> Any:
    return {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}


def blocks(content: Any) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def prefix(body: Any, end: int) -> str:
    """What a thinking block is bound to. Cache marks and other thinking may come and go."""

    def bare(parts: list[Any]) -> list[Any]:
        kept = [part for part in parts if part.get("type") != "thinking"]
        return [{name: value for name, value in part.items() if name != "cache_control"} for part in kept]

    messages = [(message["role"], bare(blocks(message["content"]))) for message in body["messages"][:end]]
    return json.dumps([bare(blocks(body.get("system"))), bare(body.get("tools") or []), messages], sort_keys=True)


def thinks(request: Request) -> bool:
    default = "disabled" if "-4-5" in request.model else "adaptive"
    return (request.body.get("thinking") or {}).get("type", default) in ("adaptive", "enabled")


def require_settings(request: Request) -> None:
    body, thinking = request.body, request.body.get("thinking")
    is_older, limit = "-4-5" in request.model, 64_000 if "-4-5" in request.model else 128_000
    require(0 < body["max_tokens"] <= limit, f"max_tokens: this model allows at most {limit}.")
    if thinking:
        kinds = ("enabled", "disabled") if is_older else ("adaptive", "between_tools")
        require(thinking["type"] in kinds, f"thinking.type: '{thinking['type']}' is not supported on this model.")
        require(thinking.get("budget_tokens", 0) < body["max_tokens"], "max_tokens must exceed the thinking budget.")
        if "block_binding" in thinking:
            is_allowed = thinking["type"] == "adaptive" and BINDING_BETA in request.headers.get("anthropic-beta", "")
            require(is_allowed, "thinking.block_binding: Extra inputs are not permitted")
    require(not (is_older and (body.get("output_config") or {}).get("effort")), "This model does not support effort.")
    if thinks(request):
        require(body.get("temperature", 1) == 1, "`temperature` may only be 1 while the model thinks.")
    require(json.dumps(body).count('"cache_control"') <= 4, "At most 4 blocks may have cache_control.")


def read(request: Request, issued: dict[str, Any]) -> None:
    body = request.body
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    require_known(body, FIELDS)
    request.model, request.key = body["model"], request.headers.get("x-api-key") or bearer(request)
    require_settings(request)
    request.system = text_of(body.get("system"))
    request.tools = offered(body.get("tools") or [], r"[a-zA-Z0-9_-]{1,128}")
    require(all("input_schema" in tool for tool in body.get("tools") or []), "tools.input_schema: Field required")
    thinking = body.get("thinking") or {}
    default_display = "summarized" if "-4-5" in request.model else "omitted"
    request.shows_thinking = thinks(request) and (thinking.get("display") or default_display) == "summarized"

    unanswered: set[str] = set()
    for at, message in enumerate(body["messages"]):
        require(message["content"], f"messages.{at}: all messages must have non-empty content")
        if message["role"] == "assistant":
            require(not unanswered, f"messages.{at}: `tool_use` ids were found without `tool_result` blocks.")
            request.results = []
        for block in blocks(message["content"]):
            if block["type"] == "text":
                require(block["text"].strip(), f"messages.{at}: text content blocks must be non-empty")
                request.said.append(block["text"])
            elif block["type"] == "tool_use":
                unanswered.add(block["id"])
            elif block["type"] == "tool_result":
                require(block["tool_use_id"] in unanswered, f"messages.{at}: unexpected `tool_use_id`.")
                unanswered.remove(block["tool_use_id"])
                request.results.append(text_of(block.get("content")))
                request.all_results.append(request.results[-1])
            elif block["type"] == "thinking":
                read_thinking(request, at, block, issued)
    require(not unanswered, "`tool_use` ids were found without `tool_result` blocks.")


def read_thinking(request: Request, at: int, block: Any, issued: dict[str, Any]) -> None:
    number, text, bound_to = issued.get(block["signature"], (0, None, None))
    require(block["thinking"] == text, f"messages.{at}: Invalid `signature` in `thinking` block")
    if bound_to == prefix(request.body, at) or not re.search("-5-5|fable", request.model):
        request.thinking_from.add(number)
        return
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    require(
        binding.get("prefix_mismatch_behavior") == "drop_block",
        f"messages.{at}.content.0: Invalid `signature` in `thinking` block. The block is bound to a different "
        'conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
    )


def block_events(block: Any) -> Iterator[tuple[str, Any]]:
    if block["type"] == "thinking":
        empty: dict[str, Any] = {"thinking": "", "signature": ""}
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    elif block["type"] == "text":
        empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    else:
        arguments = pieces(json.dumps(block["input"])) if block["input"] else [""]
        empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
    yield "content_block_start", {"content_block": block | empty}
    yield from (("content_block_delta", {"delta": delta}) for delta in deltas)
    yield "content_block_stop", {}


def write(request: Request, reply: Reply, issued: dict[str, Any]) -> Answer:
    number, used = request.number, reply.usage
    content: list[Any] = []
    if reply.thinks and thinks(request):
        text = THOUGHT if request.shows_thinking else ""
        issued[signature(number)] = (number, text, prefix(request.body, len(request.body["messages"])))
        content.append({"type": "thinking", "thinking": text, "signature": signature(number)})
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    for at, call in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{number}_{at}", "name": call.name, "input": call.arguments})
    ending: dict[str, Any] = {"stop_reason": ENDINGS[reply.stop], "stop_sequence": None}
    if reply.stop == "refused":
        ending["stop_details"] = {"type": "refusal", "category": "general_harms", "explanation": f"{EXPLANATION}."}
    elif reply.stop == "done" and reply.calls:
        ending["stop_reason"] = "tool_use"
    inputs = {
        "input_tokens": used.input - used.cached - used.cache_write,
        "cache_read_input_tokens": used.cached,
        "cache_creation_input_tokens": used.cache_write,
    }
    usage = {**inputs, "output_tokens": used.output, "output_tokens_details": {"thinking_tokens": used.reasoning}}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.model}
    if not request.body.get("stream"):
        return Whole({**head, "content": content, **ending, "usage": usage})
    begun = {**head, "content": [], "stop_reason": None, "stop_sequence": None, "usage": {**inputs, "output_tokens": 1}}
    events: list[Any] = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, block in enumerate(content):
        events += [{"type": kind, "index": index, **fields} for kind, fields in block_events(block)]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return Stream(events, named=True)
