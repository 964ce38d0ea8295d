"""Bytes that Chromium receives, headers included, on a first load of / with an empty cache."""

import time
from collections import Counter
from typing import Any
from urllib.parse import urlsplit

from browser import new_page, url, wait_until_live
from harness import arguments, report, serve

QUIET_MS = 1000
PATIENCE_SECONDS = 30


class Traffic:
    """Follows the DevTools network events, which count bytes as they were sent, compressed."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.sizes: dict[str, int] = {}
        self.pending: set[str] = set()
        self.failures: list[str] = []

    def started(self, event: dict[str, Any]) -> None:
        address = urlsplit(event["request"]["url"])
        if address.scheme != "data":
            self.paths[event["requestId"]] = address.path
            self.pending.add(event["requestId"])

    def answered(self, event: dict[str, Any]) -> None:
        response = event["response"]
        self.sizes[event["requestId"]] = int(response["encodedDataLength"])
        if response["status"] >= 400:
            self.failures.append(f"{response['url']} answered {response['status']}")
        if response["mimeType"] == "text/event-stream":  # It never ends, so only its headers count.
            self.pending.discard(event["requestId"])

    def finished(self, event: dict[str, Any]) -> None:
        self.sizes[event["requestId"]] = int(event["encodedDataLength"])
        self.pending.discard(event["requestId"])

    def failed(self, event: dict[str, Any]) -> None:
        if event["requestId"] in self.pending and not event.get("canceled"):
            self.failures.append(f"{self.paths[event['requestId']]}: {event['errorText']}")
        self.pending.discard(event["requestId"])

    def bytes_by_path(self) -> dict[str, int]:
        totals = Counter[str]()
        for request, path in self.paths.items():
            totals[path] += self.sizes.get(request, 0)
        return dict(totals.most_common())


def main() -> None:
    options, traffic = arguments(__doc__), Traffic()
    with serve(options.binary) as server, new_page() as page:
        devtools = page.context.new_cdp_session(page)
        devtools.on("Network.requestWillBeSent", traffic.started)
        devtools.on("Network.responseReceived", traffic.answered)
        devtools.on("Network.loadingFinished", traffic.finished)
        devtools.on("Network.loadingFailed", traffic.failed)
        devtools.send("Network.enable")
        page.goto(url(server, "/"))
        wait_until_live(page)
        seen, deadline = 0, time.monotonic() + PATIENCE_SECONDS
        while traffic.pending or seen != len(traffic.paths):
            if time.monotonic() > deadline:
                raise SystemExit(f"the page never stopped loading: {[traffic.paths[it] for it in traffic.pending]}")
            seen = len(traffic.paths)
            page.wait_for_timeout(QUIET_MS)
        sizes = traffic.bytes_by_path()
        if traffic.failures:
            raise SystemExit("\n".join(traffic.failures))
        if not any(path.endswith(".wasm") and size for path, size in sizes.items()):
            raise SystemExit(f"the page's WebAssembly was not counted: {sizes}")
    report({"transferred_bytes": sum(sizes.values()), "requests": seen, "bytes_by_path": sizes})


if __name__ == "__main__":
    main()
