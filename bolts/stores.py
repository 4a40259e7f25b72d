"""A bolt for each external store. Any number can read the same streams."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from bolts.indexer_status import IndexerStatus
from bolts.store_writer import StoreWriter
from crawlkit.extras import MissingExtraError
from crawlkit.records import CrawlUrl, Document, Page, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.external.cassandra import CassandraSettings, CassandraStore
from crawlstore.external.connection import StoreConnection
from crawlstore.external.hbase import HBaseSettings, HBaseStore
from crawlstore.external.interface import ExternalStore
from crawlstore.external.kafka import KafkaStore, TopicSettings
from crawlstore.external.mongodb import MongoSettings, MongoStore
from crawlstore.external.opensearch import OpenSearchSettings, OpenSearchStore
from crawlstore.external.redis import RedisSettings, RedisStore
from crawlstore.external.s3 import S3Settings, S3Store
from crawlstore.external.solr import SolrSettings, SolrStore
from crawlstore.processing.stored import crawl_of
from topology import ManualBolt, Problem, Ticket, clock
from topology.graph import Topology


class _StoreBolt(ManualBolt):
    """Writes each document, and deletes each URL of a `deletion` stream.

    The stream `status` reports each document FETCHED, for a topology without a page store.
    """

    outputs: Mapping[str, Any] = {"status": StatusUpdate}
    store_class: ClassVar[type[ExternalStore[Any]]]
    fatal_errors = (StoreError,)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            self.store_class(self.settings)
        except MissingExtraError as error:
            yield Problem(str(error))
        outputs = {node.id: getattr(node.sample, "outputs", {}) for node in topology.nodes}
        for edge in topology.edges:
            sent = outputs.get(edge.source, {}).get(edge.stream)
            if edge.target == name and sent is CrawlUrl and edge.stream != "deletion":
                yield Problem(
                    f"{name!r} would delete every URL that {edge.source!r} sends. "
                    "Connect it to the parser, and to the status updater's stream `deletion`."
                )

    async def open(self) -> None:
        self._store = self.store_class(self.settings)
        connection = StoreConnection(self._store, writing=True)
        if not self.context.restarted:  # Otherwise the first write connects, and has patience.
            await connection.open()
        self._writer = StoreWriter(connection, self.context, self._batch_s())
        self._status = IndexerStatus(self.context)

    def accept(self, record: Document | CrawlUrl, ticket: Ticket) -> None:
        crawl_id = crawl_of(record.metadata)
        if isinstance(record, Page):
            fetched_at = clock.to_system(record.fetched_at or clock.now())
            item = self._store.item(record, crawl_id, fetched_at)
            self._status.report(record, ticket)
        else:
            item = self._store.deletion(record.url, record.metadata, crawl_id, time.time())
        self._writer.add(item, ticket)

    def flush(self) -> None:
        self._writer.flush()

    async def close(self) -> None:
        await self._writer.close()

    def _batch_s(self) -> float:
        return 1.0


class CassandraBolt(_StoreBolt):
    """Keeps pages and their bodies in a Cassandra table."""

    store_class = CassandraStore
    settings: CassandraSettings


class HBaseBolt(_StoreBolt):
    """Keeps pages and their bodies in an HBase table."""

    store_class = HBaseStore
    settings: HBaseSettings


class KafkaTopicBolt(_StoreBolt):
    """Publishes pages and their records to a compacted topic."""

    store_class = KafkaStore
    settings: TopicSettings


class MongoBolt(_StoreBolt):
    """Keeps pages, their bodies and their records in a MongoDB collection."""

    store_class = MongoStore
    settings: MongoSettings


class OpenSearchBolt(_StoreBolt):
    """Indexes pages and their records in OpenSearch or Elasticsearch."""

    store_class = OpenSearchStore
    settings: OpenSearchSettings


class RedisBolt(_StoreBolt):
    """Keeps each page's records in Redis."""

    store_class = RedisStore
    settings: RedisSettings


class SolrBolt(_StoreBolt):
    """Indexes pages and their records in Solr."""

    store_class = SolrStore
    settings: SolrSettings


class S3Bolt(_StoreBolt):
    """Archives responses as WARC files in a bucket."""

    outputs = {}  # A response may be an error, so it cannot be reported as FETCHED.
    store_class = S3Store
    settings: S3Settings

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from super().check(topology, name)
        if self.settings.batch_s > (most := topology.settings.timeout_s / 4):
            yield Problem(
                f"s3.batch.secs must be at most {most:g}, a quarter of "
                "topology.message.timeout.secs.",
                key="s3.batch.secs",
            )

    def accept(self, page: Page, ticket: Ticket) -> None:  # type: ignore[override]
        super().accept(page, ticket)  # type: ignore[arg-type]

    def flush(self) -> None:
        """Ignore the request. One comes every 80 ms, and each would create an object to pay for."""

    def _batch_s(self) -> float:
        return self.settings.batch_s
