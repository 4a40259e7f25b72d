"""What each release stored in Redis, MongoDB and Kafka still opens, whole."""

import asyncio
import json
from pathlib import Path

import pytest

from frontier_client import KnownUrl, RemoteFrontier
from tests.crawlstore.external.servers import Kafka, Mongo, Redis, service
from tests.releases import servers
from tests.releases.asking import AUTHORIZATION, SITE, narrowed
from tests.service.crawl_requests.receivers import Post
from tests.service.serving import eventually

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("*/cluster.json"))
pytestmark = [
    pytest.mark.parametrize("release", SAMPLES, ids=lambda folder: folder.name),
]


def read(release, name):
    return json.loads((release / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture
def redis(tmp_path):
    with service("redis", tmp_path / "redis") as server:
        yield server


@pytest.fixture
def mongodb(tmp_path):
    with service("mongodb", tmp_path / "mongodb") as server:
        yield server


async def visit_all(address):
    """The URLs that a frontier hands out, until it has no more."""
    visited = []
    async with RemoteFrontier(address) as frontier:
        while urls := await frontier.take(max_queues=10, max_per_queue=1, lease_s=60):
            visited += sorted(url.url.removeprefix("https://") for url in urls)
            await frontier.update([KnownUrl(url, due=None) for url in urls])
    return visited


def test_a_frontier_in_redis_has_its_urls_and_keeps_its_rules(release, redis):
    sample = read(release, "frontier")
    servers.load_redis(redis, sample["redis"])

    with servers.frontier_on(redis, "frontier:") as frontier:
        found, visited = servers.listed(frontier), asyncio.run(visit_all(frontier.address))

    assert len(found["urls"]) == 9
    assert narrowed(found, sample["answers"]) == sample["answers"]
    # The others are done, not yet due, blocked, delayed or over their queue's limit.
    assert visited == ["delayed.example/1", "open.example/urgent", "open.example/"]


@pytest.mark.parametrize(
    ("kind", "server"), [(Redis, "redis"), (Mongo, "mongodb"), (Kafka, "broker")]
)
def test_a_store_exports_what_it_did(release, kind, server, request):
    place = servers.place_on(kind, request.getfixturevalue(server))
    sample = read(release, f"store-{place.name}")
    servers.load_store(place, sample["stored"])

    found = servers.exported(place)

    assert [record["title"] for record in found["records"]] == ["Birds", "Heron"]
    assert narrowed(found, sample["answers"]) == sample["answers"]


def test_a_killed_service_on_kafka_goes_on(release, redis, broker, tmp_path):
    sample, cluster = read(release, "cluster"), servers.KafkaService(tmp_path, broker)
    client, answers = sample["client"], sample["answers"]
    servers.load_redis(redis, sample["redis"])
    for kind, topic in cluster.topics.items():
        servers.load_topic(broker, topic, sample["topics"][kind])

    with (
        servers.serving() as site,
        servers.frontier_on(redis, "cluster:") as frontier,
        cluster.node(frontier) as node,
    ):
        api = node.client(client["key"])
        api.wait_for(client["running"])
        hook = eventually(lambda: [hit for hit in site.hits if hit.path == "/hook"])[0]
        assert narrowed(servers.finished_job(api, client["finished"]), answers) == answers
        assert api.export(client["running"])[f"{SITE}/members/"]["title"] == "Members"

    assert set(site.paths) == {"/members/", "/hook"}
    assert AUTHORIZATION in [hit.headers.get("Authorization") for hit in site.hits]
    callback = Post(hook.path, hook.headers, hook.body, hook.time)
    assert callback.json()["data"]["id"] == client["request"]
    assert callback.is_signed_with(answers["secret"])
