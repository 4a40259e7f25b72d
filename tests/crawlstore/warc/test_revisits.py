"""A body that repeats is archived once, and is never out of a reader's reach."""

import math
import os
import random
import shutil
from types import SimpleNamespace

import pytest

from crawlkit.metadata import ETAG
from crawlkit.records import Page
from crawlstore.retention.archives import delete_archives
from crawlstore.retention.settings import Limit
from crawlstore.warc import files
from crawlstore.warc.cdxj import index_line
from crawlstore.warc.members import stored_records
from crawlstore.warc.originals import Originals
from crawlstore.warc.reading import read_pages
from crawlstore.warc.records import capture_of, new_record_id
from crawlstore.warc.settings import ArchiveSettings
from spouts.warc import WarcSpout
from tests.command import FAST, export, fluxcrawl, settings
from tests.crawlstore.warc.archives import orphans_in, records_in
from tests.web import Reply, page

BODY = random.Random(1).randbytes(3000)
URLS = [f"http://a.test/{name}" for name in "abcd"]
TAGGED = Page(URLS[0], BODY, headers=[("ETag", "1")])
NOT_MODIFIED = Page(URLS[0], metadata={ETAG: ["1"]}, http_status=304)


def archive(out, *batches, config={}):  # noqa: B006
    """Write one file of these pages or URLs, and return it."""
    chosen = ArchiveSettings.read({"crawl.dir": str(out), **config})
    before = set(chosen.folder.warc.glob("*"))
    writer = files.WarcWriter(chosen.folder.warc, 1 << 30, index=chosen.index())
    for batch in batches:
        pages = [Page(item, BODY) if isinstance(item, str) else item for item in batch]
        writer.append([capture_of(each, new_record_id()) for each in pages])
    writer.close()
    (new,) = set(chosen.folder.warc.glob("*")) - before
    return new


def kinds(out):
    return sorted(record.kind for record in records_in(out / "warc") if record.url)


def test_a_body_repeats_within_a_batch_a_file_and_a_folder(out):
    paths = [archive(out, URLS[:2], URLS[2:3]), archive(out, URLS[3:])]

    assert kinds(out) == ["response", "revisit", "revisit", "revisit"]
    with Originals(paths) as originals:
        pages = [page for path in paths[::-1] for page in read_pages(path, originals=originals)]
    assert sorted((page.url, page.content) for page in pages) == [(url, BODY) for url in URLS]


@pytest.mark.parametrize("mishap", ["deleted", "damaged"])
def test_no_revisit_refers_to_what_cannot_be_read(out, mishap):
    first = archive(out, URLS[:1])
    data = first.read_bytes()
    first.unlink() if mishap == "deleted" else first.write_bytes(data[:-99] + bytes(9) + data[-90:])

    assert [page.content for page in read_pages(archive(out, URLS[1:2]))] == [BODY]


@pytest.mark.parametrize(
    "config",
    [{"retention.warc.days": 1}, {"crawl.restore.archives": False}, {"warc.deduplicate": False}],
)
def test_a_file_that_may_be_left_alone_has_its_own_originals(out, config):
    archive(out, URLS[:1])

    assert len(list(read_pages(archive(out, URLS[1:], config=config)))) == 3


def test_retention_keeps_an_original_as_long_as_its_revisits(out):
    folder = ArchiveSettings.read({"crawl.dir": str(out)}).folder
    paths = [archive(out, [url]) for url in URLS[:3]]
    for day, path in enumerate(paths, 1):
        os.utime(path, (day, day))

    for day, left in (
        (1.5, ["response", "revisit", "revisit"]),
        (2.5, ["response", "revisit"]),
        (3.5, []),
    ):
        delete_archives([folder], Limit(10, math.inf), now=day + 10)

        assert (kinds(out), orphans_in(folder.warc)) == (left, [])
    assert not any(path.exists() for path in paths)


def test_no_revisit_refers_to_a_body_that_was_cut_short(out):
    archive(out, [Page(URLS[0], BODY, truncated="disconnect")])

    assert [page.content for page in read_pages(archive(out, URLS[1:2]))] == [BODY]


@pytest.mark.parametrize("config", [{"retention.warc.days": 1}, {"warc.deduplicate": False}])
def test_retention_leaves_a_304_its_body(out, config):
    folder = ArchiveSettings.read({"crawl.dir": str(out)}).folder
    paths = [archive(out, [TAGGED], config=config)]
    paths += [archive(out, [NOT_MODIFIED], [NOT_MODIFIED], config=config) for _ in range(2)]
    for path in paths[:2]:
        os.utime(path, (1, 1))

    delete_archives([folder], Limit(10, math.inf), now=20)

    assert (kinds(out), orphans_in(folder.warc)) == (["response", "revisit", "revisit"], [])
    assert BODY in [record.body for record in records_in(folder.warc)]


