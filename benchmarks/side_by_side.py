"""agent-steps beside its peers, on the same spans, in alternating rounds. Prints medians and ratios as Markdown.

Each round starts each server on an empty directory. The spans are encoded beforehand, and sent as uncompressed OTLP
protobuf over two connections. A wrong answer to any question ends the benchmark. Each run's own figures go to standard
error as JSON.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from harness import seconds
from openinference_workload import RARE_TURN, RARE_WORD, SPANS_PER_REQUEST, OpenInferenceWorkload, turn_id
from servers import HOST, AgentSteps, Peer, prepare
from workload import SENDERS, SPANS_PER_TURN

Figures = dict[str, float]

REPEATS = 15
LISTED_TURNS = 50
SPANS_BEFORE_KILL = 2048
TIMEOUT_S = 300
RECOVERY_S = 10
IS_ISOLATED = "SIDE_BY_SIDE_IS_ISOLATED"

# A figure's name, its row in the table, and its unit.
ROWS = (
    ("spans_per_s", "Spans a second, until all are counted", ""),
    ("cpu_us_per_span", "CPU for a span, until all are counted", "µs"),
    ("searchable_spans_per_s", "Spans a second, until the last is searchable", ""),
    ("searchable_cpu_us_per_span", "CPU for a span, until the last is searchable", "µs"),
    ("start_s", "Start to ready", "s"),
    ("idle_memory_mib", "Memory, idle", "MiB"),
    ("peak_memory_mib", "Memory, at peak", "MiB"),
    ("disk_bytes_per_span", "Disk for a span", "B"),
    ("visible_ms", "From POST until listed", "ms"),
    ("list_ms", f"List {LISTED_TURNS} turns", "ms"),
    ("search_ms", "Search for a rare word", "ms"),
    ("open_ms", "Open a turn", "ms"),
    ("lost_on_kill", f"Lost of {SPANS_BEFORE_KILL:,} spans acknowledged just before `kill -9`, at worst", ""),
)


class Load:
    """The requests of one run. Every server gets the same bytes."""

    def __init__(self, spans: int) -> None:
        self.spans = spans
        self.turns = spans // SPANS_PER_TURN
        # Even the turns that are sent last start in the past.
        workload = OpenInferenceWorkload(first_start_s=int(time.time()) - self.turns - 600)
        self.bulk = workload.requests(0, spans)
        self.single_turns = [workload.requests(self.turns + repeat, SPANS_PER_TURN) for repeat in range(REPEATS)]
        self.before_kill = workload.requests(self.turns + REPEATS, SPANS_BEFORE_KILL)
        # Either connection may finish last, so this has the last whole turn of each, with a word to find it by.
        ends = [min((at + 1) * SPANS_PER_REQUEST, spans) for at in range(len(self.bulk))]
        last_turns = [end // SPANS_PER_TURN - 1 for end in ends[-SENDERS:]]
        self.last_words = {turn_id(number): workload.word_in_last_span(number) for number in last_turns}


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise SystemExit(problem)


def wait_until(is_done: Callable[[], bool], what: str, timeout_s: float = TIMEOUT_S, pause_s: float = 0.001) -> None:
    """Pauses for 1% of the time so far, which bounds both the error and the load that asking adds."""
    start = time.perf_counter()
    while not is_done():
        waited = time.perf_counter() - start
        if waited > timeout_s:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(max(pause_s, waited / 100))


def send(peer: Peer, bodies: Sequence[bytes]) -> None:
    """Posts each body until it is answered with 200, and backs off when the server asks for that."""
    deadline = time.monotonic() + TIMEOUT_S

    def post(connection: http.client.HTTPConnection, body: bytes) -> None:
        for attempt in itertools.count():
            require(time.monotonic() < deadline, f"{peer.name} did not take the spans in {TIMEOUT_S} s: send fewer")
            connection.request("POST", peer.traces_path, body, {"Content-Type": "application/x-protobuf"})
            response = connection.getresponse()
            response.read()
            if response.status == 200:
                return
            require(response.status in (429, 503), f"{peer.name} answered spans with {response.status}")
            # The server may drop an idle connection. The next request opens another.
            connection.close()
            asked = response.getheader("Retry-After", "")
            time.sleep(min(int(asked), TIMEOUT_S) if asked.isdigit() else 0.05 * 2 ** min(attempt, 5))

    def send_share(sender: int) -> None:
        with closing(http.client.HTTPConnection(HOST, peer.port, timeout=TIMEOUT_S)) as connection:
            for body in bodies[sender::SENDERS]:
                post(connection, body)

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(send_share, range(SENDERS)))


@contextmanager
def serving(peer: Peer, home: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """The server, once it is healthy, with its data in `home` and none of the caller's settings."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, peer.port))
        except OSError:
            # The spans would go to someone else's server.
            raise SystemExit(f"port {peer.port} is taken: give another --port") from None
    data_dir, log = home / "data", home / "log"
    data_dir.mkdir(exist_ok=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **peer.variables(data_dir)}
    with log.open("wb") as output:
        command = [str(peer.program), *peer.arguments(data_dir)]
        server = subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output)

    def is_healthy() -> bool:
        require(server.poll() is None, f"{peer.name} exited while starting")
        with closing(http.client.HTTPConnection(HOST, peer.port, timeout=TIMEOUT_S)) as connection:
            try:
                connection.request("GET", peer.health_path)
                return connection.getresponse().status == 200
            except ConnectionError:
                return False

    try:
        wait_until(is_healthy, f"{peer.name} to start")
        yield server
    except (Exception, SystemExit):
        print(log.read_text(errors="replace")[-2000:], file=sys.stderr)
        raise
    finally:
        server.kill()
        server.wait()


