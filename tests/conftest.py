"""Fixtures for black-box tests. Everything they start listens on loopback and ends with the test or the session."""

import functools
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from senders_left import close_package_senders
from support import ModelServer, Server
from support.agent_os import AgentOS
from support.postgres import Postgres, find_binaries
from support.server import run_cli


@pytest.fixture
def start_server(tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Callable[..., Server]]:
    """Starts a server; takes Server's `config`, `env`, `args` and `database`.

    In a test that also asks for `database` or `model`, servers use them.
    """
    defaults = {"database": request.getfixturevalue("database")} if "database" in request.fixturenames else {}
    model_env = request.getfixturevalue("model").env if "model" in request.fixturenames else {}
    servers: list[Server] = []

    def start(config: str | None = None, *, env: dict[str, str] | None = None, **options: Any) -> Server:
        directory = tmp_path / f"server-{len(servers) + 1}"
        servers.append(Server(directory, config, {**model_env, **(env or {})}, **{**defaults, **options}))
        return servers[-1].start()

    yield start
    close_package_senders()
    for server in servers:
        server.close()
        print(f"--- {server.directory.name}\n{server.log}")  # pytest shows this only after a failure.
    assert not any("panicked at" in server.log for server in servers), "a server panicked"


@pytest.fixture
def server(start_server: Callable[..., Server]) -> Server:
    """A running server with the demo agents."""
    return start_server()


@pytest.fixture
def cli(tmp_path: Path) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs the binary in the test's directory: `cli("init")`. Takes `env`, `stdin` and `cwd`."""
    return functools.partial(run_cli, cwd=tmp_path)


@pytest.fixture
def model() -> Iterator[ModelServer]:
    with closing(ModelServer()) as model:
        yield model


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    binaries = find_binaries()
    if binaries is None:
        # A skip in CI would pass unnoticed.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with closing(Postgres(binaries)) as postgres:
        postgres.create()
        yield postgres


@pytest.fixture
def postgres_url(postgres: Postgres) -> Iterator[str]:
    url = postgres.create_database()
    yield url
    if not postgres.running:
        postgres.start()
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request: pytest.FixtureRequest) -> str | None:
    """Runs the test on both databases. The value for `--database-url`, or None for SQLite in the data directory."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture(scope="session")
def agent_os(tmp_path_factory: pytest.TempPathFactory) -> Iterator[AgentOS]:
    """Shared, since it takes seconds to start. A test that kills it or sets OS_SECURITY_KEY makes its own AgentOS."""
    with closing(AgentOS(tmp_path_factory.mktemp("agent-os"))) as agent_os:
        yield agent_os
