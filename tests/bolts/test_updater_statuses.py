import time

import pytest

from bolts import StatusUpdaterBolt
from crawlkit import MetadataTransfer
from crawlkit.metadata import FrontierLocation, without_location
from crawlkit.records import Outlinks, Postponed, QueueSignal, Status, StatusUpdate
from crawlkit.revisits.history import RevisitResult
from tests.bolts.recording import handled
from topology import To

PAGE = "http://www.example.com/"
ANSWER = {"fetch.statuscode": ["429"], "protocol.retry-after": ["120"]}


def signals(ticket):
    return [output for output in ticket.emitted if isinstance(output, QueueSignal)]


def deletions(ticket):
    return [output.record.url for output in ticket.emitted if isinstance(output, To)]


async def stored(start, frontier, config, metadata, status=Status.FETCHED, **context):
    updater = await start(StatusUpdaterBolt, config, **context)
    await handled(updater, StatusUpdate(PAGE, metadata, status))
    return frontier.sent("known")[-1].info.metadata


async def inherited(start, frontier, config, metadata, **context):
    updater = await start(StatusUpdaterBolt, config, **context)
    await handled(updater, Outlinks(PAGE, metadata, [f"{PAGE}link"]))
    return frontier.sent("batch")[-1][0].metadata


async def test_the_third_fetch_error_retires_a_url(start, frontier):
    updater, metadata = await start(StatusUpdaterBolt), {}
    for count in ("1", "2"):
        began = time.time()
        ticket = await handled(updater, StatusUpdate(PAGE, metadata, Status.FETCH_ERROR))
        known = frontier.sent("known")[-1]
        metadata = known.info.metadata
        assert (metadata, deletions(ticket)) == ({"fetch.error.count": [count]}, [])
        assert began + 7200 <= known.due <= time.time() + 7200
    ticket = await handled(updater, StatusUpdate(PAGE, metadata, Status.FETCH_ERROR))
    known = frontier.sent("known")[-1]
    assert (ticket.note, known.due, deletions(ticket)) == ("ERROR", None, [PAGE])
    assert known.info.metadata == {"error.cause": ["maxFetchErrors"]}


@pytest.mark.parametrize("status", Status)
async def test_errors_and_redirects_are_announced_for_deletion(start, status):
    ticket = await handled(await start(StatusUpdaterBolt), StatusUpdate(PAGE, {}, status))
    assert deletions(ticket) == [PAGE] * (status in ("ERROR", "REDIRECTION"))


@pytest.mark.parametrize(
    ("reason", "gone"), [("filtered", [PAGE]), (RevisitResult.NOT_MODIFIED, [])]
)
async def test_so_is_content_that_is_no_longer_kept(start, reason, gone):
    update = StatusUpdate(PAGE, {}, Status.FETCHED, reason)
    assert deletions(await handled(await start(StatusUpdaterBolt), update)) == gone


async def test_the_queue_stream_carries_the_answer_without_any_setting(start):
    updater = await start(StatusUpdaterBolt, wired=["queue"])
    metadata = ANSWER | {"depth": ["2"], "parse.title": ["Not persisted"]}
    (signal,) = signals(await handled(updater, StatusUpdate(PAGE, metadata, Status.FETCH_ERROR)))
    assert signal.key == "www.example.com"
    assert without_location(signal.metadata) == ANSWER | {
        "depth": ["2"],
        "fetch.error.count": ["1"],
    }


async def test_links_do_not_cross_the_queue_stream(start):
    updater = await start(StatusUpdaterBolt, wired=["queue"])
    assert (await handled(updater, Outlinks(PAGE, {}, [f"{PAGE}link"]))).emitted == []


@pytest.mark.parametrize("status", [Status.FETCHED, Status.FETCH_ERROR])
async def test_an_answer_is_never_stored_to_go_stale(start, frontier, status):
    metadata = FrontierLocation("key", "news").stamp(
        ANSWER | {"robots.crawl.delay": ["60"], "lang": ["en"]}
    )
    kept = await stored(start, frontier, {"metadata.persist": "*"}, metadata, status)
    assert kept.keys() - {"fetch.error.count"} == {"lang"}


