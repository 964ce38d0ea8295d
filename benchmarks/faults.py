"""Kills, full disks, and cut and silent connections, at random moments under four senders.

Each store gets its share of the faults: SQLite with one server, and PostgreSQL with two replicas. In the end every
acknowledged span must be there exactly once and unchanged, every other request whole or absent, and all counts must
agree. Otherwise this exits with 1. The seed fixes the faults and the spans, though not how the threads interleave.

A real full disk needs the right to mount. Without it, SQLite gets a limit on file size, and PostgreSQL no full disk.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from harness import Client, report
from postgres import database
from wire import Link, Wire

SENDERS = 4
REQUESTS_PER_TURN = 3
SPANS_PER_REQUEST = 3
# This many requests are acknowledged between two faults, so that each fault meets a server at work.
REQUESTS_BETWEEN_FAULTS = 2 * SENDERS
# Of the requests that fail, these are never sent again, which would hide one that was stored in part.
GIVEN_UP = 0.3
PATIENCE = 60
ROOM = 16 << 20
# PostgreSQL's ReadyForQuery inside a transaction, and its answer to COMMIT.
IN_TRANSACTION = b"Z\0\0\0\x05T"
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"


class Broken(Exception):
    """The server did not keep a promise."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Broken(problem)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        require(time.monotonic() < deadline, f"waited {PATIENCE} s for {what}")
        time.sleep(0.002)


def spans_of(seed: int, request: int) -> list[dict[str, Any]]:
    """No two requests have a span in common. Those of one turn are neighbours, so they are sent at the same time."""
    turn, part = divmod(request, REQUESTS_PER_TURN)
    chance = random.Random(f"{seed}-{request}")
    spans = []
    for position in range(part * SPANS_PER_REQUEST, (part + 1) * SPANS_PER_REQUEST):
        output = {"data": chance.randbytes(200).hex()}
        if chance.random() < 0.05:
            # Large enough to be stored in pieces, which nearby turns share.
            output = {"data": random.Random(turn // 8).randbytes(8_000).hex()}
        span = {"turn_id": f"t{turn}", "id": f"s{position}", "status": "ok", "output": output}
        if position:
            span |= {"kind": "llm", "parent_id": "s0", "usage": {"input_tokens": 1}}
        else:
            span |= {"kind": "handler", "input": f"word{turn}x"}
        spans.append(span)
    return spans


class Disk:
    """A small file system of its own, where that is allowed."""

    def __init__(self, path: Path) -> None:
        path.mkdir()
        self.path = path
        self._ballast = path / "ballast"
        mount = ["mount", "-t", "tmpfs", "-o", f"size={2 * ROOM}", "tmpfs", str(path)]
        self.is_mounted = subprocess.run(mount, capture_output=True).returncode == 0

    def keep_room(self) -> None:
        usage = shutil.disk_usage(self.path)
        if self.is_mounted and usage.free < ROOM:
            subprocess.run(["mount", "-o", f"remount,size={usage.used + 2 * ROOM}", self.path], check=True)

    @contextmanager
    def full(self) -> Iterator[None]:
        with self._ballast.open("wb", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))
        yield
        self._ballast.unlink()

    def close(self) -> None:
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)


class Replica:
    """A server, with a wire from its senders and, on PostgreSQL, one to its database."""

    def __init__(self, binary: Path, log: Path, data_dir: Path, database_socket: str | None) -> None:
        self.log = log
        self.front = Wire(0)
        self.back = Wire(database_socket) if database_socket else None
        self._command = [str(binary), "serve", "--port", "0", "--data-dir", str(data_dir)]
        if self.back:
            self._command += ["--database-url", f"postgres://postgres@127.0.0.1:{self.back.port}/steps"]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            # The server inherits Python's way of ignoring SIGXFSZ, so a limit on file size only fails its writes.
            self.process = subprocess.Popen(
                self._command, cwd=self.log.parent, env={}, stdout=subprocess.PIPE, stderr=log, restore_signals=False
            )
        ready = re.search(rb":(\d+)$", self.process.stdout.readline() if self.process.stdout else b"")
        if not ready:
            raise Broken(f"the server did not start: {self.log.read_text()[-500:]}")
        self.port = self.front.target = int(ready[1])

    def kill(self) -> None:
        # Its port is free from now on, and the senders must not reach whatever takes it.
        self.front.target = 0
        with self.process:
            self.process.kill()

    def close(self) -> None:
        self.kill()
        self.front.close()
        if self.back:
            self.back.close()


