"""Keys, outages, and how the UI polls."""

import os

from tests.service.serving import Service
from tests.service.ui.browsing import ONE_BROWSER, button, expect, link, sign_in, visit
from tests.web import page

pytestmark = ONE_BROWSER
SET_HIDDEN = """(value) => {
    Object.defineProperty(document, "hidden", {value, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def polls(tab):
    tab.evaluate("fetch('healthz')")  # Calls made before this one have been reported after it.
    return sum("/api/v1/jobs?" in url for url in tab.calls)


def test_a_key_from_creation_to_revocation(open_tab, service):
    theirs, ours = open_tab(service), open_tab(service)
    sign_in(ours, service.api.key, "keys")
    ours.get_by_label("Client's name").fill("Ferry office")
    button(ours, "Create key").click()
    key = ours.locator("pre").inner_text()

    theirs.failures += [401, 404]
    theirs.goto("/#/")
    theirs.get_by_label("API key").fill(f"{key}x")
    button(theirs, "Sign in").click()
    expect(theirs.get_by_text("This key is unknown")).to_be_visible()
    sign_in(theirs, key)
    expect(theirs.locator("#sections a")).to_have_text(["Jobs", "API"])
    visit(theirs, "jobs/nothing", "No such job")

    button(ours, "Revoke Ferry office").click()
    button(ours, "Revoke key").click()
    expect(button(ours, "Revoke Ferry office")).to_have_count(0)
    theirs.goto("/#/jobs")
    expect(theirs.get_by_text("Your key no longer works")).to_be_visible()
    assert theirs.evaluate("sessionStorage.length") == 0

    button(ours, "Sign out").click()
    expect(ours.get_by_label("API key")).to_be_visible()
    assert ours.evaluate("sessionStorage.length") == 0


def test_polling_keeps_focus_and_selection_and_rests_while_hidden(tab, client, web):
    site = web.site({"/": page()})
    client.wait_for(client.create(site.url(), name="Older"))
    tab.clock.install()
    sign_in(tab, client.key)
    link(tab, "Older").focus()
    link(tab, "Older").select_text()
    client.create(site.url(), name="Newer")
    tab.clock.fast_forward(11_000)
    expect(tab.locator("tbody .name")).to_have_text(["Newer", "Older"])
    expect(link(tab, "Older")).to_be_focused()
    assert tab.evaluate("getSelection().toString()") == "Older"

    tab.evaluate(SET_HIDDEN, True)
    before = polls(tab)
    tab.clock.run_for(60_000)
    assert polls(tab) == before

    tab.route("**/api/v1/jobs?*", lambda _: None)  # Such a call is held for ever.
    tab.evaluate(SET_HIDDEN, False)
    tab.clock.run_for(25_000)
    assert polls(tab) == before + 1  # No second call while the first has no answer.


def test_a_rate_limit_an_outage_and_a_missing_extra_are_explained(open_tab, tmp_path, web):
    with Service(tmp_path / "service", config={"service.max.calls.per.min": 2}) as service:
        tab = open_tab(service)
        outage = tab.locator("#outage")
        tab.failures += [429, 409, "ERR_CONNECTION", "ERR_EMPTY_RESPONSE"]
        tab.clock.install()
        sign_in(tab, service.api.key)
        expect(outage).to_contain_text("The limit is 2 calls a minute.")
        before = polls(tab)
        tab.clock.run_for(5000)
        assert polls(tab) == before
    tab.clock.fast_forward(30_000)
    expect(outage).to_contain_text("The service does not answer.")

    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tantivy'] = None")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with Service(service.directory, port=service.port, env={"PYTHONPATH": path}) as service:
        tab.clock.fast_forward(30_000)
        expect(tab.get_by_text("No jobs yet")).to_be_visible()
        expect(outage).to_be_empty()
        job = service.api.create(web.site({"/": page()}).url())
        visit(tab, f"jobs/{job}/search?q=word", "pip install 'tantivy")
