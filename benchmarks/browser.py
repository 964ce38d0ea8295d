"""What the browser benchmarks share. They need requirements.txt and `chromium` on the PATH."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Server
from playwright.sync_api import Page, sync_playwright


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