class Senders:
    """They send without a pause, each request to any replica. An acknowledged request is never sent again."""

    def __init__(self, seed: int, replicas: list[Replica]) -> None:
        self.acknowledged: set[int] = set()
        self.failures: Counter[str] = Counter()
        self.problems: list[str] = []
        self._seed = seed
        self._ports = [replica.front.port for replica in replicas]
        self._numbers = itertools.count()
        self._again: deque[int] = deque()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._send, args=(it,), daemon=True) for it in range(SENDERS)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _next(self, chance: random.Random) -> int:
        # New turns go on while an old one is held up.
        if chance.random() < 0.5:
            with suppress(IndexError):
                return self._again.popleft()
        return next(self._numbers)

    def _send(self, sender: int) -> None:
        chance = random.Random(f"{self._seed}-sender-{sender}")
        connections = [http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE) for port in self._ports]
        while not self._stopping.is_set():
            request = self._next(chance)
            failure = self._post(chance.choice(connections), request)
            if failure is None:
                self.acknowledged.add(request)
                continue
            self.failures[failure] += 1
            if chance.random() > GIVEN_UP:
                self._again.append(request)
            time.sleep(0.02)

    def _post(self, connection: http.client.HTTPConnection, request: int) -> str | None:
        body = json.dumps({"spans": spans_of(self._seed, request)}).encode()
        try:
            connection.request("POST", "/api/v1/spans", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, TimeoutError):
                self.problems.append(f"request {request} had no answer in {PATIENCE} s")
            connection.close()
            return "no answer"
        if response.status == 200 and json.loads(answer)["accepted"] == SPANS_PER_REQUEST:
            return None
        if response.status != 503:
            self.problems.append(f"request {request} got {response.status}: {answer.decode()}")
        return str(response.status)


