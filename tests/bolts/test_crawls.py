"""Whole crawls over each kind of frontier, judged by what the web server saw."""

from frontier_client import FrontierUrl
from frontier_client.grpc.remote import RemoteFrontier
from frontier_server.access import FrontierClients, FrontierSettings
from tests.bolts.crawling import QUICK, at, crawl, urls_of
from tests.command import ROOT, export, fetched, fluxcrawl, settings
from tests.frontier_server.servers import our_server
from tests.web import Reply, flat_site, in_turn, maze, page, redirect

STANDARD = ROOT / "configs" / "crawler.flux"
LOOPBACK = {"http.filter.ipaddress.exclude": ""}
DROPPING_BOLT = """
from crawlkit import CrawlUrl
from topology import ManualBolt

class Dropper(ManualBolt):
    outputs = {"default": CrawlUrl}

    def accept(self, item, ticket):
        if not item.url.endswith("/p0"):
            if not item.url.endswith("/p1"):
                ticket.emit(item)
            ticket.ack()
"""


def test_a_crawl_is_complete_and_requests_nothing_twice(web, out, any_frontier):
    sites = [web.site(maze(40, seed)) for seed in range(2)]
    fluxcrawl(*crawl(out, sites, any_frontier | {"topology.workers": 2}))
    assert fetched(out) == urls_of(sites[0]) | urls_of(sites[1])
    assert sites[0].repeats() == sites[1].repeats() == {}


def test_a_crawl_waits_for_a_retry_but_not_for_a_revisit(web, out, any_frontier):
    site = web.site(
        {
            "/": in_turn(Reply(status=500), page("/old", "/gone")),
            "/old": redirect("/new"),
            "/new": Reply('<base href="/base/"><a href="leaf">leaf</a>'),
            "/base/leaf": page(),
        }
    )
    config = {"fetcher.retry.delays": [3], "fetchInterval.default": 1440}
    fluxcrawl(*crawl(out, [site], any_frontier | config))
    assert sorted(site.paths) == ["/", "/", "/base/leaf", "/gone", "/new", "/old"]


async def test_injected_urls_keep_their_own_key_and_crawl(web, out, server):
    site, other = web.site({"/": page("/leaf"), "/leaf": page()}), web.site({"/": page()})
    config = QUICK | LOOPBACK | at(server) | {"crawl.dir": str(out), "fetchInterval.default": -1}
    run = ["run", STANDARD, "--until-idle", *settings(config)]
    async with RemoteFrontier(server.address) as frontier:
        # The Java server would never serve these underscores as they are.
        seed = FrontierUrl(site.url(), "my_key", "my_crawl")
        broken = FrontierUrl("not a url", "_DEFAULT_", "my_crawl")
        await frontier.discover([seed, broken, FrontierUrl(other.url(), other.host, "other")])
        fluxcrawl(*run, "-c", "urlfrontier.crawlid=my_crawl")
        assert (site.paths, other.paths) == (["/", "/leaf"], [])
        fluxcrawl(*run)
        assert (site.paths, other.paths) == (["/", "/leaf"], ["/"])
        assert sorted(await frontier.crawls()) == ["my_crawl", "other"]
        stats = await frontier.stats()
    assert (stats.scheduled, stats.completed) == (0, 4)
    assert export(out)["not a url"]["error"].startswith("malformed URL")


async def test_two_servers_share_the_hosts_of_a_crawl(web, out, tmp_path):
    flux = tmp_path / "two.flux"
    spout = "className: spouts.FrontierSpout"
    flux.write_text(STANDARD.read_text().replace(spout, f"{spout}\n    parallelism: 2"))
    with our_server(tmp_path / "a") as a, our_server(tmp_path / "b") as b:
        config = {"urlfrontier.address": [a.address, b.address], "topology.workers": 2}
        node_for = FrontierClients(FrontierSettings.read(config)).node_for
        hosts = {node_for(host): host for host in (f"127.0.1.{n}" for n in range(1, 20))}
        first, second = (web.site(flat_site(10), host=host) for host in hosts.values())
        # The second server has nothing to do until the first one's last page.
        first.pages["/p9"] = page(second.url())
        fluxcrawl(*crawl(out, [first], config | LOOPBACK, "--scope", "any", "--flux", flux))
        for server in (a, b):
            async with RemoteFrontier(server.address) as frontier:
                assert (await frontier.stats()).completed == 11
    assert fetched(out) == urls_of(first) | urls_of(second)
    assert first.repeats() == second.repeats() == {}


def test_urls_that_a_bolt_drops_or_sits_on_do_not_starve_their_host(web, out, tmp_path):
    (tmp_path / "dropper.py").write_text(DROPPING_BOLT)
    flux = tmp_path / "dropping.flux"
    flux.write_text(STANDARD.read_text().replace("bolts.PartitionerBolt", "dropper.Dropper"))
    site = web.site(flat_site(4))
    config = {"urlfrontier.max.urls.per.bucket": 1, "topology.message.timeout.secs": 3}
    fluxcrawl(*crawl(out, [site], config, "--flux", flux))
    rows = {url.removeprefix(site.url("")): row for url, row in export(out).items()}
    assert {path: row["status"] for path, row in rows.items()} == {
        "/p0": "FETCH_ERROR",
        "/p1": "ERROR",
        **dict.fromkeys(["/", "/p2", "/p3"], "FETCHED"),
    }
    assert "timed out" in rows["/p0"]["error"]
    assert "no status" in rows["/p1"]["error"]
