"""A crawl from start to download, as a person does it."""

import csv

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


def test_sign_in_crawl_watch_search_and_download(tab, client, web):
    site = web.site(
        {
            "/": page("/otters", "/otters2", "/gone", title="Front"),
            "/otters": page(title="Otters", body="Some 🦦🦦 otters float on rivers."),
            "/otters2": page(title="Otters", body="Some 🦦🦦 otters float on rivers!"),
        }
    )
    sign_in(tab, client.key)
    link(tab, "Start your first crawl").click()
    tab.get_by_label("Seeds").fill(site.url())
    tab.get_by_label("Name").fill("River bank")
    button(tab, "Start crawl").click()

    expect_state(tab, "Finished")
    expect_figure(tab, "Fetched", 3)
    expect_figure(tab, "Failed", 1)
    expect(tab.get_by_role("img", name="4 URLs in")).to_be_visible()
    expect(tab.get_by_role("row", name=site.host)).to_be_visible()
    topology = client.call("GET", "/topology")
    expect(tab.locator(".graph .component")).to_have_count(len(topology["components"]))
    expect(tab.locator(".graph .edge text")).to_have_count(len(topology["edges"]))

    tab.locator(".reasons a").click()
    link(tab, site.url("/gone")).click()
    expect(tab.locator(".card", has_text="Visits").locator("tbody")).to_contain_text("404")

    link(tab, "Search").click()
    behind = {"items": [], "next": None, "total": 0, "indexing": True}
    tab.route("**/search?*", lambda route: route.fulfill(json=behind), times=1)
    tab.get_by_label("Words to find").fill("rivers")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("Pages are still being indexed")).to_be_visible()
    expect(tab.locator(".hits .name")).to_have_text(["Otters"])
    tab.reload()  # The URL holds the place, and the tab the key.
    expect(tab.locator(".hits mark")).to_have_text(["rivers"])
    link(tab, "Show 1 similar page").click()
    expect(tab.locator(".hits .name")).to_have_text(["Otters", "Otters"])
    link(tab, "Hide similar pages").click()
    expect(tab.get_by_text("1 result", exact=True)).to_be_visible()

    link(tab, "Downloads").click()
    with tab.expect_download() as started:
        button(tab, "Pages as CSV").click()
    assert started.value.suggested_filename == "River-bank-pages.csv"
    with started.value.path().open(newline="", encoding="utf-8-sig") as file:
        rows = [(row["url"], row["status"], row["title"]) for row in csv.DictReader(file)]
    assert rows == [
        (site.url(), "FETCHED", "Front"),
        (site.url("/gone"), "ERROR", ""),
        (site.url("/otters"), "FETCHED", "Otters"),
        (site.url("/otters2"), "FETCHED", "Otters"),
    ]
    assert not [url for url in [*tab.calls, started.value.url] if client.key in url]
    assert tab.evaluate("localStorage.length + document.cookie.length") == 0


def test_steering_a_job_whose_host_is_the_bottleneck(tab, client, web):
    site, other = web.site(flat_site(300)), web.site({"/": page(title="Added")})
    busy = web.site({"/": Reply(status=429, headers={"Retry-After": 300})})
    job = client.create(site.url(), busy.url(), config={"fetcher.server.delay": 1})
    tab.failures += [404]  # A poll may cross the deletion.
    sign_in(tab, client.key, f"jobs/{job}")
    expect(tab.locator(".graph .bottleneck")).to_contain_text("fetcher")
    expect(tab.get_by_role("row", name=site.host)).to_contain_text("1 s")
    expect(tab.get_by_role("row", name=busy.host)).to_contain_text("Ends in")

    button(tab, "Pause").click()
    expect_state(tab, "Paused")
    expect(button(tab, "Resume")).to_be_focused()

    button(tab, "Add seeds").click()
    tab.get_by_label("Seeds", exact=True).fill(f"{other.url()}\nnot a url")
    button(tab, "Add").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Skipped. Line 2:")
    tab.keyboard.press("Escape")
    button(tab, "Resume").click()
    web.wait_until(lambda: other.paths)
    button(tab, "Stop").click()
    expect_state(tab, "Stopped")

    button(tab, "Delete").click()
    expect(button(tab, "Cancel")).to_be_focused()
    tab.keyboard.press("Enter")
    assert client.job(job)["state"] == "stopped"
    button(tab, "Delete").click()
    button(tab, "Delete job").click()
    expect(tab.get_by_text("No jobs yet")).to_be_visible()
    client.call("GET", f"/jobs/{job}", 404)


