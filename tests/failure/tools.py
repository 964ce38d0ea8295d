"""What these tests share: sending that may fail, and stopping a transaction at a chosen moment."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import httpx
from benchmarks.wire import Link, Wire

from support import Server, wait_until

# What a replica says to end a transaction, what PostgreSQL answers, and how it says that none is open.
COMMIT = b"COMMIT"
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"
IDLE = b"Z\0\0\0\x05I"
# Well beyond the server's own deadlines, of which the longest is 20 seconds.
PATIENCE = 60


def noise(seed: object, size: int) -> dict[str, str]:
    """A payload that takes about `size` bytes of the store."""
    return {"data": random.Random(str(seed)).randbytes(size).hex()}


def offer(server: Server, *spans: Mapping[str, Any]) -> httpx.Response:
    return server.http.post("/api/v1/spans", json={"spans": spans})


def insist(server: Server, *spans: Mapping[str, Any]) -> None:
    """Sends again after each 503, as an exporter does."""

    def stored() -> bool:
        response = offer(server, *spans)
        assert response.status_code in (200, 503), response.text
        return response.is_success

    wait_until(stored, "the spans to be accepted", PATIENCE)


def health(server: Server) -> int:
    return server.http.get("/healthz").status_code


def trap(wire: Wire, *markers: bytes) -> Callable[[], Link]:
    """Silences the first transaction to show all these markers, before the last one arrives.

    Returns a function that waits for that, and gives the link.
    """
    transactions: dict[Link, bytes] = defaultdict(bytes)
    caught: list[Link] = []

    def watch(link: Link, piece: bytes) -> None:
        transactions[link] += piece
        if not caught and all(marker in transactions[link] for marker in markers):
            link.silence()
            caught.append(link)
        if IDLE in piece:
            del transactions[link]

    wire.watch = watch
    return lambda: wait_until(lambda: caught, f"a transaction with {markers}")[0]
