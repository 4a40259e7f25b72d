import re
from pathlib import Path

import pytest
from warcio.archiveiterator import ArchiveIterator

import flux
from bolts import WarcBolt
from crawlkit.records import Page
from crawlstore.warc.policies import FileNameFormat, RotationPolicy, SizeUnit, SyncPolicy, TimeUnit
from crawlstore.warc.reading import read_pages
from crawlstore.warc.records import response_record
from flux.loading.classes import load_class
from tests.command import fluxcrawl
from tests.web import page
from topology.testing import RecordingTicket

URL = "http://example.com/"
SIZE_POLICY = "org.apache.storm.hdfs.bolt.rotation.FileSizeRotationPolicy"


def records(path):
    """As an independent reader sees them. It raises for a wrong digest."""
    with path.open("rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            yield record.rec_headers, record.http_headers, record.content_stream().read()


async def bolt_in(folder, rotation):
    bolt, names = WarcBolt(), FileNameFormat()
    names.with_path(f"file://{folder}")
    bolt.with_file_name_format(names)
    bolt.with_rotation_policy(rotation)
    bolt.with_sync_policy(SyncPolicy(1))
    await bolt.open()
    return bolt


async def archive(bolt, content):
    bolt.accept(Page(URL, content), ticket := RecordingTicket())
    assert not ticket.acked
    await ticket.finished()


def test_not_modified_is_a_revisit_record(tmp_path):
    path = tmp_path / "a.warc.gz"
    unchanged = Page(URL, b"", {"protocol.etag": ['"1"']}, 304, [("ETag", '"1"')])
    path.write_bytes(response_record(Page(URL, b"text")) + response_record(unchanged))

    _, (fields, http, _) = records(path)

    assert (fields["WARC-Type"], fields["WARC-Refers-To-Target-URI"]) == ("revisit", URL)
    assert fields["WARC-Profile"].endswith("/1.1/revisit/server-not-modified")
    assert (http, fields["Content-Length"]) == (None, "0")
    assert [stored.content for stored in read_pages(path)] == [b"text"]


async def test_rotation_by_size_never_replaces_the_files_of_an_earlier_run(tmp_path):
    for run in b"ab":
        bolt = await bolt_in(tmp_path, RotationPolicy(0.001, SizeUnit.KB))
        for number in b"12":
            await archive(bolt, bytes([run, number]))
        await bolt.close()
    contents = [
        [stored.content for stored in read_pages(file)] for file in tmp_path.glob("*.warc.gz")
    ]
    assert sorted(contents) == [[b"a1"], [b"a2"], [b"b1"], [b"b2"]]


async def test_an_old_file_is_closed_without_another_page(tmp_path, monkeypatch):
    policy = RotationPolicy(1, SizeUnit.GB)
    policy.set_time_rotation_interval(1, TimeUnit.HOURS)
    bolt = await bolt_in(tmp_path, policy)
    await archive(bolt, b"text")
    assert bolt.tick_s
    assert not list(tmp_path.glob("*.warc.gz"))

    monkeypatch.setattr(bolt._writer, "_created", bolt._writer._created - 3600)
    bolt.tick()
    await bolt._batcher.close()

    assert [file.suffix for file in tmp_path.iterdir()] == [".gz"]
    await bolt.close()


def test_the_bolt_as_stormcrawler_configures_it(web, sketch):
    site = web.site({"/?q=1": page()})
    sketch.add("spouts", "spout", "sc.spout.MemorySpout", [site.url("/?q=1") + "\tTopic=tea"])
    config = {"warc.metadata.keys": ["Topic"], "http.custom.headers": ["X-Token=hush"]}
    sketch.fetching("bolts.DummyStatusBolt", warc={"fs.file.impl": "Raw"}, **config)
    names = [("withPath", "archive"), ("withPrefix", "teas")]
    sketch.add("components", "names", "sc.warc.WARCFileNameFormat", calls=names)
    sketch.add("components", "size", SIZE_POLICY, 50.0, "MB")
    sketch.add("components", "about", "java.util.LinkedHashMap", calls=[("put", "operator", "us")])
    calls = [
        ("withFileNameFormat", {"ref": "names"}),
        ("withRotationPolicy", {"ref": "size"}),
        ("withHeader", {"ref": "about"}),
        ("withRequestRecords",),
        ("withConfigKey", "warc"),
        ("withFsUrl", "file:///"),
    ]
    sketch.add("bolts", "warc", "sc.warc.WARCHdfsBolt", calls=calls)
    sketch.wire("fetcher", "warc")

    fluxcrawl("run", sketch.save(), "--until-idle")

    (file,) = Path("archive").iterdir()
    assert re.fullmatch(r"teas-\d{14}-00000\.warc\.gz", file.name)
    info, request, response, metadata = records(file)
    assert b"operator: us\r\n" in info[2]
    assert metadata[2] == b"Topic: tea\r\n"
    assert {record[0]["WARC-Concurrent-To"] for record in (request, metadata)} == {
        response[0]["WARC-Record-ID"]
    }
    assert request[1].statusline == "/?q=1 HTTP/1.1"
    assert dict(request[1].headers).items() <= site.hits[-1].headers.items()
    assert request[1]["User-Agent"]
    assert not request[1]["X-Token"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("withFsUrl", "hdfs://localhost:9000"), "hdfs:// is not supported"),
        (("withRotationPolicy", "50MB"), "must be a RotationPolicy"),
    ],
)
def test_what_cannot_be_done_is_refused(sketch, call, message):
    sketch.add("spouts", "spout", "sc.spout.MemorySpout")
    sketch.add("bolts", "warc", "sc.warc.WARCHdfsBolt", calls=[call])
    assert message in sketch.errors()


def test_every_class_of_stormcrawler_has_its_counterpart():
    for short in flux.stormcrawler.COUNTERPARTS:
        assert load_class(f"org.apache.stormcrawler.{short}")
