"""Headless Chromium for tests. Import the `browser` fixture, and open pages with `visit`."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    # WebGL with no graphics card.
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)
    """Console errors and uncaught exceptions."""
    outside: list[str] = field(default_factory=list)
    """Requests for anything but the file itself or its own server. They are not sent."""


@contextmanager
def visit(browser, url, width=1200, height=900):
    """Open a ``file:`` URL, or one on a server that the test has started."""
    home = urlsplit(url)
    page = browser.new_page(viewport={"width": width, "height": height})
    seen = Visit(page)

    def route(request):
        asked = urlsplit(request.request.url)
        if asked.netloc == home.netloc and (home.netloc or asked.path == home.path):
            request.continue_()
        else:
            seen.outside.append(request.request.url)
            request.abort()

    page.route("**/*", route)
    page.on("console", lambda said: said.type == "error" and seen.errors.append(said.text))
    page.on("pageerror", lambda error: seen.errors.append(str(error)))
    try:
        page.goto(url)
        yield seen
    finally:
        page.close()
