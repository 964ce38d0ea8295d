"""What the benchmarks share: the command line, a server of their own, and timing. They need Linux and no packages."""

import argparse
import http.client
import json
import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def arguments(description: str | None, **sizes: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path, help="a release build of agent-steps")
    for name, default in {**sizes, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    return parser.parse_args()


def report(figures: Mapping[str, Any]) -> None:
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
    print(json.dumps({"cores": len(os.sched_getaffinity(0)), **rounded}, indent=2))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def percentiles(durations: Sequence[float]) -> dict[str, float]:
    """From seconds, by nearest rank."""
    ordered = sorted(durations)
    return {f"p{rank}_ms": ordered[math.ceil(len(ordered) * rank / 100) - 1] * 1000 for rank in (50, 95)}


class Client:
    """One kept-alive connection. Any answer but 200 ends the benchmark."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self._used_at = time.monotonic()

    def get(self, path: str) -> bytes:
        return self._request("GET", path, None)

    def post(self, path: str, body: str) -> bytes:
        return self._request("POST", path, body.encode())

    def post_spans(self, *spans: Mapping[str, Any]) -> None:
        self.post("/api/v1/spans", json.dumps({"spans": spans}))

    def status_of_post(self, path: str, body: bytes) -> int:
        """For a request that may be refused, which can happen before all of it is sent."""
        with closing(self._connection):
            with suppress(ConnectionError):
                self._connection.request("POST", path, body, {"Content-Type": "application/json"})
            return self._connection.getresponse().status

    def close(self) -> None:
        self._connection.close()

    def _request(self, method: str, path: str, body: bytes | None) -> bytes:
        # The server closes a connection that is idle for long. After this, the request opens another.
        if time.monotonic() - self._used_at > 30:
            self._connection.close()
        self._connection.request(method, path, body, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        answer = response.read()
        self._used_at = time.monotonic()
        if response.status != 200:
            raise SystemExit(f"{method} {path} answered {response.status}: {answer.decode()}")
        return answer


@dataclass
class Server:
    process: "subprocess.Popen[str]"
    port: int
    data_dir: Path
    client: Client

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        """From Linux's clock for that process, which is finer than the ticks in /proc."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def final_disk_bytes(self) -> int:
        """Stops the server, which folds SQLite's write-ahead log into the store."""
        self.client.get("/api/v1/turns?q=anything")  # A search brings the index up to date.
        self.stop()
        return sum(path.stat().st_size for path in self.data_dir.iterdir())


@contextmanager
def serve(binary: Path, **env: str) -> Iterator[Server]:
    """A server on an empty store."""
    with (
        tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-") as directory,
        serve_in(Path(directory), binary, **env) as server,
    ):
        yield server


@contextmanager
def serve_in(directory: Path, binary: Path, **env: str) -> Iterator[Server]:
    """A server on the store and the configuration in this directory, which sees none of the caller's settings."""
    command = [str(binary.resolve()), "serve", "--port", "0"]
    env = {"AGENT_STEPS_DATA_DIR": "data", **env}  # As a flag, it would set AGENT_STEPS_DATABASE_URL aside.
    with subprocess.Popen(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready = re.search(r":(\d+)$", process.stdout.readline() if process.stdout else "")
            if not ready:
                raise SystemExit("the server did not start")
            with closing(Client(int(ready[1]))) as client:
                yield Server(process, int(ready[1]), directory / "data", client)
        finally:
            process.kill()
