"""A compacted Kafka topic of pages as JSON, for other programs."""

import asyncio
import contextlib
import logging
import re
import sqlite3
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from crawlstore.database import StoreError
from crawlstore.external.interface import (
    REQUEST_S,
    ExternalStore,
    OutageError,
    StoreSettings,
    must_be,
)
from crawlstore.external.items import StoreItem, visit_of
from crawlstore.pages import Visit
from topology.kafka.settings import KafkaSettings
from topology.settings import Problem, group, setting, split_words

_LARGEST_RECORD = 16 << 20
_USUAL_LIMIT = 1_000_000  # A broker's default is just above.
_KEEP_NEWEST = """
INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT (key)
DO UPDATE SET time = excluded.time, value = excluded.value WHERE excluded.time >= time
"""


class TopicSettings(StoreSettings):
    broker_list: tuple[str, ...] = setting(
        "kafka.brokers",
        (),
        "`HOST:PORT` of brokers for the topic of pages. Unset, it is `topology.kafka.brokers`.",
    )
    topic: str = setting("kafka.topic", "fluxcrawl-pages", "The topic for pages.")
    cluster: KafkaSettings = group(KafkaSettings)

    @property
    def brokers(self) -> list[str]:
        return split_words(self.broker_list) or self.cluster.brokers

    def problems(self) -> Iterator[Problem]:
        if not self.brokers or not all(
            re.fullmatch(r"[^/]+:\d{1,5}", broker) for broker in self.brokers
        ):
            yield must_be("kafka.brokers", "one or more HOST:PORT, as in localhost:9092")
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            yield must_be("kafka.topic", "made of letters, digits, dots, dashes and underscores")


class KafkaStore(ExternalStore[TopicSettings]):
    """Writes each page as a record whose key is its crawl id and URL."""

    name = "kafka"
    settings_class = TopicSettings
    largest_item = _LARGEST_RECORD - 1024

    async def connect(self) -> None:
        from aiokafka.admin import AIOKafkaAdminClient

        library = logging.getLogger("aiokafka")  # It logs every retry as an error.
        library.setLevel(library.level or logging.CRITICAL + 1)
        self._admin = AIOKafkaAdminClient(**self._options())
        self._connections.push_async_callback(self._admin.close)
        await self._admin.start()

    async def prepare(self) -> None:
        from aiokafka import AIOKafkaProducer

        if await self._partitions():
            await self._check_retention()
        else:
            await self._create_topic()
        self._producer = AIOKafkaProducer(
            **self._options(), acks="all", max_request_size=_LARGEST_RECORD
        )
        self._connections.push_async_callback(self._producer.stop)
        await self._producer.start()

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        from aiokafka import errors

        outcomes = await asyncio.gather(*map(self._send, items), return_exceptions=True)
        refused = {}
        for item, outcome in zip(items, outcomes, strict=True):
            if isinstance(outcome, errors.MessageSizeTooLargeError):
                # Its neighbours in the producer's batch are refused with it, so each goes alone.
                try:
                    await self._send(item)
                except errors.MessageSizeTooLargeError:
                    if item.size < _USUAL_LIMIT:
                        raise StoreError(
                            f"the topic {self.settings.topic} refuses a page of {item.size:,} "
                            "bytes. Raise its max.message.bytes"
                        ) from None
                    refused[item.key] = "it is larger than the topic's max.message.bytes"
            elif isinstance(outcome, BaseException):
                raise outcome
        return refused

    def probe(self) -> list[StoreItem]:
        """No probe, since consumers would see it. `write` refuses only unusually large pages."""
        return []

    async def read(self) -> AsyncGenerator[Visit, None]:
        # Compaction comes later, so a key may have many records. A temporary database keeps the
        # newest of each.
        with contextlib.closing(sqlite3.connect("")) as sql:
            sql.execute("CREATE TABLE pages (key BLOB PRIMARY KEY, time REAL, value BLOB)")
            async for record in self._records():
                time = float(dict(record.headers).get("time", 0))
                sql.execute(_KEEP_NEWEST, (record.key, time, record.value))
            for (value,) in sql.execute("SELECT value FROM pages WHERE value NOTNULL ORDER BY key"):
                yield visit_of(value)

    def classify(self, error: Exception) -> type[StoreError] | None:
        from aiokafka import errors

        if isinstance(error, errors.BrokerResponseError) and not error.retriable:
            return StoreError
        return OutageError if isinstance(error, errors.KafkaError) else None

    def describe(self, error: Exception) -> str:
        if "Unable to bootstrap" not in str(error):
            return str(error)
        # The driver does not tell a refused login from a broker that is down.
        secured = self.settings.cluster.protocol != "PLAINTEXT"
        refused = ", or the topology.kafka.sasl.* or .tls.* settings are wrong" if secured else ""
        return f"no answer from {', '.join(self.settings.brokers)}{refused}"

    def _options(self) -> dict[str, Any]:
        return self.settings.cluster.client_options() | {"bootstrap_servers": self.settings.brokers}

    async def _create_topic(self) -> None:
        from aiokafka import errors

        from topology.kafka.replication import replication_for

        cluster = self.settings.cluster
        config = {"cleanup.policy": "compact", "max.message.bytes": str(_LARGEST_RECORD)}
        replication = await replication_for(self._admin, cluster.replication)
        topic = replication.topic(self.settings.topic, cluster.partitions, config)
        [(_, code, *_)] = (await self._admin.create_topics([topic])).topic_errors
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            raise errors.for_code(code)(f"cannot create {topic.name}")

    async def _check_retention(self) -> None:
        from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

        from topology.kafka.replication import config_of

        name = self.settings.topic
        config = await config_of(self._admin, ConfigResource(ConfigResourceType.TOPIC, name))
        if not config:
            raise StoreError(f"Kafka does not show how {name} is set up. Allow DescribeConfigs")
        limits = [key for key in ("retention.ms", "retention.bytes") if int(config[key]) >= 0]
        if limits and "delete" in config["cleanup.policy"]:
            raise StoreError(
                f"the topic {name} would drop old pages, as it has {limits[0]}="
                f"{config[limits[0]]}. Set that to -1, or its cleanup.policy to compact"
            )

    async def _partitions(self) -> list[int]:
        # Asking for it by name could have the broker create it, and not compacted.
        topics = await self._admin.describe_topics()
        ours = (topic for topic in topics if topic["topic"] == self.settings.topic)
        return [partition["partition"] for topic in ours for partition in topic["partitions"]]

    async def _send(self, item: StoreItem) -> None:
        headers = [("time", repr(item.time).encode())]
        await self._producer.send_and_wait(
            self.settings.topic, item.value, key=item.key.encode(), headers=headers
        )

    async def _records(self) -> AsyncGenerator[Any, None]:
        """Yield every record that the topic holds at this moment."""
        from aiokafka import AIOKafkaConsumer, TopicPartition

        partitions = [
            TopicPartition(self.settings.topic, number) for number in await self._partitions()
        ]
        if not partitions:
            raise StoreError(f"there is no topic {self.settings.topic}")
        consumer = AIOKafkaConsumer(**self._options(), auto_offset_reset="earliest")
        self._connections.push_async_callback(consumer.stop)
        await consumer.start()
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        for partition in partitions:
            while await asyncio.wait_for(consumer.position(partition), REQUEST_S) < ends[partition]:
                yield await asyncio.wait_for(consumer.getone(partition), REQUEST_S)
