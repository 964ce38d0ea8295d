"""Forwarding of Agno event streams."""

import functools
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar, overload
from urllib.parse import urlencode

from ._client import Client
from ._event_log import MAX_BYTES, Event, EventLog
from ._forwarder import Forwarder
from ._json import plain
from ._position import Position, inside

# Each post repeats the whole log, so a long one is posted less often.
BYTES_PER_SECOND = 500_000
MAX_KEPT_BYTES = 64 << 20
MAX_KEPT_RUNS = 1000

T = TypeVar("T")


@overload
def watch(
    stream: AsyncIterable[T],
    message: str | None = None,
    project: str | None = None,
    *,
    url: str | None = None,
    token: str | None = None,
) -> AsyncIterator[T]: ...
@overload
def watch(
    stream: Iterable[T],
    message: str | None = None,
    project: str | None = None,
    *,
    url: str | None = None,
    token: str | None = None,
) -> Iterator[T]: ...
def watch(
    stream: AsyncIterable[T] | Iterable[T],
    message: str | None = None,
    project: str | None = None,
    *,
    url: str | None = None,
    token: str | None = None,
) -> AsyncIterator[T] | Iterator[T]:
    """Yield every event of an Agno stream unchanged, and show the run in agent-steps. Never blocks the stream.

    `message` is the user's message, which Agno leaves out of its events.
    """
    tap = _Tap(_forwarder(Client.configured(url, token, ingest_only=True)), message, project)
    return _relay_async(stream, tap) if isinstance(stream, AsyncIterable) else _relay(stream, tap)


@dataclass(eq=False)
class _Run:
    log: EventLog
    path: str
    # A caller may continue a paused run before its first stream is closed.
    streams: int = 0
    sent_size: int = 0
    send_at: float = 0.0

    @property
    def unsent(self) -> bool:
        return self.log.size != self.sent_size


class _RunForwarder(Forwarder):
    def _reset(self) -> None:
        super()._reset()
        self._runs: list[_Run] = []

    def open(self, first: Event, message: str | None, project: str | None) -> _Run:
        """A new run, or the paused one that this stream continues: the server needs both halves together."""
        with self._lock:
            for run in self._runs:
                if run.log.paused and first.get("run_id") in run.log.run_ids:
                    break
            else:
                query = {"live": "true", "project": project} if project else {"live": "true"}
                run = _Run(EventLog(plain(message)), f"/api/v1/import?{urlencode(query)}")
                self._runs.append(run)
            run.streams += 1
            return run

    def add(self, run: _Run, event: Event) -> None:
        with self._lock:
            kept = run.log.add(event)
        if not kept:
            self.warn(f"a run has over {MAX_BYTES >> 20} MiB of events, so only its end will be added")
        self._wake()

    def finish(self, run: _Run) -> None:
        with self._lock:
            run.streams -= 1
            run.send_at = 0.0
            finished = [other for other in self._runs if not other.streams]
            size = sum(other.log.size for other in finished)
            while len(finished) > MAX_KEPT_RUNS or (size > MAX_KEPT_BYTES and len(finished) > 1):
                oldest = finished.pop(0)
                self._runs.remove(oldest)
                size -= oldest.log.size
                self.warn("too many runs are paused or waiting for the server, so the oldest are dropped")
        self._wake()
        self._flush_in_daemon()

    def _open_turns(self) -> set[str]:
        return {run.log.turn_id for run in self._runs if run.streams and run.log.turn_id}

    def _idle(self) -> bool:
        return not any(run.streams or run.unsent for run in self._runs)

    def _send(self, flushing: bool) -> None:
        with self._lock:
            self._runs = [run for run in self._runs if run.streams or run.unsent or run.log.paused]
            due = [run for run in self._runs if run.unsent and (flushing or monotonic() >= run.send_at)]
        for run in due:
            with self._lock:
                size = run.log.size
                run.send_at = monotonic() + size / BYTES_PER_SECOND
            self._post(run.path, run.log.jsonl(), "application/x-ndjson")
            run.sent_size = size


@functools.cache
def _forwarder(client: Client) -> _RunForwarder:
    return _RunForwarder(client)


@dataclass
class _Tap:
    forwarder: _RunForwarder
    message: str | None
    project: str | None
    run: _Run | None = None
    # The name of each tool that has started and not ended, by its call's id.
    open_tools: dict[str, str] = field(default_factory=dict)

    def see(self, item: Any) -> None:
        with self.forwarder.shielded():
            data = item.to_dict() if hasattr(item, "to_dict") else item
            # A stream can also yield the final RunOutput, which is no event.
            if isinstance(data, Mapping) and "event" in data:
                event = plain(data)
                self.run = self.run or self.forwarder.open(event, self.message, self.project)
                self.forwarder.add(self.run, event)
                self._note_tool(event)

    def position(self) -> Position | None:
        """Where the cards of wrapped tools go. A run's root span has the id of its turn."""
        turn_id = self.run.log.turn_id if self.run else None
        return Position(turn_id, turn_id, self.open_tools.values()) if turn_id else None

    def _note_tool(self, event: Event) -> None:
        name, call = event["event"], event.get("tool") or {}
        if name.endswith("ToolCallStarted"):
            self.open_tools[call.get("tool_call_id", "")] = call.get("tool_name", "")
        elif name.endswith(("ToolCallCompleted", "ToolCallError")):
            self.open_tools.pop(call.get("tool_call_id", ""), None)

    def finish(self) -> None:
        with self.forwarder.shielded():
            if self.run:
                self.forwarder.finish(self.run)


def _relay(stream: Iterable[T], tap: _Tap) -> Iterator[T]:
    try:
        events = iter(stream)
        while True:
            # Tools run while the stream works on its next event.
            with inside(tap.position()):
                try:
                    event = next(events)
                except StopIteration:
                    return
            tap.see(event)
            yield event
    except GeneratorExit:
        if hasattr(stream, "close"):
            stream.close()
        raise
    finally:
        tap.finish()


async def _relay_async(stream: AsyncIterable[T], tap: _Tap) -> AsyncIterator[T]:
    try:
        events = aiter(stream)
        while True:
            with inside(tap.position()):
                try:
                    event = await anext(events)
                except StopAsyncIteration:
                    return
            tap.see(event)
            yield event
    except GeneratorExit:
        if hasattr(stream, "aclose"):
            await stream.aclose()
        raise
    finally:
        tap.finish()
