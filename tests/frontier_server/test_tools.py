"""Marking, requeueing and fetch lists, through the command."""

import shutil

import pytest

from crawlstore.folder import CrawlFolder, CrawlManifest
from fluxcrawl.crawling.saved_settings import SavedSettings
from frontier_client import FrontierUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.command import FAST, Running, export, fetched, fluxcrawl, settings
from tests.frontier_server.servers import our_server
from tests.web import Reply, flat_site, page

QUICK = [*FAST, *settings({"topology.workers": 1})]


def crawl(out, *more):
    return fluxcrawl("crawl", "--out", out, *QUICK, *more).stderr


def tool(*words, expect=0):
    return fluxcrawl("frontier", *words, expect=expect)


def test_a_marked_url_shows_its_reason_and_is_fetched_only_once_requeued(web, out):
    site = web.site(flat_site(2))
    crawl(out, site.url(), "--max-pages", 1)
    tool("mark", out, site.url("/p0"), "error", "--reason", "the owner asked")
    crawl(out, "-c", "crawl.max.pages=null")
    assert site.paths == ["/", "/p1"]
    row = export(out)[site.url("/p0")]
    assert (row["status"], row["error"]) == ("ERROR", "marked by hand: the owner asked")
    assert "the owner asked" in fluxcrawl("status", out, site.url("/p0")).stdout

    assert tool("requeue", out, "--status", "error", "--dry-run").stdout == site.url("/p0") + "\n"
    with SqliteFrontierStore(out / "frontier", read_only=True) as store:
        assert store.stats().scheduled == 0
    assert "Requeued 1 URL." in tool("requeue", out, "--status", "error").stderr
    crawl(out)
    row = export(out)[site.url("/p0")]
    assert (row["status"], row["metadata"]["depth"]) == ("FETCHED", ["1"])


def test_new_intervals_do_not_revive_a_marked_url(web, out):
    site = web.site(flat_site(1))
    crawl(out, site.url())
    tool("mark", out, site.url("/p0"), "fetched")
    crawl(out, *settings({"fetchInterval.default": 60}))
    with SqliteFrontierStore(out / "frontier", read_only=True) as store:
        assert [known.info.url for known in store.scheduled()] == [site.url()]


def test_a_requeued_page_is_fetched_in_full_though_its_validator_still_holds(web, out):
    title = "Old"

    def stubborn(handler):
        if handler.headers["If-None-Match"]:
            return Reply(status=304)
        return Reply(page("/other", title=title).body, headers={"ETag": '"same"'})

    site, daily = web.site({"/": stubborn, "/other": page()}), ["-c", "fetchInterval.default=1440"]
    crawl(out, site.url(), *daily)
    title = "New"
    tool("requeue", out, "--pattern", "/$")
    crawl(out, *daily)
    assert site.paths == ["/", "/other", "/"]
    assert export(out)[site.url()]["title"] == "New"


def test_the_tools_work_on_a_server(web, out, tmp_path):
    site = web.site(flat_site(2) | {"/p1": Reply(status=404)})
    with our_server(tmp_path / "frontier") as server:
        at, config = ["--address", server.address], f"urlfrontier.address={server.address}"
        tool("mark", site.url("/p0"), "fetched", *at)
        crawl(out, site.url(), "-c", config)
        assert site.paths == ["/", "/p1"]
        assert "Requeued 1 URL." in tool("requeue", out, "--status", "error").stderr
        assert "Requeued 1 URL." in tool("requeue", "--pattern", "/p", *at).stderr
        crawl(out, "-c", config)
    assert sorted(site.paths[2:]) == ["/p0", "/p1"]


def test_a_fetch_list_runs_beside_its_crawl_and_nothing_is_fetched_twice(web, out, tmp_path):
    pages = flat_site(3) | {f"/p{n}": page("/", f"/deep{n}") for n in range(3)}
    lent, kept = (web.site(pages | {f"/deep{n}": page() for n in range(3)}) for _ in range(2))
    listed = tmp_path / "list"
    crawl(out, lent.url(), kept.url(), "--max-pages", 2)
    where = ["--where", f"{{prefix: '{lent.url()}'}}", "--status", "discovered"]
    assert "Listed 2 URLs on 1 host" in tool("generate", out, listed, *where, "--top", 2).stderr
    assert tool("generate", out, tmp_path / "another", *where, expect=1)
    inherited = SavedSettings.read(CrawlFolder(listed)).config
    assert inherited["fetcher.server.delay"] == 0
    assert "crawl.max.pages" not in inherited

    with Running("crawl", "--out", listed, *QUICK) as beside:
        assert "1 host is lent to the fetch list" in crawl(out, "--max-pages", 100)
        beside.finish()
    assert (len(lent.paths), len(kept.paths)) == (3, 7)

    assert "2 visited URLs and 2 new links" in tool("merge", out, listed).stderr
    assert "not an unmerged fetch list" in tool("merge", out, listed, expect=2).stderr
    shutil.rmtree(listed)
    crawl(out)
    assert fetched(out) == {site.url(path) for site in (lent, kept) for path in site.pages}
    assert len(lent.paths) == len(kept.paths) == 7
    assert list(out.glob("warc/*-list-*.warc.gz"))


@pytest.fixture
def waiting(out):
    """A crawl folder in which host a has priorities 0 to 2, and host b 3 to 5."""
    with SqliteFrontierStore(out / "frontier") as store:
        store.discover(
            [
                FrontierUrl(f"http://{key}/{n}", key, metadata={"priority": [str(n)]})
                for n, key in enumerate("aaabbb")
            ]
        )
    CrawlFolder(out).write_manifest(CrawlManifest(frontier="frontier"))
    return out


def test_a_list_takes_the_best_within_its_caps(waiting, tmp_path):
    said = tool("generate", waiting, tmp_path / "list", "--top", 3, "--per-host", 2, "--dry-run")
    assert said.stdout.split() == ["http://b/5", "http://b/4", "http://a/2"]
    assert not (tmp_path / "list").exists()


def test_a_list_that_was_never_run_or_was_deleted_gives_everything_back(waiting, tmp_path):
    idle, deleted = tmp_path / "idle", tmp_path / "deleted"
    tool("generate", waiting, idle, "--top", 1)
    assert "Listed 3 URLs on 1 host" in tool("generate", waiting, deleted).stderr
    assert "lent to" in tool("mark", waiting, "http://a/0", "error", expect=2).stderr
    assert str(idle) in fluxcrawl("status", waiting).stdout
    shutil.rmtree(deleted)
    for listed in (idle, deleted):
        tool("merge", waiting, listed)
    for folder, count in ((waiting, 6), (idle, 0)):
        with SqliteFrontierStore(folder / "frontier") as store:
            assert len(store.take(max_queues=0, max_per_queue=0, lease_s=1)) == count


def test_mistakes_and_a_running_crawl_are_refused(waiting):
    assert "say which" in tool("requeue", waiting, expect=2).stderr
    assert "Did you mean" in tool("requeue", waiting, "--where", "{dept: 1}", expect=2).stderr
    assert "exists" in tool("generate", waiting, waiting, expect=2).stderr
    with CrawlFolder(waiting).locked():
        assert "in use" in tool("mark", waiting, "http://a/0", "error", expect=1).stderr
