import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.support import Site, launch_chromium

expect.set_options(timeout=int(os.environ.get("TEST_BROWSER_PATIENCE_MS", "60000")))


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test can start an event loop in this thread."""
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def tab(browser):
    """It lists its `requests_made`, and fails the test if a script throws, opens a dialog or breaks the policy."""
    context = browser.new_context(
        viewport={"width": 1100, "height": 640}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.requests_made = []
    page.on("request", lambda request: page.requests_made.append(request.url))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def site():
    with Site() as site:
        yield site
