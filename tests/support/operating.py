"""Building spans, and looking at a server as its operator can: through its metrics and its database."""

import json
import socket
import sqlite3
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import psycopg
import zstandard

from .process import ROOT
from .server import Server
from .waiting import TIMEOUT, wait_until

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# PostgreSQL's table of events for other replicas, each of which stays for a minute or two.
RELAY = "changes"

# `pay` waits for approval, then appends its arguments to paid.jsonl in the server's directory.
PAYING_AGENT = f"""
[agents.helper]
model = "openai:gpt-4o-mini"
tools = ["pay"]

[tools.pay]
description = "Pay"
command = ['{sys.executable}', "-c", "print(input(), file=open('paid.jsonl', 'a')); print('paid')"]
approve = true
"""


def payments(server: Server) -> list[Any]:
    path = server.directory / "paid.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def approve(server: Server, turn_id: str) -> Any:
    """Approve the paused tool call, and return the turn once it has ended."""
    (tool,) = (it for it in server.turn(turn_id)["spans"] if (it["kind"], it["status"]) == ("tool", "paused"))
    server.post(f"/api/v1/turns/{turn_id}/spans/{tool['id']}/decision", {"decision": "approve"})
    return server.wait_for_turn(turn_id)


def root(turn_id: str = "t1", **fields: Any) -> dict[str, Any]:
    """A native span that is a whole, finished turn unless `fields` say otherwise."""
    return {"turn_id": turn_id, "id": "root", "kind": "handler", "name": "onMessage", "status": "ok", **fields}


def child(span_id: str, turn_id: str = "t1", **fields: Any) -> dict[str, Any]:
    return {"turn_id": turn_id, "id": span_id, "parent_id": "root", "kind": "tool", "status": "ok", **fields}


def otlp_request(trace_id: str, attributes: Mapping[str, str], **fields: Any) -> dict[str, Any]:
    """One root span as OTLP/JSON."""
    span = {
        "traceId": trace_id,
        "spanId": "00000000000000a1",
        "name": "invoke_agent",
        "startTimeUnixNano": "1767225600000000000",
        "endTimeUnixNano": "1767225601000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        **fields,
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}


def statuses(turn: Any) -> dict[str, str]:
    return {span["id"]: span["status"] for span in turn["spans"]}


def turn_ids(server: Server, **filters: Any) -> list[str]:
    return [turn["id"] for turn in server.turns(limit=1000, **filters)]


def wait_until_found(server: Server, words: str) -> list[str]:
    return wait_until(lambda: turn_ids(server, q=words), f"a search for {words!r} to find something")


def metrics(server: Server) -> dict[str, float]:
    samples = (line.split() for line in server.http.get("/metrics").text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("agent_steps_"): float(value) for name, value in samples}


def disk_use(server: Server) -> int:
    size = 0
    for path in server.data_dir.iterdir():
        # On a full disk, the reserve goes for each deletion.
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def connect(server: Server) -> closing[Any]:
    if server.database:
        return closing(psycopg.connect(server.database, autocommit=True))
    return closing(sqlite3.connect(server.data_dir / "agent-steps.db", isolation_level=None, timeout=TIMEOUT))


def decompressor() -> zstandard.ZstdDecompressor:
    pieces = [(ROOT / "src/store" / name).read_bytes() for name in ("dictionary_header.bin", "dictionary.txt")]
    return zstandard.ZstdDecompressor(zstandard.ZstdCompressionDict(b"".join(pieces)))


def stored_text(server: Server, *, without: str = "") -> str:
    """Every value in every table, decompressed, in lower case as the search index has it."""
    zstd = decompressor()
    listing = (
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        if server.database
        else "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0"
    )
    with connect(server) as db:
        tables = [name for (name,) in db.execute(listing).fetchall() if name != without]
        values = [value for table in tables for row in db.execute(f"SELECT * FROM {table}").fetchall() for value in row]
    unpacked = (zstd.decompress(it) if isinstance(it, bytes) and it.startswith(ZSTD_MAGIC) else it for it in values)
    return "\n".join(map(str, unpacked)).lower()


def raw_request(server: Server, request: str, *, receive_buffer: int | None = None) -> socket.socket:
    """Send a request as it is written and leave the answer unread."""
    connection = socket.socket()
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.settimeout(TIMEOUT)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(request.encode())
    return connection


def read_until(connection: socket.socket, marker: bytes) -> bytes:
    received = bytearray()
    while marker not in received:
        chunk = connection.recv(1 << 20)
        assert chunk, f"the connection closed before {marker!r}; it ended with {received[-300:]!r}"
        received += chunk
    return bytes(received)
