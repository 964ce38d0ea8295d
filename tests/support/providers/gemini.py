"""Gemini's own API. Like any JSON form of protobuf, it takes snake_case names and either base64 alphabet."""

import json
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
    offered,
    pieces,
    require,
    require_known,
    signature,
    text_of,
)

FIELDS = (
    "model contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent serviceTier store"
)
SETTINGS = """temperature topP topK candidateCount maxOutputTokens stopSequences seed presencePenalty frequencyPenalty
responseMimeType responseSchema responseJsonSchema responseModalities responseLogprobs logprobs mediaResolution
thinkingConfig"""
PART_FIELDS = "text thought thoughtSignature functionCall functionResponse inlineData fileData partMetadata"
USERS_OWN = ("args", "response", "parameters", "parametersJsonSchema")
ENDINGS = {"done": "STOP", "tokens": "MAX_TOKENS", "window": "MAX_TOKENS", "refused": "SAFETY"}


def error(refusal: Refused) -> Any:
    return {"error": {"code": refusal.status, "message": str(refusal), "status": "INVALID_ARGUMENT"}}


def camel(value: Any) -> Any:
    if isinstance(value, list):
        return [camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {re.sub("_(.)", lambda m: m[1].upper(), name): item for name, item in value.items() if item is not None}
    return {name: item if name in USERS_OWN else camel(item) for name, item in fields.items()}


def turns(contents: list[Any]) -> list[tuple[str, list[Any]]]:
    """A streamed reply may come back as one content for each chunk."""
    joined: list[tuple[str, list[Any]]] = []
    for content in contents:
        role = content.get("role", "user")
        require(role in ("user", "model"), "Please use a valid role: user, model.")
        require(content["parts"], "contents.parts must not be empty.")
        if role == "model" and joined and joined[-1][0] == "model":
            joined[-1][1].extend(content["parts"])
        else:
            joined.append((role, list(content["parts"])))
    return joined


def read(request: Request, issued: dict[str, Any]) -> None:
    body = request.body = camel(request.body)
    require_known(body, FIELDS)
    request.model = request.path.rpartition("/")[2].partition(":")[0]
    request.key = request.headers.get("x-goog-api-key") or request.query.get("key")
    settings = body.get("generationConfig", {})
    require_known(settings, SETTINGS, "generationConfig.")
    thinking = settings.get("thinkingConfig", {})
    require_known(thinking, "includeThoughts thinkingBudget thinkingLevel", "thinkingConfig.")
    require(not {"thinkingBudget", "thinkingLevel"} <= set(thinking), "Set a thinking budget or a level, not both.")
    request.shows_thinking = bool(thinking.get("includeThoughts"))
    request.system = text_of(body.get("systemInstruction", {}).get("parts"))
    functions = [function for tool in body.get("tools", []) for function in tool["functionDeclarations"]]
    for function in functions:
        require_known(function, "name description parameters parametersJsonSchema response responseJsonSchema")
    request.tools = offered(functions, r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")

    called: list[str] = []
    is_unsigned = False
    for role, parts in turns(body["contents"]):
        for part in parts:
            require_known(part, PART_FIELDS, "contents.parts.")
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        is_paired = sorted(called) == sorted(result["name"] for result in results)
        require(is_paired, "A function call turn must be followed by one turn with a response part for each call.")
        require(all(isinstance(result["response"], dict) for result in results), "`response` must be an object.")
        calls = [part for part in parts if "functionCall" in part]
        called = [part["functionCall"]["name"] for part in calls]
        text = text_of([part for part in parts if not part.get("thought")])
        request.said += [text] if text else []
        request.results = [json.dumps(result["response"]) for result in results]
        request.all_results += request.results
        # Only the steps since the user last spoke need their signatures.
        is_unsigned &= not (role == "user" and text)
        for part in calls[:1]:
            signed = part.get("thoughtSignature", "").replace("-", "+").replace("_", "/")
            request.thinking_from |= {issued[signed]} if signed in issued else set()
            is_unsigned |= not signed
    require(not called, "A function call turn must be followed by its responses.")
    require(not is_unsigned, "Function call is missing a thought_signature in functionCall parts.")


def write(request: Request, reply: Reply, issued: dict[str, Any]) -> Answer:
    number, used = request.number, reply.usage
    issued[signature(number)] = number
    thoughts = [{"text": p, "thought": True} for p in pieces(THOUGHT) if reply.thinks and request.shows_thinking]
    parts: list[Any] = [*thoughts, *({"text": piece} for piece in pieces(reply.text))]
    signed = {"thoughtSignature": signature(number)} if reply.stop == "done" else {}
    for at, call in enumerate(reply.calls):
        # Of parallel calls, only the first is signed.
        function = {"id": f"call_{number}_{at}", "name": call.name, "args": call.arguments}
        if request.model.startswith("gemini-2"):
            # Calls have had ids only since Gemini 3.
            del function["id"]
        parts.append({"functionCall": function, **(signed if at == 0 else {})})
    parts.append({"text": "", **({} if reply.calls else signed)})
    usage = {
        "promptTokenCount": used.input,
        "cachedContentTokenCount": used.cached,
        "candidatesTokenCount": used.output - used.reasoning,
        "thoughtsTokenCount": used.reasoning,
        "totalTokenCount": used.input + used.output,
    }

    def chunk(parts: list[Any], usage: Any, **ending: str) -> Any:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        head = {"modelVersion": request.model, "responseId": f"response-{number}"}
        return {"candidates": [candidate], "usageMetadata": usage, **head}

    if request.path.endswith(":generateContent"):
        return Whole(chunk(parts, usage, finishReason=ENDINGS[reply.stop]))
    # Each chunk has the counts so far, and a reply that calls tools also ends with STOP.
    so_far = {"promptTokenCount": used.input, "totalTokenCount": used.input}
    chunks = [chunk([part], so_far) for part in parts[:-1]]
    chunks.append(chunk(parts[-1:], usage, finishReason=ENDINGS[reply.stop]))
    return Stream(chunks, newline="\r\n") if request.query.get("alt") == "sse" else Whole(chunks)
