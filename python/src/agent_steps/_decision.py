"""Asking the panel about a paused span. Anything but a clear yes is a no."""

import json
import math
import threading
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

from ._client import Busy, Client, Refused, ServerError, Unavailable

# The server answers a poll within about 20 s.
POLL_TIMEOUT = 35.0
RETRY = 0.25
BUSY_PATIENCE = 5.0


class Rejected(Exception):
    """The tool did not run: the call was rejected, or nobody could be asked."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Decision:
    verdict: Literal["approve", "reject", "answer"]
    edited: dict[str, Any] | None
    reason: str
    # The arguments as the panel had them, with credentials masked.
    shown: Any
    # The result that an answer gives the call.
    output: Any


def register(client: Client, span: dict[str, Any], abandoned: threading.Event) -> None:
    deadline = monotonic() + BUSY_PATIENCE
    while True:
        try:
            return client.post_spans([span])
        except ServerError as error:
            delay = max(RETRY, error.retry_after) if isinstance(error, Busy) else math.inf
            if monotonic() + delay > deadline or abandoned.wait(delay):
                raise Rejected(f"Could not ask for approval: {error}") from error


def poll(
    client: Client, turn_id: str, span_id: str, timeout: float | None, reconnect: float, abandoned: threading.Event
) -> Decision:
    deadline = math.inf if timeout is None else monotonic() + timeout
    away_since: float | None = None
    path = f"/api/v1/turns/{turn_id}/spans/{span_id}/decision"
    while not abandoned.is_set():
        left = deadline - monotonic()
        if left <= 0:
            raise Rejected(f"Nobody decided within {timeout:g} s.")
        try:
            if answer := client.request("GET", path, timeout=min(POLL_TIMEOUT, left)):
                return _parse(answer)
            away_since = None
        except Refused as error:
            raise Rejected(f"Could not read the decision: {error}") from error
        except Unavailable as error:
            if away_since is None:
                away_since = monotonic()
            if monotonic() - away_since >= reconnect:
                raise Rejected(f"Lost the server while waiting for approval: {error}") from error
        abandoned.wait(RETRY)
    raise Rejected("The caller stopped waiting.")


def _parse(answer: bytes) -> Decision:
    try:
        body = json.loads(answer)
        verdict, edited = body["decision"], body.get("input")
        is_clear = verdict in ("approve", "reject") or (verdict == "answer" and "output" in body)
        if is_clear and isinstance(edited, dict | None):
            reason = str(body.get("reason") or "The call was rejected.")
            return Decision(verdict, edited, reason, body.get("original_input"), body.get("output"))
    except (ValueError, KeyError, TypeError):
        pass
    raise Rejected(f"The server's answer is not a decision: {answer[:200]!r}")
