"""Fixtures for tests of load and failure."""

from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from support import ModelServer, Server
from support.agents import ToolServer


@pytest.fixture
def tools() -> Iterator[ToolServer]:
    with closing(ToolServer()) as tools:
        yield tools


@pytest.fixture
def serve(start_server: Callable[..., Server], model: ModelServer, tools: ToolServer) -> Callable[..., Server]:
    """Starts a server whose agent has the HTTP tool `lookup`."""
    config = f'[agents.helper]\nmodel = "openai:gpt-4o"\ntools = ["lookup"]\n{tools.table("lookup")}'
    return lambda database=None: start_server(config, database=database)
