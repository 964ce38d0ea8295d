"""Fixtures for tests of the agents that the server runs itself."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pytest

from support import ModelServer, Server
from support.agents import ToolServer
from support.team import TEAM, TeamModel

MODELS = {"openai": "openai:gpt-4o", "anthropic": "anthropic:claude-sonnet-4-5"}


@pytest.fixture
def tools() -> Iterator[ToolServer]:
    with closing(ToolServer()) as tools:
        yield tools


@pytest.fixture(params=list(MODELS))
def provider(request: pytest.FixtureRequest) -> str:
    """Runs the test with `helper` on each provider."""
    return request.param


@pytest.fixture
def serve(
    start_server: Callable[..., Server], model: ModelServer, tools: ToolServer, request: pytest.FixtureRequest
) -> Callable[..., Server]:
    """Starts a server whose agent `helper` has the HTTP tools `lookup`, `track` and, needing approval, `refund`.

    `settings` go into the agent's table, and may be followed by further tables.
    """
    default = MODELS[request.getfixturevalue("provider") if "provider" in request.fixturenames else "openai"]

    def start(
        settings: str = "", *, uses: Sequence[str] = ("lookup", "track", "refund"), on: str = default, **options: Any
    ) -> Server:
        agent = f'[agents.helper]\nmodel = "{on}"\ninstructions = "Be brief."\ntools = {json.dumps(list(uses))}\n'
        tables = tools.table("lookup") + tools.table("track") + tools.table("refund", "approve = true")
        return start_server(f"{agent}{settings}\n{tables}", **options)

    return start


@pytest.fixture
def team(model: ModelServer) -> TeamModel:
    team = TeamModel()
    model.respond(team)
    return team


@pytest.fixture
def serve_team(start_server: Callable[..., Server], team: TeamModel, tools: ToolServer) -> Callable[..., Server]:
    """Starts a server whose default agent is the team `crew`, with these further settings."""
    tables = tools.table("lookup") + tools.table("refund", "approve = true")
    return lambda settings="": start_server(TEAM.format(settings=settings) + tables)
