"""The three ways into the proxy: `/proxy` on a server, `agent-steps run`, and a `command` agent."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from typing import Any

from support import Server
from support.process import clean_env
from support.server import binary, run_cli
from support.waiting import TIMEOUT

from .programs.client import Chat

PROGRAMS = Path(__file__).parent / "programs"
# Leaving out the site packages makes Python start several times as fast.
PYTHON = [sys.executable, "-S"]
# It tells the test its environment, so that the test can make the calls in its name.
IDLE = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
ASKS_ONCE = "print(chat().ask(message(), really))"


@dataclass(frozen=True)
class Wire:
    api: str = "chat"
    stream: bool = False

    def __str__(self) -> str:
        return f"{self.api}-{'streamed' if self.stream else 'whole'}"

    @property
    def env(self) -> dict[str, str]:
        """What a program needs to import `kit` and call this API."""
        return {"PYTHONPATH": str(PROGRAMS), "TEST_API": self.api, "TEST_STREAM": str(self.stream)}


def source(code: str) -> str:
    return f"from kit import *\n{dedent(code)}"


def tool_runs(directory: Path) -> list[Any]:
    """The name and arguments of each tool that a program has really run there."""
    log = directory / "ran.jsonl"
    return [tuple(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []


class Run:
    """One `agent-steps run`."""

    def __init__(self, args: Sequence[str | Path], directory: Path, env: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(
                [binary(), "run", *args],
                cwd=directory,
                env=clean_env(directory, env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        self.stdout = b""

    @property
    def stderr(self) -> str:
        return self._log.read_text(errors="replace")

    def line(self) -> str:
        line = self.process.stdout.readline().decode()
        assert line, f"the output ended; standard error has: {self.stderr}"
        return line.rstrip("\n")

    def end(self, stdin: bytes = b"") -> int:
        """Gives the program this input, and returns the exit code."""
        self.stdout, _ = self.process.communicate(stdin, TIMEOUT)
        return self.process.returncode

    def close(self) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@dataclass
class Proxy:
    """Where a program would send its calls. `run` is None for `/proxy`."""

    env: Mapping[str, str]
    wire: Wire
    run: Run | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def openai(self) -> str:
        return self.env["OPENAI_BASE_URL"]

    def chat(self, **options: Any) -> Chat:
        options["headers"] = self.headers | options.get("headers", {})
        return Chat(**{"api": self.wire.api, "stream": self.wire.stream, "env": self.env, **options})


def proxy_env(server_url: str) -> dict[str, str]:
    providers = {"OPENAI_BASE_URL": "openai", "ANTHROPIC_BASE_URL": "anthropic", "GOOGLE_GEMINI_BASE_URL": "gemini"}
    return {variable: f"{server_url}/proxy/{provider}" for variable, provider in providers.items()}


class Program:
    """The server's agent `program`."""

    def __init__(self, server: Server, wire: Wire, code: str, settings: str = "") -> None:
        self.server = server
        self.write(code)
        env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in wire.env.items())
        self.configure(f"command = {json.dumps([*PYTHON, 'agent.py'])}\nenv = {{ {env} }}\n{settings}")

    def configure(self, table: str) -> None:
        self.server.config = f"[agents.program]\n{table}\n"
        self.server.config_path.write_text(self.server.config)
        assert self.server.get("/api/v1/agents")["config_error"] is None

    def write(self, code: str) -> None:
        (self.server.directory / "agent.py").write_text(source(code))

    @property
    def ran(self) -> list[Any]:
        return tool_runs(self.server.directory)

    def save(self, turn: Mapping[str, Any]) -> Path:
        response = self.server.http.get(f"/api/v1/turns/{turn['id']}/test")
        assert response.status_code == 200, response.text
        path = self.server.directory / "saved.toml"
        path.write_text(response.text)
        return path

    def test(self, *flags: str) -> subprocess.CompletedProcess[str]:
        """Runs the saved test."""
        return run_cli("test", *flags, "saved.toml", cwd=self.server.directory, env=self.server.env)
