"""A decorator that holds a tool until the panel decides."""

import asyncio
import functools
import inspect
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

from ._arguments import Arguments
from ._client import Client
from ._decision import Rejected, poll, register
from ._json import plain, timestamp
from ._masks import unmask
from ._native import forwarder
from ._position import position

F = TypeVar("F", bound=Callable[..., Any])


@overload
def approval(function: F, /) -> F: ...
@overload
def approval(
    *,
    url: str | None = None,
    token: str | None = None,
    conversation_id: str | None = None,
    hide: Collection[str] = (),
    timeout: float | None = None,
    reconnect: float = 30.0,
) -> Callable[[F], F]: ...
def approval(
    function: F | None = None,
    /,
    *,
    url: str | None = None,
    token: str | None = None,
    conversation_id: str | None = None,
    hide: Collection[str] = (),
    timeout: float | None = None,
    reconnect: float = 30.0,
) -> F | Callable[[F], F]:
    """Hold each call until the panel approves or edits it; otherwise raise `Rejected`.

    `hide` names parameters to keep from the panel. `timeout` limits the wait for a decision, and `reconnect` how long
    the server may be away during it, both in seconds.
    """
    options = _Options(url, token, conversation_id, {hide} if isinstance(hide, str) else set(hide), timeout, reconnect)

    def decorate(function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("@approval cannot hold a generator; make the tool return its result")
        if unknown := options.hide - inspect.signature(function).parameters.keys():
            raise TypeError(f"@approval cannot hide {min(unknown)!r}: the function has no such parameter")

        def held(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, Arguments(function, args, kwargs, options.hide), options)
            call.wait()
            with call.running() as bound:
                call.output = function(*bound.args, **bound.kwargs)
            return call.output

        async def held_async(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, Arguments(function, args, kwargs, options.hide), options)
            await call.wait_async()
            with call.running() as bound:
                call.output = await function(*bound.args, **bound.kwargs)
            return call.output

        return cast(F, functools.wraps(function)(held_async if inspect.iscoroutinefunction(function) else held))

    return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class _Options:
    url: str | None
    token: str | None
    conversation_id: str | None
    hide: set[str]
    timeout: float | None
    reconnect: float


class _Call:
    """One held call and its span."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, options: _Options) -> None:
        self.output: Any = None
        self._name = getattr(function, "__name__", type(function).__name__)
        self._arguments = arguments
        self._options = options
        self._client = Client.configured(options.url, options.token, ingest_only=False)
        self._turn_id, self._parent_id = position()
        self._id = secrets.token_hex(8)
        self._registered = False
        self._abandoned = threading.Event()

    def wait(self) -> None:
        """Return once the call is approved, with any edits applied."""
        options = self._options
        register(self._client, self._paused_span(), self._abandoned)
        self._registered = True
        try:
            decision = poll(self._client, self._turn_id, self._id, options.timeout, options.reconnect, self._abandoned)
        except BaseException as error:
            # Left alone, the pause would go stale, and its card would not say why.
            self._end("cancelled", error=str(error) or type(error).__name__)
            raise
        if not decision.approved:
            raise Rejected(decision.reason)
        if decision.edited is not None:
            try:
                self._arguments.edit(unmask(decision.edited, decision.shown, self._arguments.shown()))
            except Exception as error:
                reason = f"The edited arguments do not fit {self._name}: {error}"
                self._end("error", error=reason)
                raise Rejected(reason) from error

    async def wait_async(self) -> None:
        # A daemon thread of its own: a wait of hours must neither fill the loop's executor nor hold up exit.
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                self.wait()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=wait, name="agent-steps-approval", daemon=True).start()
        try:
            await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            self._abandoned.set()
            if self._registered:
                self._end("cancelled", error="The caller stopped waiting.")
            raise

    @contextmanager
    def running(self) -> Iterator[inspect.BoundArguments]:
        self._update("running")
        try:
            yield self._arguments.bound
        except BaseException as error:
            self._end("error" if isinstance(error, Exception) else "cancelled", error=_describe(error))
            raise
        self._end("ok", output=plain(self.output))

    def _paused_span(self) -> dict[str, Any]:
        span = {
            "turn_id": self._turn_id,
            "id": self._id,
            "parent_id": self._parent_id,
            "conversation_id": self._options.conversation_id,
            "kind": "tool",
            "name": self._name,
            "status": "paused",
            "input": self._arguments.shown(),
            "attributes": {"parameters": self._arguments.schema()},
        }
        return {key: value for key, value in span.items() if value is not None}

    def _end(self, status: str, **fields: Any) -> None:
        self._update(status, ended_at=timestamp(), **fields)

    def _update(self, status: str, **fields: Any) -> None:
        forwarder(self._client).update({"turn_id": self._turn_id, "id": self._id, "status": status, **fields})


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {plain(error)}".removesuffix(": ")
