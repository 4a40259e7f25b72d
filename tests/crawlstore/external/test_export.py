import gzip
import json

import pytest

from crawlkit.extraction.record_values import restored, storable
from crawlkit.records import ExtractionNotes
from crawlstore.external.reading import read_visits
from fluxcrawl.export.records import each_record
from fluxcrawl.export.truncation import TruncationReport
from tests.command import FAST, export, fluxcrawl, settings
from tests.crawlstore.external.driving import document, driving, flux_for, url
from tests.crawlstore.external.servers import S3, Mongo, Redis, aside, on, service
from tests.fluxcrawl.export.test_typed_records import RECORD
from tests.web import maze


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


@on(Mongo)
def test_a_store_exports_what_the_folder_does(place, web, out, tmp_path):
    site = web.site(maze(60))
    fluxcrawl("crawl", site.url(), "--out", out, "--flux", flux_for(tmp_path, place), *FAST)
    source = ["--from", "MongoDB", *settings(place.config)]
    stored = {row["url"]: row for row in rows(fluxcrawl("export", *source).stdout)}
    folder = export(out)
    assert stored == folder
    links = [
        fluxcrawl("export", *folder, "--links").stdout.splitlines() for folder in (source, [out])
    ]
    assert sorted(links[0]) == sorted(links[1]) != []


@on(Mongo, Redis)
async def test_records_come_back_with_their_types_and_carried_fields(place):
    link = ExtractionNotes(links=[("list", 0, url("old"))])
    detail = document(
        "new",
        records={"detail": [storable(RECORD)]},
        metadata={"redirect.chain": [url("old")]},
        extraction=ExtractionNotes(carried_from={"detail": ["list"]}),
    )
    async with driving(place) as driver:
        await driver.write(detail, document("", records={"list": [{"n": 1}]}, extraction=link))
    found = each_record(lambda: read_visits(place.name, place.config), "detail", TruncationReport())
    [(_, record)] = await aside(list, found)
    assert repr(restored(record)) == repr({"n": 1} | RECORD)


@on(S3)
async def test_records_go_from_a_store_to_a_bucket(place, tmp_path):
    with service("redis", tmp_path / "redis") as server:
        redis = Redis(server)
        async with driving(place), driving(redis) as driver:
            await driver.write(*(document(n, records={"r": [{"n": n}]}) for n in range(120)))
        conf = tmp_path / "stores.yaml"
        conf.write_text(json.dumps(redis.config | place.config | {"s3.bucket": "other"}))
        command = ["export", "--from", "redis", "--conf", conf, "--records"]
        key = f"{place.own}/r.jsonl.gz"
        run = await aside(fluxcrawl, *command, "r", "-o", f"s3://crawl/{key}")
        assert not run.stderr
        fluxcrawl(*command, "R", "-o", f"s3://crawl/{key}", expect=2)
        said = fluxcrawl(*command, "r", "-o", f"s3://absent/{key}", expect=1).stderr
    assert "s3: bucket absent: " in said
    found = rows(gzip.decompress(place.files()[key]))
    assert sorted(found, key=lambda row: row["n"]) == [{"url": url(n), "n": n} for n in range(120)]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "name a crawl folder"),
        ([".", "--from", "redis"], "not both"),
        (["--from", "mongo"], "Did you mean 'mongodb'?"),
        (["--from", "redis"], "redis.url must be"),
        (["--from", "redis", "--raw"], "need the crawl folder"),
        (["--from", "redis", "-o", "s3://bucket"], "name the bucket and the file"),
    ],
)
def test_mistakes_are_explained(command, words, said):
    assert said in command("export", *words, expect=2).err
