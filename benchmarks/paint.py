"""From sending a span until Chromium has painted its card: on a quiet server, and with other conversations busy."""

import multiprocessing
import random
import time
from ctypes import c_longlong
from multiprocessing.synchronize import Event

from browser import card, new_page, url, wait_until_live
from harness import Client, Server, arguments, percentiles, report, serve
from playwright.sync_api import Page
from workload import SPANS_PER_TURN, Workload

TURNS_PER_REQUEST = 10


def send_elsewhere(port: int, seed: int, rate: int, acknowledged: c_longlong, stop: Event) -> None:
    workload, client = Workload(seed), Client(port)
    start = time.perf_counter()
    while not stop.is_set():
        first = acknowledged.value // SPANS_PER_TURN
        body = workload.request(range(first, first + TURNS_PER_REQUEST))
        time.sleep(max(0.0, start + acknowledged.value / rate - time.perf_counter()))
        client.post("/v1/traces", body)
        acknowledged.value += TURNS_PER_REQUEST * SPANS_PER_TURN


def watch(page: Page, server: Server, name: str) -> None:
    """Opens a new conversation with a running turn, both called `name`."""
    root = {"turn_id": name, "id": "root", "conversation_id": name, "kind": "handler", "status": "running"}
    server.client.post_spans({**root, "input": "Where is my order?"})
    page.goto(url(server, f"/?conversation={name}"))
    wait_until_live(page)
    page.evaluate("probe.painted", card("root", "running"))


def measure(page: Page, server: Server, name: str, updates: int, chance: random.Random) -> dict[str, float]:
    """Tool calls start and end by turns. The browser and this process read the same wall clock."""
    delays = []
    for number in range(updates):
        span_id, status = str(number // 2), "ok" if number % 2 else "running"
        text = {"output": "On its way"} if number % 2 else {"input": {"order": number}}
        span = {"turn_id": name, "id": span_id, "parent_id": "root", "kind": "tool", "name": "lookup_order", **text}
        page.evaluate("selector => { window.next = probe.painted(selector) }", card(span_id, status))
        time.sleep(chance.uniform(0.05, 0.15))  # Uneven, so that updates fall anywhere within a frame.
        sent = time.time()
        server.client.post_spans({**span, "status": status})
        delays.append(page.evaluate("window.next")["epochMs"] / 1000 - sent)
    return percentiles(delays)


def main() -> None:
    options = arguments(__doc__, updates=100, rate=2000)
    chance, processes = random.Random(options.seed), multiprocessing.get_context("spawn")
    acknowledged, stop = processes.RawValue(c_longlong, 0), processes.Event()
    with serve(options.binary) as server, new_page() as page:
        watch(page, server, "quiet")
        quiet = measure(page, server, "quiet", options.updates, chance)

        watch(page, server, "busy")
        settings = (server.port, options.seed, options.rate, acknowledged, stop)
        sender = processes.Process(target=send_elsewhere, args=settings, daemon=True)
        sender.start()
        try:
            while sender.is_alive() and acknowledged.value < options.rate:  # A second of load comes first.
                time.sleep(0.01)
            start, before = time.perf_counter(), acknowledged.value
            busy = measure(page, server, "busy", options.updates, chance)
            reached = (acknowledged.value - before) / (time.perf_counter() - start)
            if not sender.is_alive():
                raise SystemExit("the sender of the other conversations failed")
        finally:
            stop.set()
            sender.join(10)
    load = {"spans_per_second_wanted": options.rate, "spans_per_second_reached": reached}
    report({"updates": options.updates, "quiet": quiet, "busy": {**busy, **load}})


if __name__ == "__main__":
    main()
