"""OpenAI's Responses API. Earlier output may be sent again, referred to by id, or named by `previous_response_id`."""

from collections.abc import Iterator
from typing import Any

from .chat import error as error
from .wire import (
    THOUGHT,
    Answer,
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

FIELDS = """model input instructions background context_management conversation include max_output_tokens max_tool_calls
metadata moderation parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_options
prompt_cache_retention reasoning safety_identifier service_tier store stream stream_options temperature text tool_choice
tools top_logprobs top_p truncation user"""
ITEM_FIELDS = {
    "message": "type id status role content phase",
    "reasoning": "type id status summary content encrypted_content",
    "function_call": "type id status call_id name arguments namespace caller",
    "function_call_output": "type id status call_id output name namespace caller",
}
CUTS = {"tokens": "max_output_tokens", "window": "max_output_tokens", "refused": "content_filter"}


def stored(issued: dict[str, Any], name: str) -> Any:
    require(name in issued, f"'{name}' was not found. Nothing is kept when `store` is false.", 404)
    return issued[name]


def context(body: Any, issued: dict[str, Any]) -> list[Any]:
    """All the items that the model would see."""
    earlier = stored(issued, body["previous_response_id"]) if body.get("previous_response_id") else []
    given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]

    def is_reference(item: Any) -> bool:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        return kind == "item_reference" or (kind == "reasoning" and not item.get("encrypted_content"))

    return [*earlier, *(stored(issued, item["id"]) if is_reference(item) else item for item in given)]


def read(request: Request, issued: dict[str, Any]) -> None:
    body = request.body
    require_known(body, FIELDS)
    require_known(body.get("stream_options") or {}, "include_obfuscation", "stream_options.")
    request.model, request.key, request.system = body["model"], bearer(request), body.get("instructions") or ""
    for tool in body.get("tools") or []:
        require("name" in tool, "Missing required parameter: 'tools[0].name'.")
        is_closed = (tool.get("parameters") or {}).get("additionalProperties") is False
        require(is_closed or not tool.get("strict"), "A strict schema needs 'additionalProperties' to be false.")
    request.tools = offered(body.get("tools") or [])
    reasoning = body.get("reasoning") or {}
    request.shows_thinking = bool(reasoning.get("summary"))
    if request.model.startswith("gpt-6") and reasoning.get("effort") != "none":
        require(body.get("temperature") is None, "'temperature' is not supported with this model.")

    items, unanswered = context(body, issued), set()
    ids = [item["id"] for item in items if item.get("id")]
    require(len(ids) == len(set(ids)), "Duplicate item found. Remove duplicate items from your input.")
    for item in items:
        kind = item.get("type") or "message"
        require(kind in ITEM_FIELDS, f"Invalid item type: '{kind}'.")
        require_known((name for name, value in item.items() if value is not None), ITEM_FIELDS[kind], "input.")
        if kind == "message":
            read_message(request, item)
        elif kind == "reasoning":
            require(isinstance(item.get("summary"), list), "Missing required parameter: 'input.summary'.")
            require(item["encrypted_content"] in issued, "The encrypted content could not be verified.")
            request.thinking_from.add(issued[item["encrypted_content"]])
        elif kind == "function_call":
            require(isinstance(item["arguments"], str), "'input.arguments' must be a string.")
            if item.get("id"):
                require(item["id"].startswith("fc"), f"Invalid id: '{item['id']}'. Expected one that begins with 'fc'.")
                is_alone = issued.get(f"reasoning for {item['id']}") not in {None, *request.thinking_from}
                require(not is_alone, f"Item '{item['id']}' was provided without its required 'reasoning' item.")
            request.results = []
            unanswered.add(item["call_id"])
        else:
            require(item["call_id"] in unanswered, f"No tool call found for the output of {item['call_id']}.")
            unanswered.remove(item["call_id"])
            request.results.append(text_of(item["output"]))
            request.all_results.append(request.results[-1])
    require(not unanswered, f"No tool output found for function call {min(unanswered, default='')}.")


