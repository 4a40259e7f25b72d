"""Streams seeds into the frontier while the crawl is already running."""

import asyncio
import contextlib
import itertools
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bolts.link_follower import FollowerSettings, LinkFollower
from crawlkit.metadata import DEPTH
from crawlkit.protocols.http.addresses import AddressSettings
from crawlkit.protocols.http.credentials import CredentialSettings, SeedSites, SeveralSitesError
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import Seed, parse_seed, split_seeds
from crawlkit.urls import host_of, queue_key
from crawlstore.database import StoreError, explained
from crawlstore.folder import (
    CrawlFolder,
    CrawlManifest,
    FolderSettings,
    MalformedError,
    read_json,
    write_json,
)
from crawlstore.hosts import HostLog
from crawlstore.logins import seed_hosts
from fluxcrawl.crawling.refused_addresses import RefusedAddresses
from fluxcrawl.errors import UsageError
from frontier_client import FrontierError, FrontierUrl
from frontier_client.interface import DEFAULT_CRAWL
from topology.graph import Topology
from topology.settings import ConfigError

log = logging.getLogger(__name__)

BATCH = 1000
FORMAT_VERSION = 1


class UnreadSeeds(msgspec.Struct):
    """What a folder keeps of its seeds until they are all in the frontier."""

    format: int = FORMAT_VERSION
    urls: list[str] = []
    files: list[str] = []
    """Absolute paths; or `-` for standard input and other pipes, which cannot be read again."""

    @classmethod
    def read(cls, folder: CrawlFolder) -> "UnreadSeeds":
        try:
            return read_json(folder.unread_seeds, cls, FORMAT_VERSION, "list of seeds") or cls()
        except MalformedError:  # Some were unread, and any that were ever given may be those.
            manifest = folder.read_manifest()
            return cls(urls=manifest.seed_urls, files=manifest.seed_files)

    def write(self, folder: CrawlFolder) -> None:
        if self.urls or self.files:
            write_json(folder.unread_seeds, self)
        else:
            with explained(folder.unread_seeds):
                folder.unread_seeds.unlink(missing_ok=True)


class SeedSource:
    """The seeds from arguments and files. A bad argument is refused; a bad line is skipped."""

    def __init__(
        self, urls: Sequence[str], files: Sequence[str], config: Mapping[str, Any]
    ) -> None:
        self._schemes = SchemeSettings.read(config).schemes
        if name := next(filter(os.path.isfile, urls), None):
            raise UsageError(f"{name} is a file, not a URL. Write --seeds {name}.")
        urls = [url for argument in urls for url in split_seeds(argument)]
        try:
            given = [parse_seed(url, self._schemes) for url in urls]
        except ConfigError as error:
            raise UsageError(f"{error}.") from None
        for name in files:
            if name != "-" and not _is_readable(name):
                raise UsageError(f"cannot read the seed file {name}.")
        self.sites = SeedSites(CredentialSettings.read(config))
        if self.sites.is_limited:  # A pipe can be read only once, so its seeds are checked later.
            in_files = (_hosts_in(name, self._schemes) for name in files if Path(name).is_file())
            try:
                self.sites.add(seed_hosts(FolderSettings.read(config).folder.hosts))
                self.sites.add(itertools.chain((host_of(seed.url) for seed in given), *in_files))
            except (SeveralSitesError, ConfigError) as error:
                raise UsageError(f"{str(error).rstrip('.')}.") from None
        self.given = bool(urls or files)
        self.lost: list[str] = []
        """The files that an earlier run did not read to their end, and that are gone."""
        names = [_lasting_name(name) for name in files]
        # A pipe that stays empty, as under cron, has no seeds to lose.
        self._unread = UnreadSeeds(urls=list(urls), files=names if urls or names != ["-"] else [])
        self._begun: set[str] = set()
        self._earlier = UnreadSeeds()
        self._folder: CrawlFolder | None = None
        self._seeds: Iterator[Seed] = itertools.chain(given, *map(self._of_file, files))

    def __iter__(self) -> Iterator[Seed]:
        return self._seeds

    def has_any(self) -> bool:
        try:
            head = list(itertools.islice(self._seeds, 1))
        except ConfigError as error:
            raise UsageError(f"{error}.") from None
        self._seeds = itertools.chain(head, self._seeds)
        return bool(head)

    def resume(self, folder: CrawlFolder) -> None:
        """Add the seeds that an earlier run left unread, and note all of them in the folder."""
        self._folder, self._earlier = folder, UnreadSeeds.read(folder)
        urls = [url for url in self._earlier.urls if url not in self._unread.urls]
        others = [name for name in self._earlier.files if name not in self._unread.files]
        found = [name for name in others if name != "-" and _is_readable(name)]
        for name in found:
            log.info("Reading the seeds in %s again, since an earlier run did not finish.", name)
        given = (parse_seed(url, self._schemes) for url in urls)
        listed = (_read(name, self._schemes) for name in found)
        self._seeds = itertools.chain(given, *listed, self._seeds)
        self.given = self.given or bool(urls or found)
        self.lost = [name for name in others if name not in found]
        self._unread.urls += urls
        self._unread.files += found
        self._note_unread()

    def note_in(self, manifest: CrawlManifest) -> None:
        files = [*manifest.seed_files, *self._unread.files, *self._begun]
        manifest.seed_urls = list(dict.fromkeys([*manifest.seed_urls, *self._unread.urls]))
        manifest.seed_files = list(dict.fromkeys(files))

    def all_stored(self) -> None:
        self._unread, self._begun = UnreadSeeds(), set()
        self._note_unread()

    def _of_file(self, name: str) -> Iterator[Seed]:
        seeds = _read(name, self._schemes)
        for first in seeds:
            self._begun.add(_lasting_name(name))
            self._note_unread()
            yield first
            yield from seeds

    def _note_unread(self) -> None:
        if "-" in self._begun or self._begun.difference(self._earlier.files):
            self.lost = []  # The user has answered with the seeds in another place.
        if self._folder:
            files = dict.fromkeys([*self.lost, *self._unread.files, *self._begun])
            UnreadSeeds(urls=self._unread.urls, files=list(files)).write(self._folder)


