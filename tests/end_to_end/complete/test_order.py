"""The result does not depend on the order in which responses and seeds arrive."""

import pkgutil
import random
import subprocess
from collections import deque

import pytest

from bolts.link_follower import FollowerSettings, LinkFollower
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.records import Outlinks
from frontier_client import FrontierUrl, KnownUrl
from spouts.admission import Admission
from tests.command import FAST, Running, export, fluxcrawl, settings
from tests.web import page


def test_a_shorter_path_that_turns_up_late_extends_the_branch_without_a_refetch(web, out):
    def slow(_handler):
        web.wait_until(lambda: "/x" in site.paths)
        # The page that it shortens the way to must be stored already.
        while site.url("/x") not in {u for u, row in export(out).items() if row["http_status"]}:
            pass
        return page("/x")

    site = web.site({"/": page("/slow", "/a"), "/slow": slow, "/a": page("/b"), "/b": page("/x")})
    site.pages |= {"/x": page("/y"), "/y": page("/z"), "/z": page()}

    fluxcrawl("crawl", site.url(), "--out", out, "--depth", 3, *FAST, "-c", "http.timeout=50000")

    depths = {url: row["metadata"]["depth"] for url, row in export(out).items()}
    assert (depths[site.url("/x")], depths[site.url("/y")]) == (["2"], ["3"])
    assert "/z" not in site.paths
    assert not site.repeats()


def test_a_seed_that_a_link_has_reached_gets_its_own_depth_and_metadata(web, out):
    site = web.site({"/": page("/late"), "/late": page("/child"), "/child": page()})
    options = ["--depth", 1, *FAST, *settings({"metadata.transfer": ["topic", "owner"]})]
    with Running("crawl", "-", "--out", out, *options, stdin=subprocess.PIPE) as run:
        print(site.url(), "owner=ann", sep="\t", file=run.process.stdin, flush=True)
        web.wait_until(lambda: "/late" in site.paths)
        print(site.url("/late"), "topic=birds", "note=own", sep="\t", file=run.process.stdin)
        run.process.stdin.close()
        run.finish()

    rows = {url: row["metadata"] for url, row in export(out).items()}
    shown = [
        {key: rows[site.url(path)].get(key) for key in ("depth", "topic", "note", "owner")}
        for path in ("/late", "/child")
    ]
    assert shown == [
        {"depth": ["0"], "topic": ["birds"], "note": ["own"], "owner": None},
        {"depth": ["1"], "topic": ["birds"], "note": None, "owner": None},
    ]
    assert not site.repeats()


@pytest.mark.parametrize("seed", range(12))
async def test_any_order_of_responses_gives_the_pages_of_a_breadth_first_search(tmp_path, seed):
    chance, limit = random.Random(seed), 4
    urls = [f"http://a.test/{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(80)]
    graph = {url: chance.sample(urls, 2) for url in urls}
    config = {"crawl.dir": str(tmp_path), "urlfrontier.embedded.path": str(tmp_path / "frontier")}
    read = FollowerSettings.read(config | {"crawl.max.depth": limit})

    async with LinkFollower(read, [], pkgutil.resolve_name) as follower:
        frontier, fetched, in_flight = follower.frontiers[0], [], []
        admission = Admission(frontier, read.links, read.folder.folder, [])
        seeds = [FrontierUrl(url, "a.test", metadata={"depth": ["0"]}) for url in urls[:3]]
        while seeds or in_flight:
            if seeds and (not in_flight or chance.random() < 0.1):
                await follower.follow([seeds.pop()], seeds=True)
            else:  # Mostly the newest, which is the worst order.
                url = in_flight.pop(-1 if chance.random() < 0.7 else 0)
                fetched.append(url.url)
                links, entry = follower.judge(
                    Outlinks(url.url, url.metadata, graph[url.url]), "DEFAULT"
                )
                await follower.follow(links)
                if await follower.log.append([entry]):
                    await follower.extend()
                await frontier.update([KnownUrl(url, None)])
            taken = await frontier.take(max_queues=0, max_per_queue=0, lease_s=600)
            in_flight += await admission.admit(taken)
        admission.close()

    depths, queue = dict.fromkeys(urls[:3], 0), deque(urls[:3])
    while queue:
        source = queue.popleft()
        for link in graph[source] if depths[source] < limit else ():
            if link not in depths:
                depths[link] = depths[source] + 1
                queue.append(link)
    assert sorted(fetched) == sorted(depths)


@pytest.mark.parametrize("scope", ["host", "prefix"])
def test_a_host_and_its_www_are_one_site(scope):
    policy = LinkPolicy(LinkSettings.read({"crawl.scope": scope}), [], pkgutil.resolve_name)
    links = ["http://shop.test/a", "http://www.shop.test/b", "http://blog.shop.test/"]
    for source in ("http://www.shop.test/", "http://shop.test/"):
        verdicts = policy.decide(Outlinks(source, {"depth": ["0"]}, links))
        assert [verdict.dropped_by for verdict in verdicts] == ["", "", "scope"]


def test_the_wider_of_two_prefixes_counts_whichever_seed_answers_first(web, out):
    def slow(_handler):
        web.wait_until(lambda: "/docs/api/x" in site.paths)
        return page("/docs/api/x")

    site = web.site({"/docs/": slow, "/docs/api/": page("x"), "/docs/api/x": page("/docs/guide")})
    seeds = site.url("/docs/"), site.url("/docs/api/")

    fluxcrawl("crawl", *seeds, "--out", out, "--scope", "prefix", *FAST)

    assert sorted(site.paths) == ["/docs/", "/docs/api/", "/docs/api/x", "/docs/guide"]
