"""A scripted AG-UI agent. The protocol's own package checks what it is sent and what it sends."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ag_ui.core import Event, RunAgentInput
from pydantic import TypeAdapter

from ..agents import Raw, ToolServer
from .wire import ANSWER, LOOKUP, Stream, text_of

EVENT = TypeAdapter(Event)
CALL = [
    {"type": "TOOL_CALL_START", "toolCallId": "c1", "toolCallName": LOOKUP.name, "parentMessageId": "m1"},
    {"type": "TOOL_CALL_ARGS", "toolCallId": "c1", "delta": LOOKUP.json},
    {"type": "TOOL_CALL_END", "toolCallId": "c1"},
]
RESULT = {"type": "TOOL_CALL_RESULT", "messageId": "t1", "toolCallId": "c1", "role": "tool", "content": "Shipped"}


@dataclass
class Run:
    """The events between a run's start and its end, and further fields of the event that ends it."""

    events: list[Any]
    ending: dict[str, Any] = field(default_factory=dict)


class AgUiAgent:
    """Plays the scripted runs in order. Each is a `Run`, or a function from the request to one."""

    def __init__(self, host: ToolServer) -> None:
        self.url = f"{host.url}/ag-ui"
        self.requests: list[Any] = []
        self._runs: deque[Run | Callable[[Any], Run]] = deque()
        host.answers["ag-ui"] = self._answer

    def script(self, *runs: Run | Callable[[Any], Run]) -> None:
        self._runs.extend(runs)

    def _answer(self, request: Any) -> Raw:
        RunAgentInput.model_validate(request)
        self.requests.append(request)
        scripted = self._runs.popleft()
        run = scripted(request) if callable(scripted) else scripted
        ids = {"threadId": request["threadId"], "runId": request["runId"]}
        events = [{"type": "RUN_STARTED", **ids}, *run.events, {"type": "RUN_FINISHED", **ids, **run.ending}]
        for event in events:
            EVENT.validate_python(event)
        return Raw(b"".join(Stream(events).frames()), content_type="text/event-stream")


def says(text: str = ANSWER, message_id: str = "m2") -> list[Any]:
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text},
        {"type": "TEXT_MESSAGE_END", "messageId": message_id},
    ]


def snapshot(request: Any, *added: Any) -> dict[str, Any]:
    return {"type": "MESSAGES_SNAPSHOT", "messages": [*request["messages"], *added]}


def interrupt(**fields: Any) -> dict[str, Any]:
    """The ending of a run that waits for one answer."""
    return {"outcome": {"type": "interrupt", "interrupts": [{"id": "i1", **fields}]}}


def outline(messages: list[Any]) -> list[Any]:
    """In order: each text, each call as (id, name, arguments), and each result as (id, text)."""
    found: list[Any] = []
    for message in messages:
        text = text_of(message.get("content"))
        if message["role"] == "tool":
            found.append((message["toolCallId"], text))
        elif text:
            found.append(text)
        for call in message.get("toolCalls") or []:
            found.append((call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])))
    return found
