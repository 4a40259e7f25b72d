"""Records keep their types on every way from a bolt to an export."""

import csv
import enum
import io
import json
import math
import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crawlkit.extraction.record_values import restored, storable
from crawlkit.records import Document
from crawlstore.external.items import page_json, visit_of
from fluxcrawl.service.jobs.results import record_rows
from tests.fluxcrawl.export.conftest import SITE, stored
from topology.runtime.messages import RecordCodec

BERLIN = timezone(timedelta(hours=1))
RECORD = {
    "none": None,
    "flag": True,
    "count": 3,
    "big": -(10**30),
    "whole float": 2.0,
    "nan": float("nan"),
    "inf": float("-inf"),
    "text": "2026-03-01 é",
    "bytes": b"\0\xff",
    "price": Decimal("19.90"),
    "day": date(2026, 3, 1),
    "local": datetime(2026, 3, 1, 14, 30, 0, 7),
    "instant": datetime(2026, 3, 1, 14, 30, tzinfo=BERLIN),
    "opens": time(9, 30),
    "sizes": [Decimal("1.5"), None, 2],
    "nested": {"a": [{"@date": "2026-03-01"}, {"@dict": []}], "b": {1: date(2026, 3, 1)}},
}


def page(path, *records, at=1.0, name="detail"):
    return stored(path, at, records={name: list(map(storable, records))})


def parquet(crawl, *args):
    return pq.read_table(io.BytesIO(crawl.export("--records", *args, "--format", "parquet")))


def test_a_record_comes_back_from_tuples_a_child_process_and_stores():
    codec = RecordCodec([Document])
    document = Document(SITE, records={"detail": [storable(RECORD)]})
    document = pickle.loads(pickle.dumps(codec.unpack(*codec.pack(document))))
    visit = stored("/", records=document.records)
    [record] = visit_of(page_json(visit, visit.content())).content().records["detail"]
    assert repr(restored(record)) == repr(RECORD)


def test_subclasses_tuples_and_half_characters_become_plain_values():
    given = {"a": enum.StrEnum("A", "red").red, "b": (1, (2,)), "c": "x\ud83d", "d": bytearray(1)}
    expected = {"a": "red", "b": [1, [2]], "c": "x\ufffd", "d": b"\0"}
    assert repr(restored(storable(given))) == repr(expected)


def test_what_cannot_be_kept_is_refused_by_its_field():
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match="field 'tags' cannot be kept: it holds a set"):
        storable({"tags": [{"a"}]})
    with pytest.raises(ValueError, match="field 'loop' cannot be kept: it contains itself"):
        storable({"loop": loop})
    with pytest.raises(TypeError, match="name must be a str, and 1 is not"):
        storable({1: 2})


async def test_json_csv_and_the_api_give_each_type_in_its_usual_form(crawl):
    await crawl.store(page("/", RECORD))
    line = crawl.export("--records", "detail")
    assert b'"price":19.90,' in line
    [row] = crawl.rows("--records", "detail")
    assert row == RECORD | {
        "url": f"{SITE}/",
        "nan": "NaN",
        "inf": "-Infinity",
        "bytes": "AP8=",
        "price": 19.9,
        "day": "2026-03-01",
        "local": "2026-03-01T14:30:00.000007",
        "opens": "09:30:00",
        "instant": "2026-03-01T14:30:00+01:00",
        "nested": {"a": RECORD["nested"]["a"], "b": {"1": "2026-03-01"}},
    }
    assert record_rows(crawl.folder, "detail", (f"{SITE}/", 0), 1)[0] == [row]
    [cells] = csv.DictReader(io.StringIO(crawl.export("--records", "--format", "csv").decode()))
    assert (cells["price"], cells["day"], cells["sizes"]) == ("19.90", "2026-03-01", "1.5||2")
    assert (cells["big"], cells["instant"]) == (str(RECORD["big"]), row["instant"])


async def test_parquet_has_a_typed_column_for_each(crawl):
    await crawl.store(page("/", RECORD))
    table = parquet(crawl)
    [row] = table.to_pylist()
    assert math.isnan(row.pop("nan"))
    assert json.loads(row.pop("nested"))["b"] == {"1": "2026-03-01"}
    assert row == {"url": f"{SITE}/"} | {name: RECORD[name] for name in row if name != "url"}
    assert table["price"].type == pa.decimal128(38, 2)
    assert table["instant"].type == pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([1, Decimal("0.125"), Decimal("1E+3")], [1, Decimal("0.125"), 1000]),
        ([1, 0.5], [1.0, 0.5]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([Decimal("0.1"), 0.5], ["0.1", "0.5"]),
        ([10**37, Decimal("0.5")], [str(10**37), "0.5"]),
        ([1, "1", True], ["1", '"1"', "true"]),
        ([[], [1], None], [[], [1], None]),
        (
            [datetime(2026, 3, 1), datetime(2026, 3, 1, tzinfo=UTC)],
            ['"2026-03-01T00:00:00"', '"2026-03-01T00:00:00Z"'],
        ),
    ],
)
async def test_a_field_that_is_mixed_or_comes_late_loses_nothing(crawl, values, cells):
    late = (page(f"/{number}", {"late": value}) for number, value in enumerate(values))
    await crawl.store(page("/", {"early": 1}), *late)
    assert parquet(crawl)["late"].to_pylist() == [None, *cells]


async def test_without_a_name_all_records_are_exported_and_since_compares_types(crawl):
    await crawl.store(
        page("/a", {"price": Decimal(1)}, {"nan": float("nan")}),
        page("/a", {"price": "1"}, {"nan": float("nan")}, at=4e5),
        page("/b", {"name": "b"}, name="listing"),
    )
    assert [row["name"] for row in crawl.rows("--records")] == [None, None, "b"]
    changed = crawl.rows("--records", "--since", "1970-01-03")
    assert [(row["change"], row["price"]) for row in changed] == [("gone", 1), ("new", "1")]
