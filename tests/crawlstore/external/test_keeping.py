"""A store that cannot keep pages stops the crawl, and nothing is acked."""

import pytest
from aiokafka.admin import NewTopic

from crawlstore.database import StoreError
from crawlstore.external.reading import read_visits
from tests.command import FAST, export, fetched, fluxcrawl
from tests.crawlstore.external.driving import document, driving, flux_for, url
from tests.crawlstore.external.servers import (
    Cassandra,
    HBase,
    Kafka,
    Mongo,
    OpenSearch,
    Redis,
    aside,
    http,
    on,
)
from tests.crawlstore.external.test_refusals import complaint
from tests.topology.kafka.broker import create_topics
from tests.web import flat_site


async def stopped_by(driver, *pages):
    tickets = driver.offer(*pages)
    with pytest.raises(StoreError) as raised:
        await driver.acked(tickets)
    assert not any(ticket.acked for ticket in tickets)
    return str(raised.value)


@on(Redis)
async def test_a_redis_that_evicts_is_refused_at_the_start_and_later(place):
    with place.client() as client:
        try:
            client.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
            async with driving(place) as driver:
                await driver.write(document("a"))
                client.config_set("maxmemory-policy", "allkeys-lru")
                assert "allkeys-lru" in await stopped_by(driver, document("b"))
            assert "Set that to noeviction" in await complaint(place, {})
        finally:
            client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


@on(Redis)
async def test_an_export_notices_a_page_that_redis_has_evicted(place):
    async with driving(place) as driver:
        await driver.write(document("a"), document("b"))
    with place.client() as client:
        client.delete(f"{place.own}:page:DEFAULT {url('b')}")
    with pytest.raises(StoreError, match=f"lost pages, such as DEFAULT {url('b')}"):
        await aside(lambda: list(read_visits("redis", place.config)))


@on(Mongo)
def test_a_collection_that_refuses_every_page_leaves_them_due(place, web, out, tmp_path):
    site = web.site(flat_site(2))
    crawl = ["crawl", site.url(), "--out", out, "--flux", flux_for(tmp_path, place), *FAST]
    with place.client() as client:
        client.fluxcrawl.create_collection(place.own, validator={"owner": {"$exists": True}})
        assert "mongodb: it refuses every page" in fluxcrawl(*crawl, expect=1).stderr
        client.fluxcrawl.command("collMod", place.own, validator={})

    fluxcrawl(*crawl)

    assert {page["url"] for page in place.pages()} == fetched(out) == set(export(out))
    assert len(place.pages()) == 3


@on(Mongo)
async def test_a_bad_page_that_comes_alone_is_blamed_and_the_probe_leaves_nothing(place, caplog):
    with place.client() as client:
        client.fluxcrawl.create_collection(place.own, validator={"title": {"$ne": "Invalid"}})
    async with driving(place) as driver:
        await driver.write(document("a", "Invalid"))
    assert place.pages() == []
    assert f"mongodb will not take {url('a')}" in caplog.text


@on(Mongo)
async def test_a_capped_collection_is_refused(place):
    with place.client() as client:
        client.fluxcrawl.create_collection(place.own, capped=True, size=4096)
    assert "is capped" in await complaint(place, {})


@on(Kafka)
@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "retention.ms=604800000"),
        ({"cleanup.policy": "compact,delete"}, "retention.ms"),
        ({"retention.ms": "-1", "retention.bytes": "5000"}, "retention.bytes=5000"),
    ],
)
async def test_a_topic_that_drops_old_records_is_refused(place, config, cause):
    await create_topics(place.server, NewTopic(place.own, 1, 1, topic_configs=config))
    assert cause in await complaint(place, {})


@on(Kafka)
async def test_a_topic_that_is_too_small_for_ordinary_pages_stops_the_crawl(place):
    config = {"retention.ms": "-1", "max.message.bytes": "5000"}
    await create_topics(place.server, NewTopic(place.own, 1, 1, topic_configs=config))
    async with driving(place) as driver:
        assert "max.message.bytes" in await stopped_by(driver, document("a", text="x" * 6000))


@on(Kafka)
@pytest.mark.parametrize("codec", ["snappy", "lz4", "zstd"])
async def test_a_topic_that_the_broker_compresses_can_be_read(place, codec):
    config = {"cleanup.policy": "compact", "compression.type": codec}
    await create_topics(place.server, NewTopic(place.own, 1, 1, topic_configs=config))
    async with driving(place) as driver:
        await driver.write(document("a"))
    visits = await aside(lambda: list(read_visits("kafka", place.config)))
    assert [visit.url for visit in visits] == [url("a")]


@on(OpenSearch)
@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ({"settings": {"default_pipeline": "absent"}}, "pipeline with id [absent]"),
        ({"mappings": {"dynamic": "strict"}}, "strict_dynamic_mapping_exception"),
        ({"settings": {"mapping.total_fields.limit": 1}}, "Limit of total fields"),
        ({"mappings": {"properties": {"url": {"type": "integer"}}}}, "refuses every page"),
    ],
)
async def test_an_index_that_answers_400_to_every_page_stops_the_crawl(place, index, cause):
    http(place.index, "PUT", index)
    async with driving(place) as driver:
        assert cause in await stopped_by(driver, document("a"), document("b"))


@on(Cassandra)
async def test_a_cassandra_table_with_a_time_to_live_is_refused(place):
    async with driving(place):
        change = f"ALTER TABLE fluxcrawl.{place.own} WITH default_time_to_live = 60"
        await aside(place.execute, change)
    assert "default_time_to_live" in await complaint(place, {})


@on(HBase)
async def test_an_hbase_table_with_a_time_to_live_is_refused(place):
    for _ in range(2):  # The second start finds the table that the first has made.
        async with driving(place):
            pass
    schema = {"name": place.own, "ColumnSchema": [{"name": "page", "TTL": "60"}]}
    http(f"http://{place.server.address}/{place.own}/schema", "PUT", schema)
    assert "TTL" in await complaint(place, {})
