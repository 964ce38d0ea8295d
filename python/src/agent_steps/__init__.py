"""Show a Python agent's steps in agent-steps while they run, replay its tools, and hold them for approval."""

from typing import TYPE_CHECKING

from ._approval import approval
from ._decision import Rejected
from ._proxy import RecordedError
from ._score import ScoreError, score
from ._tool import tool
from ._watch import watch

# LiveSpanProcessor is left out so that `import *` works without OpenTelemetry.
__all__ = ["RecordedError", "Rejected", "ScoreError", "approval", "score", "tool", "watch"]

if TYPE_CHECKING:
    from ._otel import LiveSpanProcessor as LiveSpanProcessor
else:

    def __getattr__(name: str) -> object:
        if name != "LiveSpanProcessor":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            from ._otel import LiveSpanProcessor
        except ImportError as error:
            raise ImportError("LiveSpanProcessor needs OpenTelemetry: install agent-steps[otel]") from error
        return LiveSpanProcessor
