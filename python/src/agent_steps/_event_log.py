"""One Agno run's events, as the JSONL that the server imports."""

from dataclasses import dataclass
from typing import Any

from ._json import encode, timestamp

MAX_BYTES = 16 << 20
DELTAS = {"RunContent", "TeamRunContent"}
TEXT_FIELDS = ("content", "reasoning_content")
# These differ between the deltas of one text.
INCIDENTAL_FIELDS = {"created_at", "event_index", "model_provider_data"}
ENDINGS = tuple(scope + end for scope in ("Run", "Workflow") for end in ("Completed", "Error", "Cancelled", "Paused"))
# Outside AgentOS, a workflow that pauses ends its stream with one of these, and sends no WorkflowPaused.
STEP_PAUSES = {"StepPaused", "StepExecutorPaused", "StepOutputReview", "RouterPaused", "ConditionPaused", "StepError"}

Event = dict[str, Any]


@dataclass
class _Text:
    """Consecutive deltas of one run, under the first one's record."""

    record: dict[str, Any]
    field: str
    parts: list[str]

    def continues_with(self, event: Event) -> bool:
        return _text_field(event) == self.field and _frame(event) == _frame(self.record["data"])

    def line(self) -> bytes:
        return encode({**self.record, "data": {**self.record["data"], self.field: "".join(self.parts)}})


class EventLog:
    def __init__(self, message: str | None) -> None:
        self.turn_id: str | None = None
        self.run_ids: set[str] = set()
        self.paused = False
        self.size = 0
        self._message = message
        self._lines: list[bytes | _Text] = []
        self._texts: dict[str, _Text] = {}

    def add(self, event: Event) -> bool:
        """Record an event. False if the log is full; the run's own ending is always kept."""
        name, run_id = event["event"], event.get("run_id") or ""
        parent = event.get("workflow_run_id") or event.get("parent_run_id")
        top_level = not parent or parent == run_id
        ending = top_level and (name.endswith(ENDINGS) or name in STEP_PAUSES)
        if self.size > MAX_BYTES and not ending:
            return False
        if run_id:
            self.run_ids.add(run_id)
            self.turn_id = run_id if top_level else self.turn_id or parent
        if ending:
            self.paused = name.endswith("Paused") or name in STEP_PAUSES

        text = self._texts.get(run_id)
        if text and text.continues_with(event):
            text.parts.append(event[text.field])
            self.size += len(event[text.field].encode(errors="replace"))
            return True
        record = {"timestamp": timestamp(), "event_type": name, "data": event}
        if not self._lines and self._message is not None:
            record["input"] = self._message
        line = encode(record)
        self.size += len(line)
        if field := _text_field(event):
            self._texts[run_id] = _Text(record, field, [event[field]])
            self._lines.append(self._texts[run_id])
        else:
            self._texts.pop(run_id, None)
            self._lines.append(line)
        return True

    def jsonl(self) -> bytes:
        """The log so far. Safe while another thread adds to it, since it only grows."""
        return b"".join((line if isinstance(line, bytes) else line.line()) + b"\n" for line in self._lines.copy())


def _text_field(event: Event) -> str | None:
    """The field that holds a delta's text. Thinking and answer stay apart, so that each keeps its start time."""
    filled = [field for field in TEXT_FIELDS if event.get(field) not in (None, "")]
    if event["event"] in DELTAS and len(filled) == 1 and isinstance(event[filled[0]], str):
        return filled[0]
    return None


def _frame(event: Event) -> Event:
    return {key: value for key, value in event.items() if key not in TEXT_FIELDS and key not in INCIDENTAL_FIELDS}
