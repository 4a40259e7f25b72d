"""Wrong set-ups stop the run, and items that a store refuses do not."""

import asyncio
import hashlib
from base64 import b64encode
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import RawTestServer
from aiohttp.web import Response

from crawlstore.database import StoreError
from crawlstore.external.reading import read_visits
from tests.command import fluxcrawl, free_port, settings
from tests.crawlstore.external.driving import document, driving, flux_for, url
from tests.crawlstore.external.servers import (
    KINDS,
    S3,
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

SECRET = "hunter2-Zq"


async def complaint(place, changes):
    with pytest.raises(StoreError) as raised:
        async with driving(place, changes):
            pass
    return str(raised.value)


@on(*KINDS)
async def test_a_store_that_is_not_there_stops_the_start(place):
    ours, closed = str(place.server.port), str(free_port())
    moved = {key: str(value).replace(ours, closed) for key, value in place.config.items()}
    said = await complaint(place, moved | {"stores.connect.secs": 0})
    assert said.startswith(f"cannot reach {place.name}: ")
    assert said.endswith(f"Start it, or check the {place.name}.* settings.")


@on(Redis, Mongo, S3)
def test_a_wrong_password_stops_the_run_and_is_not_shown(place, web, out, tmp_path):
    site, key = web.site(), "s3.secret.key" if place.name == "s3" else f"{place.name}.url"
    value = SECRET if place.name == "s3" else f"{place.name}://me:{SECRET}@{place.server.address}"
    flux, flags = flux_for(tmp_path, place), [*settings({key: value}), "--log-level", "debug"]
    run = fluxcrawl("crawl", site.url(), "--out", out, "--flux", flux, *flags, expect=1)
    cause = {"redis": "invalid username-password", "mongodb": "Authentication failed"}
    assert f"cannot use {place.name}: " in run.stderr
    assert cause.get(place.name, "SignatureDoesNotMatch") in run.stderr
    assert not site.hits
    checked = fluxcrawl("check", flux, *flags)
    assert SECRET not in run.stderr + checked.stdout + checked.stderr
    assert not any(
        SECRET.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file()
    )


@on(Redis, Mongo)
async def test_a_password_that_breaks_its_url_is_not_shown(place):
    broken = f"{place.name}://127.0.0.1:{SECRET}/x@{place.server.address}"
    said = await complaint(place, {f"{place.name}.url": broken})
    assert "Percent-encode" in said
    assert SECRET not in said


@on(S3)
async def test_a_missing_bucket_is_named(place):
    async with driving(place):  # Until the server is up, every bucket is out of reach.
        said = await complaint(place, {"s3.bucket": "absent"})
    assert "cannot use s3: bucket absent: The specified bucket does not exist" in said


@on(Cassandra)
async def test_a_missing_keyspace_is_named(place):
    assert "there is no keyspace absent" in await complaint(place, {"cassandra.keyspace": "absent"})


@on(Cassandra)
async def test_a_dropped_table_is_not_taken_for_a_bad_item(place):
    async with driving(place) as driver:
        await aside(place.execute, f"DROP TABLE fluxcrawl.{place.own}")
        with pytest.raises(StoreError, match="cannot write to cassandra"):
            await driver.write(document("a"))


@on(Cassandra)
async def test_a_key_that_cassandra_refuses_blocks_nothing(place, caplog):
    async with driving(place) as driver:
        await driver.write(document("a"), document("x" * 70_000), document("z"))
    assert place.titles() == [(url("a"), "Title"), (url("z"), "Title")]
    assert "cassandra will not take " in caplog.text


async def test_a_refused_login_to_a_search_server_stops_the_start():
    """The OpenSearch that the other tests use has no security plugin."""
    logins = []

    async def refuse(request):
        logins.append(request.headers["Authorization"])
        return Response(status=401)

    async with RawTestServer(refuse, host="127.0.0.1") as server:
        place = OpenSearch(SimpleNamespace(address=f"127.0.0.1:{server.port}"))
        said = await complaint(place, {"opensearch.user": "me", "opensearch.password": SECRET})
    assert said.startswith("cannot use opensearch: HTTP 401")
    assert logins == [f"Basic {b64encode(f'me:{SECRET}'.encode()).decode()}"]


@on(Mongo, Kafka, Cassandra, HBase)
def test_reading_what_was_never_written_creates_nothing(place):
    for _ in range(2):
        with pytest.raises(StoreError, match=place.own):
            list(read_visits(place.name, place.config))


@on(Redis)
async def test_a_full_redis_is_waited_for(place, caplog):
    with place.client() as client:
        async with driving(place) as driver:
            client.config_set("maxmemory", 1)
            try:
                [ticket] = driver.offer(document("a"))
                async with asyncio.timeout(30):
                    while "Waiting for redis" not in caplog.text:
                        await asyncio.sleep(0.02)
                assert not ticket.acked
            finally:
                client.config_set("maxmemory", 0)
            await driver.acked([ticket])
    assert place.titles() == [(url("a"), "Title")]


@on(Redis)
async def test_a_redis_that_does_not_sync_is_warned_of(place, caplog):
    async with driving(place):
        assert not caplog.text
    with place.client() as client:
        client.config_set("appendfsync", "everysec")
        async with driving(place):
            client.config_set("appendfsync", "always")
    assert "--appendfsync always" in caplog.text


@on(Redis)
def test_a_later_format_and_a_foreign_item_are_refused(place):
    with place.client() as client:
        client.zadd(f"{place.own}:pages", {"key": 0})
        for value, cause in (('{"format": 2}', "Upgrade fluxcrawl"), ("[1", "did not write")):
            client.hset(f"{place.own}:page:key", "json", value)
            with pytest.raises(StoreError, match=cause):
                list(read_visits("redis", place.config))


@on(Mongo)
async def test_documents_that_mongodb_refuses_block_nothing(place, caplog):
    with place.client() as client:
        client.fluxcrawl.create_collection(place.own, validator={"title": {"$ne": "Invalid"}})
    deep = {}
    for _ in range(250):
        deep = {"in": deep}
    records = {"large": {"n": 2**63}, "nul": {"a\0": 1}, "deep": deep}
    bad = [document(name, records={"r": [record]}) for name, record in records.items()]
    bad.append(document("invalid", "Invalid"))
    async with driving(place) as driver:
        await driver.write(document("a"), *bad, document("z"))
    assert place.titles() == [(url("a"), "Title"), (url("z"), "Title")]
    assert all(f"mongodb will not take {page.url}: " in caplog.text for page in bad)


@on(Kafka)
async def test_the_topic_is_compacted_and_its_own_limit_blocks_nothing(place, caplog):
    from aiokafka.admin import AIOKafkaAdminClient
    from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

    admin = AIOKafkaAdminClient(bootstrap_servers=place.server.address)
    async with driving(place) as driver:
        await driver.write(document("a"))
        await admin.start()
        topic = ConfigResource(ConfigResourceType.TOPIC, place.own)

        async def config():
            [reply] = await admin.describe_configs([topic])
            return {entry[0]: entry[1] for entry in reply.resources[0][-1]}

        assert (await config())["cleanup.policy"] == "compact"
        limit = {"max.message.bytes": "1100000"}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, place.own, limit)])
        async with asyncio.timeout(30):
            while not limit.items() <= (await config()).items():
                await asyncio.sleep(0.05)
        await admin.close()
        await driver.write(document("b"), document("huge", text="x" * 1_200_000), document("c"))
    assert await aside(place.titles) == [(url(name), "Title") for name in "abc"]
    assert f"kafka will not take {url('huge')}: " in caplog.text


