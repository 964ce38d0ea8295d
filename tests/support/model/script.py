"""What the model should answer, in no provider's terms."""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..waiting import TIMEOUT

# A dict is sent as one event's JSON, a str as one event's data, and bytes exactly as they are.
Chunk = dict[str, Any] | str | bytes


@dataclass
class Call:
    """A tool call. Give `arguments` as a string to send broken JSON; `extra` adds a provider's own fields."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    def fragments(self) -> list[str]:
        middle = len(self.json) // 2
        return [self.json[:middle], self.json[middle:]]


class Hold:
    """Stops a reply after this many pieces until released. With 0, or no stream, it stops before the headers."""

    def __init__(self, after: int = 1) -> None:
        self.after = after
        self.reached = threading.Event()
        self.released = threading.Event()

    def wait(self, timeout: float = TIMEOUT) -> None:
        assert self.reached.wait(timeout), "the model never reached the hold"

    def release(self) -> None:
        self.released.set()


@dataclass
class Reply:
    """`hold` and `cut_after` count pieces: a word of reasoning or text, half a call's arguments, or a raw chunk."""

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    # Input includes cached tokens, and output includes reasoning. Each format reports them in its own way.
    input_tokens: int = 100
    output_tokens: int = 20
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    finish_reason: str | None = None
    # Sent in place of all the above, with nothing added: end OpenAI's with "[DONE]".
    chunks: Sequence[Chunk] | None = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    hold: Hold | None = None
    # Drops the connection, with the body unfinished.
    cut_after: int | None = None


def say(text: str, **options: Any) -> Reply:
    return Reply(text=text, **options)


def call(name: str, /, **arguments: Any) -> Reply:
    return Reply(calls=[Call(name, arguments)])


def fail(status: int, message: str = "The model failed.", headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(text=message, status=status, headers=headers or {})


def words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)
