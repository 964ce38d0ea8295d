"""Finding the running span that a call's card belongs under."""

import secrets
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

# Instrumentors that work by callbacks do not make their spans current, and have a `get_current_span` of their own.
# LlamaIndex's does make them current in its later versions.
SPAN_SOURCES = (
    "opentelemetry.trace",
    "openinference.instrumentation.langchain",
    "openinference.instrumentation.llama_index",
)


@dataclass(frozen=True)
class Position:
    turn_id: str
    parent_id: str | None
    # The names of the running tools that have a card there already.
    shown_tools: Collection[str] = ()


# What `inside` was given, and where the trace stood at that moment.
_entered: ContextVar[tuple[Position, Position | None] | None] = ContextVar("agent_steps_position", default=None)


def position() -> Position:
    """The innermost running span, wrapped tool or watched run, else a turn of its own."""
    return current_position() or Position(secrets.token_hex(16), None)


def current_position() -> Position | None:
    traced = _in_trace()
    if entered := _entered.get():
        given, traced_then = entered
        if traced == traced_then:
            return given
    return traced


@contextmanager
def inside(given: Position | None) -> Iterator[None]:
    """Place the cards that start in this block, unless a span starts in between."""
    token = _entered.set((given, _in_trace()) if given else _entered.get())
    try:
        yield
    finally:
        # The garbage collector may close an unfinished coroutine from another context.
        with suppress(ValueError):
            _entered.reset(token)


def _in_trace() -> Position | None:
    spans = list(_running_spans())
    if not spans:
        return None
    # The instrumentor's trace is the turn: a span that a tool opens does not see it, and may start another.
    trace_id = spans[-1].get_span_context().trace_id
    spans = [span for span in spans if span.get_span_context().trace_id == trace_id]
    innermost = max(spans, key=lambda span: getattr(span, "start_time", None) or 0)
    return Position(f"{trace_id:032x}", f"{innermost.get_span_context().span_id:016x}")


def _running_spans() -> Iterator[Any]:
    for name in SPAN_SOURCES:
        # What nothing imported has no spans. One that fails must not keep the call from being held.
        if module := sys.modules.get(name):
            with suppress(Exception):
                span = module.get_current_span()
                if span is not None and span.get_span_context().is_valid:
                    yield span
