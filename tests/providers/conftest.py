"""Fixtures for tests against strict stand-ins of model providers. The tests share one server and one stand-in."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from support import Server
from support.agents import ToolServer
from support.providers import StandIn
from support.providers.ag_ui import AgUiAgent
from support.providers.desk import MODELS, Desk


@pytest.fixture(scope="session")
def shared_stand_in() -> Iterator[StandIn]:
    with closing(StandIn()) as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def shared_server(shared_stand_in: StandIn, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    env = {**shared_stand_in.env, "HOUSE_KEY": "house-key", "HOUSE_TENANT": "open-sesame"}
    with closing(Server(tmp_path_factory.mktemp("providers"), "", env)) as server:
        yield server.start()


@pytest.fixture
def stand_in(shared_stand_in: StandIn) -> Iterator[StandIn]:
    shared_stand_in.reset()
    yield shared_stand_in
    print("--- refused requests", *shared_stand_in.refusals, sep="\n")  # pytest shows this only after a failure.


@pytest.fixture
def tools() -> Iterator[ToolServer]:
    with closing(ToolServer()) as tools:
        yield tools


@pytest.fixture
def desk(shared_server: Server, stand_in: StandIn, tools: ToolServer) -> Iterator[Desk]:
    if not shared_server.running:
        shared_server.start()
    earlier = len(shared_server.log)
    yield Desk(shared_server, tools)
    log = shared_server.log[earlier:]
    print(f"--- server\n{log}")
    assert "panicked at" not in log, "the server panicked"


@pytest.fixture(params=list(MODELS))
def api(request: pytest.FixtureRequest) -> str:
    """Runs the test on each model API."""
    return request.param


@pytest.fixture
def remote(desk: Desk, tools: ToolServer) -> AgUiAgent:
    """Makes `desk` a scripted AG-UI agent."""
    agent = AgUiAgent(tools)
    desk.configure(f'[agents.desk]\nag_ui = "{agent.url}"')
    return agent
