"""What a person does with a job after its start: look into it, change it, and run it again."""

from tests.service.serving import eventually
from tests.service.ui.browsing import (
    ONE_BROWSER,
    button,
    expect,
    expect_figure,
    expect_state,
    link,
    sign_in,
    visit,
)
from tests.web import Reply, flat_site, page

pytestmark = ONE_BROWSER


def test_raising_a_limit_and_adding_an_extractor(tab, client, web):
    config = {"filters.links": {"not": {"prefix": "/p3"}}}
    job = client.create(web.site(flat_site(4)).url(), limits={"pages": 2}, config=config)
    client.wait_for(job)
    tab.failures += [422]
    sign_in(tab, client.key, f"jobs/{job}/records")
    expect(tab.get_by_text("It reached its limit of 2 pages.")).to_be_visible()
    expect(button(tab, "Start")).to_have_count(0)

    button(tab, "Raise the limit").click()
    pages = tab.get_by_label("Pages", exact=True)
    expect(pages).to_be_focused()
    pages.fill("1.000")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("in digits only")).to_be_visible()
    pages.fill("1000")
    expect(tab.get_by_text("in digits only")).to_have_count(0)
    tab.keyboard.press("Enter")
    expect_figure(tab, "Fetched", 4)
    expect(tab.get_by_text("It reached its limit")).to_have_count(0)

    button(tab, "Add an extractor").click()
    editor = tab.get_by_label("Filters and extractors, as YAML")
    rules = editor.input_value()
    editor.fill(rules.replace("extractors: null", "extractors: {a: {fields: {title: '[['}}}"))
    button(tab, "Change").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Line ")
    editor.fill(rules.replace("extractors: null", "extractors: {a: {fields: {title: //title}}}"))
    button(tab, "Change").click()
    expect(tab.locator("tbody tr")).to_have_count(4)
    visit(tab, f"jobs/{job}/settings", "pages: 1000")
    assert client.wait_for(job)["submitted"]["filters"] == {"links": config["filters.links"]}


def test_waiting_is_one_number_in_the_header_hosts_and_pages(tab, client, web):
    site = web.site(flat_site(31) | {"/down": Reply(status=500)})
    job = client.create(site.url("/down"), site.url(), limits={"depth": 1, "pages": 1})
    waiting = client.wait_for(job)["counts"]["waiting"]
    urls = [row["url"] for row in client.items(f"/jobs/{job}/pages", status="DISCOVERED", limit=7)]
    assert urls == sorted(site.url(path) for path in site.pages if path not in site.paths)
    assert waiting == len(urls) > 25
    for narrower, found in ({"contains": "/P30"}, [site.url("/p30")]), ({"host": "other"}, []):
        rows = client.items(f"/jobs/{job}/pages", status="DISCOVERED", **narrower)
        assert [row["url"] for row in rows] == found

    sign_in(tab, client.key, f"jobs/{job}/hosts")
    expect_figure(tab, "Waiting", waiting)
    expect(tab.locator("td[data-label=Waiting]")).to_have_text(str(waiting))
    visit(tab, f"jobs/{job}/pages", "/down")
    tab.get_by_label("Status").select_option(label=f"Waiting ({waiting})")
    expect(tab.locator("tbody .badge")).to_have_text(["Waiting"] * 25)
    button(tab, "Add seeds").click()
    tab.get_by_label("Seeds", exact=True).fill(site.url("/new"))
    button(tab, "Add").click()
    expect_figure(tab, "Waiting", waiting + 1)
    assert f"Waiting ({waiting + 1})" in tab.get_by_label("Status").inner_text()


