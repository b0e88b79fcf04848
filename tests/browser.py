"""Headless Chromium for tests of pages. A test module imports both fixtures."""

import shutil
from pathlib import Path

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture
def browser():
    """Playwright holds this thread's event loop, so a test names `server` before this."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_OFFLINE)


@pytest.fixture
def open_page(browser):
    """Opens a file. The test fails if the page logs an error, opens a dialog or asks for a URL."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    faults = []

    def open_file(path):
        page, address = context.new_page(), Path(path).resolve().as_uri()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url != address and faults.append(asked.url))
        page.goto(address)
        return page

    yield open_file
    context.close()
    assert not faults
