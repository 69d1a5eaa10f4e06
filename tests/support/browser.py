"""A real browser, which can reach only this machine. A test module imports the fixture."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support.processes import find_program

BROWSERS = [
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(need):
    path = next(filter(None, map(find_program, BROWSERS)), None) or need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, ONLY_LOOPBACK])
        yield browser
        browser.close()


def keep_inside(context):
    """Aborts every request to anywhere but this machine. Gives the list of their URLs."""
    outside = []
    context.route(
        lambda url: not url.startswith("http://127.0.0.1:"),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    return outside