def test_a_304_without_a_body_hides_no_page_in_a_replay(out):
    path = archive(out, [NOT_MODIFIED, TAGGED, NOT_MODIFIED])

    indexed = [bool(index_line(record, "a")) for record in stored_records(path)]

    assert indexed == [False, False, True, True]


def test_the_spout_finds_an_original_beside_the_file_that_it_reads(out):
    archive(out, URLS[:1])
    spout = WarcSpout(str(archive(out, URLS[1:2])))
    spout.context = SimpleNamespace(folders=[], task=0, tasks=1)

    assert [(item.url, item.content) for item in spout.items()] == [(URLS[1], BODY)]


def with_an_old_original(out):
    """The body that `b` repeats is in the oldest file, under `a`, which has changed since."""
    old, new = archive(out, URLS[:1]), out / "warc" / "crawl-2002.warc.gz"
    chosen = ArchiveSettings.read({"crawl.dir": str(out)})
    writer = files.WarcWriter(chosen.folder.warc, 1 << 30, index=chosen.index())
    pages = Page(URLS[0], random.Random(2).randbytes(9000)), Page(URLS[1], BODY)
    writer.append([capture_of(each, new_record_id()) for each in pages])
    writer.close()
    (set(old.parent.iterdir()) - {old}).pop().rename(new)
    os.utime(old.rename(old.with_name("crawl-2001.warc.gz")), (1, 1))
    os.utime(new, (2, 2))
    delete_archives([chosen.folder], Limit(10, math.inf), now=11.5)
    return chosen.folder, {each.url: each.content for each in pages}


def test_an_original_that_retention_keeps_does_not_pass_for_a_later_capture(out):
    folder, latest = with_an_old_original(out)

    with Originals(paths := sorted(folder.warc.iterdir())) as originals:
        pages = [page for path in paths for page in read_pages(path, originals=originals)]
    assert {page.url: page.content for page in pages} == latest


def test_an_original_that_retention_keeps_does_not_hold_up_the_size_limit(out):
    def size():
        return sum(path.stat().st_size for path in folder.warc.iterdir())

    folder, _ = with_an_old_original(out)
    limit = size() - 1000

    delete_archives([folder], Limit(math.inf, limit), now=12)

    assert size() <= limit


@pytest.mark.parametrize("url", ["ftp://a.test/f", "ftps://a.test/f", "file:///f"])
@pytest.mark.parametrize("status", [200, 404])
def test_records_of_other_schemes_have_digests_that_others_accept(out, url, status):
    sent = Page(url, b"text", http_status=status, headers=[("Content-Type", "text/plain")])
    writer = files.WarcWriter(out, 1)
    writer.append([capture_of(sent, new_record_id())])

    assert records_in(out)[1].url == url
    (read,) = read_pages(next(out.iterdir()))
    assert (read.content, read.http_status, read.headers[0]) == (b"text", status, sent.headers[0])


def test_every_reader_of_a_crawl_gets_the_repeated_pages(web, out, tmp_path):
    same = page(title="Twin", body="The same words. " * 99 + "<h1>Head</h1>")
    site = web.site({"/": page("/a", "/b"), "/a": same, "/b": same, "/robots.txt": Reply("")})
    twins = {site.url("/a"), site.url("/b")}
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "--max-pages", 2)
    fluxcrawl("crawl", "--out", out, "--max-pages", 9)
    archived = {record.url: record.kind for record in records_in(out / "warc")}
    assert {archived[url] for url in twins} == {"response", "revisit"}
    assert archived[site.url("/robots.txt")] == "response"

    shutil.rmtree(out / "pages")
    fluxcrawl("crawl", "--out", out, *settings({"content.markdown": True}))
    fluxcrawl("export", out, "--mirror", tmp_path / "mirror")

    assert not site.repeats()
    rows = export(out)
    assert rows.keys() == {site.url(), *twins}
    assert all("# Head" in rows[url]["markdown"] for url in twins)
    assert [file.read_text() for file in tmp_path.glob("mirror/*/[ab].html")] == [same.body] * 2
    spout = WarcSpout(str(out))
    spout.context = SimpleNamespace(folders=[], task=0, tasks=1)
    assert {item.url for item in spout.items()} == rows.keys()