def _is_readable(name: str) -> bool:
    return not os.path.isdir(name) and os.access(name, os.R_OK)  # noqa: PTH112


def _lasting_name(name: str) -> str:
    return str(Path(name).resolve()) if name != "-" and Path(name).is_file() else "-"


def _read(name: str, schemes: Collection[str]) -> Iterator[Seed]:
    for number, line in seed_lines(name):
        try:
            yield parse_seed(line, schemes)
        except ConfigError as error:
            log.warning("%s:%d: skipped: %s.", "stdin" if name == "-" else name, number, error)


def _hosts_in(name: str, schemes: Collection[str]) -> Iterator[str]:
    for _, line in seed_lines(name):
        with contextlib.suppress(ConfigError):  # It is reported when the seeds are taken.
            yield host_of(parse_seed(line, schemes).url)


class Seeder:
    """Writes seeds to the frontier, and then the refused URLs that may now be allowed.

    A second thread reads, so a slow pipe holds up no seed.
    """

    def __init__(self, seeds: SeedSource, topology: Topology, abort: Callable[[str], None]) -> None:
        folder = FolderSettings.read(topology.config).folder
        self._refused = RefusedAddresses(folder, AddressSettings.read(topology.config))
        self.done = not (seeds.given or self._refused)
        self._seeds = seeds
        self._topology = topology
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
            if not isinstance(error, ConfigError | SeveralSitesError | StoreError | FrontierError):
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
        topology = self._topology
        settings = FollowerSettings.read(topology.config)
        folder, mode = settings.folder.folder, settings.partition.mode
        crawl_id = settings.frontier.crawl_id or DEFAULT_CRAWL
        async with LinkFollower(settings, topology.folders, topology.load_class) as follower:
            with contextlib.closing(HostLog(folder.hosts)) as hosts:
                batch: list[Seed | None] = []
                while None not in batch:
                    batch = self._take_batch()
                    started = time.monotonic()
                    urls = [
                        FrontierUrl(url, queue_key(url, mode), crawl_id, {DEPTH: ["0"]} | metadata)
                        for url, metadata in filter(None, batch)
                    ]
                    if urls:  # Hosts first: the fetcher may see a seed the moment it is written.
                        names = {host_of(seed.url) for seed in urls}
                        self._seeds.sites.add(names)
                        hosts.add_seed_hosts(names)
                        await follower.follow(urls, seeds=True)
                    if None in batch or not batch:  # The seeds have ended, or pause.
                        await self._refused.retry(hosts, follower.frontiers, mode)
                    # Leave the crawl its share of the frontier's write lock.
                    await asyncio.sleep(min(time.monotonic() - started, 0.02))
            follower.frontiers[0].flush()
        self._refused.remind()
        self._seeds.all_stored()
        self.done = True

    def _take_batch(self) -> list[Seed | None]:
        batch = []
        with contextlib.suppress(queue.Empty):
            batch.append(self._read.get(timeout=0.1))
            while len(batch) < BATCH:
                batch.append(self._read.get_nowait())
        return batch
