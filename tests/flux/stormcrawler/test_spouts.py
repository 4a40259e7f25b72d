import gzip
from pathlib import Path

import pytest

from crawlkit.records import Page, Status
from crawlstore.warc.records import response_record
from spouts import FileSpout, MemorySpout, WarcSpout, finite
from tests.command import FAST, ROOT, export, fluxcrawl, settings
from tests.web import Reply, flat_site, page, redirect, robots
from topology import Context, Failure

A, B, C = (f"http://example.com/{name}" for name in "abc")
REEXTRACT = ROOT / "configs/examples/reextract.flux"


async def polled(spout):
    return [message.output for message in await spout.poll(10)]


async def opened(spout, **context):
    spout.context = Context(**context)
    await spout.open()
    return spout


@pytest.mark.parametrize(
    ("args", "discovered"),
    [
        (["in", "*.{txt,gz}"], False),
        (["in", "*.{txt,gz}", True], True),
        (["in/1.txt", "in/2.gz"], False),
        (["True", "in/1.txt", "in/2.gz"], True),
        ([True, ["in/1.txt", "in/2.gz"]], True),
    ],
)
async def test_a_file_spout_takes_each_form_of_arguments(tmp_path, caplog, args, discovered):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.txt").write_text(f"# Ours\r\n{A}\tTag=x\r\n\r\nnonsense\r\n", "utf-16")
    (tmp_path / "in/2.gz").write_bytes(gzip.compress(B.encode()))
    (tmp_path / "in/3.bak").write_text(C)

    seeds = await polled(await opened(FileSpout(*args), folders=[tmp_path]))

    assert [(seed.url, seed.metadata) for seed in seeds] == [(A, {"tag": ["x"]}), (B, {})]
    assert {hasattr(seed, "status") for seed in seeds} == {discovered}
    assert "1.txt:4: skipped" in caplog.text


async def test_tasks_share_out_the_seeds(tmp_path):
    (tmp_path / "seeds").write_text(f"{A}\n{B}\n{C}")
    spouts = [
        await opened(FileSpout(str(tmp_path / "seeds")), task=task, tasks=2) for task in (0, 1)
    ]
    assert [[message.url for message in await polled(spout)] for spout in spouts] == [[A, C], [B]]


async def test_only_a_seeds_own_faults_end_its_replays(monkeypatch):
    monkeypatch.setattr(finite, "REPLAY_AFTER_S", 0)
    spout = await opened(MemorySpout(A))
    (seed,) = await polled(spout)
    for own_fault in [False] * 5 + [True] * 2:
        spout.fail(A, Failure("broke", own_fault))
        assert await polled(spout) == [seed]
    spout.fail(A, Failure("broke", own_fault=True))
    (report,) = await polled(spout)
    assert (report.status, report.detail) == (Status.ERROR, "broke")
    assert not await spout.exhausted()
    spout.ack(A, "")
    assert await spout.exhausted()


async def test_a_later_capture_waits_for_the_earlier_one(tmp_path):
    captures = Page(A, b"old"), Page(A, b"new")
    (tmp_path / "a.warc.gz").write_bytes(b"".join(map(response_record, captures)))
    (tmp_path / "all.paths").write_text("a.warc.gz\n")
    spout = await opened(WarcSpout(str(tmp_path), "*.{paths,txt}"))

    assert [message.content for message in await polled(spout)] == [b"old"]
    assert await polled(spout) == []
    spout.ack(A, "")
    assert [message.content for message in await polled(spout)] == [b"new"]


@pytest.mark.parametrize(
    ("spout", "args", "message"),
    [
        ("spout.FileSpout", ["missing.txt"], "there is no 'missing.txt'"),
        ("spout.FileSpout", [".", "*.csv"], "matches '*.csv'"),
        ("spout.FileSpout", [], "seed files, or a folder and a pattern"),
        ("spout.MemorySpout", ["example.com"], "write https://example.com"),
        ("spout.MemorySpout", [True, [A]], "stream 'status', which leads nowhere"),
        ("warc.WARCSpout", [], "nothing to read"),
        ("warc.WARCSpout", ["t.flux"], "neither a WARC file nor a list"),
        ("warc.WARCSpout", ["remote.paths"], "remote.paths:1: hdfs:// is not supported"),
        ("warc.WARCSpout", ["crawl/warc"], "Set crawl.dir to another folder"),
    ],
)
def test_bad_input_is_refused_at_the_start(sketch, spout, args, message):
    Path("remote.paths").write_text("hdfs://cluster.invalid/a.warc.gz")
    Path("crawl/warc").mkdir(parents=True)
    Path("crawl/warc/a.warc.gz").write_bytes(response_record(Page(A)))
    sketch.add("spouts", "spout", f"sc.{spout}", *args)
    assert message in sketch.errors()


def test_seeds_that_are_handed_back_are_fetched_without_a_frontier(web, sketch):
    site = web.site({f"/{n}": page("/more") for n in range(5)})
    Path("seeds.txt").write_text("\n".join(map(site.url, site.pages)))
    sketch.add("spouts", "spout", "sc.spout.FileSpout", ".", "seeds.txt")
    slow = {"fetcher.server.delay": 0.2, "fetcher.timeout.queue": 0.3}
    sketch.fetching("sc.persistence.StdOutStatusUpdater", **slow)

    printed = fluxcrawl("run", sketch.save(), "--until-idle").stdout

    assert sorted(site.paths) == list(site.pages)
    assert min(site.gaps()) >= 0.2
    statuses = sorted(line.split("\t")[:2] for line in printed.splitlines() if line[0] != "\t")
    fetched = [[site.url(path), "FETCHED"] for path in site.pages]
    assert statuses == [*fetched, [site.url("/more"), "DISCOVERED"]]


def test_a_memory_updater_feeds_the_memory_spout_and_a_second_run_resumes(web, sketch):
    site = web.site(flat_site(4))
    sketch.add("spouts", "spout", "sc.spout.MemorySpout", [site.url()])
    sketch.fetching("sc.persistence.MemoryStatusUpdater")

    for _ in range(2):
        fluxcrawl("run", sketch.save(), "--until-idle", "-c", "crawl.dir=here")
        assert sorted(site.paths) == list(site.pages)
    assert Path("here/frontier").is_dir()


def test_an_old_crawl_is_read_again_without_a_request(web, tmp_path):
    site = web.site({**flat_site(3), "/p0": page("/gone", "/moved"), "/moved": redirect("/p1")})
    site.pages["/robots.txt"] = robots(f"Sitemap: {site.url('/map.xml')}")
    site.pages["/map.xml"] = Reply(f"<urlset><url><loc>{site.url('/p2')}</loc></url></urlset>")
    old, new = tmp_path / "old", tmp_path / "new"
    fluxcrawl("crawl", site.url(), "--out", old, *FAST)
    requests = len(web.hits)

    given = {"warc.input": str(old), "crawl.dir": str(new), "topology.workers": 2}
    fluxcrawl("run", REEXTRACT, "--until-idle", *settings(given))

    def outline(folder):
        fields = "status", "http_status", "title", "text", "error"
        return {url: [row[field] for field in fields] for url, row in export(folder).items()}

    assert len(web.hits) == requests
    assert (rows := outline(new)) == outline(old)
    assert len(rows) == 7
