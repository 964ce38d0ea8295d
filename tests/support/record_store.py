"""Adds a store written by the current binary to tests/fixtures/stores. Do this once for each release:

PYTHONPATH=tests .venv/bin/python -m support.record_store 0.1.0
"""

import gzip
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from .operating import otlp_request, wait_until_found
from .process import ROOT
from .server import Server

STORES = ROOT / "tests/fixtures/stores"
TRACE_ID = "5b8efff798038103d269b633813fc60c"
LARGE_PAYLOAD = " ".join(f"row{number}" for number in range(5_000))


def record(version: str) -> None:
    with tempfile.TemporaryDirectory() as directory, closing(Server(Path(directory))) as server:
        server.start().send("Help me with order #123", "finished")
        server.send("Refund order #789", "paused")
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "dump"}
        server.post("/v1/traces", otlp_request(TRACE_ID, {**tool, "gen_ai.tool.call.result": LARGE_PAYLOAD}))
        wait_until_found(server, "row4999")
        server.stop()
        store = (server.data_dir / "agent-steps.db").read_bytes()
    (STORES / f"{version}.db.gz").write_bytes(gzip.compress(store, mtime=0))


if __name__ == "__main__":
    record(sys.argv[1])
