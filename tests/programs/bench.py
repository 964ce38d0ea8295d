"""A server, a strict model and a folder, in which a program is run in each of the ways that a user can."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from support import Server, wait_until
from support.agents import details, steps
from support.process import ROOT, clean_env
from support.providers import StandIn
from support.server import ENDED, binary, run_cli

from .catalog import PEERS, Program

# A program may take long to start on a busy machine.
TIMEOUT = 60


class Bench:
    """Programs run in the server's folder, where their tools read `status.txt` and log to `runs.jsonl`."""

    def __init__(self, server: Server, model: StandIn) -> None:
        self.server, self.model, self.directory = server, model, server.directory
        self.set_status("shipped")
        (self.directory / "runs.jsonl").touch()

    def set_status(self, status: str) -> None:
        (self.directory / "status.txt").write_text(status)

    def take_runs(self) -> list[Any]:
        """The tools that really ran since this was last asked."""
        log = self.directory / "runs.jsonl"
        runs = [json.loads(line) for line in log.read_text().splitlines()]
        log.write_text("")
        return runs

    def run(self, program: Program, *messages: str) -> list[str]:
        """`agent-steps run`, to its end. Gives the lines that the program printed."""
        with self.start(program, *messages) as process:
            return answers(process)

    @contextmanager
    def start(self, program: Program, *messages: str, step: bool = False) -> Iterator[subprocess.Popen[str]]:
        flags = ["--step"] if step else []
        command = [str(binary()), "run", "--url", self.server.url, *flags, "--", *_command(program)]
        (self.directory / "messages.txt").write_text("\n".join(messages))
        with (self.directory / "messages.txt").open() as stdin:
            pipes: Any = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen(command, cwd=self.directory, env=self._env(), text=True, **pipes)
        try:
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
                print("--- run", *process.communicate(timeout=TIMEOUT), sep="\n")

    def run_alone(self, program: Program, message: str) -> None:
        """With no proxy, as in production."""
        options: Any = {"cwd": self.directory, "env": self._env(), "timeout": TIMEOUT}
        subprocess.run(_command(program), input=message, text=True, check=True, **options)

    def configure(self, program: Program) -> None:
        """Makes the program the agent `shop`."""
        self.configure_command(_command(program))

    def configure_command(self, command: list[str]) -> None:
        env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in self._telemetry().items())
        self.server.config_path.write_text(f"[agents.shop]\ncommand = {json.dumps(command)}\nenv = {{ {env} }}\n")
        assert self.server.get("/api/v1/agents")["config_error"] is None

    def turns(self) -> list[Any]:
        """In full, oldest first."""
        return [self.server.turn(turn["id"]) for turn in reversed(self.server.turns())]

    def cards(self, turn: Any) -> list[Any]:
        return details(self.server, turn, "tool")

    def paused(self, count: int = 1) -> list[Any]:
        """Waits until this many calls are paused."""

        def found() -> list[Any] | None:
            assert not self.model.refusals, self.model.refusals
            turns = self.server.turns()
            assert not turns or turns[0]["status"] not in ENDED, f"the turn has ended: {turns[0]}"
            waiting = [self.server.turn(turn["id"]) for turn in turns if turn["status"] == "paused"]
            cards = [card for turn in waiting for card in steps(turn, "tool") if card["status"] == "paused"]
            return cards if len(cards) == count else None

        return wait_until(found, f"{count} paused calls", TIMEOUT)

    def save_test(self, turn: Any) -> str:
        response = self.server.http.get(f"/api/v1/turns/{turn['id']}/test")
        assert response.is_success, response.text
        (self.directory / "saved.toml").write_text(response.text)
        return response.text

    def run_test(self, *flags: str) -> subprocess.CompletedProcess[str]:
        return run_cli("test", *flags, "saved.toml", cwd=self.directory, env=self.model.env, timeout=TIMEOUT)

    def _telemetry(self) -> dict[str, str]:
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.server.url, "PYTHONPATH": str(ROOT / "python/src")}

    def _env(self) -> dict[str, str]:
        return clean_env(self.directory, self.model.env | self._telemetry())


def answers(process: subprocess.Popen[str]) -> list[str]:
    output, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, errors
    return output.splitlines()


def assert_passes(result: subprocess.CompletedProcess[str]) -> None:
    __tracebackhide__ = True
    assert result.returncode == 0 and "1 passed, 0 failed" in result.stdout, result.stdout + result.stderr


def _command(program: Program) -> list[str]:
    if program.command[0] == "node" and not (shutil.which("node") and (PEERS / "vercel/node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm install` in tests/peers/vercel")
    return program.command
