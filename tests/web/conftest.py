import asyncio
import os
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client import CollectorRegistry

from stream_app.web.metrics import MarketCollector
from stream_app.web.server import start_server
from tests.programs import program

PATIENCE_MILLISECONDS = 60_000


class Site:
    """A server for one board, on another thread's event loop."""

    def __init__(self, loop, board, **options):
        registry = CollectorRegistry()
        registry.register(MarketCollector(board))
        self.loop = loop
        self.runner = self._call(start_server(board, registry, host="127.0.0.1", **{"port": 0} | options))
        self.port = self.runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def stop(self):
        if self.runner.sites:
            self._call(self.runner.cleanup())


@pytest.fixture
def serve():
    sites, loop = [], asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(board, **options):
        sites.append(Site(loop, board, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.stop()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


# Playwright runs an event loop in this thread, so it must end before other modules' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("FEEDWORTH_TEST_CHROMIUM") or program(
        "chromium", "chromium-browser", "google-chrome"
    )
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Open a page. The test fails if its script throws, breaks its policy or asks another host."""
    contexts, faults = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.on(
            "console",
            lambda line: (
                line.type == "error" and "Failed to load" not in line.text and faults.append(line.text)
            ),
        )
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
