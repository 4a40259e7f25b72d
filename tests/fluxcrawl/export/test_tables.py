import base64
import time
from datetime import datetime

import pytest

from crawlkit.records import Page
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from fluxcrawl.export.dates import parse_date
from tests.fluxcrawl.export.conftest import SITE, failed, moved, stored


def cells(rows, *names):
    return [tuple(str(row[name]).removeprefix(SITE) for name in names) for row in rows]


def linking(path, *targets, **more):
    return stored(path, links={SITE + target: f"to {target}" for target in targets}, **more)


def repeat(path, time, reason="not modified"):
    return Visit(SITE + path, "DEFAULT", time, "FETCHED", 304, reason)


async def test_a_page_row_has_what_the_crawl_made_and_an_error_only_for_failures(crawl):
    made = {"markdown": "# A", "language": "en", "json_ld": [{"@type": "Thing"}]}
    made |= {"microdata": [{"name": "A"}], "open_graph": {"og:title": ["A"]}, "date": "2024-03-05"}
    filtered = Visit(f"{SITE}/big", "DEFAULT", 1, "FETCHED", 200, "filtered", "size")
    await crawl.store(stored("/", headings=[(1, "A")], **made), filtered, failed("/x"))

    page, big, missing = crawl.rows()

    assert page.items() >= {**made, "headings": [{"level": 1, "text": "A"}]}.items()
    assert (big["note"], big["error"], big["text"]) == ("filtered: size", None, None)
    assert (missing["note"], missing["error"]) == (None, "HTTP 404")


async def test_after_a_304_every_export_has_the_last_whole_visit(crawl):
    busy = failed("/", 503, 3, "FETCH_ERROR")
    whole = linking("/", "/a", time=2, title="New", records={"r": [{"n": 1}]})
    await crawl.store(stored("/", title="Old"), whole, busy, repeat("/", 4))

    assert cells(crawl.rows(), "title", "visited_at") == [("New", "1970-01-01T00:00:04Z")]
    assert cells(crawl.rows("--links"), "source", "target", "anchor") == [("/", "/a", "to /a")]
    assert cells(crawl.rows("--records", "r"), "n") == [("1",)]


async def test_one_crawl_can_be_chosen(crawl):
    await crawl.store(stored("/", title="One"), stored("/", crawl_id="two", title="Two"))

    assert cells(crawl.rows("--crawl-id", "two"), "title") == [("Two",)]


async def test_broken_links_name_their_pages_and_follow_redirects(crawl):
    await crawl.store(
        linking("/", "/404", "/hop1", "/fine", "/private", "/busy", "/loop", "/unvisited"),
        linking("/b", "/404", "/soup", "/down"),
        linking("/c", "/404", crawl_id="other"),
        failed("/404"),
        failed("/down", None, status="FETCH_ERROR", reason="unknown host"),
        failed("/seed", 410),
        failed("/end", 500),
        failed("/private", None, reason="denied by robots.txt"),
        failed("/busy", 429, status="FETCH_ERROR"),
        failed("/soup", 200, reason="too complex to parse"),
        *(moved("/hop1", "/hop2"), moved("/hop2", "/end"), moved("/fine", "/b")),
        *(moved("/loop", "/pool"), moved("/pool", "/loop")),
    )

    rows = crawl.rows("--broken-links")

    assert cells(rows, "url", "error", "source") == [
        ("/404", "HTTP 404", "/"),
        ("/404", "HTTP 404", "/b"),
        ("/down", "unknown host", "/b"),
        ("/hop1", "HTTP 500", "/"),
        ("/loop", "redirect loop", "/"),
        ("/seed", "HTTP 410", "None"),
    ]
    assert cells(rows, "redirects_to", "anchor")[3] == ("/end", "to /hop1")


