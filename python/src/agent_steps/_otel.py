"""An OpenTelemetry span processor that also sends running spans."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic, thread_time

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.util.types import Attributes

from ._client import Client
from ._forwarder import Forwarder
from ._langchain import early_attributes

MAX_SPANS = 4096
BATCH_BYTES = 1 << 20
# Looking for changes may take a twentieth of the time, however many spans are open.
SCAN_REST = 20

Key = tuple[int, int]


class LiveSpanProcessor(SpanProcessor):
    """Sends each span to agent-steps when it starts, changes and ends, from a background thread. Never raises."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._spans = _SpanForwarder(Client.configured(url, token, ingest_only=True))

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with self._spans.shielded():
            if span.context.trace_flags.sampled:
                self._spans.started(span)

    def on_end(self, span: ReadableSpan) -> None:
        with self._spans.shielded():
            if span.context.trace_flags.sampled:
                self._spans.ended(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._spans.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        self._spans.close()


@dataclass
class _Open:
    # Weak, so that a span dropped without an end stops beating.
    span: weakref.ref[Span]
    # Attributes for the running copy only, which the span itself gets when it ends.
    early: Mapping[str, str]
    sent: tuple[str, Mapping[str, object]] | None = None


class _SpanForwarder(Forwarder):
    def _reset(self) -> None:
        super()._reset()
        self._open: dict[Key, _Open] = {}
        self._ended: dict[Key, ReadableSpan] = {}
        self._scan_at = 0.0

    def started(self, span: Span) -> None:
        entry = _Open(weakref.ref(span), early_attributes(span))
        with self._lock:
            # Beyond the limit, a span is sent only when it ends.
            if len(self._open) < MAX_SPANS:
                self._open[_key(span)] = entry
        self._wake()

    def ended(self, span: ReadableSpan) -> None:
        with self._lock:
            self._open.pop(_key(span), None)
            self._ended[_key(span)] = span
            overflow = len(self._ended) > MAX_SPANS
            if overflow:
                del self._ended[next(iter(self._ended))]
            is_outermost = span.parent is None or (span.parent.trace_id, span.parent.span_id) not in self._open
        if overflow:
            self.warn(f"over {MAX_SPANS} spans are waiting for {self._client.url}, so the oldest are dropped")
        self._wake()
        if is_outermost:
            self._flush_in_daemon()

    def _open_turns(self) -> set[str]:
        return {f"{trace_id:032x}" for trace_id, _ in list(self._open)}

    def _idle(self) -> bool:
        return not self._open and not self._ended

    def _send(self, flushing: bool) -> None:
        spans = self._changed() if flushing or monotonic() >= self._scan_at else []
        with self._lock:
            spans += self._ended.values()
        batch: list[ReadableSpan] = []
        body = bytearray()
        for span in spans:
            batch.append(span)
            # Protobuf messages concatenate. Encoding one at a time keeps a bad span from spoiling the batch.
            with self.shielded():
                body += encode_spans([span]).SerializeToString()
            if len(body) >= BATCH_BYTES or span is spans[-1]:
                self._post("/v1/traces", bytes(body), "application/x-protobuf")
                self._mark_sent(batch)
                batch, body = [], bytearray()

    def _changed(self) -> list[ReadableSpan]:
        """Snapshots of the open spans that differ from what was sent. The SDK has no hook for changes."""
        began = thread_time()
        with self._lock:
            entries = self._open.copy()
        changed = []
        for key, entry in entries.items():
            span = entry.span()
            if span is None:
                with self._lock:
                    self._open.pop(key, None)
                continue
            try:
                attributes = {**(span.attributes or {}), **entry.early}
                if entry.sent != (span.name, attributes):
                    changed.append(_running(span, attributes))
            except (KeyError, RuntimeError):
                continue  # The agent is setting an attribute right now; the next scan will see it.
        self._scan_at = monotonic() + (thread_time() - began) * SCAN_REST
        return changed

    def _mark_sent(self, spans: list[ReadableSpan]) -> None:
        with self._lock:
            for span in spans:
                if span.end_time != 0:
                    self._ended.pop(_key(span), None)
                elif entry := self._open.get(_key(span)):
                    entry.sent = span.name, dict(span.attributes or {})


def _key(span: ReadableSpan) -> Key:
    return span.context.trace_id, span.context.span_id


def _running(span: Span, attributes: Attributes) -> ReadableSpan:
    """A copy with end time 0, which the server reads as running."""
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=attributes,
        events=span.events,
        links=span.links,
        kind=span.kind,
        start_time=span.start_time,
        end_time=0,
        instrumentation_scope=span.instrumentation_scope,
    )
