"""The operator's page of keys."""

from tests.gate import GrowingSite
from tests.service.ui.browsing import ONE_BROWSER, button, expect, expect_state, sign_in, visit

pytestmark = ONE_BROWSER


def test_the_operator_says_what_a_key_is_allowed(tab, service, web):
    client, growing = service.new_client("Harbour"), GrowingSite(web.site(), width=1)
    job = client.create(growing.site.url(), config={"fetcher.server.delay": 0.2})
    tab.failures += [409, 422]
    sign_in(tab, service.api.key, "keys")
    tab.get_by_label("Client's name").fill("harbour")
    button(tab, "Create key").click()
    expect(tab.locator("#client-error")).to_contain_text("Another key has this name")

    button(tab, "Edit Harbour").click()
    tab.get_by_label("Private hosts").fill("wiki.corp.test\nhttp://10.1.0.1/")
    tab.get_by_label("Recipients of notifications").fill("@example.com")
    tab.get_by_label("Storage quota in GB").fill("0")
    button(tab, "Save").click()
    expect(tab.locator("#hosts-error")).to_contain_text("'http://10.1.0.1/' is no host or range")
    tab.get_by_label("Private hosts").fill("wiki.corp.test\n10.1.0.0/16\n")
    button(tab, "Save").click()
    expect(tab.locator("tr", has_text="Harbour")).to_contain_text("Used up")
    me = client.call("GET", "/me")
    assert (me["hosts"], me["recipients"]) == (["wiki.corp.test", "10.1.0.0/16"], ["*@example.com"])

    visit(tab, f"jobs/{job}", "storage quota of 0 B is used up")
    expect_state(tab, "Paused")
    growing.stop()
    visit(tab, "keys", "Harbour")
    button(tab, "Edit Harbour").click()
    tab.get_by_label("Storage quota in GB").fill("1.000")
    button(tab, "Save").click()
    expect(tab.locator("#quota-error")).to_contain_text("Write 1 or 1000.")
    tab.get_by_label("Storage quota in GB").fill("0.5")
    button(tab, "Save").click()
    client.wait_for(job)
    later = client.call("GET", "/me")
    assert (later["hosts"], later["storage"]["quota_bytes"]) == (me["hosts"], 500_000_000)
