"""A crawl whose frontier is a server, as an operator who follows the manual meets it."""

import json

import pytest

from tests.command import FAST, ROOT, fetched, fluxcrawl, settings
from tests.frontier_server.servers import our_server
from tests.web import page


@pytest.fixture
def server(tmp_path):
    with our_server(tmp_path / "frontier") as server:
        yield server


def inject(server, *lines):
    return fluxcrawl("frontier", "inject", "-", "--address", server.address, input="\n".join(lines))


def worker(server, out):
    config = {"crawl.dir": str(out), "urlfrontier.address": server.address}
    return [
        "run",
        ROOT / "configs/crawler.flux",
        *FAST,
        *settings(config | {"fetchInterval.default": -1}),
    ]


@pytest.mark.parametrize("permission", ["setting", "seed"])
def test_a_refused_seed_is_named_at_once_and_taken_up_when_it_is_allowed(
    web, server, out, permission
):
    site = web.site({"/": page("/next"), "/next": page()})
    assert "http.filter.ipaddress.exclude" in inject(server, site.url()).stderr
    log = fluxcrawl(*worker(server, out), "--until-idle", expect=1).stderr
    assert "warning: Not fetching from 127." in log.partition("Finished after")[0]
    if permission == "seed":
        assert "is still refused" in fluxcrawl(*worker(server, out), "--until-idle").stderr
    assert not web.hits

    allowed = {"setting": ["-c", "http.filter.ipaddress.exclude=''"], "seed": ["--seeds", "-"]}
    last = fluxcrawl(*worker(server, out), "--until-idle", *allowed[permission], input=site.url())
    assert fetched(out) == {site.url(), site.url("/next")}
    assert "still refused" not in last.stderr


def test_status_knows_the_urls_that_only_the_server_has(web, server, out):
    site = web.site({"/": page()})
    fluxcrawl(*worker(server, out), "--until-idle", "--seeds", "-", input=site.url())
    foreign = {"url": "https://b.example/odd", "key": "own-name", "crawlID": "news"}
    done = {"known": {"info": {"url": "https://c.example/done"}}}
    lines = json.dumps({"discovered": {"info": foreign}}), json.dumps(done)
    assert "warning" not in inject(server, "https://a.example/waits", *lines).stderr
    fluxcrawl("frontier", "block", "a.example", 600, "--address", server.address)

    def status(*places, expect=0):
        result = fluxcrawl(
            "status", places[0], "--address", server.address, *places[1:], expect=expect
        )
        return result.stdout + result.stderr

    story = status(out, "https://A.example/waits#top")
    assert "DISCOVERED: Due now, in queue a.example.\n  That queue is blocked until" in story
    assert status("https://a.example/waits") == story
    assert story.count("Due now") == 1
    assert "in queue own-name of crawl news" in status("https://b.example/odd")
    assert "in the folder of the worker that made it" in status(out, "https://c.example/done")
    assert "not part of this crawl" in status(out, "https://a.example/never", expect=1)
    overview = " ".join(status(out).split())
    assert f"In the frontier at {server.address} queued 2 completed 2 in flight 0" in overview

    server.kill()
    unsure = fluxcrawl("status", out, "https://a.example/waits", expect=1).stderr
    assert "--address" in unsure
    assert "not part of this crawl" not in unsure
