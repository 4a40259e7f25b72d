"""The sitemap bolt's conduct towards the rest of its worker."""

import asyncio

import pytest

from bolts import SitemapBolt, listing
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Page, Postponed, Status
from tests.crawlkit.discovery.lists import urlset
from topology.testing import RecordingTicket

LONG = Page("http://h/map", urlset(*(f"/{n}" for n in range(12_000))))
SHORT = Page("http://h/short", urlset("/a"))


@pytest.fixture
async def give():
    bolt = SitemapBolt()
    await bolt.open()

    def give(page):
        bolt.accept(page, ticket := RecordingTicket())
        return ticket

    yield give
    await bolt.close()


async def until_parked(ticket):
    async with asyncio.timeout(20):
        while not ticket.parked:
            await asyncio.sleep(0)


async def test_a_long_list_holds_up_no_page_and_waits_for_its_links_to_be_stored(give):
    ticket = give(LONG)
    await asyncio.sleep(0)
    passed = give(page := Page("http://h/", b"<!doctype html><html>"))
    assert passed.acked
    assert passed.emitted[0] is page
    await until_parked(ticket)
    assert [len(output.links) for output in ticket.emitted] == [1000] * 10
    ticket.release()
    await ticket.finished()
    done = ticket.emitted[-1]
    assert (done.status, done.reason, done.detail) == (Status.FETCHED, "sitemap", "12,000 links")


async def test_the_links_of_a_sitemap_that_was_not_expected_come_from_a_marked_page(give):
    await (ticket := give(SHORT)).finished()
    assert ticket.emitted[0].metadata == {"issitemap": ["true"]}


async def test_a_list_whose_tree_fails_makes_way_for_the_next(give):
    failing, following = give(LONG), give(SHORT)
    await until_parked(failing)
    failing.fail("a worker died")
    await following.finished()
    assert following.acked


async def test_lists_that_would_pile_up_are_handed_back(give, monkeypatch):
    monkeypatch.setattr(listing, "MAX_WAITING_BYTES", len(LONG.content))
    give(LONG)
    assert [type(output) for output in give(SHORT).emitted] == [Postponed]


async def test_a_sitemap_that_was_cut_as_an_ordinary_page_is_fetched_once_more(give):
    cut = SHORT.replace(truncated="length", metadata=FrontierLocation("h", "DEFAULT").stamp({}))
    (again,) = give(cut).emitted
    assert isinstance(again, Postponed)
    await (second := give(cut.replace(metadata=again.metadata))).finished()
    assert second.emitted[-1].detail == "1 link, cut short"
