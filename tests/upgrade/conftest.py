"""Today's binary on what each release stored. Never replace a recording to make a test pass."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg
import pytest

from support import Server
from support.releases import Peers, Recording, recordings


@pytest.fixture(params=recordings(), ids=str)
def recording(request: pytest.FixtureRequest) -> Recording:
    return request.param


@pytest.fixture
def served(recording: Recording) -> Any:
    return recording.served()


@pytest.fixture
def ids(served: Any) -> dict[str, str]:
    """Each turn's id, by the name that fixtures/releases/record.py gave it."""
    return served["turns"]


@pytest.fixture
def peers() -> Iterator[Peers]:
    with closing(Peers()) as peers:
        yield peers


@pytest.fixture
def server(recording: Recording, peers: Peers, tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Server]:
    """A server on the recorded store, or on an empty one into which it has imported the recorded export."""
    config = (recording.folder / "agent-steps.toml").read_text()
    with closing(Server(tmp_path / "server", config, peers.env)) as server:
        if recording.source == "sqlite":
            server.data_dir.mkdir()
            (server.data_dir / "agent-steps.db").write_bytes(recording.data())
        elif recording.source == "postgres":
            server.database = request.getfixturevalue("postgres_url")
            with psycopg.connect(server.database) as connection:
                connection.execute(recording.data())
        server.start()
        if recording.source == "export":
            imported = server.post("/api/v1/import", recording.data())
            assert (imported["skipped"], imported["problems"]) == (0, [])
        yield server
    print(server.log)  # pytest shows this only after a failure.
    assert "panicked at" not in server.log
