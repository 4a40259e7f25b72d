"""Counts the brokers that are up and down. It runs in the supervisor, which outlives an outage."""

import asyncio
import logging
import threading

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from topology.graph import Topology
from topology.kafka.topics import Topics
from topology.metrics import Gauge

log = logging.getLogger(__name__)

ASK_EVERY_S = 5.0
PATIENCE_S = 20.0

BROKERS = Gauge(
    "fluxcrawl_kafka_brokers",
    "Brokers that are up, and those that hold a replica of this topology's topics and are down.",
    "state",
)


async def watch_brokers(topology: Topology) -> None:
    """Run it in a thread of its own, whose every failed attempt aiokafka would otherwise log."""
    thread = threading.get_ident()
    for name in ("aiokafka", "aiokafka.conn"):
        logging.getLogger(name).addFilter(lambda record: record.thread != thread)
    names, known = list(Topics(topology).partitions), set[int]()
    while True:
        admin = AIOKafkaAdminClient(**topology.settings.kafka.client_options())
        up = set[int]()
        try:
            await asyncio.wait_for(admin.start(), PATIENCE_S)
            while True:
                up, known = await asyncio.wait_for(_ask(admin, names), PATIENCE_S)
                _report(up, known)
                await asyncio.sleep(ASK_EVERY_S)
        except (KafkaError, OSError):
            if not up:  # Otherwise the broker that was asked may be the only one that is down.
                _report(up, known)
        finally:
            await admin.close()
        await asyncio.sleep(1 if up else ASK_EVERY_S)


async def _ask(admin: AIOKafkaAdminClient, names: list[str]) -> tuple[set[int], set[int]]:
    """The brokers that are up, and those that hold a replica."""
    up = {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}
    # Asking for a topic by name could have a broker create it.
    topics = (topic for topic in await admin.describe_topics() if topic["topic"] in names)
    return up, {
        node for topic in topics for part in topic["partitions"] for node in part["replicas"]
    }


def _report(up: set[int], known: set[int]) -> None:
    down = sorted(known - up)
    if len(down) > BROKERS.values["down",]:
        log.warning("Kafka brokers that are down: %s.", ", ".join(map(str, down)))
    BROKERS.set(len(up), "up")
    BROKERS.set(len(down), "down")
