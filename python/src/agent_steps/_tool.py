"""A decorator that shows a tool's calls, and answers them from the recording in a replay."""

import asyncio
import functools
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

from ._arguments import Arguments
from ._card import Card
from ._client import Client
from ._functions import as_result, check_wrappable, is_async, name_of
from ._json import timestamp
from ._position import position
from ._proxy import ProxiedCall
from ._threads import in_thread

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    url: str | None = None,
    token: str | None = None,
    conversation_id: str | None = None,
    hide: Collection[str] = (),
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    url: str | None = None,
    token: str | None = None,
    conversation_id: str | None = None,
    hide: Collection[str] = (),
) -> F | Callable[[F], F]:
    """Show each call as a card with its input and its output or error. In a replay, give the recorded result instead.

    `name` is the name that the model calls, where that is not the function's. `hide` names parameters to leave out.
    """
    hidden = {hide} if isinstance(hide, str) else set(hide)

    def decorate(function: F) -> F:
        if not callable(function):
            raise TypeError("@tool takes a function; to name it, write @tool(name=...)")
        check_wrappable("tool", function, hidden)
        wrapped = _Tool(function, name or name_of(function), url, token, conversation_id, hidden)

        def shown(*args: Any, **kwargs: Any) -> Any:
            return wrapped.call(args, kwargs)

        async def shown_async(*args: Any, **kwargs: Any) -> Any:
            return await wrapped.call_async(args, kwargs)

        return cast(F, functools.wraps(function)(shown_async if is_async(function) else shown))

    return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class _Tool:
    function: Callable[..., Any]
    name: str
    url: str | None
    token: str | None
    conversation_id: str | None
    hide: set[str]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = Arguments(self.function, args, kwargs, self.hide).given()
        proxied = self._proxied(arguments)
        if proxied is None:
            with self._card(arguments) as card:
                card.output = self.function(*args, **kwargs)
            return card.output

        if recorded := proxied.start():
            return as_result(self.function, recorded.output)
        try:
            output = self.function(*args, **kwargs)
        except Exception as error:
            proxied.fail(error)
            raise
        proxied.succeed(output)
        return output

    async def call_async(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = Arguments(self.function, args, kwargs, self.hide).given()
        proxied = self._proxied(arguments)
        if proxied is None:
            with self._card(arguments) as card:
                card.output = await self.function(*args, **kwargs)
            return card.output

        if recorded := await in_thread(proxied.start):
            return as_result(self.function, recorded.output)
        try:
            output = await self.function(*args, **kwargs)
        except (Exception, asyncio.CancelledError) as error:
            await in_thread(functools.partial(proxied.fail, error))
            raise
        await in_thread(functools.partial(proxied.succeed, output))
        return output

    def _proxied(self, arguments: dict[str, Any]) -> ProxiedCall | None:
        address = os.environ.get("AGENT_STEPS_PROXY")
        return ProxiedCall(address, self.name, arguments) if address else None

    @contextmanager
    def _card(self, arguments: dict[str, Any]) -> Iterator[Card]:
        place = position()
        card = Card(Client.configured(self.url, self.token, ingest_only=True), place, self.name, self.conversation_id)
        if self.name in place.shown_tools:
            # A watched run reports this call itself, so this card is never sent.
            yield card
        else:
            with card.running(**card.first_span(input=arguments, started_at=timestamp())):
                yield card
