"""A real Chromium, for the tests that look at a page as a user would."""

import contextlib

from crawlkit.protocols.browser.settings import RenderSettings
from tests.conftest import unavailable


@contextlib.contextmanager
def chromium():
    """While it lives, no other event loop can run in this thread."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("needs Playwright")
    if not (program := RenderSettings().find_browser()):
        unavailable("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