async def test_a_url_goes_back_under_the_key_and_crawl_that_it_came_with(start, frontier):
    config = {"partition.url.mode": "byDomain", "urlfrontier.crawlid": "ours"}
    updater, metadata = (
        await start(StatusUpdaterBolt, config),
        FrontierLocation("odd key", "theirs").stamp({}),
    )
    await handled(updater, Outlinks(PAGE, metadata, [f"{PAGE}link"]))
    await handled(updater, StatusUpdate(PAGE, metadata, Status.FETCHED))
    link, page = frontier.sent("batch")[0][0], frontier.sent("known")[0].info
    assert (page.key, page.crawl_id) == ("odd key", "theirs")
    assert (link.key, link.crawl_id) == ("example.com", "theirs")


@pytest.mark.parametrize(("named", "crawl"), [(None, "DEFAULT"), ("news", "news")])
async def test_a_seed_joins_the_configured_crawl_with_all_its_metadata(
    start, frontier, named, crawl
):
    updater = await start(StatusUpdaterBolt, {"urlfrontier.crawlid": named})
    seed = StatusUpdate("HTTP://WWW.example.com", {"lang": ["en"]}, Status.DISCOVERED)
    await handled(updater, seed)
    ((url,),) = frontier.sent("batch")
    assert (url.url, url.crawl_id, url.metadata) == (PAGE, crawl, {"lang": ["en"]})


async def test_without_a_regulator_a_hand_back_blocks_its_queue_first(start, frontier):
    updater, until = await start(StatusUpdaterBolt), time.time() + 100
    await handled(updater, Postponed(PAGE, {"lang": ["en"]}, until))
    await handled(updater, Postponed(f"{PAGE}2", {}, until - 50))
    assert [kind for kind, _ in frontier.calls] == ["block", "known"] * 2
    assert frontier.sent("block") == [until, until]
    known = frontier.sent("known")[0]
    assert (known.due, known.info.metadata) == (until, {"lang": ["en"]})


async def test_persisted_keys_add_to_the_default_ones(start, frontier):
    wanted = {"issitemap": ["true"], "lang": ["en"], "shop.id": ["7"], "topic": ["a"]}
    config = {"metadata.persist": ["Lang", "shop.*"], "metadata.transfer": "topic"}
    assert await stored(start, frontier, config, wanted | {"shopping": ["no"]}) == wanted


async def test_links_inherit_only_what_is_transferred(start, frontier):
    config = {"metadata.transfer": ["topic", "shop.*"], "metadata.persist": "lang"}
    passed = {"topic": ["a"], "shop.id": ["7"], "max.depth": ["9"]}
    metadata = await inherited(start, frontier, config, passed | {"lang": ["en"], "depth": ["2"]})
    assert metadata == passed | {"depth": ["3"], "url.path": [PAGE]}


async def test_links_never_inherit_a_pages_failures_or_place(start, frontier):
    counts = {
        f"{prefix}.count": ["2"] for prefix in ("fetch.error", "fetch.retry", "processing.failure")
    }
    config = {"metadata.transfer": "*", "metadata.track.path": False, "metadata.track.depth": False}
    assert (
        await inherited(start, frontier, config, FrontierLocation("key", "news").stamp(counts))
        == {}
    )


async def test_the_path_to_a_url_stays_short(start, frontier):
    metadata = await inherited(start, frontier, {}, {"url.path": list(map(str, range(500)))})
    assert metadata["url.path"] == [*map(str, range(481, 500)), PAGE]


class Signed(MetadataTransfer):
    def for_links(self, url, metadata):
        return {"parent": [url]}

    def to_store(self, metadata):
        return {"signed": ["yes"]}


async def test_a_transfer_class_decides_both(start, frontier):
    config = {"metadata.transfer.class": f"{__name__}.Signed"}
    assert await inherited(start, frontier, config, {"depth": ["1"]}) == {"parent": [PAGE]}
    assert await stored(start, frontier, config, {"depth": ["1"]}) == {"signed": ["yes"]}