class Faults:
    """Each method brings about one fault, and returns once its cause is gone."""

    def __init__(self, seed: int, replicas: list[Replica], senders: Senders, disk: Disk, url: str | None) -> None:
        self._chance = random.Random(seed)
        self._replicas = replicas
        self._replica = replicas[0]
        self._senders = senders
        self._disk = disk
        self._url = url

    def run(self, count: int) -> Counter[str]:
        weights = self._weights()
        # Every kind comes up, even in a short run.
        plan = [*weights, *self._chance.choices(list(weights), list(weights.values()), k=count)][:count]
        self._chance.shuffle(plan)
        for number, fault in enumerate(plan, 1):
            try:
                self._await_work()
                self._replica = self._chance.choice(self._replicas)
                self._pause(0.03)
                fault()
            except Broken as problem:
                raise Broken(f"at fault {number}, {fault.__name__}: {problem}") from None
        self._await_work()
        return Counter(fault.__name__ for fault in plan)

    def _weights(self) -> dict[Callable[[], None], int]:
        weights = {self.kill: 30, self.cut_sender: 8, self.silent_sender: 8}
        if self._disk.is_mounted or not self._url:
            weights[self.full_disk] = 12
        if self._url:
            weights |= {self.cut_database: 16, self.silent_database: 12, self.frozen_replica: 6}
            # These two take seconds.
            weights |= {self.hung_database_connection: 1, self.database_crash: 2}
        elif self._disk.is_mounted:
            weights[self.kill_on_full_disk] = 6
        return weights

    def kill(self) -> None:
        self._replica.kill()
        self._replica.start()

    def full_disk(self) -> None:
        with self._no_room():
            self._pause(0.05)

    def kill_on_full_disk(self) -> None:
        with self._no_room():
            self.kill()
            self._pause(0.05)

    def cut_sender(self) -> None:
        self._catch(self._replica.front).cut()

    def silent_sender(self) -> None:
        self._end_silence(self._catch(self._replica.front))

    def cut_database(self) -> None:
        self._catch_transaction().cut()

    def silent_database(self) -> None:
        self._end_silence(self._catch_transaction())

    def hung_database_connection(self) -> None:
        """This silence never ends, so the replica and the database must each give up by themselves."""
        link = self._catch_transaction()
        wait_until(lambda: link.abandoned, "the replica to give up a silent connection")

    def frozen_replica(self) -> None:
        self._replica.process.send_signal(signal.SIGSTOP)
        self._pause(0.3)
        self._replica.process.send_signal(signal.SIGCONT)

    def database_crash(self) -> None:
        """When one of its processes is killed, PostgreSQL ends the others and recovers from its log."""
        assert self._url
        url = self._url
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
        victim = psql(url, query).stdout
        os.kill(int(victim), signal.SIGKILL)
        wait_until(lambda: psql(url, query).stdout.strip() not in ("", victim.strip()), "the database to recover")

    def _await_work(self) -> None:
        self._disk.keep_room()
        wanted = len(self._senders.acknowledged) + REQUESTS_BETWEEN_FAULTS
        wait_until(lambda: len(self._senders.acknowledged) >= wanted, "requests to be acknowledged again")
        if self._senders.problems:
            raise Broken(self._senders.problems[0])
        require(all(it.process.poll() is None for it in self._replicas), "a server ended by itself")

    def _pause(self, longest: float) -> None:
        time.sleep(self._chance.uniform(0, longest))

    @contextmanager
    def _no_room(self) -> Iterator[None]:
        """Its body runs once a sender has been refused."""
        refused = self._senders.failures["503"]
        with self._disk.full() if self._disk.is_mounted else self._small_files():
            wait_until(lambda: self._senders.failures["503"] > refused, "a full disk to refuse a request")
            yield

    @contextmanager
    def _small_files(self) -> Iterator[None]:
        pid = self._replica.process.pid
        soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1 << 16, hard))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))

    def _catch(self, wire: Wire, marker: bytes = b"") -> Link:
        """Silences the link that carries one of the next few pieces with this marker, and holds that piece back."""
        caught: list[Link] = []
        remaining = itertools.count(self._chance.randrange(12), -1)

        def watch(link: Link, piece: bytes) -> None:
            if marker in piece and next(remaining) == 0:
                link.silence()
                caught.append(link)

        wire.watch = watch
        wait_until(lambda: caught, "traffic on the connection")
        return caught[0]

    def _catch_transaction(self) -> Link:
        """In the middle of one, or when it has been committed and the replica does not know yet."""
        assert self._replica.back
        return self._catch(self._replica.back, self._chance.choice([IN_TRANSACTION, COMMITTED]))

    def _end_silence(self, link: Link) -> None:
        self._pause(0.3)
        self._chance.choice([link.resume, link.cut])()


def psql(url: str, *statements: str) -> "subprocess.CompletedProcess[str]":
    commands = [f"--command={statement}" for statement in statements]
    return subprocess.run(["psql", "-XAt", "-v", "ON_ERROR_STOP=1", *commands, url], capture_output=True, text=True)


def exported(port: int) -> Iterator[dict[str, Any]]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/api/v1/export", timeout=PATIENCE) as lines:
        yield from (record for record in map(json.loads, lines) if "turn" in record)


