"""Child processes that log to a file and see none of the developer's settings."""

import itertools
import os
import random
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from .waiting import TIMEOUT, wait_until

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
INHERITED = ("PATH", "TMPDIR", "LD_LIBRARY_PATH", "LLVM_PROFILE_FILE", "RUST_BACKTRACE")
# Below those that the system hands out, and above 10080, which `fetch` refuses.
PORTS = range(11_000, 32_000)


def clean_env(home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """No tokens, API keys or proxies, so a test cannot reach a real service or real data."""
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return {**inherited, "HOME": str(home), "LANG": "C.UTF-8", "TZ": "UTC", "NO_COLOR": "1", **(extra or {})}


def _own_ports() -> Iterator[int]:
    """This worker's share of the ports, shuffled so that two runs on one machine do not go in step."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = PORTS[worker :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]
    return itertools.cycle(random.sample(ports, len(ports)))


_ports = _own_ports()


def free_port() -> int:
    """No other test is given it, so it stays free while its server is down, and gets no earlier test's retries."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_ports)))
            return int(probe.getsockname()[1])


class Process:
    def __init__(self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            self._child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def output(self) -> str:
        """Its stdout and stderr so far."""
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_ready(self, condition: Callable[[], T | None], timeout: float = 60) -> T:
        def ready() -> T | None:
            assert self.running, f"exited with {self._child.returncode} while starting:\n{self.output}"
            return condition()

        try:
            return wait_until(ready, f"the process to start (see {self._log})", timeout)
        except BaseException:
            self.kill()
            raise

    def stop(self, signum: int = signal.SIGTERM, timeout: float = TIMEOUT) -> int:
        """Signal the process alone, and return its exit code."""
        self._child.send_signal(signum)
        return self._child.wait(timeout)

    def kill(self) -> None:
        """kill -9, along with the tools it started, which would otherwise outlive the test."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