def test_retrying_running_again_and_copying(tab, client, web):
    site = web.site({"/": page("/down", "/gone"), "/down": Reply(status=500)})
    config = {"http.basicauth.user": "me", "http.basicauth.password": "sesame"}
    filters = {"links": {"not": {"or": [{"pattern": "a: #b"}, {"prefix": "/no"}]}}}
    job = client.create(site.url(), name="no", filters=filters)
    client.wait_for(job)
    sign_in(tab, client.key, f"jobs/{job}/hosts")
    expect_figure(tab, "Failed", 2)
    expect(tab.locator("td[data-label=Failed]")).to_have_text("2")
    expect(tab.locator("td[data-label=Waiting]")).to_have_text("0")
    visit(tab, f"jobs/{job}/pages", "/gone")
    tab.get_by_label("Status").select_option(label="Failed (2)")
    expect(tab.locator("tbody .badge")).to_have_text(["Failed", "Failed"])

    site.pages |= {"/down": page(), "/gone": page()}
    button(tab, "Retry failed").click()
    expect_figure(tab, "Fetched", 3)
    expect_state(tab, "Finished")
    assert tab.evaluate("document.activeElement.tagName") == "BUTTON"  # Its own button is gone.

    button(tab, "Run again").click()
    expect(tab.locator(".heading").first).not_to_contain_text(job)
    expect_state(tab, "Finished")
    button(tab, "Copy").click()
    button(tab, "Start crawl").click()
    expect_state(tab, "Finished")
    assert [each["submitted"] for each in client.items("/jobs")] == [
        {"name": "no", "filters": filters}
    ] * 3
    web.wait_until(lambda: site.paths.count("/") == 3)

    seeds = [f"{site.url()}?n={number}" for number in range(501)]
    secret = client.create(*seeds, config=config, limits={"seconds": 0.001})
    visit(tab, f"jobs/{secret}/settings", seeds[0])
    button(tab, "Copy").click()
    expect(tab.get_by_text("This job is ready to start.")).to_be_visible()
    assert "# http.basicauth.password" in tab.get_by_label("Job, as YAML").input_value()
    text = tab.get_by_label("Seed file").evaluate("(input) => input.files[0].text()")
    assert text.split("\n") == seeds


def test_a_double_click_resumes_and_filters_survive_a_look_up(tab, client, web):
    site = web.site(flat_site(300) | {"/": page("/p1", "/p2", "http://elsewhere.test/café")})
    site.pages["/p1"] = page(*site.pages)
    job = client.create(site.url(), config={"fetcher.server.delay": 0.5})
    eventually(lambda: client.job(job)["counts"]["fetched"])
    client.call("POST", f"/jobs/{job}/pause")
    sign_in(tab, client.key, f"jobs/{job}/hosts")
    button(tab, "Resume").hover()
    for count in (1, 2):  # The second click of a double click can come after the answer.
        tab.mouse.down(click_count=count)
        tab.mouse.up(click_count=count)
        expect(button(tab, "Pause")).to_be_visible()

    link(tab, site.host).click()
    text, chip = tab.get_by_label("Part of a URL"), link(tab, f"Remove the filter {site.host}")
    text.fill("elsewhere.test/café")
    button(tab, "Look up URL").click()
    expect(tab.get_by_role("row", name="scope")).to_contain_text(site.url())
    tab.go_back()
    expect(text).to_have_value("elsewhere.test/café")
    text.fill("")
    tab.get_by_label("Status").select_option("FETCHED")
    expect(tab.locator("main:not([aria-busy]) option[selected]")).to_have_text("Fetched")
    tab.locator("tbody a").first.click()
    link(tab, "← Pages").click()
    expect(chip).to_be_visible()
    expect(tab.get_by_label("Status")).to_have_value("FETCHED")

    assert not [call for call in tab.calls if call.endswith("/pause")]
    client.call("DELETE", f"/jobs/{job}")
    tab.failures += [404]


def test_the_operator_sees_owners_and_blocks_a_host(tab, service, operator, web):
    site, client = web.site({"/": page()}), service.new_client("The shop")
    client.wait_for(job := client.create(site.url()))
    sign_in(tab, operator.key)
    expect(tab.locator("tr", has_text=site.host).first).to_contain_text("The shop")
    visit(tab, f"jobs/{job}/hosts", "by The shop")
    button(tab, f"Block {site.host}").click()
    button(tab.get_by_role("dialog"), "Block").click()
    expect(tab.get_by_role("row", name=site.host)).to_contain_text("By the operator")

    link(tab, "API").click()
    link(tab.get_by_role("banner"), "Blocks").click()
    button(tab, f"Unblock {site.host}").click()
    expect(tab.get_by_text("No host is blocked")).to_be_visible()


def test_the_reference_offers_a_client_only_its_own_sections(tab, client):
    sections = tab.get_by_role("navigation", name="Sections").get_by_role("link")
    tab.goto("/docs")
    expect(sections).to_have_text(["Sign in", "API"])
    sign_in(tab, client.key)
    link(tab, "API").click()
    expect(tab.get_by_role("heading", name="API reference")).to_be_visible()
    expect(sections).to_have_text(["Jobs", "API"])


def test_the_focus_stays_with_a_row_that_moves(tab):
    tab.goto("/")
    focused = tab.evaluate(
        """async () => {
            const { h, patch } = await import("./static/dom.js");
            const rows = (keys) => [...keys].map((key) => h("button", { "data-key": key }, key));
            const list = document.body.appendChild(h("div", rows("abc")));
            list.lastChild.focus();
            patch(list, rows("cab"));
            return document.activeElement.textContent;
        }"""
    )
    assert focused == "c"
