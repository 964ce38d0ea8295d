"""Background delivery of native span updates."""

import functools
from typing import Any

from ._client import Client
from ._forwarder import Forwarder
from ._json import encode

MAX_UPDATES = 1024


class NativeForwarder(Forwarder):
    def _reset(self) -> None:
        super()._reset()
        self._running: dict[str, str] = {}
        self._updates: dict[str, dict[str, Any]] = {}

    def update(self, span: dict[str, Any]) -> None:
        """Queue an update. The span's turn gets heartbeats for as long as its status is `running`."""
        is_outermost = False
        with self.shielded(), self._lock:
            if span["status"] == "running":
                self._running[span["id"]] = span["turn_id"]
            else:
                self._running.pop(span["id"], None)
            self._updates[span["id"]] = {**self._updates.get(span["id"], {}), **span}
            if len(self._updates) > MAX_UPDATES:
                del self._updates[next(iter(self._updates))]
                self.warn(f"over {MAX_UPDATES} tool results are waiting for the server, so the oldest are dropped")
            self._wake()
            is_outermost = span["turn_id"] not in self._running.values()
        if is_outermost:
            self._flush_in_daemon()

    def _open_turns(self) -> set[str]:
        return set(self._running.values())

    def _idle(self) -> bool:
        return not self._running and not self._updates

    def _send(self, flushing: bool) -> None:
        with self._lock:
            updates = self._updates.copy()
        for span_id, span in updates.items():
            self._post("/api/v1/spans", encode({"spans": [span]}), "application/json")
            with self._lock:
                if self._updates.get(span_id) is span:
                    del self._updates[span_id]


@functools.cache
def forwarder(client: Client) -> NativeForwarder:
    return NativeForwarder(client)
