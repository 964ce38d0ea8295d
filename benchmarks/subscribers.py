"""Many readers of one conversation: events lost, and the time from sending a span until each has read it."""

import re
import selectors
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import Client, arguments, percentiles, report, serve

SPAN_EVENT = re.compile(rb'event: span\ndata: [^\n]*?"id":"(\d+)"[^\n]*\n')
PATIENCE_SECONDS = 3


def subscribe(port: int) -> socket.socket:
    reader = socket.create_connection(("127.0.0.1", port), timeout=30)
    # HTTP/1.0 has no chunk framing to take apart.
    reader.sendall(b"GET /api/v1/events?conversation=c HTTP/1.0\r\nHost: localhost\r\n\r\n")
    if b" 200 " not in reader.recv(4096):
        raise SystemExit("the server refused a subscriber")
    return reader


def send(client: Client, updates: int, rate: int) -> list[float]:
    """Returns when each update was due, so that a server that holds the sender up is charged for it."""
    start = time.perf_counter()
    due = [start + number / rate for number in range(updates)]
    for number, moment in enumerate(due):
        time.sleep(max(0.0, moment - time.perf_counter()))
        client.post_spans({"turn_id": "t", "id": str(number), "parent_id": "root", "kind": "tool", "status": "ok"})
    return due


def receive(readers: list[socket.socket], updates: int) -> list[dict[int, float]]:
    """Returns when each reader got each update."""
    arrivals, unread = [dict[int, float]() for _ in readers], [b""] * len(readers)
    with selectors.DefaultSelector() as selector:
        for at, reader in enumerate(readers):
            selector.register(reader, selectors.EVENT_READ, at)
        while selector.get_map() and (ready := selector.select(PATIENCE_SECONDS)):
            for key, _ in ready:
                at, chunk = key.data, readers[key.data].recv(1 << 16)
                events, _end, unread[at] = (unread[at] + chunk).rpartition(b"\n\n")
                arrivals[at].update((int(number), time.perf_counter()) for number in SPAN_EVENT.findall(events + b"\n"))
                if not chunk or len(arrivals[at]) == updates:
                    selector.unregister(key.fileobj)
    return arrivals


def main() -> None:
    options = arguments(__doc__, subscribers=500, updates=400, rate=20)
    with serve(options.binary) as server, ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        readers = [stack.enter_context(subscribe(server.port)) for _ in range(options.subscribers)]
        server.client.post_spans({"turn_id": "t", "id": "root", "conversation_id": "c", "status": "running"})
        sending = pool.submit(send, server.client, options.updates, options.rate)
        arrivals, due = receive(readers, options.updates), sending.result()
        delays = [moment - due[number] for reader in arrivals for number, moment in reader.items()]
        report(
            {
                "subscribers": options.subscribers,
                "updates_per_second": options.rate,
                "events_received": len(delays),
                "events_lost": options.subscribers * options.updates - len(delays),
                "delay": percentiles(delays),
                "peak_memory_mib": server.peak_memory_mib(),
            }
        )


if __name__ == "__main__":
    main()
