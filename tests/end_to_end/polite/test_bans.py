"""Hosts that push back."""

import time

import pytest

from crawlkit.fetching import bans
from crawlkit.fetching.bans import BanDetector, BanSettings
from crawlkit.records import Page
from tests.command import FAST, export, fetched, fluxcrawl, settings
from tests.web import Reply, flat_site, page, redirect

CHALLENGE = b"<html><head><title>Just a moment...</title>"


def causes(answers, folder="/", took_s=0.05, control=403):
    """The bans that these answers bring, after twenty good pages."""
    watch, found = BanDetector(BanSettings()), []
    for number in range(20):
        watch.observe("a", Page(f"http://a/{number}"), 0.05, 0)
    for number, (code, body, headers) in enumerate(answers):
        answer = Page(f"http://a{folder}x{number}", body, {}, code, list(headers.items()))
        finding = watch.observe("a", answer, took_s, 10_000 * number)
        if finding.control:
            finding = watch.conclude(
                "a", Page(finding.control, http_status=control), 10_000 * number, answer
            )
        if ban := finding.ban:
            found.append((ban.cause, ban.until - 10_000 * number))
    return found


@pytest.mark.parametrize("code", [401, 403, 408, 429, 500, 503])
def test_a_run_of_refusals_is_a_ban_whose_pause_doubles(code):
    assert causes([(code, b"", {})] * 9) == []
    assert causes([(code, b"", {})] * 30) == [(bans.REFUSALS, number) for number in (10, 20, 40)]


def test_the_other_signs():
    to_login = [(302, b"", {"Location": f"/login?next={n}"}) for n in range(10)]

    assert causes([(404, b"", {})] * 30) == [(bans.MISSING, 10)]
    assert causes(to_login) == [(bans.REDIRECTS, 10)]
    assert causes([(200, CHALLENGE, {})]) == [(bans.CAPTCHA, 10)]
    assert causes([(200, b"", {})] * 40, took_s=3) == [(bans.SLOWDOWN, 10)]


def test_an_ordinary_untidy_site_is_no_ban():
    article = b"<title>How a CAPTCHA works</title><div class=g-recaptcha>"

    assert causes([(404, b"", {})] * 500, folder="/gone/") == []
    assert causes([(403, b"", {})] * 500, control=200) == []
    assert causes([(200, b"<title>Captcha settings</title>", {})]) == []
    assert causes(([(403, b"", {})] * 9 + [(200, article, {})]) * 9) == []
    assert causes([(301, b"", {"Location": f"/new{n}"}) for n in range(99)]) == []
    assert causes([(200, b"", {})] * 99, took_s=0.9) == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Reply(status=403), bans.REFUSALS),
        (Reply(status=404), bans.MISSING),
        (redirect("/blocked", 302), bans.REDIRECTS),
        (Reply(CHALLENGE), bans.CAPTCHA),
    ],
    ids=["403", "404", "redirect", "captcha"],
)
def test_a_ban_is_waited_out_shown_and_loses_no_page(web, out, answer, cause):
    real = flat_site(40)
    site, banned = web.site({"/blocked": page(), "/robots.txt": Reply(status=404)}), []

    def guard(handler):
        # From the sixth page on, until we have stayed away for two seconds.
        if len(site.paths) == 6:
            banned.append(True)
        if banned and site.gaps()[-1] >= 2:
            banned.clear()
        return answer if banned else real[handler.path]

    site.default = guard
    config = {"fetcher.ban.threshold": 4, "fetcher.ban.pause.secs": 2, "fetcher.server.delay": 0.05}

    done = fluxcrawl("crawl", site.url(), "--out", out, *settings(config))

    assert fetched(out) >= set(map(site.url, real))
    assert export(out)[site.url("/p4")]["title"] == "/p4"
    assert ", 0 failed" in done.stderr
    assert f"{site.host} seems to have banned us ({cause})" in done.stderr
    assert f"{site.host}: {cause}; was paused" in fluxcrawl("status", out).stdout


def test_bare_429s_bring_growing_pauses_and_lose_no_url(web, out):
    real = flat_site(20)
    site = web.site({"/": real["/"], "/robots.txt": Reply(status=404)})

    def busy_at_first(handler):
        return Reply(status=429) if time.time() < site.hits[1].time + 5 else real[handler.path]

    site.default = busy_at_first

    fluxcrawl("crawl", site.url(), "--out", out, "-c", "fetcher.server.delay=0")

    assert len(fetched(out)) == 21
    pauses = site.gaps()[3:6]  # After robots.txt, the usual sitemap and the front page.
    assert [pause >= least for pause, least in zip(pauses, (1, 2), strict=False)] == [True, True]
    assert len(site.paths) <= 21 + 3


def test_detection_can_be_switched_off(web, out):
    site = web.site(flat_site(30) | {f"/p{n}": Reply(status=403) for n in range(30)})

    log = fluxcrawl(
        "crawl", site.url(), "--out", out, *FAST, "-c", "fetcher.ban.threshold=0"
    ).stderr

    assert "banned" not in log
    assert not site.repeats()


@pytest.mark.parametrize(
    "answer", [Reply(status=403), redirect("/login", 302)], ids=["403", "login"]
)
def test_a_members_area_is_no_ban(web, out, answer):
    site = web.site(flat_site(100) | {f"/p{n}": answer for n in range(80)} | {"/login": page()})

    log = fluxcrawl("crawl", site.url(), "--out", out, "-c", "fetcher.server.delay=0").stderr

    assert "banned" not in log
    assert fetched(out) >= {site.url(f"/p{n}") for n in range(80, 100)}
    assert sum(site.repeats().values()) <= 5  # The control page, after 10, 20 and 40 of them.
