"""A very large turn in Chromium: the time until its cards are painted, and long tasks as it scrolls and changes."""

import random
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from browser import card, new_page, url, wait_until_live, wait_until_quiet
from harness import arguments, report, serve
from playwright.sync_api import Page
from workload import Workload

SPANS_PER_REQUEST = 500
TOOL_CARD = '.card[data-kind="tool"]'
ALL_LOADED = '.scroll[aria-label="Steps"][aria-busy="false"]'
TOOL = {"kind": "tool", "name": "lookup_order", "input": {"order": 123}}
MODEL_CALL = {"kind": "llm", "model": "gpt-4o-mini", "usage": {"input_tokens": 100, "output_tokens": 20}}


def steps(count: int, is_flat: bool, seed: int) -> list[dict[str, Any]]:
    """Finished spans below the root: tools alone, or iterations of a model call and two tools."""
    workload, chance, spans = Workload(seed), random.Random(seed), []
    start = datetime.now(timezone.utc) - timedelta(milliseconds=10 * count)
    for number in range(count):
        place, step = number % 4, {**TOOL, "output": workload.prose(chance, 2)}
        is_iteration = not is_flat and place == 0
        if is_iteration:
            step = {"kind": "iteration"}
        elif not is_flat and place == 1:
            step = MODEL_CALL
        begin, end = (start + timedelta(milliseconds=10 * at) for at in (number, number + (4 if is_iteration else 1)))
        parent = "root" if is_flat or is_iteration else str(number - place)
        span = {"turn_id": "t", "id": str(number), "parent_id": parent, "status": "ok"}
        spans.append({**span, **step, "started_at": begin.isoformat(), "ended_at": end.isoformat()})
    return spans


def long_tasks(page: Page) -> dict[str, float | None]:
    """Since the last call. The browser reports no task under 50 ms, so the longest may be unknown."""
    durations = page.evaluate("probe.takeLongTasks()")
    return {"tasks_over_50_ms": len(durations), "longest_task_ms": max(durations, default=None)}


def measure(binary: Path, spans: list[dict[str, Any]], updates: int) -> dict[str, Any]:
    with serve(binary) as server, new_page() as page:
        root = {"turn_id": "t", "id": "root", "kind": "handler", "status": "running", "input": "Check every order"}
        server.client.post_spans({**root, "started_at": spans[0]["started_at"]})
        for at in range(0, len(spans), SPANS_PER_REQUEST):
            server.client.post_spans(*spans[at : at + SPANS_PER_REQUEST])

        waits = f"window.moments = Promise.all({[TOOL_CARD, ALL_LOADED]}.map(probe.painted))"
        page.add_init_script(f"addEventListener('DOMContentLoaded', () => {waits})")
        wait_until_quiet()
        page.goto(url(server, "/traces?turn=t"))
        painted, loaded = (moment["sinceNavigationMs"] for moment in page.evaluate("window.moments"))
        wait_until_live(page)
        opening = {"cards_painted_ms": painted, "all_loaded_ms": loaded, **long_tasks(page)}
        page.evaluate("probe.checkObserver()")

        screens = page.evaluate("probe.scrollThrough", TOOL_CARD)
        page.evaluate("probe.paintedAtBottom", card(spans[-1]["id"], "ok"))
        scrolling = {"screens": screens, **long_tasks(page)}

        # Tool calls start and end by turns at the bottom of the turn, and each change must be seen.
        for number in range(updates):
            span_id, status = f"new{number // 2}", "ok" if number % 2 else "running"
            span = {"turn_id": "t", "id": span_id, "parent_id": spans[-1]["parent_id"], "status": status}
            server.client.post_spans({**span, **TOOL})
            page.evaluate("probe.paintedAtBottom", card(span_id, status))
            time.sleep(0.02)
        return {"opening": opening, "scrolling": scrolling, "updating": {"updates": updates, **long_tasks(page)}}


def main() -> None:
    options = arguments(__doc__, spans=10_000, updates=100)
    count = max(options.spans // 4, 1) * 4  # Whole iterations.
    flat, nested = (measure(options.binary, steps(count, it, options.seed), options.updates) for it in (True, False))
    report({"spans": count, "flat": flat, "iterations": nested})


if __name__ == "__main__":
    main()
