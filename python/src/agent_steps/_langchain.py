"""What a LangChain run knows at its start. OpenInference writes it to the run's span only at the end."""

import copy
import logging
import sys
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Span
from opentelemetry.trace import NonRecordingSpan

INSTRUMENTATION = "openinference.instrumentation"
SCOPE = f"{INSTRUMENTATION}.langchain"
KNOWN_AT_START = ("openinference.span.kind", "metadata", "input.value", "tool.name", "llm.model_name")
# A run's start is in microseconds, and reaches its span by way of a float.
START_TOLERANCE_NS = 900

log = logging.getLogger("agent_steps")


def early_attributes(span: Span) -> dict[str, str]:
    """Attributes that this span will end with. Empty if it is not LangChain's, or OpenInference has changed inside.

    Call it as the span starts, on that thread: the run's input is then still unchanged, and what to hide is in context.
    """
    if span.instrumentation_scope is None or span.instrumentation_scope.name != SCOPE:
        return {}
    try:
        return _read_run(span)
    except Exception:
        log.debug("cannot read the LangChain run of %r, so it has only a name until it ends", span.name, exc_info=True)
        return {}


class _Draft(NonRecordingSpan):
    """Takes the attributes in place of the real span."""

    def __init__(self, span: Span) -> None:
        super().__init__(span.context)
        self.attributes: dict[str, Any] = {}

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.attributes.update(attributes)


def _read_run(span: Span) -> dict[str, str]:
    tracer = sys.modules[SCOPE].LangChainInstrumentor()._tracer
    config = _config(tracer)
    if getattr(config, "genai_semconv_only", False):
        return {}  # The span will end with none of these attributes.
    attributes = _attributes(_run(tracer, span), _Draft(span))
    masked = {key: config.mask(key, attributes[key]) for key in KNOWN_AT_START if attributes.get(key)}
    max_length = span._limits.max_span_attribute_length
    return {key: value[:max_length] for key, value in masked.items() if value}


def _attributes(run: Any, draft: _Draft) -> dict[str, Any]:
    """OpenInference's own code works them out, so that each value is the one that the span will end with."""
    internals = sys.modules[f"{SCOPE}._tracer"]
    # Given the input, it would also flatten every message, and log an error for each form that it cannot read.
    without_input = copy.copy(run)
    without_input.inputs = {}
    internals._update_span(draft, without_input)
    return {**draft.attributes, "input.value": next(internals._convert_io(run.inputs), None)}


def _run(tracer: Any, span: Span) -> Any:
    """The tracer lists a run before it starts the span, and links the two only afterwards."""
    (run,) = (
        run
        for run in list(tracer.run_map.values())
        if run.name == span.name
        and abs(int(run.start_time.timestamp() * 1e9) - (span.start_time or 0)) <= START_TOLERANCE_NS
        and tracer.get_span(run.id) is None
    )
    return run


def _config(tracer: Any) -> Any:
    """The instrumentor's settings, and what a `using_trace_config` block hides in the versions that have one."""
    config = tracer._tracer._self_config
    instrumentation = sys.modules[INSTRUMENTATION]
    if hasattr(instrumentation, "using_trace_config"):
        return instrumentation.get_current_trace_config(config)
    return config
