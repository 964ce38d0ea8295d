"""Waiting on conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because only a failing test waits this long.
TIMEOUT = 20.0


def wait_until(condition: Callable[[], T | None], what: str = "the condition", timeout: float = TIMEOUT) -> T:
    """Return the condition's first truthy result."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}; the last result was {result!r}")
        time.sleep(0.02)
    return result
