"""What the browser benchmarks share. They need requirements.txt and `chromium` on the PATH."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Server
from playwright.sync_api import Page, sync_playwright


def wait_until_quiet() -> None:
    """A browser goes on starting for seconds after it answers, which is no part of loading a page."""
    for _ in range(60):
        before = Path("/proc/stat").read_text().split()[1:9]
        time.sleep(0.5)
        ticks = [int(b) - int(a) for a, b in zip(before, Path("/proc/stat").read_text().split()[1:9], strict=True)]
        if ticks[3] > 0.9 * sum(ticks):  # The fourth counts idle time.
            return
    raise SystemExit("the machine is too busy to measure on")


@contextmanager
def new_page() -> Iterator[Page]:
    """A browser with an empty cache, whose pages have the functions of probe.js. An uncaught error fails the run."""
    chromium, errors = shutil.which("chromium"), list[str]()
    if not chromium:
        raise SystemExit("chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(path=Path(__file__).with_name("probe.js"))
        page.on("pageerror", lambda error: errors.append(str(error)))
        try:
            yield page
        finally:
            if errors:
                raise SystemExit(f"the page threw: {errors[0]}")


def url(server: Server, path: str) -> str:
    return f"http://127.0.0.1:{server.port}{path}"


def wait_until_live(page: Page) -> None:
    page.wait_for_selector('body[data-hydrated] [data-link="Live"]', state="attached")


def card(span_id: str, status: str) -> str:
    return f'.card[data-span="{span_id}"][data-status="{status}"]'
