"""Requests and replies in terms that all four APIs share."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..model import Call, Hold

ANSWER = "It has shipped."
THOUGHT = "Let me see."
LOOKUP = Call("lookup", {"id": "123"})
EXPLANATION = "Because of a policy"


@dataclass
class Request:
    api: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any
    number: int
    # The API's module fills in the rest.
    model: str = ""
    key: str | None = None
    system: str = ""
    # The name and description of each tool on offer.
    tools: dict[str, str] = field(default_factory=dict)
    # What the user and the model said, less the thinking.
    said: list[str] = field(default_factory=list)
    # The tool results since the model last spoke.
    results: list[str] = field(default_factory=list)
    # Every tool result of the history, in order.
    all_results: list[str] = field(default_factory=list)
    # The numbers of the earlier requests whose signed thinking came back whole.
    thinking_from: set[int] = field(default_factory=set)
    shows_thinking: bool = False


@dataclass(frozen=True)
class Usage:
    """The cache is a share of the input, and reasoning a share of the output."""

    input: int = 1000
    output: int = 50
    cached: int = 400
    cache_write: int = 0
    reasoning: int = 30


@dataclass(frozen=True)
class Reply:
    """A model that can think says THOUGHT first, signed with the number of the request."""

    text: str = ""
    calls: Sequence[Call] = ()
    thinks: bool = True
    # It may be cut by the limit on output tokens or by a full context window, or be stopped by a filter.
    stop: Literal["done", "tokens", "window", "refused"] = "done"
    usage: Usage = field(default_factory=Usage)
    # Stops the stream between the thinking and the text.
    hold: Hold | None = None


@dataclass
class Whole:
    """A JSON body, sent as it is."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Stream:
    """Server-sent events, sent as they are. A `named` event has its type in an `event:` line too."""

    events: list[Any]
    named: bool = False
    newline: str = "\n"
    # By the index of the event that waits.
    holds: dict[int, Hold] = field(default_factory=dict)

    def frames(self) -> Iterator[bytes]:
        for event in self.events:
            name = f"event: {event['type']}{self.newline}" if self.named else ""
            data = event if isinstance(event, str) else json.dumps(event)
            yield f"{name}data: {data}{self.newline}{self.newline}".encode()

    def hold_before(self, text: str, hold: Hold) -> None:
        first_piece = json.dumps(pieces(text)[0]).encode()
        index = next(index for index, frame in enumerate(self.frames()) if first_piece in frame)
        self.holds[index] = hold


class Reset:
    """The connection is dropped with no answer."""


Answer = Whole | Stream | Reset


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def require(holds: object, message: str, status: int = 400) -> None:
    if not holds:
        raise Refused(message, status)


def require_known(fields: Iterable[str], known: str, where: str = "") -> None:
    for name in fields:
        require(name in known.split(), f"Unknown parameter: '{where}{name}'.")


def offered(tools: list[Any], pattern: str = r"[a-zA-Z0-9_-]{1,64}") -> dict[str, str]:
    """Checks the tools' names, and returns the description of each."""
    names = [tool["name"] for tool in tools]
    for name in names:
        require(re.fullmatch(pattern, name), f"The tool name '{name}' does not match '{pattern}'.")
        require(names.count(name) == 1, f"Tool names must be unique, and '{name}' is not.")
    return {tool["name"]: tool.get("description") or "" for tool in tools}


def bearer(request: Request) -> str | None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return key if scheme == "Bearer" else None


def text_of(content: Any) -> str:
    """The text of a string or of a list of parts."""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def pieces(text: str) -> list[str]:
    return [text[at : at + 7] for at in range(0, len(text), 7)]


def signature(number: int) -> str:
    """Opaque base64, different for each request."""
    return base64.b64encode(hashlib.sha512(str(number).encode()).digest() * 3).decode()
