import datetime
import json
import re
import secrets
import signal

from tests.command import FAST, Running, export, fluxcrawl, settings
from tests.gate import Gate
from tests.web import Reply, page, redirect, robots, slowly


def dropped(out):
    return json.loads((out / "crawl.json").read_text())["dropped_links"]


def test_odd_links_are_fetched_once_in_their_normal_form(web, out):
    links = ["/one", "http://[oops/", "/two", "/do\ncs/", "/?q=é", "/?q=%C3%A9", "/caf%C3%A9"]
    site = web.site({"/": page(*links)})
    site.default = page("/caf%c3%a9")

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert sorted(site.paths) == ["/", "/?q=%C3%A9", "/caf%C3%A9", "/docs/", "/one", "/two"]
    assert dropped(out) == {"unusable": 1}


def test_no_redirect_leads_out_of_scope_or_past_robots_txt_or_loses_its_page(web, out):
    other = web.site({"/": page()})
    pages = {
        "/robots.txt": robots("User-agent: *\nDisallow: /private"),
        "/": page("/out?id=1", "/out?id=2", "/a/index.html", "/b?ref=1"),
        "/out?id=1": redirect(other.url(), 302),
        "/out?id=2": redirect("/private", 302),
        "/a/": redirect("/a/index.html"),
        "/a/index.html": page("/a/index.html", "/a/"),
        "/b": redirect("/b?ref=1"),
        "/b?ref=1": page("/b?ref=2"),
    }
    site = web.site(pages)
    rules = {"canonical.strip.index.page": True, "canonical.drop.parameters": "ref"}

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(rules))

    assert not other.hits
    assert sorted(hit.path for hit in site.hits) == sorted(pages)
    rows = export(out)
    assert rows[site.url("/a/")]["error"] == f"redirect: {site.url('/a/index.html')}"
    assert rows[site.url("/b")]["error"] == f"redirect: {site.url('/b?ref=1')}"


def trap(handler):
    if match := re.fullmatch(r"/stats\?(year|n)=(\d+)", handler.path):
        return page("/", f"?{match[1]}={int(match[2]) + 1}")
    if handler.path.startswith("/loop/"):
        return page("more/")
    if handler.path.startswith("/shop"):
        return page(*(f"/shop{number}?sid={secrets.token_hex(16)}" for number in range(3)))
    return page(f"/real;jsessionid={secrets.token_hex(16)}")


def test_traps_end_and_real_pages_are_fetched(web, out):
    year = datetime.datetime.now(datetime.UTC).year
    site = web.site(
        {"/": page(f"/stats?year={year}", "/loop/", "/shop", "/login", "/" + "x" * 3000)}
    )
    site.default = trap

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert site.paths.count("/real") == 1
    assert len(site.paths) < 80
    assert dropped(out).keys() == {"calendar", "repeating segments", "session id", "length"}


def test_a_counter_ends_and_a_comic_of_the_same_shape_does_not(web, out):
    site = web.site({"/robots.txt": robots(""), "/": page("/item/1", "/comic?id=1")})
    site.default = lambda request: page(f"/item/{int(request.path.rpartition('/')[2]) + 1}")
    for n in range(1, 41):
        site.pages[f"/comic?id={n}"] = page(f"?id={min(n + 1, 40)}", body=f"<img src={n}.png>")

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", "traps.max.variations=10")

    assert {hit.path for hit in site.hits} == {
        *site.pages,
        *(f"/item/{number}" for number in range(1, 13)),
    }
    assert dropped(out) == {"endless numbers": 1}


def test_another_seeds_page_is_never_fringe(web, out):
    outside = web.site({"/": page("/no")})
    second = web.site({"/": slowly(page("/a"), 1), "/a": page("/b"), "/b": page()})
    first = web.site({"/": page(second.url("/a"), outside.url())})
    fringe = settings({"crawl.scope.fringe": True, "http.filter.ipaddress.exclude": ""})

    fluxcrawl("crawl", first.url(), second.url(), "--out", out, *FAST, *fringe)

    assert (sorted(second.paths), outside.paths) == (["/", "/a", "/b"], ["/"])


def test_a_killed_crawl_ends_a_trap_at_the_same_page(web, out):
    site = web.site()
    site.default = trap
    crawl = ["crawl", site.url("/stats?n=0"), "--out", out, *FAST, "-c", "traps.max.variations=40"]
    gate = Gate(site)

    with Running(*crawl) as running:
        gate.advance(15)
        running.signal_group(signal.SIGKILL)
    assert "/stats?n=40" not in site.paths
    gate.open()
    fluxcrawl(*crawl)

    assert {path for path in site.paths if "?" in path} == {
        f"/stats?n={number}" for number in range(42)
    }


def test_filters_in_a_flux_file_and_path_ascending(web, out, tmp_path):
    site = web.site(
        {
            "/a/b/file.txt": Reply("text", content_type="text/plain"),
            "/a/": page("/a/x.zip", "/c/d/spam"),
            "/c/d/spam": page("/hidden", body="Cheap pills"),
        }
    )
    flux = tmp_path / "mine.flux"
    flux.write_text(
        """
name: mine
includes: [{file: /crawler.flux, resource: true}]
config:
  crawl.path.ascending: true
  filters.links:
    - not: {pattern: '\\.zip$'}
    - or: [{prefix: /a/}, {prefix: /c/d/}, false]
  filters.content: {blacklist: [cheap pills]}
"""
    )

    fluxcrawl("crawl", site.url("/a/b/file.txt"), "--flux", flux, "--out", out, *FAST)

    assert sorted(site.paths) == ["/a/", "/a/b/", "/a/b/file.txt", "/c/d/", "/c/d/spam"]
    assert dropped(out)["filters.links: not pattern"] == 1

    flux.write_text(flux.read_text().replace("prefix: /a/", "prefx: /a/"))
    assert re.search(
        r"mine.flux:8.*Did you mean 'prefix'", fluxcrawl("check", flux, expect=2).stderr
    )


def test_a_link_that_keeps_its_spelling_is_requested_in_normal_form(web, out):
    site = web.site({"/b~": Reply(status=404)})
    spelt = site.url("/a/../b%7e?").replace("http://", "HTTP://ann:secret@")
    site.pages["/"] = page(spelt)
    off = "lowercase clean.dot.segments normalize.escapes strip.userinfo strip.empty.query"
    rules = settings({f"canonical.{rule}": False for rule in off.split()})

    done = fluxcrawl("crawl", site.url(), "--out", out, *FAST, *rules, "--log-level", "debug")

    assert site.paths == ["/", "/b~"]
    assert export(out).keys() == {site.url(), spelt}
    assert "secret" not in done.stderr
    assert not any("Authorization" in hit.headers for hit in site.hits)
