"""A decorator that holds a tool until the panel decides."""

import asyncio
import functools
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

from ._arguments import Arguments
from ._card import Card
from ._client import Client
from ._decision import Decision, Rejected, poll, register
from ._functions import as_result, check_wrappable, is_async, name_of
from ._masks import unmask
from ._position import position
from ._threads import in_thread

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
    """Hold each call until the panel approves, edits or answers it; otherwise raise `Rejected`.

    `hide` names parameters to keep from the panel. `timeout` limits the wait for a decision, and `reconnect` how long
    the server may be away during it, both in seconds.
    """
    options = _Options(url, token, conversation_id, {hide} if isinstance(hide, str) else set(hide), timeout, reconnect)

    def decorate(function: F) -> F:
        check_wrappable("approval", function, options.hide)

        def held(*args: Any, **kwargs: Any) -> Any:
            arguments = Arguments(function, args, kwargs, options.hide)
            call = _Call(name_of(function), arguments, options)
            decision = call.wait()
            if decision.verdict == "answer":
                return as_result(function, decision.output)
            with call.card.running():
                call.card.output = function(*arguments.bound.args, **arguments.bound.kwargs)
            return call.card.output

        async def held_async(*args: Any, **kwargs: Any) -> Any:
            arguments = Arguments(function, args, kwargs, options.hide)
            call = _Call(name_of(function), arguments, options)
            decision = await call.wait_async()
            if decision.verdict == "answer":
                return as_result(function, decision.output)
            with call.card.running():
                call.card.output = await function(*arguments.bound.args, **arguments.bound.kwargs)
            return call.card.output

        return cast(F, functools.wraps(function)(held_async if is_async(function) else held))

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
    """One held call."""

    def __init__(self, name: str, arguments: Arguments, options: _Options) -> None:
        self._name = name
        self._arguments = arguments
        self._options = options
        self._client = Client.configured(options.url, options.token, ingest_only=False)
        self._registered = False
        self._abandoned = threading.Event()
        self.card = Card(self._client, position(), name, options.conversation_id)

    def wait(self) -> Decision:
        """Return once the call is answered, or approved with any edits applied."""
        options, card = self._options, self.card
        register(self._client, self._paused_span(), self._abandoned)
        self._registered = True
        try:
            decision = poll(self._client, card.turn_id, card.id, options.timeout, options.reconnect, self._abandoned)
        except BaseException as error:
            # Left alone, the pause would go stale, and its card would not say why.
            card.end("cancelled", error=str(error) or type(error).__name__)
            raise
        if decision.verdict == "reject":
            raise Rejected(decision.reason)
        if decision.verdict == "answer":
            card.end("ok", output=decision.output)
        elif decision.edited is not None:
            try:
                self._arguments.edit(unmask(decision.edited, decision.shown, self._arguments.shown()))
            except Exception as error:
                reason = f"The edited arguments do not fit {self._name}: {error}"
                card.end("error", error=reason)
                raise Rejected(reason) from error
        return decision

    async def wait_async(self) -> Decision:
        try:
            return await in_thread(self.wait)
        except asyncio.CancelledError:
            self._abandoned.set()
            if self._registered:
                self.card.end("cancelled", error="The caller stopped waiting.")
            raise

    def _paused_span(self) -> dict[str, Any]:
        schema = self._arguments.schema()
        return self.card.first_span(
            status="paused",
            input=self._arguments.shown(),
            pause={"schema": schema, "output": "allowed"},
            attributes={"parameters": schema},
        )
