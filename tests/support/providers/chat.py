"""Chat Completions. The model's name picks whose rules and habits apply: OpenAI's, DeepSeek's, Google's and so on."""

import re
from typing import Any

from .wire import (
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

FIELDS = """model messages audio frequency_penalty logit_bias logprobs max_completion_tokens max_tokens metadata
modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key prompt_cache_options
prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop store stream
stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options"""
MESSAGE_FIELDS = "role content name audio refusal annotations function_call tool_calls tool_call_id"
ENDINGS = {"done": "stop", "tokens": "length", "window": "length", "refused": "content_filter"}


def error(refusal: Refused) -> Any:
    return {"error": {"message": str(refusal), "type": "invalid_request_error", "param": None, "code": None}}


def read(request: Request, issued: dict[str, Any]) -> None:
    body = request.body
    request.model, request.key = body["model"], bearer(request) or request.headers.get("api-key")
    request.tools = offered([tool["function"] for tool in body.get("tools") or []])
    request.shows_thinking = request.model.startswith(("deepseek", "anthropic/", "magistral"))
    if request.model.startswith("gpt-"):
        require_openai_rules(request)
    unanswered: set[str] = set()
    for message in body["messages"]:
        if request.model.startswith("gpt-"):
            require_known(message, MESSAGE_FIELDS, "messages.")
        role, text = message["role"], text_of(message.get("content"))
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "A tool message must answer a preceding tool call.")
            unanswered.remove(message["tool_call_id"])
            request.results.append(text)
            request.all_results.append(text)
            continue
        require(not unanswered, "Each tool call must be followed by its tool message.")
        if role in ("system", "developer"):
            request.system += text
            continue
        request.said += [text] if text else []
        if role == "assistant":
            request.results, unanswered = [], {call["id"] for call in message.get("tool_calls") or []}
            read_thinking(request, message, issued)
    require(not unanswered, "Each tool call must be followed by its tool message.")


def require_openai_rules(request: Request) -> None:
    model, body = request.model, request.body
    require_known(body, FIELDS)
    require(not re.search("-pro|-codex", model), "This model is only supported in v1/responses.", 404)
    if re.match(r"gpt-[56]", model):
        require("max_tokens" not in body, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
    if re.match(r"gpt-(5\.6|6)", model) and request.tools:
        can_stop_reasoning = not re.search(r"astra|6\.[12]-sol", model)
        require(
            can_stop_reasoning and body.get("reasoning_effort") == "none",
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )


def read_thinking(request: Request, message: Any, issued: dict[str, Any]) -> None:
    if request.model.startswith("deepseek") and request.tools:
        require(message.get("reasoning_content") == THOUGHT, "The `reasoning_content` must be passed back to the API.")
    for block in message.get("reasoning_details") or []:
        is_whole = block.get("text") == THOUGHT and block.get("signature") in issued
        require(is_whole, "Invalid `signature` in `thinking` block.")
        request.thinking_from.add(issued[block["signature"]])
    if request.model.startswith("gemini") and message.get("tool_calls"):
        signed = message["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
        require(signed in issued, "Function call is missing a thought_signature.")
        request.thinking_from.add(issued[signed])


def thinking(model: str, signed: str) -> list[Any]:
    if model.startswith("deepseek"):
        return [{"reasoning_content": piece} for piece in pieces(THOUGHT)]
    if model.startswith("magistral"):
        return [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": p}]}]} for p in pieces(THOUGHT)]
    if model.startswith("anthropic/"):
        head = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        texts = [{"reasoning": piece, "reasoning_details": [{**head, "text": piece}]} for piece in pieces(THOUGHT)]
        return [*texts, {"reasoning_details": [{**head, "signature": signed}]}]
    return []


def counts(model: str, reply: Reply) -> Any:
    used = reply.usage
    usage: dict[str, Any] = {"prompt_tokens": used.input, "total_tokens": used.input + used.output}
    usage["prompt_tokens_details"] = {"cached_tokens": used.cached, "cache_write_tokens": used.cache_write}
    if model.startswith("gemini"):
        # Google counts thinking in the total alone.
        return usage | {"completion_tokens": used.output - used.reasoning}
    return usage | {"completion_tokens": used.output, "completion_tokens_details": {"reasoning_tokens": used.reasoning}}


def write(request: Request, reply: Reply, issued: dict[str, Any]) -> Answer:
    model, signed = request.model, signature(request.number)
    issued[signed] = request.number
    calls: list[Any] = [
        {"id": f"call_{request.number}_{at}", "type": "function", "function": {"name": c.name, "arguments": c.json}}
        for at, c in enumerate(reply.calls)
    ]
    if calls and model.startswith("gemini"):
        calls[0]["extra_content"] = {"google": {"thought_signature": signed}}
    ending = "tool_calls" if calls and reply.stop == "done" else ENDINGS[reply.stop]
    head = {"id": f"chatcmpl-{request.number}", "created": 1798300000, "model": model}
    if not request.body.get("stream"):
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
        choices = [{"index": 0, "message": message, "finish_reason": ending}]
        return Whole({**head, "object": "chat.completion", "choices": choices, "usage": counts(model, reply)})

    deltas = [{"role": "assistant"}, *(thinking(model, signed) if reply.thinks else [])]
    deltas += [{"content": piece} for piece in pieces(reply.text)]
    for index, call in enumerate(calls):
        parts = [{**call, "function": {**call["function"], "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks: list[Any] = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]})
    if (request.body.get("stream_options") or {}).get("include_usage") or model.startswith("magistral"):
        chunks.append({"choices": [], "usage": counts(model, reply)})
    return Stream([*({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks), "[DONE]"])
