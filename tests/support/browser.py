"""Opens a saved page in headless Chromium, which is kept off the network."""

import contextlib

from playwright.sync_api import sync_playwright

from tests.support import scratch, tools

FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
TIME_LIMIT_MS = 60_000


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tools.program("chromium"), args=FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def opened(browser, output, **options):
    """The page in a command's output. Any error in it, or request for anything else, fails the test."""
    path = scratch.new_folder("page") / "report.html"
    path.write_text(output[output.index("<!doctype html>") : output.rindex("</html>")])
    events = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.set_default_timeout(TIME_LIMIT_MS)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        yield page
    assert events == [path.as_uri()]
