"""Fixtures for tests of the proxy. Every provider's address is a stand-in's, so no call can leave the machine."""

import json
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support import Server

from .hosts import ASKS_ONCE, IDLE, PYTHON, Program, Proxy, Run, Wire, proxy_env
from .shared import SharedServer
from .upstream import Upstream


@pytest.fixture(scope="session")
def shared_upstream() -> Iterator[Upstream]:
    with closing(Upstream()) as upstream:
        yield upstream


@pytest.fixture(autouse=True)
def upstream(shared_upstream: Upstream) -> Iterator[Upstream]:
    shared_upstream.reset()
    yield shared_upstream
    print("--- refused requests", *shared_upstream.refusals, sep="\n")  # pytest shows this only after a failure.


@pytest.fixture
def elsewhere() -> Iterator[Upstream]:
    """A second stand-in."""
    with closing(Upstream()) as elsewhere:
        yield elsewhere


@pytest.fixture(scope="session")
def closed_url() -> Iterator[str]:
    """An address that refuses connections. Nothing else can take its port during the tests."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session")
def env(shared_upstream: Upstream, closed_url: str) -> dict[str, str]:
    """The environment of servers and of `run`. Should one fall back on a maker's address, it finds no way out."""
    return {**shared_upstream.env, "HTTPS_PROXY": closed_url}


@pytest.fixture
def serve(start_server: Callable[..., Server], env: dict[str, str]) -> Callable[..., Server]:
    """Starts a server with this configuration and these further variables."""
    return lambda config="", **variables: start_server(config, env={**env, **variables})


@pytest.fixture(scope="session")
def shared_server(env: dict[str, str], tmp_path_factory: pytest.TempPathFactory) -> Iterator[SharedServer]:
    with closing(SharedServer(tmp_path_factory.mktemp("proxy"), "", env)) as server:
        yield server


@pytest.fixture
def server(request: pytest.FixtureRequest, shared_server: SharedServer) -> Iterator[Server]:
    """The shared server. A test that asks for `database` gets one of its own."""
    if "database" in request.fixturenames:
        yield request.getfixturevalue("serve")()
        return
    earlier = len(shared_server.log)
    shared_server.begin()
    yield shared_server
    shared_server.end()
    log = shared_server.log[earlier:]
    print(f"--- server\n{log}")
    assert "panicked at" not in log, "the server panicked"


@pytest.fixture
def wire() -> Wire:
    """The API that the program calls. The marks in `cases.py` set it."""
    return Wire()


@pytest.fixture
def host() -> str:
    """Which proxy the test calls: "server" for `/proxy`, or "run"."""
    return "server"


@pytest.fixture
def start_run(tmp_path: Path, env: dict[str, str], wire: Wire) -> Iterator[Callable[..., Run]]:
    """Starts `agent-steps run` with these arguments and further variables. One that is None is left out."""
    runs: list[Run] = []

    def start(*args: str | Path, **variables: str | None) -> Run:
        # Without one of these it would take the usual port, which may be the developer's.
        assert {"--url", "--port", "AGENT_STEPS_PORT"} & {*args, *variables}
        given = {name: value for name, value in {**env, **wire.env, **variables}.items() if value is not None}
        runs.append(Run(args, tmp_path, given, tmp_path / f"run-{len(runs) + 1}.log"))
        return runs[-1]

    yield start
    for run in runs:
        run.close()
        print(f"--- run\n{run.stderr}")
    assert not any("panicked at" in run.stderr for run in runs), "`run` panicked"


@pytest.fixture
def wrap(start_run: Callable[..., Run], wire: Wire) -> Callable[..., Proxy]:
    """Starts `run` on a program that only waits, so that the test can call in its place."""

    def start(*flags: str, **variables: str | None) -> Proxy:
        run = start_run(*flags, "--", *PYTHON, "-c", IDLE, **variables)
        return Proxy(json.loads(run.line()), wire, run)

    return start


@pytest.fixture
def connect(host: str, wrap: Callable[..., Proxy], wire: Wire) -> Callable[[Server], Proxy]:
    """Gives the proxy of the test's host, which reports to this server and has the same upstreams."""

    def connect(server: Server) -> Proxy:
        if host == "run":
            return wrap("--url", server.url, **server.env)
        # A project of its own keeps the test's calls from being joined to an earlier test's.
        return Proxy(proxy_env(server.url), wire, headers={"X-Agent-Steps-Project": uuid.uuid4().hex})

    return connect


@pytest.fixture
def proxy(connect: Callable[[Server], Proxy], server: Server) -> Proxy:
    return connect(server)


@pytest.fixture
def install(server: Server, wire: Wire) -> Callable[..., Program]:
    """Makes this Python code the server's agent. It has all that is in `programs/kit.py`."""
    return lambda code=ASKS_ONCE, settings="": Program(server, wire, code, settings)
