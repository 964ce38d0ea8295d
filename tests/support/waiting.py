"""Waiting on conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because only a failing test waits this long.
TIMEOUT = 20.0
# Retention and the check for alerts rest in proportion to their last round, so on a slow machine for up to a minute.
PAST_A_REST = 60 + TIMEOUT
HOUR, DAY = 3_600, 86_400


def wait_until(condition: Callable[[], T | None], what: str = "the condition", timeout: float = TIMEOUT) -> T:
    """Return the condition's first truthy result."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}; the last result was {result!r}")
        time.sleep(0.02)
    return result


def wait_for_time_left(period: int, seconds: float) -> None:
    """Lets the present HOUR or DAY of UTC end if it has less time left, since budgets and caps then start anew."""
    wait_until(lambda: -time.time() % period > seconds, "the next hour or day", seconds + TIMEOUT)
