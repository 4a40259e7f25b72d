"""A browser tab on the service that fails its test on any error, or any call to another origin."""

import contextlib
import re

import pytest

PATIENCE_MS = 60_000
ONE_BROWSER = pytest.mark.xdist_group("ui")


def expect(subject):
    """Playwright's, imported late so that the tests can be collected without it."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect(subject)


@contextlib.contextmanager
def watched_tab(browser, origin):
    """Chromium logs each failed call as an error: list in `failures` those that a test causes."""
    with browser.new_context(base_url=origin, viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.failures, tab.calls, errors = [], [], []
        tab.on(
            "console",
            lambda message: message.type in ("error", "warning") and errors.append(message.text),
        )
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on(
            "dialog",
            lambda dialog: (errors.append(f"a script ran: {dialog.message}"), dialog.dismiss()),
        )
        context.on("request", lambda request: tab.calls.append(request.url))
        yield tab
    caused = re.compile(f"Failed to load resource: .*({'|'.join(map(str, tab.failures)) or '$^'})")
    assert [error for error in errors if not caused.match(error)] == []
    assert [call for call in tab.calls if not call.startswith(f"{origin}/")] == []


def sign_in(tab, key, place=""):
    tab.goto(f"/#/{place}")
    tab.get_by_label("API key").fill(key)
    tab.keyboard.press("Enter")
    expect(button(tab, "Sign out")).to_be_visible()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def expect_state(tab, state):
    expect(tab.locator(".title .badge")).to_have_text(state)


def expect_figure(tab, name, value):
    expect(tab.locator(".figures div", has_text=name).locator("dd")).to_have_text(str(value))


def visit(tab, place, showing):
    """Go to a place, and wait until all of it has loaded."""
    tab.goto(f"/#/{place}")
    expect(tab.locator("main:not([aria-busy])")).to_contain_text(showing)
    expect(tab.locator(".loading")).to_have_count(0)
