"""Streams seeds into the frontier while the crawl is already running."""

import asyncio
import contextlib
import itertools
import logging
import os
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from crawlkit.metadata import DEPTH
from crawlkit.partition import PartitionSettings
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.seed_files import seed_lines
from crawlkit.seeds import Seed, SeedError, parse_seed
from crawlkit.urls import host_of, queue_key
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from fluxcrawl.errors import UsageError
from frontier_client import FrontierError, FrontierUrl
from frontier_client.interface import DEFAULT_CRAWL
from frontier_server.access import Frontiers, FrontierSettings

log = logging.getLogger(__name__)

BATCH = 1000


class SeedSource:
    """A bad argument is refused. A bad line is reported, and the rest of its file is taken."""

    def __init__(
        self, urls: Sequence[str], files: Sequence[str], config: Mapping[str, Any]
    ) -> None:
        schemes = SchemeSettings.read(config).schemes
        if name := next(filter(os.path.isfile, urls), None):
            raise UsageError(f"{name} is a file, not a URL. Write --seeds {name}.")
        try:
            given = [parse_seed(url, schemes) for url in urls]
        except SeedError as error:
            raise UsageError(f"{error}.") from None
        for name in files:
            if name != "-" and (os.path.isdir(name) or not os.access(name, os.R_OK)):  # noqa: PTH112
                raise UsageError(f"cannot read the seed file {name}.")
        self.given = bool(urls or files)
        listed = (_read(name, schemes) for name in files)
        self._seeds: Iterator[Seed] = itertools.chain(given, *listed)

    def __iter__(self) -> Iterator[Seed]:
        return self._seeds

    def has_any(self) -> bool:
        try:
            head = list(itertools.islice(self._seeds, 1))
        except SeedError as error:
            raise UsageError(f"{error}.") from None
        self._seeds = itertools.chain(head, self._seeds)
        return bool(head)


def _read(name: str, schemes: Collection[str]) -> Iterator[Seed]:
    for number, line in seed_lines(name):
        try:
            yield parse_seed(line, schemes)
        except SeedError as error:
            log.warning("%s:%d: skipped: %s.", "stdin" if name == "-" else name, number, error)


class Seeder:
    """One thread reads and one writes, so a seed never waits for a slow pipe's next line."""

    def __init__(
        self, seeds: SeedSource, config: Mapping[str, Any], abort: Callable[[str], None]
    ) -> None:
        self.done = not seeds.given
        self._seeds = seeds
        self._config = config
        self._abort = abort
        self._read: queue.Queue[Seed | None] = queue.Queue(BATCH)
        self._stopping = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if self.done:
            yield
            return
        writer = threading.Thread(target=self._guarded, args=[self._write], daemon=True)
        threading.Thread(target=self._guarded, args=[self._read_all], daemon=True).start()
        writer.start()
        try:
            yield
        finally:
            self._stopping = True
            writer.join(2)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if not isinstance(error, SeedError | StoreError | FrontierError):
                log.exception("seeding failed")
            self._abort(str(error))

    def _read_all(self) -> None:
        for seed in self._seeds:
            self._read.put(seed)
        self._read.put(None)

    def _write(self) -> None:
        async def until_stopped() -> None:
            writing = asyncio.create_task(self._write_all())
            while not (self._stopping or writing.done()):
                await asyncio.wait([writing], timeout=0.1)
            writing.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await writing

        asyncio.run(until_stopped())

    async def _write_all(self) -> None:
        settings = FrontierSettings.read(self._config)
        mode, crawl_id = PartitionSettings.read(self._config).mode, settings.crawl_id
        async with contextlib.AsyncExitStack() as stack:
            hosts = HostLog(FolderSettings.read(self._config).folder.hosts)
            stack.callback(hosts.close)
            frontiers = Frontiers(settings)
            stack.push_async_callback(frontiers.close)
            while not self.done:
                batch = self._take_batch()
                seeds, started = [seed for seed in batch if seed], time.monotonic()
                by_node = defaultdict(list)
                for url, metadata in seeds:
                    key, stored = queue_key(url, mode), {DEPTH: ["0"]} | metadata
                    info = FrontierUrl(url, key, crawl_id or DEFAULT_CRAWL, stored)
                    by_node[frontiers.node_for(key)].append(info)
                if seeds:  # Hosts first: the fetcher may see a seed the moment it is written.
                    hosts.add_seed_hosts({host_of(seed.url) for seed in seeds})
                for node, urls in by_node.items():
                    await frontiers[node].discover(urls)
                self.done = None in batch
                # Leave the crawl its share of the frontier's write lock.
                await asyncio.sleep(min(time.monotonic() - started, 0.02))

    def _take_batch(self) -> list[Seed | None]:
        batch = []
        with contextlib.suppress(queue.Empty):
            batch.append(self._read.get(timeout=0.1))
            while len(batch) < BATCH:
                batch.append(self._read.get_nowait())
        return batch
