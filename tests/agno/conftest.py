from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import httpx
import pytest

from support import Server
from support.agent_os import AgentOS


@pytest.fixture(scope="session")
def features(tmp_path_factory: pytest.TempPathFactory) -> Iterator[httpx.Client]:
    """A client of tests/peers/agno/features.py."""
    with (
        closing(AgentOS(tmp_path_factory.mktemp("features"), program="features.py")) as peer,
        httpx.Client(base_url=peer.url, trust_env=False, timeout=60) as client,
    ):
        yield client


@pytest.fixture
def ledger(features: httpx.Client) -> Callable[[str], Any]:
    """What Agno really did in this test: `ledger("models")` or `ledger("tools")`."""
    features.delete("/ledger")
    return lambda kind: features.get("/ledger").json()[kind]


@pytest.fixture
def chat(
    start_server: Callable[..., Server], features: httpx.Client, ledger: object, request: pytest.FixtureRequest
) -> Callable[..., tuple[Server, Any]]:
    """Sends a message to an agent or team, such as `teams/parser`. Returns the server and the turn."""

    def send(path: str, text: str = "Hi", config: str = "") -> tuple[Server, Any]:
        server = start_server(f'agents.remote.agno = "{features.base_url.join(path)}"\n{config}')
        return server, server.send(text, request.node.name.replace("/", "-"), user_id="u1")

    return send
