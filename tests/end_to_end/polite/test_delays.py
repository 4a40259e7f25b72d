"""The Polite and Fetched-once guarantees, by the web server's clock."""

import signal

import pytest

from tests.command import FAST, Running, export, fetched, fluxcrawl, settings
from tests.web import Reply, flat_site, in_turn, page, redirect, robots


def test_the_default_delay_is_a_second_from_robots_txt_on(web, out):
    site = web.site(flat_site(2))

    fluxcrawl("crawl", site.url(), "--out", out)

    assert [hit.path for hit in site.hits][:2] == ["/robots.txt", "/"]
    assert (len(site.guesses), len(site.gaps())) == (1, 4)
    assert min(site.gaps()) >= 1


def test_a_delay_holds_with_several_threads_and_through_redirects(web, out):
    site = web.site(
        {
            **flat_site(5),
            "/p0": redirect("/p1"),
            "/robots.txt": redirect("/real-robots"),
            "/real-robots": robots("User-agent: fluxcrawl\nDisallow: /p4\n"),
        }
    )
    pace = {"fetcher.server.delay": 0.3, "fetcher.threads.per.queue": 5}

    fluxcrawl("crawl", site.url(), "--out", out, *settings(pace))

    assert sorted(site.paths) == ["/", "/p0", "/p1", "/p2", "/p3", "/real-robots"]
    assert min(site.gaps()) >= 0.3


def test_crawl_delay_wins_over_faster_settings(web, out):
    site = web.site({**flat_site(3), "/robots.txt": robots("User-agent: *\nCrawl-delay: 0.5")})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert len(site.paths) == 4
    assert min(site.gaps()) >= 0.5


@pytest.mark.parametrize("per_bucket", [2, 30])
def test_waiting_for_a_host_never_outlives_a_lease(web, out, per_bucket):
    site = web.site(flat_site(29))
    tight = {"topology.message.timeout.secs": 5, "urlfrontier.max.urls.per.bucket": per_bucket}

    fluxcrawl("crawl", site.url(), "--out", out, *settings(tight))

    assert len(fetched(out)) == len(site.paths) == 30
    assert not site.repeats()
    assert min(site.gaps()) >= 1


def test_a_crawl_delay_longer_than_the_time_out_waits_in_the_frontier(web, out):
    site = web.site({**flat_site(2), "/robots.txt": robots("User-agent: *\nCrawl-delay: 3")})

    fluxcrawl("crawl", site.url(), "--out", out, "-c", "topology.message.timeout.secs=2")

    assert len(fetched(out)) == len(site.paths) == 3
    assert min(site.gaps()) >= 3


def test_a_slow_host_holds_up_no_other(web, out, tmp_path):
    slow = web.site({**flat_site(1000), "/robots.txt": robots("User-agent: *\nCrawl-delay: 2")})
    fast = [web.site(flat_site(10)) for _ in range(50)]
    seeds = tmp_path / "seeds.txt"
    first = [slow.url(f"/p{number}") for number in range(1000)]
    seeds.write_text("\n".join([*first, *(site.url() for site in fast)]))
    # Too few slots for the slow host's URLs, were they allowed to fill them.
    small = settings({"topology.max.spout.pending": 100, "fetcher.threads.number": 10})

    with Running("crawl", "--seeds", seeds, "--out", out, *FAST, *small):
        web.wait_until(lambda: len(web.hits) - len(slow.hits) == 50 * 12)

    assert len(slow.paths) < 15
    assert min(slow.gaps(), default=2) >= 2


def test_an_unavailable_robots_txt_postpones_the_host(web, out):
    rules = robots("User-agent: *\nDisallow: /p1")
    site = web.site({**flat_site(2), "/robots.txt": in_turn(Reply(status=500), rules)})
    never = web.site({**flat_site(2), "/robots.txt": Reply(status=500)})
    retries = settings({"fetcher.retry.delays": [0.2, 0.2]})

    fluxcrawl("crawl", site.url(), never.url(), "--out", out, *FAST, *retries)

    assert site.paths == ["/", "/p0"]
    assert never.paths == []
    row = export(out)[never.url()]
    assert (row["status"], row["error"]) == ("FETCH_ERROR", "robots.txt unavailable: HTTP 500")


@pytest.mark.parametrize(
    ("pages", "flags"),
    [
        pytest.param({}, ["-c", "fetcher.server.delay=3"], id="setting"),
        pytest.param({"/robots.txt": robots("User-agent: *\nCrawl-delay: 3")}, FAST, id="robots"),
    ],
)
def test_the_delay_holds_across_a_kill(web, out, pages, flags):
    site = web.site({**pages, "/": page()})
    command = ["crawl", site.url(), "--out", out, *flags]

    with Running(*command) as crawl:
        web.wait_until(lambda: site.paths)
        crawl.signal_group(signal.SIGKILL)
    site.pages["/more"] = page()
    fluxcrawl(*command[:2], site.url("/more"), *command[2:], "-c", "topology.workers=3")

    assert fetched(out) == {site.url(), site.url("/more")}
    assert min(site.gaps()) >= 3


def test_retry_after_holds_across_a_kill(web, out):
    busy = Reply(status=429, headers={"Retry-After": 5})
    site = web.site({"/": in_turn(busy, page())})
    command = ["crawl", site.url(), "--out", out, *FAST]

    with Running(*command) as crawl:
        crawl.wait_for_log("asks for a pause")
        crawl.signal_group(signal.SIGKILL)
    fluxcrawl(*command)

    assert site.paths == ["/", "/"]
    assert site.gaps()[2] >= 5  # Before it are robots.txt, the usual sitemap and the 429.
    assert fetched(out) == {site.url()}