async def test_raw_content_is_each_fetched_urls_newest_whole_response(crawl):
    await crawl.store(stored("/"), stored("/gone"), failed("/gone", time=2))
    await crawl.store(Visit(f"{SITE}/spam", "DEFAULT", 1, "FETCHED", 200, "filtered"))
    crawl.archive(Page(f"{SITE}/spam", b"spam"))
    crawl.archive(Page(f"{SITE}/", b"\xff\0new", fetched_at=20), Page(f"{SITE}/gone", b"was"))
    crawl.archive(Page(f"{SITE}/", b"old", fetched_at=10), Page(f"{SITE}/", http_status=304))

    (row,) = crawl.rows("--raw")

    assert (row["url"], base64.b64decode(row["content"])) == (f"{SITE}/", b"\xff\0new")


async def test_what_is_new_changed_or_gone(crawl):
    later = 100_000
    paths = "/same", "/304", "/changed", "/gone", "/moved", "/flaky", "/undone", "/denied"
    await crawl.store(
        *(stored(path, text="old") for path in paths),
        stored("/same", later, text=" old ", digest="other bytes"),
        repeat("/304", later),
        *(stored("/changed", later, text="new"), repeat("/changed", later + 60)),
        *(failed("/gone", time=later), moved("/moved", "/new", later), stored("/new", later)),
        failed("/flaky", 503, later, "FETCH_ERROR"),
        failed("/denied", None, later, reason="denied by robots.txt"),
        *(stored("/undone", later, text="new"), stored("/undone", later + 1, text="old")),
        *(failed("/back"), stored("/back", later), failed("/never", time=later)),
    )

    rows = crawl.rows("--since", "1970-01-02 00:00 UTC")

    assert cells(rows, "url", "change") == [
        ("/back", "new"),
        ("/changed", "changed"),
        ("/gone", "gone"),
        ("/moved", "gone"),
        ("/new", "new"),
    ]
    assert cells(rows, "text", "noticed_at")[1] == ("new", "1970-01-02T03:46:40Z")


NOW = datetime.fromisoformat("2026-03-20T12:00+01:00").timestamp()


@pytest.fixture
def an_hour_east(monkeypatch):
    monkeypatch.setenv("TZ", "EAST-1")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("03-13T00:00", "2026-03-13|2026/3/13|20260313|13/03/2026|3/13/2026|13.3.2026"),
        ("03-13T00:00", " 13 March 2026|Mar 13th, 2026|13-MAR-2026|Friday, 13 Mar 2026"),
        ("03-03T00:00", "03/03/2026|3 mar 2026"),
        ("03-13T14:30", "2026-03-13 14:30|2026-03-13T13:30:00Z|13 March 2026 at 2:30 PM"),
        ("03-13T14:30", "2026-03-13T08:30:00.000-05:00|Fri, 13 Mar 2026 13:30:00 GMT"),
        ("03-13T14:30", "Fri Mar 13 13:30:00 UTC 2026|Fri Mar 13 08:30:00 2026 -0500"),
        ("03-19T00:00", "Yesterday|36h|1.5 days ago|yesterday 12:00am"),
        ("03-13T12:00", "7d|1 week|10080min"),
    ],
)
def test_dates_as_people_type_them(an_hour_east, meant, spellings):
    moment = datetime.fromisoformat(f"2026-{meant}+01:00").timestamp()
    assert {
        spelling: parse_date(spelling, NOW) for spelling in spellings.split("|")
    } == dict.fromkeys(spellings.split("|"), moment)


@pytest.mark.parametrize(
    ("why", "spellings"),
    [
        ("ambiguous", "1/2/2026|01.02.2026|3m"),
        ("future", "2027-01-01"),
        ("cannot read", "|7|1/2/26|2026-02-30|March|2026-03-01 25:00|999999999w|0001-01-01"),
    ],
)
def test_doubtful_dates_are_refused(why, spellings):
    for text in spellings.split("|"):
        with pytest.raises(UsageError, match=why):
            parse_date(text, NOW)
