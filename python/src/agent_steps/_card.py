"""The native span of one tool call."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._client import Client
from ._json import describe, plain, timestamp
from ._native import forwarder
from ._position import Position, inside


class Card:
    def __init__(self, client: Client, position: Position, name: str, conversation_id: str | None) -> None:
        self.turn_id = position.turn_id
        self.id = secrets.token_hex(8)
        self.output: Any = None
        self._client = client
        self._labels = {"parent_id": position.parent_id, "conversation_id": conversation_id, "name": name}

    def first_span(self, **fields: Any) -> dict[str, Any]:
        labels = {key: value for key, value in self._labels.items() if value is not None}
        return {"turn_id": self.turn_id, "id": self.id, "kind": "tool", **labels, **fields}

    @contextmanager
    def running(self, **fields: Any) -> Iterator[None]:
        """Show the card as running, then end it with the block's error, or with what it put in `output`."""
        self._update(status="running", **fields)
        try:
            with inside(Position(self.turn_id, self.id)):
                yield
        except BaseException as error:
            self.end("error" if isinstance(error, Exception) else "cancelled", error=describe(error))
            raise
        self.end("ok", output=plain(self.output))

    def end(self, status: str, **fields: Any) -> None:
        self._update(status=status, ended_at=timestamp(), **fields)

    def _update(self, **fields: Any) -> None:
        forwarder(self._client).update({"turn_id": self.turn_id, "id": self.id, **fields})
