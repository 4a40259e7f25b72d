"""Real pages that look like a ban or a redirect loop."""

from crawlkit.fetching import bans
from crawlkit.fetching.bans import BanDetector, BanSettings
from crawlkit.records import Page
from tests.command import FAST, export, fetched, fluxcrawl
from tests.web import Reply, page, redirect

PUZZLE = b"<title>Just a moment...</title><script src=/puzzle.js></script>"


def test_pages_that_are_called_captcha_are_fetched_and_their_links_followed(web, out):
    pages = {
        "/": page("/manual", title="Captcha", body="Start here."),
        "/manual": page("/demo", title="Captcha", body="How to add one to a form. " * 92),
        "/demo": page("/last", title="Captcha", body="<form><img src=/puzzle.png></form>"),
        "/last": page(),
    }
    site = web.site(pages)

    done = fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert fetched(out) == set(map(site.url, pages))
    assert "banned" not in done.stderr


def test_a_challenge_in_place_of_the_first_page_is_a_ban():
    finding = BanDetector(BanSettings()).observe("a", Page("http://a/", PUZZLE), 0.1, 0)

    assert finding.ban.cause == bans.CAPTCHA


def test_a_challenge_is_not_believed_because_its_check_came_after_the_ban():
    watch, good = BanDetector(BanSettings()), Page("http://a/")
    first, second = (Page(f"http://a/{n}", PUZZLE, {"fetch.retry.count": ["1"]}) for n in (1, 2))
    controls = [watch.observe("a", answer, 0.1, 0).control for answer in (good, first, second)]

    assert controls == [None, good.url, good.url]
    assert watch.conclude("a", Page(good.url, PUZZLE), 1, first).ban
    assert watch.conclude("a", good, 60, second).doubt == bans.CAPTCHA


def test_a_location_is_requested_as_it_is_spelled_before_it_is_called_a_loop(web, out):
    spellings = {"/caf%C3%A9": "/caf%c3%a9", "/~ann": "/%7Eann", "/list": "/list?"}
    loop = {"/%C3%B8": redirect("/%c3%b8"), "/%c3%b8": redirect("/%C3%B8")}
    site = web.site({"/": page(*spellings.values(), "/%C3%B8")} | loop)
    for normal, spelled in spellings.items():
        site.pages |= {normal: redirect(spelled), spelled: Reply(f"<title>{spelled}</title>")}

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    rows = export(out)
    assert {path: rows[site.url(path)]["title"] for path in spellings} == spellings
    assert rows[site.url("/%C3%B8")]["error"].startswith("redirect loop")
    assert not site.repeats()
