"""On Kafka, a job's page store writes to a topic, from which each coordinator makes its copy."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bolts.page_store import BATCH_SIZE, PageStoreBolt
from crawlstore.pages import Visit
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.errors import UsageError
from fluxcrawl.service.replication import page_batches
from fluxcrawl.service.replication.compacted_topics import LogWriter
from fluxcrawl.service.replication.topics import PagesTopic
from fluxcrawl.service.state.store import StateUnavailableError
from topology.batching import Batcher
from topology.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)


def with_page_publisher(document: FluxDocument, topic: PagesTopic) -> FluxDocument:
    """The flux document with each page store replaced by a `PagePublisherBolt`."""
    members = dict(document.members)
    for node in build(document).nodes:
        if type(node.sample) is PageStoreBolt:
            definition = members[node.id].definition._replace(
                class_name=f"{__name__}.{PagePublisherBolt.__name__}",
                args=list(topic),
            )
            members[node.id] = members[node.id]._replace(definition=definition)
        elif isinstance(node.sample, PageStoreBolt):
            raise UsageError(
                f"the pages of {node.id!r} would never reach a coordinator. On Kafka, use "
                "bolts.PageStoreBolt itself, with your own bolt before it."
            )
    return replace(document, members=members)


class PagePublisherBolt(PageStoreBolt):
    """A page store that writes to the pages topic, and not to a local file."""

    def __init__(self, topic: str, partitions: int, max_bytes: int) -> None:
        self._topic = PagesTopic(topic, partitions, max_bytes)

    def _open_batcher(self, opened: contextlib.AsyncExitStack) -> Batcher[Visit]:
        batcher = Batcher("pages", self._publish, self.context, size=BATCH_SIZE)
        opened.push_async_callback(batcher.close)
        return batcher

    async def _publish(self, visits: list[Visit]) -> None:
        """Pages are acked when this returns, so during an outage it keeps trying."""
        topic, job_id = self._topic, visits[0].crawl_id
        records = list(page_batches.pack(job_id, visits, topic.max_bytes))
        partition = topic.partition_for(job_id, self.context.task)
        line, warned = _shared_producer(topic.name, topic.max_bytes), False
        while True:
            try:
                writer = await line.writer(self.context.config)
                return await writer.append(records, partition)
            except StateUnavailableError as error:
                log.log(logging.DEBUG if warned else logging.WARNING, "Pages must wait: %s", error)
                warned = True
                await asyncio.sleep(1)


class _SharedProducer:
    """One producer for all jobs in a worker process. It stays open until the process ends."""

    def __init__(self, topic: str, max_bytes: int) -> None:
        self._topic, self._max_bytes = topic, max_bytes
        self._writer: LogWriter | None = None
        self._opening = asyncio.Lock()

    async def writer(self, config: Mapping[str, Any]) -> LogWriter:
        async with self._opening:
            if self._writer is None:
                writer = LogWriter(KafkaSettings.read(config), self._topic, self._max_bytes)
                try:
                    await writer.open()
                except BaseException:
                    await writer.close()
                    raise
                self._writer = writer
            return self._writer


_shared_producer = functools.cache(_SharedProducer)
