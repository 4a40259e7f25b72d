"""The ceiling of a service on Kafka: pages a second into its topic, and into a coordinator's copy.

Writer processes publish ready visits of one job, as workers do, and then a coordinator with an
empty folder copies them. Nothing is fetched or parsed, so no crawl can be faster.

The ceiling is the lower of the two rates, in the best of three alternating rounds. Exit 0: with all
partitions, it is at least 70% of that with one. 1: it is not, or pages are missing or not spread.
2: the benchmark cannot run here.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import random
import secrets
import tempfile
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks import report, services
from benchmarks.race import FailedRun
from bolts.page_store import BATCH_SIZE
from crawlstore import pages
from crawlstore.pages import Visit
from fluxcrawl.service.jobs.coordinator import new_id
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.replication import page_batches, topics
from fluxcrawl.service.replication.compacted_topics import LogWriter
from fluxcrawl.service.replication.replicator import Replicator
from fluxcrawl.service.replication.topics import PagesTopic
from fluxcrawl.service.state import encryption
from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore, StateUnavailableError
from topology.graph import Topology
from topology.kafka.settings import KafkaSettings

LEAST_SHARE = 0.7
PATIENCE_S = 600
ROUNDS = 3  # A single one can be off by half on a busy machine.


class Rates(NamedTuple):
    """Pages a second."""

    published: float
    copied: float
    copied_per_cpu_s: float

    @property
    def ceiling(self) -> float:
        return min(self.published, self.copied)


class Writer(NamedTuple):
    """What one worker process publishes."""

    broker: str
    topic: PagesTopic
    job_id: str
    task: int
    pages: int
    page_bytes: int

    def run(self) -> tuple[float, float]:
        """Returns when it began and ended."""
        return asyncio.run(self._publish())

    async def _publish(self) -> tuple[float, float]:
        topic, job_id, packed = self.topic, self.job_id, random.randbytes(self.page_bytes)
        settings = KafkaSettings.read({"topology.kafka.brokers": self.broker})
        writer = LogWriter(settings, topic.name, topic.max_bytes)
        await writer.open()
        began = time.time()
        for start in range(0, self.pages, BATCH_SIZE):
            numbers = range(start, min(start + BATCH_SIZE, self.pages))
            urls = (
                f"https://host{number % 500}.invalid/{self.task}/{number}" for number in numbers
            )
            visits = [Visit(url, job_id, began, "FETCHED", 200, packed=packed) for url in urls]
            records = page_batches.pack(job_id, visits, topic.max_bytes)
            await writer.append(records, topic.partition_for(job_id, self.task))
        ended = time.time()
        await writer.close()
        return began, ended


@contextlib.asynccontextmanager
async def new_service(broker: str, partitions: int) -> AsyncIterator[tuple[Topology, StateStore]]:
    with tempfile.TemporaryDirectory(prefix="benchmark-pages-") as folder:
        config = {"crawl.dir": folder, "topology.kafka.brokers": broker}
        topology = Topology(
            secrets.token_hex(4), [], [], config | {"topology.kafka.partitions": partitions}
        )
        store = make_state_store(topology.name, topology.config)
        await store.open()
        try:
            yield topology, store
        finally:
            await store.close()


async def measure(broker: str, partitions: int, args: argparse.Namespace) -> Rates:
    async with new_service(broker, partitions) as (topology, store):
        topic = await topics.prepare_pages(topology, store)
        await store.put(job := Job(id=new_id(), name="", owner="", created=0))
        each = args.pages // args.writers
        writers = [
            Writer(broker, topic, job.id, task, each, args.page_bytes)
            for task in range(args.writers)
        ]
        with ProcessPoolExecutor(args.writers, multiprocessing.get_context("spawn")) as pool:
            spans = await asyncio.gather(
                *(asyncio.wrap_future(pool.submit(writer.run)) for writer in writers)
            )
        publishing_s = max(ended for _, ended in spans) - min(began for began, _ in spans)

        began, cpu_before = time.monotonic(), time.process_time()
        replicator = Replicator(topology, store, topic)
        async with replicator.following(), asyncio.timeout(PATIENCE_S):
            while True:
                with contextlib.suppress(StateUnavailableError):  # It is still behind.
                    await replicator.catch_up()
                    break
            copying_s, cpu_s = time.monotonic() - began, time.process_time() - cpu_before
        total, files = (
            each * args.writers,
            ServiceFolder.of(topology.config).job(job.id).page_files(),
        )
        if (copied := sum(map(pages.count_urls, files))) != total:
            raise FailedRun(f"The coordinator has {copied:,} of {total:,} pages.")
        if len(files) != (expected := min(partitions, args.writers)):
            raise FailedRun(f"The pages came through {len(files)} partitions, not {expected}.")
        return Rates(total / publishing_s, total / copying_s, total / cpu_s)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pages_topic", description=__doc__)
    parser.add_argument("--pages", type=int, default=50_000, help="for each measurement")
    parser.add_argument("--page-bytes", type=int, default=4000, help="as stored, compressed")
    parser.add_argument("--writers", type=int, default=4, help="processes that publish")
    parser.add_argument(
        "--broker", metavar="HOST:PORT", help="a Kafka of your own, to leave topics on"
    )
    args = parser.parse_args()
    os.environ[encryption.VARIABLE] = secrets.token_hex(32)
    with contextlib.ExitStack() as stack:
        broker = args.broker or stack.enter_context(services.running("kafka")).address
        warm_up = argparse.Namespace(**vars(args) | {"pages": args.pages // 4})
        asyncio.run(measure(broker, 1, warm_up))  # For the broker's JVM.
        counts = 1, KafkaSettings().partitions
        rounds = [
            [asyncio.run(measure(broker, count, args)) for count in counts] for _ in range(ROUNDS)
        ]
    one, many = rates = [
        max(measured, key=lambda each: each.ceiling) for measured in zip(*rounds, strict=True)
    ]
    columns = "Partitions", "Published, pages/s", "Copied, pages/s", "Copied, pages/CPU-s"
    rows = (
        [str(count), *(f"{rate:,.0f}" for rate in row)]
        for count, row in zip(counts, rates, strict=True)
    )
    print(report.markdown(columns, rows, labels=0))
    share = many.ceiling / one.ceiling
    print(
        f"\nThe ceiling is {many.ceiling:,.0f} pages/s, or {share:.2f} times that of one "
        f"partition. Target: {LEAST_SHARE} or more."
    )
    return int(share < LEAST_SHARE)


if __name__ == "__main__":
    report.run(main)
