"""The real binary, run as a user would run it."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from .process import ROOT, Process, clean_env, free_port
from .sse import EventStream
from .waiting import TIMEOUT, wait_until

BINARY = Path(os.environ.get("AGENT_STEPS_BIN") or ROOT / "target/debug/agent-steps").resolve()
ADDRESS = re.compile(r"http://127\.0\.0\.1:(\d+)\D")
ENDED = ("ok", "error", "cancelled", "incomplete")


def binary() -> Path:
    assert BINARY.is_file(), f"{BINARY} does not exist: run `cargo build`, or set AGENT_STEPS_BIN"
    return BINARY


def run_cli(
    *args: str | Path, cwd: Path, env: Mapping[str, str] | None = None, stdin: str = "", timeout: float = 60
) -> subprocess.CompletedProcess[str]:
    """Run one command to its end, with `cwd` as its home too."""
    command = [binary(), *args]
    return subprocess.run(
        command, cwd=cwd, env=clean_env(cwd, env), input=stdin, capture_output=True, text=True, timeout=timeout
    )


class Server:
    """`agent-steps serve` in a directory of its own. Changes to `config`, `env` and `args` apply at the next start.

    Requests carry the AGENT_STEPS_TOKEN in `env`, if any; `anonymous` is a client that never does.
    """

    def __init__(
        self,
        directory: Path,
        config: str | None = None,
        env: Mapping[str, str] | None = None,
        args: Sequence[str] = (),
        database: str | None = None,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data_dir = directory / "data"
        self.config_path = directory / "agent-steps.toml"
        self.config = config
        self.env = dict(env or {})
        self.args = list(args)
        self.database = database
        self.launcher: list[str] = []  # A command that ends by executing the server's.
        self.port = 0
        self.http = httpx.Client(timeout=60, trust_env=False)
        self.anonymous = httpx.Client(timeout=60, trust_env=False)
        self._log = directory / "server.log"
        self._process: Process | None = None
        self._streams: list[EventStream] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def process(self) -> Process:
        assert self._process, "the server was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def log(self) -> str:
        """Its stdout and stderr, across restarts."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def start(self) -> "Server":
        """The first start picks a port; later ones keep it, and the data."""
        assert not self.running, "the server is already running"
        self.port = self.port or free_port()
        command: list[str | Path] = [binary(), "serve", "--port", str(self.port), "--data-dir", self.data_dir]
        if self.config is not None:
            self.config_path.write_text(self.config)
            command += ["--config", self.config_path]
        if self.database:
            command += ["--database-url", self.database]
        command = [*self.launcher, *command, *self.args]
        self._process = Process(command, self.directory, clean_env(self.directory, self.env), self._log)
        self.port = int(self._process.wait_ready(lambda: ADDRESS.search(self.process.output))[1])
        self.http.base_url = self.anonymous.base_url = httpx.URL(self.url)
        self.http.headers = httpx.Headers(self._authorization())
        return self

    def stop(self, timeout: float = TIMEOUT) -> int:
        """SIGTERM. Returns the exit code."""
        return self.process.stop(signal.SIGTERM, timeout)

    def kill(self) -> None:
        """kill -9."""
        self.process.kill()

    def restart(self, *, kill: bool = False) -> "Server":
        if kill:
            self.kill()
        elif self.running:
            self.stop()
        return self.start()

    def close(self) -> None:
        for stream in self._streams:
            stream.close()
        self.http.close()
        self.anonymous.close()
        if self._process:
            self.kill()

    def get(self, path: str, **params: Any) -> Any:
        """The JSON of a successful GET. Use `http` to look at statuses and headers."""
        return _json(self.http.get(path, params=params or None))

    def post(self, path: str, body: Any = None, **params: Any) -> Any:
        """The JSON of a successful POST. Bytes go as they are, anything else as JSON."""
        if isinstance(body, bytes):
            return _json(self.http.post(path, content=body, params=params or None))
        return _json(self.http.post(path, json=body, params=params or None))

    def events(self, headers: Mapping[str, str] | None = None, **params: Any) -> EventStream:
        query = urlencode(
            {key: str(value).lower() if isinstance(value, bool) else value for key, value in params.items()}
        )
        stream = EventStream(f"{self.url}/api/v1/events?{query}", {**self._authorization(), **(headers or {})})
        self._streams.append(stream)
        return stream

    def send(self, text: str, conversation: str = "c1", *, wait: bool = True, **fields: Any) -> Any:
        """Send a chat message and return its turn."""
        path = f"/api/v1/conversations/{quote(conversation, safe='')}/messages"
        return self.post(path, {"text": text, **fields}, wait=wait)

    def post_spans(self, *spans: Mapping[str, Any]) -> Any:
        return self.post("/api/v1/spans", {"spans": spans})

    def turns(self, **filters: Any) -> Any:
        return self.get("/api/v1/turns", **filters)["turns"]

    def turn(self, turn_id: str) -> Any:
        return self.get(_turn_path(turn_id))

    def span(self, turn_id: str, span_id: str) -> Any:
        return self.get(f"{_turn_path(turn_id)}/spans/{quote(span_id, safe='')}")

    def wait_for_turn(self, turn_id: str, *statuses: str, timeout: float = TIMEOUT) -> Any:
        """Wait until the turn exists with one of these statuses; by default, until it has ended."""
        wanted = statuses or ENDED

        def reached() -> Any:
            response = self.http.get(_turn_path(turn_id))
            turn = None if response.status_code == 404 else _json(response)
            return turn if turn and turn["status"] in wanted else None

        return wait_until(reached, f"turn {turn_id} to be {' or '.join(wanted)}", timeout)

    def _authorization(self) -> dict[str, str]:
        token = self.env.get("AGENT_STEPS_TOKEN")
        return {"Authorization": f"Bearer {token}"} if token else {}


def _turn_path(turn_id: str) -> str:
    return f"/api/v1/turns/{quote(turn_id, safe='')}"


def _json(response: httpx.Response) -> Any:
    request = response.request
    assert response.is_success, f"{request.method} {request.url} answered {response.status_code}: {response.text}"
    return response.json() if response.content else None
