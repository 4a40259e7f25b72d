"""Copies what a release stored in Redis, MongoDB and Kafka to JSON and back, and asks what it is.

Bytes are written as Latin-1, so that text among them stays legible.
"""

import asyncio
import json
import uuid

from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic

from tests.command import fluxcrawl, settings
from tests.frontier_server.servers import server_on_redis
from tests.releases.asking import at_recorded_address
from tests.service.serving import Service
from tests.topology.kafka.broker import create_topics, records
from tests.web import page

PARTITIONS = 2
SECRET_KEY = "the-secret-key-of-a-release's-sample"
RECIPIENTS = {"service.requests.recipients": "*"}
PAGES = {
    "/": page("/heron", title="Birds", body="Prices in €."),
    "/heron": page(title="Heron", body="It stands still."),
    "/members/": page(title="Members"),
    "/hook": page(),
}


def _text(value):
    return None if value is None else value.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def _redis(server):
    from redis import Redis

    return Redis("127.0.0.1", server.port)


def dump_redis(server, prefix):
    """The commands that make the keys which start with `prefix`."""
    with _redis(server) as client:
        return [_command(client, key) for key in sorted(client.keys(f"{prefix}*"))]


def _command(client, key):
    match client.type(key):
        case b"string":
            words = [b"SET", key, client.get(key)]
        case b"set":
            words = [b"SADD", key, *sorted(client.smembers(key))]
        case b"hash":
            words = [b"HSET", key, *(word for pair in client.hgetall(key).items() for word in pair)]
        case b"zset":
            scored = client.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
            words = [b"ZADD", key, *(word for pair in scored for word in reversed(pair))]
    return [_text(word) for word in words]


def load_redis(server, commands):
    with _redis(server) as client:
        for name, *words in commands:
            client.execute_command(name, *map(_bytes, words))


def dump_topic(broker, topic):
    """The last record of each key, as compaction leaves them."""
    last = {record.key: record for record in records(broker, topic) if record.topic == topic}
    return [
        {
            "partition": record.partition,
            "key": _text(record.key),
            "headers": {name: _text(value) for name, value in record.headers},
            "value": _text(record.value),
        }
        for record in last.values()
    ]


def load_topic(broker, topic, dumped):
    async def send():
        partitions = max(record["partition"] for record in dumped) + 1
        compacted = NewTopic(topic, partitions, 1, topic_configs={"cleanup.policy": "compact"})
        await create_topics(broker, compacted)
        async with AIOKafkaProducer(bootstrap_servers=broker.address) as producer:
            for record in dumped:
                headers = [(name, _bytes(value)) for name, value in record["headers"].items()]
                value, key = _bytes(record["value"]), _bytes(record["key"])
                await producer.send_and_wait(
                    topic, value, key, record["partition"], headers=headers
                )

    asyncio.run(send())


def dump_store(place):
    if place.name == "redis":
        return dump_redis(place.server, place.config["redis.prefix"])
    if place.name == "kafka":
        return dump_topic(place.server, place.own)
    from bson import json_util

    return json.loads(json_util.dumps(place.pages(), json_options=json_util.CANONICAL_JSON_OPTIONS))


def load_store(place, dumped):
    if place.name == "redis":
        load_redis(place.server, dumped)
    elif place.name == "kafka":
        load_topic(place.server, place.own, dumped)
    else:
        from bson import json_util

        with place.client() as client:
            client.fluxcrawl[place.own].insert_many(json_util.loads(json.dumps(dumped)))


def place_on(kind, server):
    """Where a sample's pages are. Redis has the prefix in its keys, so that is always the same."""
    place = kind(server)
    if place.name == "redis":
        place.config["redis.prefix"] = "store:"
    return place


def exported(place):
    """The pages and the records in a store."""

    def rows(*flags):
        text = fluxcrawl("export", "--from", place.name, *flags, *settings(place.config)).stdout
        return sorted(map(json.loads, text.splitlines()), key=lambda row: row["url"])

    return {"pages": rows(), "records": rows("--records", "titles")}


def frontier_on(redis, prefix):
    log = redis.directory.with_name("frontier")
    return server_on_redis(log, redis.address, "-c", f'frontier.redis.prefix="{prefix}"')


def listed(frontier):
    """All URLs of a frontier, and its counts."""

    def lines(*words):
        text = fluxcrawl("frontier", *words, "--address", frontier.address).stdout
        return [json.loads(line) for line in text.splitlines()]

    return {"urls": lines("dump"), "stats": lines("stats", "--json")}


def serving():
    return at_recorded_address(PAGES)


class KafkaService:
    """A service with a name of its own, so that its topics are new."""

    def __init__(self, folder, broker):
        self._folder, self._broker, self._name = folder, broker, f"test-{uuid.uuid4().hex[:8]}"
        self.topics = {kind: f"fluxcrawl.{self._name}.{kind}" for kind in ("jobs", "pages")}

    def node(self, frontier):
        flux = self._folder / "service.flux"
        flux.write_text(f"name: {self._name}\nincludes: [{{resource: true, file: /crawler.flux}}]")
        config = {
            "topology.kafka.brokers": self._broker.address,
            "topology.kafka.partitions": PARTITIONS,
            "topology.message.timeout.secs": 12,  # A killed node's leases end after this.
            "urlfrontier.address": frontier.address,
            **RECIPIENTS,
        }
        env = {"FLUXCRAWL_SECRET_KEY": SECRET_KEY}
        return Service(self._folder / "node", "--flux", flux, config=config, env=env)


def finished_job(api, job):
    return {
        "state": api.job(job)["state"],
        "rows": api.export(job),
        "records": api.items(f"/jobs/{job}/records/titles"),
        "secret": api.call("GET", "/me/callback-secret")["secret"],
    }
