"""What the page store keeps of revisits."""

from types import SimpleNamespace

import pytest

from bolts.page_store import PageStoreBolt, PageStoreSettings
from crawlkit.parsing.fingerprints import fingerprint
from crawlkit.records import Document, Status, StatusUpdate
from crawlstore import pages
from crawlstore.duplicates import FILE_NAME, DuplicateIndex
from crawlstore.folder import CrawlFolder, CrawlManifest
from tests.command import fluxcrawl
from topology.testing import RecordingTicket

URL = "http://a.test/"


@pytest.fixture
def store(out):
    """Feeds the bolt as a crawl would, with the metadata of one visit going into the next."""

    async def run(*items, interval=1, forget=(), duplicates="none"):
        bolt, metadata = PageStoreBolt(), {}
        config = {"crawl.dir": str(out), "fetchInterval.default": interval}
        bolt.settings = PageStoreSettings.read(config | {"content.duplicates": duplicates})
        bolt.context = SimpleNamespace(component="store", task=0, config=config, abort=pytest.fail)
        await bolt.open()
        for position, item in enumerate(items):
            bolt.accept(
                item.replace(metadata=metadata | item.metadata), ticket := RecordingTicket()
            )
            if ticket.emitted and position not in forget:
                metadata = ticket.emitted[0].metadata
        await bolt.close()
        return list(pages.visits(bolt.settings.folder.page_files(), None, content=True))

    return run


def page(text="Words", **more):
    return Document(URL, text=text, **more)


@pytest.mark.parametrize(
    ("first", "second", "changed", "stored_again"),
    [
        (page(digest="1"), page(digest="2", metadata={"protocol.etag": ["2"]}), False, False),
        (page(), page(links={URL: "home"}), False, True),
        (page(), page(markdown="Words"), False, True),
        (page("A 12:00", main_text="A"), page("A 12:01", main_text="A"), False, True),
        (page(), page("Others"), True, True),
        (page(), page(title="New"), True, True),
        (page(records={"r": [{"price": 1}]}), page(records={"r": [{"price": 2}]}), True, True),
        (page("", digest="1"), page("", digest="2"), True, True),
        (page("", digest="1"), page("", digest="1"), False, False),
        (page(metadata={"signature": ["1"]}), page(metadata={"signature": ["2"]}), True, True),
        (page(metadata={"signature": ["1"]}), page("Others"), False, True),
    ],
)
async def test_what_counts_as_a_change(store, first, second, changed, stored_again):
    one, two = await store(first, second)

    assert (one.version() != two.version(), two.packed is not None) == (changed, stored_again)


async def test_only_the_last_versions_keep_their_content(store):
    visits = await store(*(page(str(n)) for n in range(20)), page("19"))

    assert [visit.content().text for visit in visits if visit.packed] == [
        "15",
        "16",
        "17",
        "18",
        "19",
    ]
    assert len({visit.version() for visit in visits}) == 20
    assert next(pages.latest(iter(visits))).content().text == "19"


async def test_a_version_that_the_frontier_never_heard_of_does_not_stick(store):
    visits = await store(page("one"), page("two"), page("one"), forget=[1])

    assert visits[-1].is_repeat
    assert next(pages.latest(iter(visits))).content().text == "one"


async def test_a_fetch_with_a_reason_is_a_visit_but_no_page(store):
    reported = [StatusUpdate(URL, {}, Status.FETCHED, reason) for reason in ("", "sitemap")]

    assert [(output.reason, output.is_page) for output in await store(*reported)] == [
        ("sitemap", False)
    ]


async def test_no_signature_is_made_without_revisits(store):
    assert [output.signature for output in await store(page(), interval=-1)] == [""]


async def test_a_long_history_still_shows_its_changes(store, out):
    CrawlFolder(out).path.mkdir()
    CrawlFolder(out).write_manifest(CrawlManifest())
    await store(*[page("old")] * 40, *[page("new")] * 40)

    story = fluxcrawl("status", out, URL).stdout.splitlines()

    results = [line.partition("HTTP 200")[2] for line in story[1:4]]
    assert results == [
        "",
        ", changed",
        ", unchanged",
    ]
    assert story[-2:] == ["  Not listed: 68 of 80 visits.", "  Revisits: 1 changed, 78 unchanged."]


async def test_a_visit_is_dated_by_its_fetch(store):
    assert [visit.time for visit in await store(page(fetched_at=1000.5))] == [1000.5]


@pytest.mark.parametrize("key", ["warc.file.name", "fetch.reused.at"])
async def test_an_old_response_keeps_its_date_but_replaces_what_was_stored_before(store, key):
    async def latest(item):
        (visit,) = pages.latest(iter(await store(item, interval=-1)))
        return visit.content().text, visit.time

    def replayed(text, fetched_at=1000):
        return page(text, fetched_at=fetched_at, metadata={key: ["x"]})

    assert await latest(replayed("First")) == ("First", 1000)
    assert await latest(replayed("Read again")) == ("Read again", 1000.001)
    assert (await latest(replayed("Misdated", 10**11)))[0] == "Misdated"
    assert (await latest(StatusUpdate(URL, {}, Status.ERROR, "HTTP 404")))[0] == ""
    assert (await latest(replayed("Back")))[0] == "Back"


@pytest.mark.parametrize(
    ("status", "kinds"),
    [
        (Status.REDIRECTION, ["", "exact"]),
        (Status.ERROR, ["", "exact"]),
        (Status.FETCH_ERROR, ["exact", "exact"]),
    ],
)
async def test_a_page_that_has_moved_does_not_repeat_its_old_address(store, out, status, kinds):
    index, content = DuplicateIndex(out / FILE_NAME), ("digest", fingerprint("a b c d e f"))
    index.mark(URL, *content)

    await store(StatusUpdate(URL, {}, status, "reason", f"{URL}new"), duplicates="near")

    assert [index.mark(URL + path, *content).kind for path in ("new", "copy")] == kinds
    index.close()