def read_message(request: Request, item: Any) -> None:
    role, content = item["role"], item["content"]
    require(role in ("user", "assistant", "system", "developer"), f"Invalid role: '{role}'.")
    kinds = ("output_text", "refusal") if role == "assistant" else ("input_text", "input_image", "input_file")
    for part in [] if isinstance(content, str) else content:
        require(part["type"] in kinds, f"Invalid value: '{part['type']}'. Supported values are {kinds}.")
    if role in ("system", "developer"):
        request.system += text_of(content)
    elif text_of(content):
        request.said.append(text_of(content))
    if role == "assistant":
        request.results = []


def output(request: Request, reply: Reply, issued: dict[str, Any]) -> Iterator[Any]:
    number, status = request.number, "completed" if reply.stop == "done" else "incomplete"
    if reply.thinks:
        issued[signature(number)] = number
        summary = [{"type": "summary_text", "text": THOUGHT}] if request.shows_thinking else []
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": signature(number)}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        yield {"type": "message", "id": f"msg_{number}", "status": status, "role": "assistant", "content": content}
    for at, call in enumerate(reply.calls):
        issued[f"reasoning for fc_{number}_{at}"] = number if reply.thinks else None
        ids = {"id": f"fc_{number}_{at}", "call_id": f"call_{number}_{at}"}
        yield {"type": "function_call", **ids, "status": status, "name": call.name, "arguments": call.json}


def item_events(item: Any) -> Iterator[tuple[str, Any]]:
    about = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        # Only the finished item has all of its encrypted content.
        begun = {**item, "summary": [], "encrypted_content": item["encrypted_content"][:64]}
        yield "output_item.added", {"item": begun}
        for part in item["summary"]:
            about["summary_index"] = 0
            yield "reasoning_summary_part.added", {**about, "part": {**part, "text": ""}}
            yield from (("reasoning_summary_text.delta", {**about, "delta": p}) for p in pieces(part["text"]))
            yield "reasoning_summary_text.done", {**about, "text": part["text"]}
            yield "reasoning_summary_part.done", {**about, "part": part}
    elif item["type"] == "message":
        part, about["content_index"] = item["content"][0], 0
        yield "output_item.added", {"item": {**item, "status": "in_progress", "content": []}}
        yield "content_part.added", {**about, "part": {**part, "text": ""}}
        yield from (("output_text.delta", {**about, "delta": p, "logprobs": []}) for p in pieces(part["text"]))
        yield "output_text.done", {**about, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**about, "part": part}
    else:
        yield "output_item.added", {"item": {**item, "status": "in_progress", "arguments": ""}}
        yield from (("function_call_arguments.delta", {**about, "delta": p}) for p in pieces(item["arguments"]))
        yield "function_call_arguments.done", {**about, "name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def write(request: Request, reply: Reply, issued: dict[str, Any]) -> Answer:
    body, used, items = request.body, reply.usage, list(output(request, reply, issued))
    response = {
        "id": f"resp_{request.number}",
        "object": "response",
        "instructions": body.get("instructions"),
        "created_at": 1798300000,
        "model": request.model,
        "status": "completed" if reply.stop == "done" else "incomplete",
        "error": None,
        "incomplete_details": None if reply.stop == "done" else {"reason": CUTS[reply.stop]},
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": used.input,
            "input_tokens_details": {"cached_tokens": used.cached, "cache_write_tokens": used.cache_write},
            "output_tokens": used.output,
            "output_tokens_details": {"reasoning_tokens": used.reasoning},
            "total_tokens": used.input + used.output,
        },
    }
    if body.get("store") is not False:
        issued |= {f"resp_{request.number}": context(body, issued) + items, **{item["id"]: item for item in items}}
    if not body.get("stream"):
        return Whole(response)
    begun = {"response": {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}}
    events: list[tuple[str, Any]] = [("created", begun), ("in_progress", begun)]
    for index, item in enumerate(items):
        events += [(kind, {"output_index": index, **fields}) for kind, fields in item_events(item)]
    events.append((str(response["status"]), {"response": response}))
    numbered = [{"type": f"response.{kind}", "sequence_number": n, **rest} for n, (kind, rest) in enumerate(events)]
    return Stream(numbered, named=True)
