"""Whole crawls by the real command."""

import gzip

from tests.command import FAST, export, fetched, fluxcrawl, peak_mb, settings
from tests.crawlkit.protocols.http.servers import (
    CHUNKED,
    chunk,
    for_ever,
    response,
    then_hang,
    then_reset,
)
from tests.web import flat_site, page, redirect

QUICK = [*FAST, *settings({"fetcher.retry.delays": [0.1, 0.1]})]
HTML = "Content-Type: text/html"


def test_a_seed_may_redirect_to_www_and_a_dead_name_ends(web, dns, out):
    www = web.site(flat_site(5))
    home = f"http://www.example.test:{www.port}"
    bare = web.site({"/": redirect(f"{home}/")})
    dns.point("example.test", at=bare.host)
    dns.point("www.example.test", at=www.host)
    config = {"http.dns.servers": dns.address, "http.filter.ipaddress.exclude": ""}
    seeds = [f"http://example.test:{bare.port}/", "http://dead.test/"]

    fluxcrawl("crawl", *seeds, "--out", out, *QUICK, *settings(config))

    rows = export(out)
    done = {url for url, row in rows.items() if row["status"] == "FETCHED"}
    assert done == {home + path for path in www.pages}
    assert "unknown host" in rows["http://dead.test/"]["error"]


def test_a_low_open_file_limit_is_reported_and_lived_with(web, out):
    site = web.site(flat_site(3))

    done = fluxcrawl("crawl", site.url(), "--out", out, *FAST, open_files=512)

    assert "open-file limit is 512" in done.stderr
    assert len(fetched(out)) == 4


def test_a_crawl_where_a_third_of_the_urls_misbehave(raw, out):
    member = gzip.compress(b"bomb " * 2_000_000)
    bomb = response(member * 1000, HTML, "Content-Encoding: gzip")
    kinds = {
        "hang": (then_hang(b""), "timed out"),
        "reset": (then_reset(b""), "connection lost"),
        "drip": (for_ever(CHUNKED, chunk(b"x"), 0.2), "time"),
        "endless": (for_ever(CHUNKED, chunk(b"more " * 9999)), "length"),
        "bomb": (bomb, "length"),
    }
    bad = {f"/{kind}{number}": kinds[kind] for kind in kinds for number in range(4)}
    good = {f"/good{number}": response(b"<title>Good</title>", HTML) for number in range(40)}
    answers = {path: answer for path, (answer, _) in bad.items()} | good
    site = raw({**answers, "/": response(page(*answers).body.encode(), HTML)})
    config = {"fetcher.threads.per.queue": 16, "fetcher.thread.timeout": 8, "http.timeout": 3000}

    assert peak_mb("crawl", site.url(), "--out", out, *QUICK, *settings(config)) < 300

    rows = export(out)
    for path in good:
        assert (rows[site.url(path)]["title"], rows[site.url(path)]["truncated"]) == ("Good", None)
    for path, (_, reason) in bad.items():
        row = rows[site.url(path)]
        assert (row["truncated"] or row["error"].split(":")[0]) == reason, path


def test_many_huge_bodies_at_once_share_one_memory_budget(raw, out):
    bomb = response(gzip.compress(b"bomb " * 4_000_000), HTML, "Content-Encoding: gzip")
    answers = {f"/bomb{number}": bomb for number in range(2)}
    answers |= {f"/endless{n}": for_ever(CHUNKED, chunk(b"more " * 9999)) for n in range(2)}
    front = response(page(*answers).body.encode(), HTML)
    sites = [raw({**answers, "/": front}, host=f"127.0.2.{number}") for number in range(1, 11)]

    assert peak_mb("crawl", *(site.url() for site in sites), "--out", out, *QUICK) < 300
    assert len(fetched(out)) == 50