@on(OpenSearch)
async def test_a_bad_mapping_blocks_nothing(place, caplog):
    http(place.index, "PUT", {"mappings": {"properties": {"title": {"type": "integer"}}}})
    async with driving(place) as driver:
        await driver.write(document("a", "1"), document("b", "words"), document("c", "3"))
    assert place.titles() == [(url("a"), "1"), (url("c"), "3")]
    assert f"opensearch will not take {url('b')}: mapper_parsing_exception" in caplog.text


@on(OpenSearch)
async def test_an_index_of_a_later_format_is_refused(place):
    http(place.index, "PUT", {"mappings": {"_meta": {"fluxcrawl_format": 2}}})
    assert "Upgrade fluxcrawl" in await complaint(place, {})


@on(OpenSearch)
async def test_a_closed_index_is_not_taken_for_a_bad_item(place):
    async with driving(place) as driver:
        http(f"{place.index}/_close", "POST")
        with pytest.raises(StoreError, match="index_closed"):
            await driver.write(document("a"))


@on(OpenSearch)
async def test_the_indexer_keys_shape_the_document_and_noindex_removes_it(place):
    keys = {"indexer.text.fieldname": "words", "indexer.md.mapping": ["parse.title=title", "k"]}
    async with driving(place, keys) as driver:
        await driver.write(document("b", "2024-01-01"))
        await driver.write(document("a", text="Text", metadata={"k": ["1", "2"]}))
        await driver.write(document("b", age_s=-1, metadata={"robots.noindex": ["true"]}))
    expected = {"url": url("a"), "title": "Title", "words": "Text", "k": ["1", "2"]}
    assert place.pages() == [expected | {"_id": hashlib.sha256(url("a").encode()).hexdigest()}]