def memory_mib(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def cpu_us(pid: int) -> float:
    """Of all its threads. The kernel reports it in ticks of 10 ms, so a fast server needs many spans."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 10**6 / os.sysconf("SC_CLK_TCK")


def median_ms(action: Callable[[int], None]) -> float:
    durations = []
    for repeat in range(REPEATS):
        # Uneven pauses keep this out of step with a server's timers.
        time.sleep(random.Random(repeat).uniform(0.05, 0.25))
        durations.append(seconds(partial(action, repeat)))
    return statistics.median(durations) * 1000


def measure_ingest(peer: Peer, load: Load, pid: int) -> Figures:
    start, cpu_at_start = time.perf_counter(), cpu_us(pid)

    def so_far(prefix: str) -> Figures:
        return {
            f"{prefix}spans_per_s": load.spans / (time.perf_counter() - start),
            f"{prefix}cpu_us_per_span": (cpu_us(pid) - cpu_at_start) / load.spans,
        }

    send(peer, load.bulk)
    wait_until(lambda: peer.span_count() == load.spans, "every span to be counted")
    figures = so_far("")
    if peer.has_search:
        for turn, word in load.last_words.items():
            # A search costs the server more than a count, so it is asked for less often.
            wait_until(partial(peer.is_searchable, turn, word), "the last span to be searchable", pause_s=0.02)
        figures |= so_far("searchable_")
    return figures


def measure_reading(peer: Peer, load: Load) -> Figures:
    newest = [turn_id(load.turns - 1 - age) for age in range(LISTED_TURNS)]
    with_rare_word = [turn_id(RARE_TURN)]

    def list_newest(_: int) -> None:
        require(peer.newest(LISTED_TURNS) == newest, f"{peer.name} did not list the newest turns in order")

    def search(_: int) -> None:
        require(peer.newest(LISTED_TURNS, RARE_WORD) == with_rare_word, f"{peer.name} did not find just the one turn")

    def open_turn(repeat: int) -> None:
        spans = peer.spans_of(turn_id(repeat * load.turns // REPEATS))
        require(len(spans) == SPANS_PER_TURN, f"{peer.name} gave a turn {len(spans)} spans")

    def post_until_listed(repeat: int) -> None:
        posted = turn_id(load.turns + repeat)
        send(peer, load.single_turns[repeat])
        wait_until(lambda: posted in peer.newest(1), "a new turn to be listed")

    figures = {"list_ms": median_ms(list_newest)}
    if peer.has_search:
        figures["search_ms"] = median_ms(search)
    figures["open_ms"] = median_ms(open_turn)
    figures["visible_ms"] = median_ms(post_until_listed)
    return figures


def lost_on_kill(peer: Peer, load: Load, home: Path, stored: int) -> int:
    with serving(peer, home) as server:
        wait_until(lambda: peer.span_count() == stored, "every span to be counted after a clean stop")
        send(peer, load.before_kill)
        server.kill()
    acknowledged = stored + SPANS_BEFORE_KILL
    with serving(peer, home):
        # It may have a journal to replay.
        with suppress(TimeoutError):
            wait_until(lambda: peer.span_count() == acknowledged, "recovery", RECOVERY_S)
        return acknowledged - peer.span_count()


def measure(peer: Peer, load: Load) -> Figures:
    figures = {"load_average_before": os.getloadavg()[0]}
    with tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-") as directory:
        home = Path(directory)
        start = time.perf_counter()
        with serving(peer, home) as server:
            figures["start_s"] = time.perf_counter() - start
            time.sleep(3)
            figures["idle_memory_mib"] = memory_mib(server.pid, "VmRSS")
            figures |= measure_ingest(peer, load, server.pid)
            figures |= measure_reading(peer, load)
            figures["peak_memory_mib"] = memory_mib(server.pid, "VmHWM")
            server.terminate()
            server.wait(TIMEOUT_S)
        stored = load.spans + REPEATS * SPANS_PER_TURN
        files = [path for path in (home / "data").rglob("*") if path.is_file()]
        figures["disk_bytes_per_span"] = sum(path.stat().st_size for path in files) / stored
        figures["lost_on_kill"] = lost_on_kill(peer, load, home, stored)
    return figures


def summarise(runs: Sequence[Figures]) -> Figures:
    medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    # A median would hide a loss in one round of three.
    return {**medians, "lost_on_kill": max(run["lost_on_kill"] for run in runs)}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(ours: float, theirs: float) -> str:
    if not ours or not theirs:
        return ""
    return f"{number(ours / theirs)} times" if ours >= theirs else f"1/{number(theirs / ours)}"


def table(peers: Sequence[Peer], summaries: Sequence[Figures]) -> str:
    """agent-steps is first. Each ratio is its figure over the peer's."""
    heading = ["Measure", peers[0].name]
    for peer in peers[1:]:
        heading += [peer.name, "Ratio"]
    rows = [heading, ["---"] * len(heading)]
    for name, label, unit in ROWS:
        ours = summaries[0][name]
        row = [label, f"{number(ours)} {unit}"]
        for theirs in summaries[1:]:
            if name in theirs:
                row += [f"{number(theirs[name])} {unit}", ratio(ours, theirs[name])]
            else:
                row += ["No search", ""]
        rows.append(row)
    return "\n".join(f"| {' | '.join(cell.strip() for cell in row)} |" for row in rows)


def isolate() -> None:
    """Starts again with loopback as the only network, where Linux allows that, so that no peer can call home."""
    if IS_ISOLATED in os.environ:
        return
    wrapper = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    try:
        subprocess.run([*wrapper, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        print("The servers share this machine's network. Phoenix opens --port + 1 on every interface.", file=sys.stderr)
        return
    os.execvpe(wrapper[0], [*wrapper, sys.executable, *sys.argv], {**os.environ, IS_ISOLATED: "1"})


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of agent-steps")
    parser.add_argument(
        "--peer",
        action="append",
        help="sideseat (the default), phoenix, or the path of another agent-steps binary; may be repeated",
    )
    parser.add_argument("--spans", type=int, help="default: 51200, or 5120 with Phoenix")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--port", type=int, default=18400, help="default: %(default)s")
    options = parser.parse_args()
    options.peer = options.peer or ["sideseat"]
    if options.spans is None:
        options.spans = 5_120 if "phoenix" in options.peer else 51_200
    fewest = LISTED_TURNS * SPANS_PER_TURN
    if options.spans < fewest or options.spans % SPANS_PER_TURN:
        parser.error(f"--spans must be a multiple of {SPANS_PER_TURN}, and at least {fewest}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.binary.is_file():
        parser.error(f"{options.binary} does not exist")
    return options


def main() -> None:
    options = read_options()
    peers: list[Peer] = [AgentSteps("agent-steps", options.binary.resolve(), options.port)]
    peers += [prepare(choice, options.port) for choice in options.peer]
    isolate()
    # So that the running server is stopped too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))

    load = Load(options.spans)
    runs: list[list[Figures]] = [[] for _ in peers]
    for round_number in range(1, options.rounds + 1):
        for peer, its_runs in zip(peers, runs, strict=True):
            figures = measure(peer, load)
            its_runs.append(figures)
            rounded = {name: round(value, 3) for name, value in figures.items()}
            print(json.dumps({"round": round_number, "server": peer.name, **rounded}), file=sys.stderr)

    size = sum(map(len, load.bulk)) / load.spans
    cores = len(os.sched_getaffinity(0))
    print(f"{load.spans:,} spans of {size:,.0f} bytes, on {cores} cores. Rounds: {options.rounds}.\n")
    print(table(peers, [summarise(its_runs) for its_runs in runs]))


if __name__ == "__main__":
    main()