def test_pages_are_paged_and_filtered(tab, client, web):
    site = web.site(flat_site(30))
    client.wait_for(job := client.create(site.url()))
    rows = tab.locator("tbody tr")
    sign_in(tab, client.key, f"jobs/{job}/pages")
    expect(rows).to_have_count(25)
    link(tab, "Next").click()
    expect(rows).to_have_count(6)
    link(tab, "Previous").click()
    expect(rows).to_have_count(25)
    tab.get_by_label("Part of a URL").fill("/p2")
    tab.keyboard.press("Enter")
    expect(rows).to_have_count(11)
    expect(tab.get_by_label("Part of a URL")).to_be_focused()

    visit(tab, "jobs?state=failed", "No failed jobs")
    link(tab, "Finished").click()
    expect(rows).to_contain_text([site.host])


SCRIPT = "<script>alert('title')</script>"
IMAGE = "<img src=x onerror=alert('text')>"


def test_markup_is_text_and_fits_a_narrow_screen_on_every_page(tab, operator, web):
    long = "/" + "long" * 60
    body = (
        f"<title>{SCRIPT}</title><h2>needle {IMAGE.replace('<', '&lt;')}</h2><a href={long}>on</a>"
    )
    site = web.site({"/": Reply(body), long: page("/gone", title="wide" * 80)})
    extractors = {"headings": {"each": "h2", "fields": {"text": "h2", "title": "//title"}}}
    operator.wait_for(job := operator.create(site.url(), name=IMAGE, extractors=extractors))
    operator.call("POST", "/keys", json={"name": SCRIPT})
    places = {
        "jobs": IMAGE,
        f"jobs/{job}": "Edges as a table",
        f"jobs/{job}/pages": SCRIPT,
        f"jobs/{job}/pages?url={site.url()}": f"needle {IMAGE}",
        f"jobs/{job}/pages?url={site.url(long)}": "widewide",
        f"jobs/{job}/pages?reason={IMAGE}": f"{IMAGE} ×",  # noqa: RUF001
        f"jobs/{job}/records": SCRIPT,
        f"jobs/{job}/hosts": site.host,
        f"jobs/{job}/search?q=needle": SCRIPT,
        f"jobs/{job}/downloads": "Parquet",
        f"jobs/{job}/settings": f'name: "{IMAGE}"',
        "jobs/new": "Follow links to",
        "nodes": "Alive",
        "blocks": "No job sends",
        "keys": SCRIPT,
    }
    tab.failures += [422]  # The editor's text has no seed at first.
    tab.set_viewport_size({"width": 375, "height": 667})
    sign_in(tab, operator.key)
    for place, text in places.items():
        visit(tab, place, text)
        assert tab.locator("main :is(script, img)").count() == 0, place
        assert tab.evaluate(SIDEWAYS) == [], place
        assert tab.evaluate(TOO_SMALL_FOR_A_FINGER) == [], place
        for crawled in tab.locator("main a[href^=http]").all():
            assert "noreferrer" in crawled.get_attribute("rel")
    visit(tab, "jobs/new?as=yaml", "Job, as YAML")
    editor = tab.get_by_label("Job, as YAML")
    editor.fill(f"seeds: [{site.url(long)}]\n" + f"# {SCRIPT} and words that wrap\n" * 9)
    assert editor.evaluate("(it) => it.scrollHeight === it.clientHeight")
    assert tab.evaluate(SIDEWAYS) == []
    tab.goto("/docs")
    expect(tab.get_by_role("heading", name="API reference")).to_be_visible()
    assert tab.evaluate(SIDEWAYS) == []
    assert tab.locator("#create_job h3 a").bounding_box()["height"] >= 44


# Links inside a sentence are exempt, as in WCAG. A checkbox is covered by its label.
TOO_SMALL_FOR_A_FINGER = """[...document.querySelectorAll("a, button, input, select, summary")]
    .filter((control) => control.checkVisibility() && !control.matches(":is(p, dd) a:not(.back)"))
    .map((control) => (control.type === "checkbox" ? control.labels[0] : control))
    .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
    .map((control) => control.outerHTML)"""
SIDEWAYS = """[...document.querySelectorAll("html, .scroller")]
    .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.className)"""
