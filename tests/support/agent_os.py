"""The real Agno AgentOS in tests/peers/agno."""

import sys
from collections.abc import Mapping
from pathlib import Path

import httpx

from .process import ROOT, Process, clean_env, free_port


class AgentOS:
    """By default, serves the agent `support` and the team `helpdesk`. The peer's README lists what they know."""

    def __init__(self, directory: Path, env: Mapping[str, str] | None = None, program: str = "agent_os.py") -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.agent_url = f"{self.url}/agents/support"
        self.team_url = f"{self.url}/teams/helpdesk"
        self.ag_ui_url = f"{self.url}/agui"
        self.team_ag_ui_url = f"{self.url}/team/agui"
        command = [sys.executable, ROOT / "tests/peers/agno" / program, str(port)]
        self.process = Process(command, directory, clean_env(directory, env), directory / "agent_os.log")
        with httpx.Client(trust_env=False) as client:
            self.process.wait_ready(lambda: self._healthy(client), timeout=100)

    def close(self) -> None:
        self.process.kill()

    def _healthy(self, client: httpx.Client) -> bool:
        try:
            return client.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            return False