def check(seed: int, port: int, acknowledged: set[int]) -> dict[str, int]:
    stored: set[int] = set()
    turns: Counter[str] = Counter()
    for record in exported(port):
        turn, spans = record["turn"], {span["id"]: span for span in record["spans"]}
        name = turn["id"]
        turns[name] += 1
        require(turns[name] == 1, f"{name} is stored twice")
        require(len(spans) == len(record["spans"]) == turn["span_count"], f"{name} repeats or miscounts its spans")
        require((turn["input_tokens"] or 0) == len(spans.keys() - {"s0"}), f"{name} miscounts its tokens")
        first = int(name[1:]) * REQUESTS_PER_TURN
        for request in range(first, first + REQUESTS_PER_TURN):
            sent = {span["id"]: span["output"] for span in spans_of(seed, request)}
            found = {it: spans.pop(it)["output"] for it in sent if it in spans}
            require(found in ({}, sent), f"request {request}, of {name}, is stored in part or changed")
            if found:
                stored.add(request)
        require(not spans, f"{name} has spans that nobody sent")
    lost = sorted(acknowledged - stored)
    require(not lost, f"{len(lost)} acknowledged requests are lost, such as {lost[:5]}")

    with closing(Client(port)) as client:
        counts = {"turns": len(turns), "spans": len(stored) * SPANS_PER_REQUEST}
        stats = json.loads(client.get("/api/v1/stats"))
        require(stats == counts, f"the store counts {stats}, and holds {counts}")
        with_words = sorted(it // REQUESTS_PER_TURN for it in stored if it % REQUESTS_PER_TURN == 0)
        for number in with_words[:: -max(1, len(with_words) // 50)]:
            hits = [it["id"] for it in json.loads(client.get(f"/api/v1/turns?q=word{number}x"))["turns"]]
            require(hits == [f"t{number}"], f"a search for t{number} finds {hits}")
        summed = json.loads(client.get("/api/v1/insights"))["total"]["turns"]
        require(summed == len(turns), f"Insights counts {summed} of {len(turns)} turns")
    return {
        "acknowledged_spans": len(acknowledged) * SPANS_PER_REQUEST,
        "spans_stored_without_an_answer": len(stored - acknowledged) * SPANS_PER_REQUEST,
    }


def create_database(url: str, disk: Disk) -> str:
    """Puts its tables on this disk, and returns the path of the cluster's socket."""
    tables = disk.path / "tables"
    tables.mkdir()
    if os.geteuid() == 0:
        disk.path.parent.chmod(0o755)
        shutil.chown(tables, "postgres")
    made = psql(url, f"CREATE TABLESPACE small LOCATION '{tables}'", "CREATE DATABASE steps TABLESPACE small")
    require(made.returncode == 0, made.stderr)
    return f"{url.partition('host=')[2]}/.s.PGSQL.5432"


def trial(binary: Path, store: str, count: int, seed: int) -> dict[str, Any]:
    started = time.monotonic()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agent-steps-benchmark-")))
        disk = stack.enter_context(closing(Disk(directory / "disk")))
        log = directory / "server.log"
        url = stack.enter_context(database()) if store == "postgres" else None
        database_socket = create_database(url, disk) if url else None
        data_dirs = [directory / "one", directory / "other"] if url else [disk.path / "data"]
        replicas = [stack.enter_context(closing(Replica(binary, log, it, database_socket))) for it in data_dirs]
        senders = Senders(seed, replicas)
        try:
            faults = Faults(seed, replicas, senders, disk, url).run(count)
            senders.close()
            require(not senders.problems, "; ".join(senders.problems[:3]))
            # With no write left on its way, and nothing that only a server's memory holds.
            for replica in replicas:
                replica.kill()
                for link in list(replica.back.links if replica.back else []):
                    link.cut()
            replicas[0].start()
            figures = check(seed, replicas[0].port, senders.acknowledged)
            require("panicked at" not in log.read_text(errors="replace"), "a server panicked")
            if not url:
                with closing(sqlite3.connect(data_dirs[0] / "agent-steps.db")) as db:
                    require(db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], "the file is damaged")
        except Broken as problem:
            ending = log.read_text(errors="replace")[-3000:]
            raise SystemExit(f"{ending}\nOn {store}, with seed {seed}: {problem}") from None
    return {
        "faults": dict(faults.most_common()),
        "real_full_disk": disk.is_mounted,
        "failed_requests": dict(senders.failures),
        **figures,
        "seconds": time.monotonic() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of agent-steps")
    parser.add_argument("--faults", type=int, default=1000, help="in all; default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--store", choices=["sqlite", "postgres"], help="default: both, side by side")
    options = parser.parse_args()
    stores = [options.store] if options.store else ["sqlite", "postgres"]
    with ProcessPoolExecutor(len(stores)) as pool:
        trials = {}
        for position, store in enumerate(stores):
            share = len(range(position, options.faults, len(stores)))
            trials[store] = pool.submit(trial, options.binary.resolve(), store, share, options.seed)
        report({"faults": options.faults, **{store: it.result() for store, it in trials.items()}})


if __name__ == "__main__":
    main()
