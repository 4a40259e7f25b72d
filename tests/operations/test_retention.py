"""Every reader of a folder says what retention has deleted, and none takes it for damage."""

import asyncio
import contextlib
import random
from datetime import UTC, datetime

from crawlstore.folder import CrawlFolder
from crawlstore.pages import PageWriter, Visit
from tests.command import FAST, export, fluxcrawl, free_port, settings
from tests.fluxcrawl.test_saved_settings import TITLES
from tests.operations.watching import get
from tests.service.serving import Service, eventually
from tests.web import page

GONE = "Retention has deleted the WARC files up to"
SMALL = {"retention.warc.bytes": 20_000}


def heavy_site(web):
    chance, paths = random.Random(1), [f"/{n}" for n in range(12)]
    pages = {path: page(body=chance.randbytes(4000).hex()) for path in paths}
    return web.site(pages | {"/": page(*paths)})


def scraped(address):
    with contextlib.suppress(OSError):  # The workers start after the API.
        return get(address, "/metrics")
    return ""


def archived_bytes(folder):
    return sum(file.stat().st_size for file in folder.glob("**/*.warc.gz"))


def test_readers_of_deleted_archives(web, out):
    site = heavy_site(web)
    slowly = settings({"fetcher.server.delay": 0.12, "topology.workers": 1})
    log = fluxcrawl("crawl", site.url(), "--out", out, *slowly, *settings(SMALL)).stderr
    assert "Retention deleted" in log
    assert 0 < archived_bytes(out) <= 20_000
    assert len(export(out)) == 13
    assert GONE in fluxcrawl("status", out).stdout
    raw = fluxcrawl("export", out, "--raw")
    left = len(raw.stdout.splitlines())
    assert GONE in raw.stderr
    assert f"{13 - left} fetched pages are in no WARC file" in raw.stderr

    web.hits.clear()
    log = fluxcrawl("crawl", "--out", out, *TITLES).stderr
    assert GONE in log
    assert f"{13 - left} stored pages are in no WARC file" in log
    assert not web.hits

    max(out.glob("warc/*.warc.gz"), key=lambda file: file.stat().st_mtime).unlink()
    fluxcrawl("crawl", "--out", out)
    assert 0 < len(set(site.paths) - {"/robots.txt"}) <= left


def test_readers_of_deleted_visits(web, out):
    site = heavy_site(web)
    small = settings({"retention.visits.bytes": 10_000})
    fluxcrawl("crawl", site.url(), "--out", out, *FAST)
    site.pages["/1"] = page(title="New")
    fluxcrawl("frontier", "requeue", out, "--pattern", ".")
    assert "Retention deleted" in fluxcrawl("crawl", "--out", out, *small).stderr
    assert export(out)[site.url("/1")]["title"] == "New"
    story = fluxcrawl("status", out, site.url("/1")).stdout
    assert (story.count("FETCHED"), "Retention has deleted the visits" in story) == (1, True)
    refusal = fluxcrawl("export", out, "--since", "2020-01-01", expect=2).stderr
    earliest = refusal.partition("Give --since ")[2].split()[0]
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(earliest))
    assert not fluxcrawl("export", out, "--since", earliest).stdout


def test_a_service_applies_it_to_its_jobs_and_watches_its_disk(web, tmp_path):
    site, root = heavy_site(web), tmp_path / "service"
    with Service(root) as service:
        job = service.api.create(site.url())
        service.api.wait_for(job)
        eventually(lambda: not list(root.glob("**/*.open")))
    assert archived_bytes(root) > 20_000
    earlier = [Visit(site.url(), job, at, "FETCH_ERROR", 503, "HTTP 503") for at in (1.0, 2.0, 3.0)]
    file = CrawlFolder(root / "jobs" / job).page_files()[0]
    with contextlib.closing(PageWriter(file)) as writer:
        asyncio.run(writer.write(earlier))

    metrics = f"127.0.0.1:{free_port()}"
    config = SMALL | {"retention.visits.days": 1, "metrics.address": metrics}
    with Service(root, config=config) as service:
        service.wait_for_log("Retention deleted 2 visits")
        assert archived_bytes(root) <= 20_000
        assert len(service.api.export(job)) == 13
        story = service.api.call("GET", f"/jobs/{job}/url", params={"url": site.url()})
        assert [visit["status"] for visit in story["history"]] == ["FETCH_ERROR", "FETCHED"]
        assert story["history_deleted_before"]
        eventually(lambda: "fluxcrawl_disk_free_bytes{" in scraped(metrics))
