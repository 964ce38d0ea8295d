"""A reader of server-sent events whose every wait has a deadline."""

import http.client
import json
import queue
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from .waiting import TIMEOUT


@dataclass
class Event:
    name: str
    text: str
    id: str | None
    received_at: float = field(default_factory=time.monotonic, repr=False, compare=False)

    @property
    def data(self) -> Any:
        return json.loads(self.text)


class EventStream:
    """Subscribed once constructed. `seen` has the events read so far, and `comments` the keep-alives received."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        self.seen: list[Event] = []
        self.comments: list[str] = []
        self._queue: queue.Queue[Event | None] = queue.Queue()
        parts = urlsplit(url)
        # Not httpx: only shutting the socket down ends a read that another thread is blocked in.
        self._connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT)
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        self._connection.request("GET", target, headers={"Accept": "text/event-stream", **(headers or {})})
        self._socket = self._connection.sock
        self._response = self._connection.getresponse()
        self.headers = self._response.headers
        assert self._response.status == 200, f"{url} answered {self._response.status}: {self._response.read()!r}"
        self._socket.settimeout(None)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> "EventStream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def last_id(self) -> str | None:
        """What a browser would send as Last-Event-ID after reading `seen`."""
        return next((event.id for event in reversed(self.seen) if event.id is not None), None)

    def next(self, timeout: float = TIMEOUT) -> Event:
        return self.until(lambda _: True, timeout)[0]

    def until(self, matches: Callable[[Event], object], timeout: float = TIMEOUT) -> list[Event]:
        """Read up to and including the first event that matches."""
        start, deadline = len(self.seen), time.monotonic() + timeout
        while event := self._take(deadline):
            if matches(event):
                return self.seen[start:]
        raise AssertionError(f"the stream ended without the event; the last were {self.seen[-5:]}")

    def until_closed(self, timeout: float = TIMEOUT) -> list[Event]:
        start, deadline = len(self.seen), time.monotonic() + timeout
        while self._take(deadline):
            pass
        return self.seen[start:]

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join(TIMEOUT)
        self._response.close()
        self._connection.close()

    def _take(self, deadline: float) -> Event | None:
        try:
            event = self._queue.get(timeout=max(0.0, deadline - time.monotonic()))
        except queue.Empty:
            raise AssertionError(f"timed out waiting for an event; the last were {self.seen[-5:]}") from None
        if event is None:
            self._queue.put(None)  # Later reads must see the end too.
        else:
            self.seen.append(event)
        return event

    def _read(self) -> None:
        fields: dict[str, str] = {}
        data: list[str] = []
        with suppress(OSError, http.client.HTTPException):
            for raw in self._response:
                line = raw.decode(errors="replace").rstrip("\r\n")
                name, _, value = line.partition(":")
                value = value.removeprefix(" ")
                if not line:
                    if data:
                        self._queue.put(Event(fields.get("event", "message"), "\n".join(data), fields.get("id")))
                    fields, data = {}, []
                elif not name:
                    self.comments.append(value)
                elif name == "data":
                    data.append(value)
                else:
                    fields[name] = value
        self._queue.put(None)
