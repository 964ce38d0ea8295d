"""Two replicas against one, on a PostgreSQL whose commits are delayed, and a replica that freezes as it commits.

Exits with 1 if a goal is missed.
"""

import itertools
import json
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Server, arguments, report, serve
from postgres import database
from slow_commits import Relay, slow_commits

SPANS_PER_TURN = 10
LEAST_GAIN = 1.7
LONGEST_WAIT_SECONDS = 1
WARM_UP_SECONDS = 1
FROZEN_SECONDS = 8
ROUNDS = 2


class Sender:
    """Sends one span a request, to turns of its own, on a bare socket so that the CPU is left to the servers."""

    def __init__(self, server: Server) -> None:
        self._port = server.port
        self.turn = ""
        self.stored = 0
        self.refused = 0
        self.longest_wait = 0.0

    def run(self, stop: threading.Event, turn: str | None = None) -> None:
        """With `turn`, it adds to that one instead."""
        name = uuid.uuid4().hex
        with socket.create_connection(("127.0.0.1", self._port), timeout=FROZEN_SECONDS) as connection:
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                self.turn = turn or f"{name}-{number // SPANS_PER_TURN}"
                place = (
                    f'"id":"{name}-{number}","parent_id":"root"' if turn or number % SPANS_PER_TURN else '"id":"root"'
                )
                body = f'{{"spans":[{{"turn_id":"{self.turn}",{place},"kind":"tool","status":"ok","output":"Done"}}]}}'
                request = f"POST /api/v1/spans HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
                start, answer = time.perf_counter(), b""
                with suppress(TimeoutError, ConnectionError):
                    connection.sendall(request.encode())
                    while not answer.endswith(b"}") and (more := connection.recv(4096)):
                        answer += more
                self.longest_wait = max(self.longest_wait, time.perf_counter() - start)
                if answer.startswith(b"HTTP/1.1 200"):
                    self.stored += 1
                    continue
                self.refused += 1
                if not answer:
                    return
                stop.wait(1)  # As Retry-After asks.


@contextmanager
def sending(senders: Sequence[Sender], turns: Sequence[str] = ()) -> Iterator[None]:
    stop = threading.Event()
    with ThreadPoolExecutor(len(senders)) as pool:
        runs = [pool.submit(sender.run, stop, turn) for sender, turn in itertools.zip_longest(senders, turns)]
        try:
            yield
        finally:
            stop.set()
    for run in runs:
        run.result()


def rate(senders: Sequence[Sender], seconds: float) -> float:
    before, start = sum(sender.stored for sender in senders), time.perf_counter()
    time.sleep(seconds)
    return (sum(sender.stored for sender in senders) - before) / (time.perf_counter() - start)


def busy_seconds() -> float:
    """Of all the cores together."""
    user, nice, system, _, _, interrupts, soft_interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft_interrupts) / 100


def capacity(servers: Sequence[Server], senders_each: int, seconds: float) -> tuple[float, float]:
    """Spans a second, and how many cores were busy. If all were, it is the CPU that was measured."""

    def stored() -> int:
        return int(json.loads(servers[0].client.get("/api/v1/stats"))["spans"])

    senders, before = [Sender(server) for server in servers for _ in range(senders_each)], stored()
    with sending(senders):
        time.sleep(WARM_UP_SECONDS)
        start = busy_seconds()
        figures = rate(senders, seconds), (busy_seconds() - start) / seconds
    refused, acknowledged = sum(it.refused for it in senders), sum(it.stored for it in senders)
    if refused or stored() - before != acknowledged:
        raise SystemExit(
            f"{refused} spans were refused and {acknowledged} acknowledged, but {stored() - before} stored"
        )
    return figures


def freeze(frozen: Server, relay: Relay, other: Server, senders_each: int) -> dict[str, float]:
    """The other replica is also sent the turns that the frozen one has locked, which must not hold up the rest."""
    doomed, bystanders, latecomers = ([Sender(it) for _ in range(senders_each)] for it in (frozen, other, other))
    with sending(doomed), sending(bystanders):
        time.sleep(WARM_UP_SECONDS)
        relay.holding.set()
        if not relay.held.wait(5):
            raise SystemExit("the relay held no commit")
        time.sleep(0.1)  # The first to be held may be the indexer's commit.
        frozen.process.send_signal(signal.SIGSTOP)
        with sending(latecomers, [sender.turn for sender in doomed]):
            spans_per_second = rate(bystanders, FROZEN_SECONDS)
    return {
        "other_turns_spans_per_second": spans_per_second,
        "other_turns_longest_wait_seconds": max(sender.longest_wait for sender in bystanders),
        "other_turns_refused": sum(sender.refused for sender in bystanders),
        "its_own_turns_longest_wait_seconds": max(sender.longest_wait for sender in latecomers),
    }


def main() -> None:
    options = arguments(__doc__, seconds=5, senders=4, delay=5)
    with (
        database() as url,
        slow_commits(url, options.delay / 1000) as relay,
        slow_commits(url, options.delay / 1000) as other_relay,
        serve(options.binary, AGENT_STEPS_DATABASE_URL=relay.url) as first,
        serve(options.binary, AGENT_STEPS_DATABASE_URL=other_relay.url) as second,
    ):
        # By turns, so that a growing store and other work on the machine weigh on both alike.
        commits_at_start = relay.commits.value
        runs = [capacity(it, options.senders, options.seconds) for it in [[first], [first, second]] * ROUNDS]
        # A commit holds at most one span of each sender.
        if (relay.commits.value - commits_at_start) * options.senders < runs[0][0] * options.seconds:
            raise SystemExit("the relay saw too few commits, so not all were delayed")
        frozen = freeze(first, relay, second, options.senders)

    one, two = (
        {"spans_per_second": sum(run[0] for run in it) / ROUNDS, "busy_cores": sum(run[1] for run in it) / ROUNDS}
        for it in (runs[::2], runs[1::2])
    )
    gain = two["spans_per_second"] / one["spans_per_second"]
    goals = {
        f"two replicas store {LEAST_GAIN} times what one does": gain >= LEAST_GAIN,
        f"a frozen replica holds up no other turn for over {LONGEST_WAIT_SECONDS} s": (
            frozen["other_turns_longest_wait_seconds"] <= LONGEST_WAIT_SECONDS and not frozen["other_turns_refused"]
        ),
        "other turns keep half their rate": frozen["other_turns_spans_per_second"] >= one["spans_per_second"] / 2,
    }
    results = {goal: "met" if is_met else "missed" for goal, is_met in goals.items()}
    report({"commit_delay_ms": options.delay, "one": one, "two": two, "gain": gain, "frozen": frozen, "goals": results})
    raise SystemExit(0 if all(goals.values()) else 1)


if __name__ == "__main__":
    main()
