"""The background thread that keeps the network off the agent's path: retries, heartbeats and the flush at exit."""

import atexit
import logging
import multiprocessing
import multiprocessing.util
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

from ._client import Busy, Client, Refused, Unavailable

TICK = 0.025
HEARTBEAT = 1.0
MAX_BACKOFF = 2.0
EXIT_TIMEOUT = 2.0
# After a daemon process has waited in vain, it does not wait again for this long.
DAEMON_REST = 30.0
WARNING_INTERVAL = 300.0

log = logging.getLogger("agent_steps")


@dataclass
class _Flush:
    done: threading.Event = field(default_factory=threading.Event)
    delivered: bool = False


class Forwarder(ABC):
    """Subclasses note changes under `_lock`, call `_wake`, and send them in `_send`, on the thread."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._closed = False
        self._quiet_until = 0.0
        self._no_wait_until = 0.0
        self._reset()
        _forwarders.add(self)

    def _reset(self) -> None:
        """Start empty. A forked child does too, since it inherits neither the thread nor the duty to send."""
        # Reentrant, because the garbage collector can end a span or a stream while the lock is held.
        self._lock = threading.RLock()
        self._work = threading.Event()
        self._hurry = threading.Event()
        self._flushes: list[_Flush] = []
        self._started = False

    @abstractmethod
    def _send(self, flushing: bool) -> None:
        """Send what has changed. Raise Unavailable to be called again later."""

    @abstractmethod
    def _open_turns(self) -> set[str]:
        """The turns that need heartbeats."""

    @abstractmethod
    def _idle(self) -> bool:
        """Whether nothing is running or waiting to be sent."""

    def warn(self, problem: object) -> None:
        level = logging.DEBUG
        if monotonic() >= self._quiet_until:
            level, self._quiet_until = logging.WARNING, monotonic() + WARNING_INTERVAL
        log.log(level, "agent-steps may miss steps: %s", problem)

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Turn any failure into a warning."""
        try:
            yield
        except Exception as error:
            self.warn(f"{type(error).__name__}: {error}")

    def flush(self, timeout: float) -> bool:
        """Wait until all that is noted so far has been sent. False if it could not be in time."""
        flush = self._request_flush()
        return flush.done.wait(timeout) and flush.delivered

    def close(self) -> None:
        _close([self])

    def _flush_in_daemon(self) -> None:
        """Call when a turn ends, without the lock. A daemon, such as a Pool's worker, is killed without warning."""
        if not multiprocessing.current_process().daemon or monotonic() < self._no_wait_until:
            return
        if not self._request_flush().done.wait(EXIT_TIMEOUT):
            self._no_wait_until = monotonic() + DAEMON_REST

    def _request_flush(self) -> _Flush:
        flush = _Flush()
        with self._lock:
            if self._closed or not self._started:
                flush.delivered = self._idle()
                flush.done.set()
            else:
                self._flushes.append(flush)
        self._hurry.set()
        self._work.set()
        return flush

    def _wake(self) -> None:
        with self._lock:
            if not self._started and not self._closed:
                threading.Thread(target=self._run, name="agent-steps", daemon=True).start()
                self._started = True
        self._work.set()

    def _post(self, path: str, body: bytes, content_type: str) -> None:
        """A refused body is dropped, or it would hold up everything behind it."""
        try:
            self._client.request("POST", path, body, content_type)
        except Refused as error:
            self.warn(error)

    def _run(self) -> None:
        send_at, beat_at, backoff = 0.0, monotonic() + HEARTBEAT, TICK
        waiting: list[_Flush] = []
        while not self._closed:
            self._work.clear()
            self._hurry.clear()
            with self._lock:
                asked, self._flushes = self._flushes, []
            waiting += asked
            if asked or monotonic() >= send_at:
                failure = self._try_send(flushing=bool(waiting))
                backoff = min(backoff * 2, MAX_BACKOFF) if failure else TICK
                send_at = monotonic() + max(backoff, failure.retry_after) if failure else 0.0
                # A flush outwaits a busy server, but an absent one should not delay every exit.
                if not isinstance(failure, Busy):
                    for flush in waiting:
                        flush.delivered = failure is None
                        flush.done.set()
                    waiting.clear()
            if monotonic() >= beat_at:
                beat_at = monotonic() + HEARTBEAT
                self._beat()
            with self._lock:
                idle = self._idle() and not waiting
            if idle and not self._closed:
                self._work.wait()
            else:
                self._hurry.wait(TICK)

    def _try_send(self, flushing: bool) -> Unavailable | None:
        with self.shielded():
            try:
                self._send(flushing)
            except Unavailable as error:
                self.warn(error)
                return error
        return None

    def _beat(self) -> None:
        with self.shielded():
            with self._lock:
                turns = self._open_turns()
            if turns:
                self._client.post_spans([], sorted(turns))


_forwarders: weakref.WeakSet[Forwarder] = weakref.WeakSet()


def _flush(forwarders: list[Forwarder]) -> None:
    deadline = monotonic() + EXIT_TIMEOUT
    for flush in [forwarder._request_flush() for forwarder in forwarders]:
        flush.done.wait(max(0.0, deadline - monotonic()))


def _close(forwarders: list[Forwarder]) -> None:
    _flush(forwarders)
    for forwarder in forwarders:
        forwarder._closed = True
        forwarder._work.set()


def _after_fork() -> None:
    for forwarder in _forwarders:
        forwarder._reset()


def _flush_when_worker_ends(forwarders: weakref.WeakSet[Forwarder]) -> None:
    """A forked worker of multiprocessing skips `atexit`, but runs that module's finalizers."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, lambda: _flush(list(forwarders)), exitpriority=0)


# This process may be a worker already. Each new one starts with no finalizers.
_flush_when_worker_ends(_forwarders)
multiprocessing.util.register_after_fork(_forwarders, _flush_when_worker_ends)
atexit.register(lambda: _close(list(_forwarders)))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
