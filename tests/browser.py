"""Headless browsers for tests of pages. A test module imports the fixtures that it uses.

A test runs in Chromium, on a page of Playwright's. Under `@in_both_browsers` it runs in Firefox
too, and may use only plain CSS selectors, the methods of `firefox.Page` and the functions here.
"""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import firefox
import pytest

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

_PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
_OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def running_firefox(tmp_path_factory):
    with firefox.running(_program("firefox"), tmp_path_factory.mktemp("firefox")) as running:
        yield running


@pytest.fixture
def browser(request):
    """Playwright holds this thread's event loop, so a test names `server` before this."""
    if getattr(request, "param", None) == "firefox":
        yield request.getfixturevalue("running_firefox")
        return
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=_program("chromium"), args=_OFFLINE)


@pytest.fixture
def open_page(browser):
    """Opens a file. The test fails if the page logs an error, opens a dialog or asks for a URL."""
    faults, is_firefox = [], isinstance(browser, firefox.Firefox)

    def open_file(path, size=DESKTOP):
        page = new_page()
        page.set_viewport_size(size)
        page.goto(Path(path).resolve().as_uri())
        return page

    with browser.pages(faults) if is_firefox else _pages(browser, faults) as new_page:
        yield open_file
    assert not faults


def texts(page, selector):
    return page.evaluate(
        f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
    )


def download(page, selector):
    """Click, and return the file that comes, in the test's folder."""
    if isinstance(page, firefox.Page):
        return page.download(selector)
    with page.expect_download() as started:
        page.click(selector)
    started.value.save_as(name := started.value.suggested_filename)
    return Path(name)


def _program(name):
    found = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    return found or pytest.skip(f"needs {name} on PATH")


@contextmanager
def _pages(chromium, faults):
    with chromium.new_context() as context:
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda line: line.type == "error" and faults.append(line.text))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on(
            "request", lambda asked: asked.is_navigation_request() or faults.append(asked.url)
        )
        yield context.new_page
