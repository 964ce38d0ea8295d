"""Finding the running span that a held call belongs under."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Instrumentors that work by callbacks do not make their spans current, and have a `get_current_span` of their own.
# LlamaIndex's does make them current in its later versions.
SPAN_SOURCES = (
    "opentelemetry.trace",
    "openinference.instrumentation.langchain",
    "openinference.instrumentation.llama_index",
)


def position() -> tuple[str, str | None]:
    """The turn and parent of a new span: the innermost running span, else a turn of its own."""
    spans = list(_running_spans())
    if not spans:
        return secrets.token_hex(16), None
    # The instrumentor's trace is the turn: a span that a tool opens does not see it, and may start another.
    trace_id = spans[-1].get_span_context().trace_id
    spans = [span for span in spans if span.get_span_context().trace_id == trace_id]
    innermost = max(spans, key=lambda span: getattr(span, "start_time", None) or 0)
    return f"{trace_id:032x}", f"{innermost.get_span_context().span_id:016x}"


def _running_spans() -> Iterator[Any]:
    for name in SPAN_SOURCES:
        # What nothing imported has no spans. One that fails must not keep the call from being held.
        if module := sys.modules.get(name):
            with suppress(Exception):
                span = module.get_current_span()
                if span is not None and span.get_span_context().is_valid:
                    yield span
