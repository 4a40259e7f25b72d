import asyncio
import re
import signal
from contextlib import closing

import pytest

from bolts.search_index import SearchIndexBolt, SearchIndexBoltSettings
from crawlkit.records import CrawlUrl, Document
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.graph.links import LinkDatabase
from crawlstore.processing.blacklist import BlacklistFile
from crawlstore.search.searching import search
from crawlstore.search.shards import locked
from flux.files import resource
from tests.command import FAST, ROOT, Running, fluxcrawl, settings
from tests.crawlstore.search.conftest import at
from tests.gate import Gate
from tests.web import Reply, maze, page, redirect
from topology.components import Context
from topology.testing import RecordingTicket

EXAMPLE = ROOT / "configs/examples/search.flux"
ENGLISH = "The quick brown fox jumps over the lazy dog, and then it runs into the woods."


def with_processors_before_the_store(path):
    """The change to a copy of the standard topology that the manual describes."""
    standard = resource("crawler.flux").read_text()
    wired = standard.replace("from: parser, to: store", "from: processor, to: store")
    path.with_name("copy.flux").write_text(wired)
    path.write_text(EXAMPLE.read_text().replace("/crawler.flux, resource: true", "copy.flux"))
    return path


def test_processors_find_the_same_live_and_later(web, tmp_path, command, rows, monkeypatch):
    manual = (ROOT / "docs/search.md").read_text()
    (tmp_path / "reading.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    own_flux = with_processors_before_the_store(tmp_path / "own.flux")
    monkeypatch.chdir(tmp_path)
    site = web.site(
        {
            "/": page("/old", "/hidden", "/private/a", "/missing", title="Front", body="Welcome"),
            "/old": redirect("/fox"),
            "/fox": page("/fox2", title="Fox", body=ENGLISH),
            "/fox2": page("/fox2", title="Fox", body=ENGLISH),
            "/hidden": Reply("<meta name=robots content=noindex><title>Hidden</title>Shy fox"),
            "/private/a": page("/secret", body="Secret fox"),
            "/secret": page("/secret", body="Secret fox"),
        }
    )
    names = ["links", "blacklist", "language", "duplicates", "reading.ReadingTime"]
    given = settings({"blacklist.filter": {"prefix": "/private/"}, "reading.words.per.minute": 5})
    # With two workers, a copy could overtake its original and be taken for it.
    chain = settings({"processor.chain": names, "topology.workers": 1})
    fluxcrawl("crawl", site.url(), "--out", "live", "--flux", own_flux, *FAST, *given, *chain)
    fluxcrawl("crawl", site.url(), "--out", "later", *FAST, *settings({"topology.workers": 1}))
    command("process", "later", *names, *given)
    command("index", "later")

    def findings(folder):
        pages = {
            row["url"]: [row["language"], row["duplicate_of"]]
            + [row["metadata"].get(key) for key in ("blacklisted", "reading.minutes")]
            for row in rows("export", folder)
        }
        with closing(LinkDatabase(tmp_path / folder / "links.sqlite")) as links:
            inlinks = list(links.inlinks(site.url("/fox"), "DEFAULT"))
        hits = rows("search", folder, f"host:{site.host}", "--json")
        return pages, inlinks, {hit["url"] for hit in hits}

    pages, inlinks, indexed = findings("live")
    assert (pages, inlinks, indexed) == findings("later")
    assert pages[site.url("/fox2")] == ["en", site.url("/fox"), None, ["4"]]
    assert pages[site.url("/secret")][2] == ["copy"]
    assert inlinks == [(site.url("/"), "to /old")]
    assert indexed == {site.url("/"), site.url("/fox")}


def test_a_killed_crawl_ends_with_each_page_indexed_once(web, out, rows):
    site = web.site(maze(60))
    gate = Gate(site)
    few = settings({"search.shards": 2, "topology.workers": 2})
    crawl = "crawl", site.url(), "--out", out, "--flux", EXAMPLE, *FAST, *few
    with Running(*crawl) as running:
        gate.advance(25)
        running.signal_group(signal.SIGKILL)
    gate.open()
    fluxcrawl(*crawl)
    hits = rows("search", out, "words", "--json", "--limit", 500)
    assert sorted(hit["url"] for hit in hits) == sorted(map(site.url, site.pages))
    assert len(list(out.glob("index/shards-*/*"))) == 2


def indexer_of(stored):
    bolt = SearchIndexBolt()
    bolt.settings = SearchIndexBoltSettings(storage=FolderSettings(directory=str(stored.path)))
    return bolt


async def test_the_indexer_acks_what_can_be_searched(stored):
    bolt = indexer_of(stored)
    await bolt.open()

    async def after(*items):
        tickets = [RecordingTicket() for _ in items]
        for item, ticket in zip(items, tickets, strict=True):
            bolt.accept(item, ticket)
            assert not ticket.acked
        bolt.flush()
        for ticket in tickets:
            await ticket.finished()
            assert ticket.acked
        return [hit.url for hit in search(stored.folder, "apple").hits]

    original, copy = (Document(at(name), text="apple pie") for name in "ab")
    assert await after(original, original, copy) == [at("a")]
    assert await after(CrawlUrl(at("a"))) == [at("b")]
    assert await after(copy) == [at("b")]
    with closing(BlacklistFile(stored.folder.blacklist)) as blacklist:
        blacklist.add([at("a")], None)
    assert await after(original) == []
    await bolt.close()


async def test_only_a_restarted_indexer_waits_for_another_writer(stored, caplog):
    first, restarted = indexer_of(stored), indexer_of(stored)
    restarted.context = Context(restarted=True)
    with locked(stored.folder):
        with pytest.raises(StoreError, match="being written"):
            await first.open()
        opening = asyncio.create_task(restarted.open())
        await asyncio.sleep(0)
        assert "Waiting for another writer" in caplog.text
    await opening
    await restarted.close()


def test_a_bad_topology_is_refused(command, tmp_path):
    def refusal(values, file=EXAMPLE):
        return command("check", file, *settings(values), expect=2).err

    assert "there is no processor 'linsk'" in refusal({"processor.chain": "linsk"})
    assert "is not a URL" in refusal({"blacklist.urls": "nowhere"})
    assert "lacks `blacklist`" in refusal({"blacklist.urls": at("a"), "processor.chain": "links"})
    assert "there is no scorer" in refusal({"search.scorers": "htlm"})
    doubled = EXAMPLE.read_text().replace("SearchIndexBolt", "SearchIndexBolt, parallelism: 2")
    (file := tmp_path / "two.flux").write_text(doubled)
    assert "an index has one writer" in refusal({}, file)
