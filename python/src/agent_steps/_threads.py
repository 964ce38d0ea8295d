"""Waiting for the network without blocking an event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Uses a daemon thread of its own: a wait of hours must neither fill the loop's executor nor hold up exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="agent-steps-wait", daemon=True).start()
    return await asyncio.wrap_future(outcome)
