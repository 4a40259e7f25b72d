"""`fluxcrawl.open`, and the libraries that take its tables."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import fluxcrawl
from fluxcrawl.cli import main
from fluxcrawl.errors import CommandError, UsageError
from frontier_client import FrontierUrl
from frontier_server import EmbeddedFrontier
from tests.fluxcrawl.export.conftest import SITE, failed, stored
from tests.fluxcrawl.export.test_typed_records import RECORD, page

KETTLE = {"name": "Kettle", "price": Decimal("19.90"), "since": date(2026, 3, 1)}


@pytest.fixture
async def shop(crawl):
    await crawl.store(
        stored("/", title="Shop", text="Steel kettles", links={f"{SITE}/a": "Kettle"}),
        page("/a", KETTLE),
        page("/b", {"name": "Pot", "price": 5}, at=4e5),
        failed("/c"),
    )
    return fluxcrawl.open(str(crawl.folder.path))


async def test_records_are_what_was_yielded_and_come_as_they_are_stored(crawl):
    records = fluxcrawl.open(crawl.folder.path).records()
    assert list(records) == [] and records.to_arrow().num_rows == 0
    await crawl.store(page("/a", RECORD), page("/b", {"url": "own"}, name="listing"))
    assert repr(list(records)) == repr([RECORD, {"url": "own"}])


def test_a_record_can_name_its_page(shop):
    records = shop.records("detail", url="page")
    assert next(iter(records)) == {"page": f"{SITE}/a"} | KETTLE
    assert records.to_arrow().column_names == ["page", *KETTLE]
    for read in list, lambda rows: rows.to_arrow():
        with pytest.raises(UsageError, match="have a field 'name'"):
            read(shop.records(url="name"))
        with pytest.raises(UsageError, match="Did you mean 'detail'"):
            read(shop.records("details"))


def test_pages_links_and_changes_have_the_columns_of_export(shop, crawl):
    first, *_ = rows = list(shop.pages())
    assert (first.title, first["url"]) == ("Shop", f"{SITE}/")
    assert first.visited_at == datetime.fromtimestamp(1, UTC)
    assert [row | {"visited_at": 0} for row in rows] == [
        row | {"visited_at": 0} for row in crawl.rows()
    ]
    with pytest.raises(AttributeError, match="no column 'titel'"):
        _ = first.titel
    assert list(shop.links()) == crawl.rows("--links")
    ago = datetime.now(UTC) - datetime(1970, 1, 3, tzinfo=UTC)
    for since in "1970-01-03", date(1970, 1, 3), datetime(1970, 1, 3), ago:
        assert [(row.change, row.url) for row in shop.changes(since)] == [("new", f"{SITE}/b")]
    assert list(shop.changes(timedelta(days=1))) == []


def test_status_and_search(shop, crawl):
    crawl.folder.records_marker.touch()
    status = shop.status()
    assert (status.urls, status.failures) == ({"FETCHED": 3, "ERROR": 1}, {"HTTP 404": 1})
    assert status.records == {"detail": 2}
    with pytest.raises(UsageError, match="no index yet"):
        shop.search("steel")
    assert main(["index", str(shop.path)]) == 0
    assert [(hit.url, hit.title) for hit in shop.search("steel")] == [(f"{SITE}/", "Shop")]


async def test_pandas_polars_and_duckdb_take_the_tables(shop, crawl):
    import duckdb
    import pandas as pd
    import polars as pl

    records, pages = shop.records(), shop.pages()  # noqa: F841 - DuckDB finds it by its name.
    assert pl.DataFrame(records).schema == {
        "name": pl.String,
        "price": pl.Decimal(38, 2),
        "since": pl.Date,
    }
    assert pd.DataFrame(records)["price"].sum() == Decimal("24.90")
    assert pd.DataFrame.from_arrow(records)["since"][0] == KETTLE["since"]
    assert duckdb.sql("SELECT sum(price) FROM records").fetchall() == [(Decimal("24.90"),)]
    # DuckDB reads on threads of its own, and a crawl has its frontier open meanwhile.
    manifest = crawl.folder.read_manifest()
    manifest.frontier = "frontier"
    crawl.folder.write_manifest(manifest)
    frontier = EmbeddedFrontier(crawl.folder.default_frontier)
    try:
        await frontier.discover([FrontierUrl(f"{SITE}/{n}", "a.test") for n in range(12_000)])
        query = "SELECT count(*) FROM pages WHERE status = 'DISCOVERED'"
        assert duckdb.sql(query).fetchall() == [(12_000,)]
    finally:
        await frontier.close()


def test_a_wrong_or_damaged_folder_raises_a_public_error(shop, crawl, tmp_path):
    with pytest.raises(UsageError, match="is not a crawl folder"):
        fluxcrawl.open(tmp_path / "nothing")
    [file] = crawl.folder.page_files()
    file.write_bytes(b"broken" * 1000)
    with pytest.raises(CommandError, match="is damaged"):
        list(shop.pages())
