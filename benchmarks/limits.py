"""Memory stays bounded and work grows no faster than the job. Prints a Markdown table, and exits with 1 on a miss."""

import argparse
import gzip
import json
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.client import IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import Client, Server, seconds, serve, serve_in
from measuring import HEADER, Cost, Goal, Row, answered, at_most, cpu_grows, cpu_within, measure, memory_within
from workload import SPANS_PER_TURN, Workload

SPANS, IMPORT, EXPORT = "/api/v1/spans", "/api/v1/import", "/api/v1/export?format=jsonl"
GIBIBYTE = 1024  # In MiB.
# Ten times the job may take this many times the CPU.
LINEAR = 20
ROOT = {"turn_id": "t", "id": "root", "kind": "handler", "status": "ok"}
RUN = {"threadId": "c", "runId": "r"}
MODEL_AGENT = """
[agents.helper]
model = "openai:gpt-4o"
tools = ["lookup"]

[tools.lookup]
http = "PEER/lookup"
"""
AG_UI_AGENT = '[agents.helper]\nag_ui = "PEER/ag-ui"'

# From a request's body to the pieces of its answer, which is an event stream.
Answer = Callable[[bytes], Iterable[bytes]]


class Peer(ThreadingHTTPServer):
    """Stands in for a model or a remote agent, and for the tool `lookup`."""

    request_queue_size = 2048

    def __init__(self, answer: Answer) -> None:
        super().__init__(("127.0.0.1", 0), PeerHandler)
        self.answer = answer


