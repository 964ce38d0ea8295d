"""A relay to PostgreSQL that delays each commit, as a network does. Locks are held for that long too."""

import multiprocessing
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FORK = multiprocessing.get_context("fork")
# PostgreSQL's messages Query, Parse and Bind. The last two name a prepared statement.
PLAIN_COMMIT = re.compile(rb"Q\0\0..COMMIT\b", re.DOTALL)
PREPARED_COMMIT = re.compile(rb"P\0\0..(\w*)\0COMMIT *\0", re.DOTALL)
BIND = rb"B\0\0..\0%s\0"


class Relay:
    def __init__(self, listener: socket.socket, upstream: str, delay_seconds: float) -> None:
        self._listener, self._upstream, self._delay_seconds = listener, upstream, delay_seconds
        self.url = f"postgres://postgres@127.0.0.1:{listener.getsockname()[1]}/postgres?sslmode=disable"
        self.commits = FORK.Value("q", 0)
        # Once `holding` is set, no commit arrives. `held` is set at the first that does not.
        self.holding, self.held = FORK.Event(), FORK.Event()

    def run(self) -> None:
        while True:
            client, _ = self._listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            database = socket.socket(socket.AF_UNIX)
            database.connect(self._upstream)
            for pump in (self._requests, self._answers):
                threading.Thread(target=pump, args=(client, database), daemon=True).start()

    def _requests(self, client: socket.socket, database: socket.socket) -> None:
        commit = PLAIN_COMMIT
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if prepared := PREPARED_COMMIT.search(data):
                    commit = re.compile(PLAIN_COMMIT.pattern + b"|" + BIND % prepared[1], re.DOTALL)
                if commit.search(data):
                    if self.holding.is_set():
                        self.held.set()
                        return
                    with self.commits.get_lock():
                        self.commits.value += 1
                    time.sleep(self._delay_seconds)
                database.sendall(data)
            database.shutdown(socket.SHUT_WR)

    def _answers(self, client: socket.socket, database: socket.socket) -> None:
        with suppress(OSError):
            while data := database.recv(1 << 16):
                client.sendall(data)
            client.shutdown(socket.SHUT_WR)


@contextmanager
def slow_commits(url: str, delay_seconds: float) -> Iterator[Relay]:
    """Runs in a process of its own. Takes the URL that `postgres.database` gives."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(listener, f"{url.partition('?host=')[2]}/.s.PGSQL.5432", delay_seconds)
        process = FORK.Process(target=relay.run)
        process.start()
        try:
            yield relay
        finally:
            process.kill()
            process.join()
