"""The time that `run` and `/proxy` add to a streamed model call, and their memory with many streams at once."""

import http.client
import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import Client, arguments, percentiles, report, serve
from timed_model import CROWD_HEADER, PIECES, timed_model

REQUEST_BYTES = {"small": 200, "100_kb": 100_000}
BASE_URLS = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
# It names its base URL and waits, so that the benchmark can call in its place.
IDLE = "import os, sys; print(os.environ['OPENAI_BASE_URL'], flush=True); sys.stdin.read()"
WARM_UP_CALLS = 5
PATIENCE_SECONDS = 60


@dataclass
class Proxy:
    base_url: str
    pid: int
    dashboard_port: int

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@dataclass
class Reply:
    text: str
    first_byte: float
    # For each piece but the first, the time from the model's sending it until it was read.
    delays: list[float]


class Caller:
    """One kept-alive connection, as an SDK has."""

    def __init__(self, base_url: str) -> None:
        address = urlsplit(base_url)
        self._connection = http.client.HTTPConnection(address.netloc, timeout=300)
        self._path = f"{address.path}/chat/completions"

    def call(self, body: bytes, headers: Mapping[str, str]) -> Reply:
        start = time.monotonic()
        self._connection.request("POST", self._path, body, {"Content-Type": "application/json", **headers})
        response = self._connection.getresponse()
        lines = [(time.monotonic(), line) for line in response if line.strip()]
        if response.status != 200 or len(lines) != PIECES + 3 or lines[-1][1] != b"data: [DONE]\n":
            raise SystemExit(f"a stream did not arrive whole: {response.status} {lines}")
        pieces = [json.loads(line.removeprefix(b"data:"))["choices"][0]["delta"]["content"] for _, line in lines[:-3]]
        delays = [read_at - float(piece) for (read_at, _), piece in zip(lines, pieces, strict=False)]
        return Reply("".join(pieces), lines[0][0] - start, delays[1:])

    def close(self) -> None:
        self._connection.close()


@contextmanager
def start_proxy(host: str, binary: Path, model_url: str) -> Iterator[Proxy]:
    env = dict.fromkeys(BASE_URLS, model_url)
    with serve(binary, **env) as server:
        url = f"http://127.0.0.1:{server.port}"
        if host == "server":
            yield Proxy(f"{url}/proxy/openai", server.process.pid, server.port)
            return
        command = [str(binary.resolve()), "run", "--url", url, "--", sys.executable, "-c", IDLE]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=server.data_dir.parent, env=env, stdin=pipe, stdout=pipe, text=True) as run:
            base_url = run.stdout.readline().strip() if run.stdout else ""
            if not base_url:
                raise SystemExit("`run` did not start")
            yield Proxy(base_url, run.pid, server.port)


def request(size: int, chance: random.Random) -> bytes:
    """A conversation of about this many bytes that the proxy has not seen, in messages of up to 1 kB."""
    words = min(size, 1000) // 7
    texts = [" ".join(f"{chance.getrandbits(24):06x}" for _ in range(words)) for _ in range(size // 1000 | 1)]
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    body = {"model": "gpt-4o", "stream": True, "stream_options": {"include_usage": True}, "messages": messages}
    return json.dumps(body).encode()


def added(direct: list[float], proxied: list[float]) -> dict[str, Any]:
    before, after = percentiles(direct), percentiles(proxied)
    return {"direct": before, "added": {rank: after[rank] - before[rank] for rank in before}}


def time_added(proxy: Proxy, model_url: str, bodies: list[bytes]) -> dict[str, Any]:
    """Takes the two ways in turn, so that both meet the same load."""
    with closing(Caller(model_url)) as one, closing(Caller(proxy.base_url)) as other:
        pairs = [(one.call(body, {}), other.call(body, {})) for body in bodies][WARM_UP_CALLS:]
    direct, proxied = zip(*pairs, strict=True)
    return {
        "first_byte": added([reply.first_byte for reply in direct], [reply.first_byte for reply in proxied]),
        "each_chunk": added(
            [delay for reply in direct for delay in reply.delays],
            [delay for reply in proxied for delay in reply.delays],
        ),
    }


def wait_until_stored(proxy: Proxy, replies: list[Reply]) -> None:
    # A list shortens long texts. A reply's first pieces are times, which no other reply has.
    expected = sorted(reply.text[:60] for reply in replies)
    deadline = time.monotonic() + PATIENCE_SECONDS
    with closing(Client(proxy.dashboard_port)) as client:
        while True:
            turns = json.loads(client.get("/api/v1/turns?status=ok&limit=1000"))["turns"]
            if sorted(turn["final_text"][:60] for turn in turns) == expected:
                return
            if time.monotonic() > deadline:
                raise SystemExit(f"the {len(turns)} stored turns are not the {len(replies)} replies")
            time.sleep(0.1)


def carry_at_once(proxy: Proxy, bodies: list[bytes]) -> dict[str, Any]:
    def call(body: bytes) -> Reply:
        with closing(Caller(proxy.base_url)) as caller:
            return caller.call(body, {CROWD_HEADER: "yes"})

    idle = proxy.peak_memory_mib()
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(call, bodies))
    wait_until_stored(proxy, replies)
    return {
        "streams_whole_and_stored": len(replies),
        "idle_memory_mib": idle,
        "peak_memory_mib": proxy.peak_memory_mib(),
    }


def main() -> None:
    options = arguments(__doc__, calls=200, streams=200)
    chance = random.Random(options.seed)
    figures: dict[str, dict[str, Any]] = {"run": {}, "server": {}}
    with timed_model(crowd=options.streams) as model_url:
        for host, measured in figures.items():
            for name, size in REQUEST_BYTES.items():
                # Each measure has a new process, since a peak never comes down.
                with start_proxy(host, options.binary, model_url) as proxy:
                    bodies = [request(size, chance) for _ in range(WARM_UP_CALLS + options.calls)]
                    measured[name] = time_added(proxy, model_url, bodies)
                with start_proxy(host, options.binary, model_url) as proxy:
                    measured[name] |= carry_at_once(proxy, [request(size, chance) for _ in range(options.streams)])
    report(figures)


if __name__ == "__main__":
    main()