class PeerHandler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: Peer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/lookup":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nShipped")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n")
        self.wfile.write(b"Connection: close\r\n\r\n")
        with suppress(ConnectionError):  # A reader may leave at the last event.
            for piece in (*self.server.answer(body), b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


@dataclass
class Bench:
    binary: Path
    scale: float
    workload: Workload
    chance: random.Random

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    def prose(self, size: int) -> str:
        """Of this many bytes."""
        return self.workload.prose(self.chance, size // 40 + 1)[:size]

    @contextmanager
    def store(self) -> Iterator[Callable[[], AbstractContextManager[Server]]]:
        """Starts servers on one store, one after another, so that each has a peak of its own."""
        with tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-") as directory:
            yield partial(serve_in, Path(directory), self.binary)

    @contextmanager
    def agent(self, config: str, answer: Answer) -> Iterator[Server]:
        with Peer(answer) as peer, tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-") as directory:
            threading.Thread(target=peer.serve_forever, args=(0.02,), daemon=True).start()
            url = f"http://127.0.0.1:{peer.server_port}"
            Path(directory, "agent-steps.toml").write_text(config.replace("PEER", url))
            with serve_in(Path(directory), self.binary, OPENAI_BASE_URL=f"{url}/v1") as server:
                yield server
            peer.shutdown()

    def two_sizes(self, case: str, larger: int, cost_of: Callable[[int], Cost]) -> Iterator[Row]:
        """A job and a tenth of it."""
        sizes = self.size(larger // 10), self.size(larger)
        small, large = map(cost_of, sizes)
        yield Row(case.format(sizes[0]), small)
        yield Row(case.format(sizes[1]), large, [cpu_grows(LINEAR, small, large)])


def compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def step(number: int, **fields: Any) -> dict[str, Any]:
    return {"turn_id": "t", "id": str(number), "parent_id": "root", "kind": "tool", "status": "ok", **fields}


def post(server: Server, path: str, body: bytes) -> int:
    return Client(server.port).status_of_post(path, body)


def post_at_once(server: Server, requests: Sequence[tuple[str, bytes]]) -> tuple[Cost, list[int]]:
    """Each is sent again after a 503, as senders do, for up to five minutes."""
    statuses: list[int] = []

    def send(request: tuple[str, bytes]) -> int:
        deadline = time.monotonic() + 300
        while (status := post(server, *request)) == 503 and time.monotonic() < deadline:
            time.sleep(random.uniform(1, 3))
        return status

    with ThreadPoolExecutor(len(requests)) as pool:
        return measure(server, lambda: statuses.extend(pool.map(send, requests))), statuses


def stored_spans(server: Server) -> int:
    return int(json.loads(server.client.get("/api/v1/stats"))["spans"])


def chat(server: Server, text: str = "Go") -> None:
    turn = json.loads(server.client.post("/api/v1/conversations/c/messages?wait=true", json.dumps({"text": text})))
    if turn["status"] != "ok":
        raise SystemExit(f"a turn failed: {turn['error']}")


def event(data: Mapping[str, Any]) -> bytes:
    return b"data: %s\n\n" % compact(data)


def delta(**fields: Any) -> bytes:
    return event({"choices": [{"index": 0, "delta": fields}]})


def ending(reason: str = "stop") -> bytes:
    return event({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}) + b"data: [DONE]\n\n"


def pieces(stream: bytes) -> list[bytes]:
    return [stream[at : at + 16_384] for at in range(0, len(stream), 16_384)]


def calls_then_answer(calls: bytes) -> Answer:
    replies = iter([calls + ending("tool_calls"), delta(content="Done.") + ending()])
    return lambda _: pieces(next(replies))


def dense_span(size: int, turn: str = "t") -> bytes:
    objects = b"[" + b'{"a":1},' * (size // 8) + b"{}]"
    return compact({"spans": [{**ROOT, "turn_id": turn, "output": "OBJECTS"}]}).replace(b'"OBJECTS"', objects)


def copy_patches(count: int) -> bytes:
    patches = [{"op": "copy", "from": "/rows", "path": f"/copy{number}"} for number in range(count)]
    snapshot = {"type": "STATE_SNAPSHOT", "snapshot": {"rows": [{"id": number} for number in range(4_000)]}}
    changes = [snapshot, {"type": "STATE_DELTA", "delta": patches}]
    return compact([{"type": "RUN_STARTED", **RUN}, *changes, {"type": "RUN_FINISHED", **RUN}])


def packed_updates(count: int) -> bytes:
    return gzip.compress(b'{"spans":[%s]}' % b",".join([compact({"turn_id": "u", "id": "s"})] * count))


def dense(bench: Bench) -> Iterator[Row]:
    """A span whose output is small JSON objects. The size that is refused does not scale."""
    for count in (1, 4):
        with serve(bench.binary) as server:
            cost, statuses = post_at_once(server, [(SPANS, dense_span(40_000_000))] * count)
        yield Row(
            f"40 MB of small objects, {count} at once", cost, [answered({413}, statuses), memory_within(512, cost)]
        )

    size = bench.size(8_000_000)
    with bench.store() as start:
        with start() as server:
            cost, statuses = post_at_once(server, [(SPANS, dense_span(size, turn)) for turn in "tuvw"])
            # Or the next server would be measured while it indexes them.
            while b"has yet to take in" in server.client.get("/api/v1/turns?q=word"):
                pass
        goals = [answered({200}, statuses), memory_within(GIBIBYTE, cost)]
        yield Row(f"{size / 1e6:g} MB of them, 4 at once", cost, goals)
        with start() as server:
            cost = measure(server, partial(server.client.get, "/api/v1/turns/t"))
        yield Row("Open one of those turns", cost, [memory_within(128, cost)])


def imports(bench: Bench) -> Iterator[Row]:
    """Files that are far larger in memory than they are on disk."""

    def load(case: str, body: bytes, spans: int) -> Row:
        with serve(bench.binary) as server:
            cost, statuses = post_at_once(server, [(IMPORT, body)])
            whole = Goal("all stored", statuses == [200] and stored_spans(server) >= spans)
        return Row(f"{case}, in {len(body) / 1e6:.2f} MB", cost, [whole, memory_within(GIBIBYTE, cost)])

    patches, updates, turns = bench.size(3_000), bench.size(1_600_000), bench.size(20_000)
    yield load(f"AG-UI with {patches:,} `copy` patches", copy_patches(patches), 2)
    yield load(f"{updates:,} span updates as gzip", packed_updates(updates), 1)
    spans = turns * SPANS_PER_TURN
    yield load(f"{spans:,} OTLP spans", bench.workload.request(range(turns)).encode(), spans)


def mix(bench: Bench) -> Iterator[Row]:
    """Heavy writes and reads of every kind at once."""
    turns, text = bench.size(2_000), bench.prose(bench.size(30_000_000))
    requests = [
        *((SPANS, dense_span(bench.size(8_000_000), turn)) for turn in "ab"),
        *((SPANS, compact({"spans": [{**ROOT, "turn_id": turn, "output": text}]})) for turn in "cd"),
        ("/v1/traces", bench.workload.request(range(turns)).encode()),
        (IMPORT, bench.workload.request(range(turns, 2 * turns)).encode()),
        (IMPORT, copy_patches(bench.size(300))),
        (IMPORT, packed_updates(bench.size(400_000))),
    ]
    with bench.store() as start:
        with start() as server:
            post(server, SPANS, dense_span(bench.size(8_000_000)))
            server.client.get("/api/v1/turns?q=anything")
        with start() as server, ThreadPoolExecutor() as pool:

            def is_never_cut(path: str) -> bool:
                for _ in range(3):
                    time.sleep(1)
                    # The client exits on a 503, which is a fair answer here.
                    with closing(Client(server.port)) as client, suppress(SystemExit):
                        try:
                            client.get(path)
                        except IncompleteRead:
                            return False
                return True

            paths = ["/api/v1/turns/t/spans/root"] * 2 + ["/api/v1/turns/t/audit", f"{EXPORT}&turn=t"]
            reads = pool.map(is_never_cut, paths)
            cost, statuses = post_at_once(server, requests)
            whole = Goal("no answer cut off", all(list(reads)))
            cost.peak_mib = server.peak_memory_mib()
    case = f"{len(requests)} heavy writes and {len(paths)} readers of a heavy span"
    yield Row(case, cost, [answered({200}, statuses), whole, memory_within(GIBIBYTE, cost)])


def histories(bench: Bench) -> Iterator[Row]:
    """One turn whose model calls each repeat the history, which is 485 kB on average."""
    calls, history, exported = bench.size(600), list[dict[str, str]](), list[bytes]()
    with bench.store() as start:
        with start() as server:

            def send() -> None:
                server.client.post_spans(ROOT)
                for number in range(calls):
                    history.append({"role": "assistant" if number % 2 else "user", "content": bench.prose(1_585)})
                    output = "Found a zeppelin" if number == calls - 1 else "Looking"
                    server.client.post_spans(step(number, kind="llm", input={"messages": history}, output=output))

            cost = measure(server, send)
            cost.disk_bytes = server.final_disk_bytes()
        yield Row(f"Store a turn of {calls} model calls", cost)

        for case, path in [("Read its audit", "/turns/t/audit"), ("Search for a word late in it", "/turns?q=zeppelin")]:
            with start() as server:
                cost = measure(server, partial(server.client.get, f"/api/v1{path}"))
            yield Row(case, cost, [cpu_within(0.5, cost), memory_within(128, cost)])

        with start() as server:
            cost = measure(server, lambda: exported.append(server.client.get(EXPORT)))
        yield Row("Export it", cost, [at_most(30, "MB exported", len(exported[0]) / 1e6), memory_within(512, cost)])

    with serve(bench.binary) as server:
        cost, _ = post_at_once(server, [(IMPORT, exported[0])])
        whole = Goal("all stored", stored_spans(server) == calls + 1)
        cost.disk_bytes = server.final_disk_bytes()
    yield Row("Import that", cost, [whole, memory_within(GIBIBYTE, cost)])


def reparent(bench: Bench) -> Iterator[Row]:
    """One request changes every span of a turn in a way that its totals depend on."""

    def change(fields: Mapping[str, str], count: int) -> Cost:
        with serve(bench.binary) as server:
            call = {"kind": "llm", "model": "gpt-4o", "usage": {"input_tokens": 9}, "status": "error", "error": "Busy"}
            server.client.post_spans(ROOT, step(-1, kind="agent"), *(step(number, **call) for number in range(count)))
            # Only an update that ends a span again changes what its end settled.
            updates = [{"turn_id": "t", "id": str(number), "status": "error", **fields} for number in range(count)]
            return measure(server, partial(server.client.post_spans, *updates))

    yield from bench.two_sizes("Another parent for {:,} spans", 10_000, partial(change, {"parent_id": "-1"}))
    yield from bench.two_sizes("`llm` to `agent` for {:,}", 10_000, partial(change, {"kind": "agent"}))
    yield from bench.two_sizes("`error` to `ok` for {:,}", 10_000, partial(change, {"status": "ok"}))


@contextmanager
def heartbeats(server: Server) -> Iterator[None]:
    """Keeps the turn from going stale."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(1):
            post(server, SPANS, compact({"spans": [], "heartbeats": ["t"]}))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(beat)
        try:
            yield
        finally:
            done.set()


def running(bench: Bench) -> Iterator[Row]:
    """One running span in a large turn."""

    def costs(count: int) -> tuple[Cost, Cost]:
        def update() -> None:
            for number in range(10):
                server.client.post_spans(step(0, status="running", output=f"Step {number}"))
                time.sleep(1)

        with serve(bench.binary) as server, heartbeats(server):
            server.client.post_spans({**ROOT, "status": "running"}, step(0, status="running"))
            for first in range(2, count, 5_000):
                server.client.post_spans(*map(step, range(first, min(first + 5_000, count))))
            updating = measure(server, update)
            return updating, measure(server, lambda: [server.client.get("/api/v1/turns/t/spans/0") for _ in range(10)])

    few, many = bench.size(1_000), bench.size(100_000)
    small, large = costs(few), costs(many)
    yield Row(f"Update it ten times, a second apart, among {few:,} spans", small[0])
    yield Row(f"Among {many:,}", large[0], [cpu_grows(10, small[0], large[0])])
    yield Row(f"Read it ten times, among {few:,} spans", small[1])
    yield Row(f"Among {many:,}", large[1], [cpu_grows(3, small[1], large[1])])


def rename(bench: Bench) -> Iterator[Row]:
    """Updates that leave a large payload as it is."""

    def cost_of(size: int) -> Cost:
        with serve(bench.binary) as server:
            server.client.post_spans(ROOT, step(0, input=bench.prose(size)))
            updates = [json.dumps({"spans": [step(0, name=f"name{number}")]}) for number in range(10)]
            return measure(server, lambda: [server.client.post(SPANS, update) for update in updates])

    for size in (bench.size(1_000_000), bench.size(47_000_000)):
        cost = cost_of(size)
        yield Row(f"Rename a span of {size / 1e6:g} MB ten times", cost, [cpu_within(1, cost)])


def conversation(bench: Bench) -> Iterator[Row]:
    """Turns of 120 words. Each model call is sent the whole history, so CPU cannot be linear."""

    def converse(turns: int) -> tuple[Cost, int, int]:
        prose = partial(bench.workload.prose, bench.chance)
        with bench.agent(MODEL_AGENT, lambda _: [delta(content=prose(9)) + ending()]) as server:

            def talk() -> None:
                for _ in range(turns):
                    chat(server, prose(3))

            cost = measure(server, talk)
            exported = len(server.client.get(EXPORT))
            cost.disk_bytes = server.final_disk_bytes()
        return cost, cost.disk_bytes, exported

    few, many = bench.size(100), bench.size(1_000)
    (small, small_disk, small_export), (large, disk, export) = converse(few), converse(many)
    yield Row(f"{few:,} turns, exported as {small_export / 1e6:.1f} MB", small)
    goals = [at_most(15, "times the disk", disk / small_disk), at_most(15, "times the export", export / small_export)]
    yield Row(f"{many:,} turns, exported as {export / 1e6:.1f} MB", large, goals)


def tools(bench: Bench) -> Iterator[Row]:
    """One reply with many tool calls."""

    def run(count: int) -> tuple[Cost, float]:
        functions = ({"name": "lookup", "arguments": f'{{"order":{number}}}'} for number in range(count))
        calls = b"".join(
            delta(tool_calls=[{"index": n, "id": f"c{n}", "function": it}]) for n, it in enumerate(functions)
        )
        with bench.agent(MODEL_AGENT, calls_then_answer(calls)) as server, ThreadPoolExecutor(1) as pool:
            waits = [0.0]

            def chat_and_probe() -> None:
                turn = pool.submit(chat, server)
                with closing(Client(server.port)) as client:
                    while not turn.done():
                        waits.append(seconds(partial(client.get, "/healthz")))
                        time.sleep(0.1)
                turn.result()

            return measure(server, chat_and_probe), max(waits)

    few, many = bench.size(100), bench.size(1_000)
    (small, _), (large, wait) = run(few), run(many)
    yield Row(f"A reply with {few:,} tool calls", small)
    goals = [cpu_grows(LINEAR, small, large), memory_within(256, large), at_most(1, "s for `/healthz`", wait)]
    yield Row(f"A reply with {many:,} tool calls", large, goals)


def streams(bench: Bench) -> Iterator[Row]:
    """Replies that come in very many pieces."""

    def cost_of(config: str, answer: Answer) -> Cost:
        with bench.agent(config, answer) as server:
            return measure(server, partial(chat, server))

    def repeated_name(count: int) -> Cost:
        def fragment(text: str) -> bytes:
            return delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "lookup", "arguments": text}}])

        return cost_of(MODEL_AGENT, calls_then_answer(fragment('{"note":"') + fragment("la ") * count + fragment('"}')))

    def one_event(size: int) -> Cost:
        stream = pieces(delta(content=bench.prose(size)) + ending())
        return cost_of(MODEL_AGENT, lambda _: stream)

    def ag_ui_deltas(count: int) -> Cost:
        start = event({"type": "RUN_STARTED", **RUN}) + event({"type": "TEXT_MESSAGE_START", "messageId": "m"})
        words = event({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "word "}) * count
        end = event({"type": "TEXT_MESSAGE_END", "messageId": "m"}) + event({"type": "RUN_FINISHED", **RUN})
        return cost_of(AG_UI_AGENT, lambda _: pieces(start + words + end))

    yield from bench.two_sizes("A tool's name in {:,} fragments", 200_000, repeated_name)
    yield from bench.two_sizes("One event of {:,} bytes, in 16 kB pieces", 10_000_000, one_event)
    yield from bench.two_sizes("{:,} AG-UI deltas", 200_000, ag_ui_deltas)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (dense, imports, mix, histories, reparent, running, rename, conversation, tools, streams)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of agent-steps")
    parser.add_argument("scenarios", nargs="*", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes; the goals are meant for 1")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    options = parser.parse_intermixed_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {', '.join(sorted(unknown))}; there are {', '.join(SCENARIOS)}")

    workload, all_met = Workload(options.seed), True
    print(HEADER)
    for name in options.scenarios or SCENARIOS:
        for row in SCENARIOS[name](Bench(options.binary, options.scale, workload, random.Random(options.seed))):
            print(row.markdown(name), flush=True)
            all_met &= row.is_met
    raise SystemExit(0 if all_met else 1)


if __name__ == "__main__":
    main()
