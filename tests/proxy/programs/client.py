"""A small client of the four model APIs, as a user's program would have. Tests use it too, to play the program."""

import http.client
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

SYSTEM = "You work at a help desk."
TOOLS = ("lookup", "refund")
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


def start(
    url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None, method: str = "POST"
) -> http.client.HTTPConnection:
    """Sends a request with only these headers, and does not wait for the answer."""
    netloc = urlsplit(url).netloc
    connection = http.client.HTTPConnection(netloc, timeout=20)
    sent = {"Host": netloc, **({} if body is None else {"Content-Length": str(len(body))}), **(headers or {})}
    connection.putrequest(method, url.partition(netloc)[2], skip_host=True, skip_accept_encoding=True)
    for name, value in sent.items():
        connection.putheader(name, value)
    connection.endheaders(body)
    return connection


def receive(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
    """Waits for the headers. Closing the response then hangs up."""
    response = connection.getresponse()
    if connection.sock:
        connection.sock.close()  # It stays open for as long as the response reads from it.
    return response


def send(
    url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None, method: str = "POST"
) -> http.client.HTTPResponse:
    return receive(start(url, body, headers, method))


@dataclass
class ToolCall:
    id: str | None
    name: str
    arguments: Any


@dataclass
class Heard:
    """One reply. `messages` is what it adds to the history, in its API's form."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    messages: list[Any] = field(default_factory=list)
    id: str | None = None
    error: Any = None
    body: bytes = b""


class ChatCompletions:
    model = "gpt-5.4-mini"
    variable = "OPENAI_BASE_URL"

    def request(self, chat: "Chat") -> tuple[str, dict[str, str], dict[str, Any]]:
        body = {"model": chat.model, "messages": [{"role": "system", "content": chat.system}, *chat.history]}
        if chat.tools:
            body["tools"] = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in chat.tools]
        if chat.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return "/chat/completions", {"Authorization": f"Bearer {chat.key}"}, body

    def user(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def results(self, results: Sequence[tuple[ToolCall, Any]]) -> list[Any]:
        return [{"role": "tool", "tool_call_id": call.id, "content": as_text(result)} for call, result in results]

    def join(self, events: list[Any]) -> Any:
        assert events[-1] == "[DONE]", "the stream has no end"
        text, calls, endings = "", {}, []
        for choice in (choice for event in events[:-1] for choice in event["choices"]):
            text += choice["delta"].get("content") or ""
            endings += [choice["finish_reason"]] if choice.get("finish_reason") else []
            for part in choice["delta"].get("tool_calls") or []:
                function = {"name": part["function"].get("name"), "arguments": ""}
                call = calls.setdefault(part["index"], {"id": part.get("id"), "type": "function", "function": function})
                call["function"]["arguments"] += part["function"].get("arguments") or ""
        assert list(calls) == list(range(len(calls))), f"the calls are numbered {list(calls)}"
        [ending] = endings
        message = {"content": text, "tool_calls": list(calls.values())}
        return {"id": events[0]["id"], "choices": [{"message": message, "finish_reason": ending}]}

    def read(self, whole: Any) -> Heard:
        [choice] = whole["choices"]
        text, listed = choice["message"].get("content") or "", choice["message"].get("tool_calls") or []
        assert (choice["finish_reason"] == "tool_calls") == bool(listed), choice
        calls = [ToolCall(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in listed]
        message = {"role": "assistant", "content": text or None, **({"tool_calls": listed} if listed else {})}
        return Heard(text, calls, [message], whole["id"])


class Responses:
    model = "gpt-6.2-sol"
    variable = "OPENAI_BASE_URL"

    def request(self, chat: "Chat") -> tuple[str, dict[str, str], dict[str, Any]]:
        body = {"model": chat.model, "instructions": chat.system, "input": chat.history, "stream": chat.stream}
        body["reasoning"] = {"summary": "auto"}
        if chat.tools:
            body["tools"] = [{"type": "function", "name": name, "parameters": SCHEMA} for name in chat.tools]
        if chat.previous:
            body["previous_response_id"] = chat.previous
        return "/responses", {"Authorization": f"Bearer {chat.key}"}, body

    def user(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def results(self, results: Sequence[tuple[ToolCall, Any]]) -> list[Any]:
        return [{"type": "function_call_output", "call_id": call.id, "output": as_text(r)} for call, r in results]

    def join(self, events: list[Any]) -> Any:
        """SDKs read the pieces, the finished items or the last event, so all three must agree."""
        assert [event["type"] for event in events].count("response.created") == 1
        assert events[-1]["type"] == "response.completed", events[-1]
        whole = events[-1]["response"]
        done = [(e["output_index"], gist(e["item"])) for e in events if e["type"] == "response.output_item.done"]
        assert done == list(enumerate(map(gist, whole["output"]))), f"the items were {done}, and then {whole}"
        for index, item in enumerate(whole["output"]):
            pieces = "".join(event.get("delta", "") for event in events if event.get("output_index") == index)
            if item["type"] == "function_call":
                assert pieces == item["arguments"]
            elif item["type"] == "message":
                assert pieces == "".join(part["text"] for part in item["content"])
        return whole

    def read(self, whole: Any) -> Heard:
        items = whole["output"]
        text = "".join(part["text"] for item in items if item["type"] == "message" for part in item["content"])
        listed = [item for item in items if item["type"] == "function_call"]
        calls = [ToolCall(item["call_id"], item["name"], json.loads(item["arguments"])) for item in listed]
        return Heard(text, calls, items, whole["id"])


class Anthropic:
    model = "claude-sonnet-5-5"
    variable = "ANTHROPIC_BASE_URL"

    def request(self, chat: "Chat") -> tuple[str, dict[str, str], dict[str, Any]]:
        body = {"model": chat.model, "max_tokens": 1000, "system": chat.system, "messages": chat.history}
        body |= {"stream": chat.stream, "thinking": {"type": "adaptive", "display": "summarized"}}
        if chat.tools:
            body["tools"] = [{"name": name, "input_schema": SCHEMA} for name in chat.tools]
        return "/v1/messages", {"x-api-key": chat.key, "anthropic-version": "2023-06-01"}, body

    def user(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def results(self, results: Sequence[tuple[ToolCall, Any]]) -> list[Any]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": as_text(r)} for call, r in results]
        return [{"role": "user", "content": blocks}]

    def join(self, events: list[Any]) -> Any:
        kinds = [event["type"] for event in events]
        assert (kinds.count("message_start"), kinds.count("message_stop"), kinds[-1]) == (1, 1, "message_stop"), kinds
        assert kinds.count("content_block_start") == kinds.count("content_block_stop"), kinds
        whole, blocks = events[kinds.index("message_start")]["message"], []
        for event in events:
            if event["type"] == "content_block_start":
                assert event["index"] == len(blocks), f"block {event['index']} is out of order"
                blocks.append(event["content_block"])
            elif event["type"] == "content_block_delta":
                block = blocks[event["index"]]
                [name] = set(event["delta"]) - {"type"}
                block[name] = block.get(name, "") + event["delta"][name]
            elif event["type"] == "message_delta":
                whole |= event["delta"]
        for block in blocks:
            if arguments := block.pop("partial_json", ""):
                block["input"] = json.loads(arguments)
        return whole | {"content": blocks}

    def read(self, whole: Any) -> Heard:
        blocks = whole["content"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [ToolCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        assert (whole["stop_reason"] == "tool_use") == bool(calls), whole
        return Heard(text, calls, [{"role": "assistant", "content": blocks}], whole["id"])


class Gemini:
    model = "gemini-3.5-flash"
    variable = "GOOGLE_GEMINI_BASE_URL"

    def request(self, chat: "Chat") -> tuple[str, dict[str, str], dict[str, Any]]:
        body: dict[str, Any] = {"systemInstruction": {"parts": [{"text": chat.system}]}, "contents": chat.history}
        body["generationConfig"] = {"thinkingConfig": {"includeThoughts": True}}
        if chat.tools:
            body["tools"] = [{"functionDeclarations": [{"name": n, "parameters": SCHEMA} for n in chat.tools]}]
        action = "streamGenerateContent?alt=sse" if chat.stream else "generateContent"
        return f"/v1beta/models/{chat.model}:{action}", {"x-goog-api-key": chat.key}, body

    def user(self, text: str) -> Any:
        return {"role": "user", "parts": [{"text": text}]}

    def results(self, results: Sequence[tuple[ToolCall, Any]]) -> list[Any]:
        parts = []
        for call, result in results:
            response = {"name": call.name, "response": result if isinstance(result, dict) else {"output": result}}
            parts.append({"functionResponse": response | ({"id": call.id} if call.id else {})})
        return [{"role": "user", "parts": parts}]

    def join(self, events: list[Any]) -> Any:
        candidates = [candidate for event in events for candidate in event.get("candidates", [])]
        assert candidates[-1].get("finishReason"), "the stream has no end"
        parts = [part for candidate in candidates for part in candidate.get("content", {}).get("parts", [])]
        return events[-1] | {"candidates": [{"content": {"role": "model", "parts": parts}}]}

    def read(self, whole: Any) -> Heard:
        content = whole["candidates"][0]["content"]
        text = "".join(part.get("text", "") for part in content["parts"] if not part.get("thought"))
        listed = [part["functionCall"] for part in content["parts"] if "functionCall" in part]
        calls = [ToolCall(call.get("id"), call["name"], call["args"]) for call in listed]
        return Heard(text, calls, [content], whole.get("responseId"))


APIS = {"chat": ChatCompletions(), "responses": Responses(), "anthropic": Anthropic(), "gemini": Gemini()}


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result)


def gist(item: Any) -> list[Any]:
    return [item.get(name) for name in ("type", "id", "call_id", "name", "arguments", "encrypted_content")]


def events_in(body: bytes) -> list[Any]:
    lines = [line.removeprefix(b"data:").strip() for line in body.splitlines() if line.startswith(b"data:")]
    return ["[DONE]" if line == b"[DONE]" else json.loads(line) for line in lines]


def error_in(event: Any) -> Any:
    if not isinstance(event, dict):
        return None
    if event.get("type") in ("error", "response.failed"):
        return event
    return event.get("error")


def shipped(call: ToolCall) -> Any:
    return {"order": call.arguments.get("id"), "status": "shipped"}


@dataclass
class Chat:
    """One conversation. If `chained`, it names the last response in place of sending the history again."""

    api: str = "chat"
    stream: bool = False
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    system: str = SYSTEM
    tools: Sequence[str] = TOOLS
    model: str = ""
    key: str = "the-programs-own-credential"
    headers: dict[str, str] = field(default_factory=dict)
    chained: bool = False
    previous: str | None = None
    history: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.format = APIS[self.api]
        self.model = self.model or self.format.model

    def add(self, text: str) -> "Chat":
        self.history.append(self.format.user(text))
        return self

    def add_results(self, *results: tuple[ToolCall, Any]) -> "Chat":
        self.history += self.format.results(results)
        return self

    def request(self) -> tuple[str, bytes, dict[str, str]]:
        """The address, body and headers of the next call."""
        path, headers, body = self.format.request(self)
        headers = {"Content-Type": "application/json", **headers, **self.headers}
        # No JSON library writes this spacing unasked, so a body that was written again shows.
        return self.env[self.format.variable] + path, json.dumps(body, separators=(" ,", ":  ")).encode(), headers

    def open(self) -> http.client.HTTPResponse:
        return send(*self.request())

    def read(self, response: http.client.HTTPResponse) -> Heard:
        with response:
            body = response.read()
        return self.hear(body) if response.status == 200 else Heard(error=body.decode(), body=body)

    def hear(self, body: bytes) -> Heard:
        # Gemini reports an error in a stream as plain JSON.
        last_line = body.strip().splitlines()[-1]
        events = events_in(body) if self.stream else [json.loads(body)]
        if self.stream and last_line.startswith(b"{"):
            events.append(json.loads(last_line))
        if error := next(filter(None, map(error_in, events)), None):
            return Heard(error=error, body=body)
        heard = self.format.read(self.format.join(events) if self.stream else events[0])
        heard.body = body
        self.history += heard.messages
        if self.chained:
            self.previous, self.history = heard.id, []
        return heard

    def call(self) -> Heard:
        return self.read(self.open())

    def say(self, text: str) -> Heard:
        return self.add(text).call()

    def finish(self, heard: Heard, run: Callable[[ToolCall], Any] = shipped) -> str:
        """Runs tools until the model answers."""
        while heard.calls:
            heard = self.add_results(*[(call, run(call)) for call in heard.calls]).call()
        if heard.error:
            raise RuntimeError(f"the model call failed: {heard.error}")
        return heard.text

    def ask(self, text: str, run: Callable[[ToolCall], Any] = shipped) -> str:
        return self.finish(self.say(text), run)
