"""Restores the parts of a crawl folder that are missing or damaged, before a run starts.

What is intact is kept, and a damaged file is moved to `damaged/`. Lost pages are read again from
the WARC files, and fetched again only if they are in none.
"""

import contextlib
import itertools
import logging
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from bolts.link_follower import FollowerSettings
from crawlkit import disk
from crawlkit import metadata as keys
from crawlkit.fetching.host_keys import key_of
from crawlkit.fetching.outcomes import NOT_REPEATED
from crawlkit.links.shortest_paths import UNKNOWN_DEPTH, is_seed
from crawlkit.links.stored_requests import is_repeatable
from crawlkit.metadata import Metadata, without_location, without_signals
from crawlkit.records import Status
from crawlkit.urls import host_of
from crawlstore import damage, inventory, pages
from crawlstore.database import StoreError, explained
from crawlstore.folder import CrawlFolder, CrawlManifest, MalformedError
from crawlstore.hosts import HostLog
from crawlstore.inventory import Inventory
from crawlstore.link_log import LinkLog, UrlKey
from crawlstore.pages import Visit
from crawlstore.reparse_plan import PlannedPage
from crawlstore.retention.record import Deleted
from crawlstore.warc import reading
from crawlstore.warc.members import stored_records
from crawlstore.warc.originals import Originals
from crawlstore.warc.reading import intact_pages
from flux.loading.document import FluxDocument
from fluxcrawl import results
from fluxcrawl.cli import blocking_calls
from fluxcrawl.crawling import reparsing
from fluxcrawl.crawling.reconfiguring import Reconfiguration, Run
from fluxcrawl.crawling.seeding import UnreadSeeds
from frontier_client import DEFAULT_CRAWL, FrontierUrl, KnownUrl
from frontier_server.access import FrontierClients
from frontier_server.sqlite.database import FILE_NAME
from frontier_server.sqlite.store import SqliteFrontierStore
from topology import clock

log = logging.getLogger(__name__)

_BATCH = 1000


class Restoration:
    """Repairs one folder. The inventory lists each loss until it is restored, in case of a kill."""

    def __init__(self, document: FluxDocument) -> None:
        self._document = document
        self._settings = FollowerSettings.read(document.config)
        self._folder = folder = self._settings.folder.folder
        try:
            self._inventory = Inventory.read(folder.inventory)
        except MalformedError:
            _set_aside(folder, folder.inventory)
            self._inventory = Inventory(has_failed=True)
        self._lost_pages: list[str] = []
        self._lost_archives: list[str] = []
        self._damaged_archives: list[Path] = []

    def repair_files(self) -> None:
        """Make every file usable again. Call it before anything opens them."""
        folder = self._folder
        with damage.tolerated() as found:
            manifest = folder.read_manifest()
        if found:
            log.warning("%s. It is written anew.", found[0])
            folder.write_manifest(manifest)
        with damage.tolerated() as found:
            Deleted.read(folder)
        if found:
            _set_aside(folder, folder.retention)
        for file in inventory.databases(folder):
            if not _is_sound(file, thorough=self._inventory.may_be_damaged(folder, file)):
                self._discard(file)
        with damage.tolerated() as found:
            results.check_pages(folder)
        self._lost_pages = [finding for finding in found if "the frontier in" not in finding]
        if self._settings.folder.restore_archives:
            with damage.tolerated() as self._lost_archives:
                inventory.check_archives(folder)
            for file in results.warc_files(folder):
                self._check_archive(file)
        for finding in (*self._lost_pages, *self._lost_archives):
            log.warning("%s. What it held is restored.", finding)
        self._note_losses(self._lost_pages)
        if folder.page_files() and not folder.host_logs():
            self._restore_seed_hosts()
        directory = self._settings.frontier.directory
        if directory and manifest.frontier and not _has_tables(directory / FILE_NAME):
            self._read_seeds_again(manifest, even_if_gone=True)
            self._rebuild_frontier(directory)
        elif self._lost_pages:  # A seed's metadata was lost with its row.
            self._read_seeds_again(manifest, even_if_gone=False)

    def restore_pages(self, reconfiguration: Reconfiguration, run: Run) -> bool:
        """Parse or queue the lost pages again. Returns False if the user stopped it."""
        if self._lost_pages:
            reconfiguration.note_link_paths()  # A URL's depth was lost with its row.
            if not self._restore_visits(run, lacks_links=reconfiguration.lacks_links):
                return False
        if self._lost_archives:
            with reparsing.new_plan() as plan, damage.tolerated():
                # The pages of the files that retention deleted were not lost.
                since = Deleted.read_or_empty(self._folder).archives_until
                plan.add(reparsing.stored_pages(self._folder, redirects=False, since=since))
                plan.locate(results.warc_files(self._folder))
                self._fetch_again(plan.wanted(archived=False))
        for file in self._damaged_archives:  # Only now that what they lost is queued.
            reading.salvage(file, salvaged := file.with_name("salvaging"))
            _set_aside(self._folder, file)
            disk.replace(salvaged, file)
        whole = Inventory()
        whole.update(self._folder)
        whole.write(self._folder)
        return True

    def _read_seeds_again(self, manifest: CrawlManifest, *, even_if_gone: bool) -> None:
        unread = UnreadSeeds.read(self._folder)
        files = [name for name in manifest.seed_files if even_if_gone or Path(name).is_file()]
        unread.urls = list(dict.fromkeys([*unread.urls, *manifest.seed_urls]))
        unread.files = list(dict.fromkeys([*unread.files, *files]))
        unread.write(self._folder)

    def _discard(self, file: Path) -> None:
        folder = self._folder
        if file.parent != folder.pages:
            log.warning("%s is damaged, and is made anew.", file)
            _set_aside(folder, file)
            return
        self._note_losses([f"{file} is damaged"])
        salvaged = file.with_suffix(".new")
        pages.salvage(file, salvaged)
        _set_aside(folder, file)
        disk.replace(salvaged, file)

    def _note_losses(self, findings: list[str]) -> None:
        """Record losses in the inventory, so that new rows cannot hide them."""
        if new := [finding for finding in findings if finding not in self._inventory.losses]:
            self._inventory.losses += new
            self._inventory.write(self._folder)

    def _check_archive(self, file: Path) -> None:
        with damage.tolerated() as found:
            is_suspect = self._inventory.may_be_damaged(self._folder, file)
            for _ in stored_records(file) if is_suspect else ():
                pass
        if found:
            self._lost_archives += found
            self._damaged_archives.append(file)

    def _restore_seed_hosts(self) -> None:
        """Rebuild the list of seed hosts, which alone may have a private address."""
        seeds = (
            visit.url
            for visit in pages.visits(self._folder.page_files(), None, content=True)
            if keys.DEPTH in (metadata := visit.content().metadata) and is_seed(metadata)
        )
        with contextlib.closing(HostLog(self._folder.hosts)) as hosts:
            hosts.add_seed_hosts(map(host_of, seeds))

    def _rebuild_frontier(self, directory: Path) -> None:
        """Make a frontier from the visits. Judging the links again then adds the unfetched URLs."""
        folder, draft = self._folder, directory / "rebuilt"
        log.warning(
            "The frontier in %s is lost, and is rebuilt from the stored pages. Give again any "
            "block that it had.",
            directory,
        )
        shutil.rmtree(draft, ignore_errors=True)
        visits = pages.latest(pages.visits(folder.page_files(), None, content=True))
        with SqliteFrontierStore(draft) as store:
            archived = self._archived() if self._lost_pages else iter(())
            while names := list(itertools.islice(archived, _BATCH)):
                store.update([KnownUrl(self._queued(name, {}), None) for name in names])
            while batch := list(itertools.islice(visits, _BATCH)):
                store.update([self._known(visit) for visit in batch])
        manifest = folder.read_manifest()
        manifest.schedule, manifest.must_rejudge = "", True
        folder.write_manifest(manifest)
        with explained(directory):
            _set_aside(folder, directory / FILE_NAME)
            disk.replace(draft / FILE_NAME, directory / FILE_NAME)
            shutil.rmtree(draft)

    def _known(self, visit: Visit) -> KnownUrl:
        is_due = visit.status in (Status.FETCH_ERROR, Status.DISCOVERED)
        url = self._queued(visit[:2], visit.content().metadata)
        return KnownUrl(url, clock.now() if is_due else None)

    def _queued(self, name: UrlKey, metadata: Metadata) -> FrontierUrl:
        """A frontier record for the URL, without the metadata that would get a 304 response."""
        (url, crawl_id), stale = name, (*keys.VALIDATORS, *keys.REVISIT_KEYS, keys.REPARSED)
        kept = {
            key: values for key, values in without_location(metadata).items() if key not in stale
        }
        return FrontierUrl(url, key_of(url, self._settings.partition.mode), crawl_id, kept)

    def _restore_visits(self, run: Run, *, lacks_links: bool) -> bool:
        # A URL that no link leads to is a seed. Without all links, the seeds must show that again.
        manifest = self._folder.read_manifest()
        depth = UNKNOWN_DEPTH if lacks_links and (manifest.seed_urls or manifest.seed_files) else 0
        with reparsing.new_plan() as plan:
            with contextlib.closing(LinkLog(self._folder.link_log)) as links:
                plan.add(_as_wanted(name, links, depth) for name in self._finished())
            plan.remove(
                visit[:2] for visit in pages.visits(self._folder.page_files(), None, content=False)
            )
            plan.locate(results.warc_files(self._folder))
            flux = reparsing.reparsing_flux(self._document, plan)
            if flux and (count := plan.count(archived=True)):
                log.info("Lost pages to read again from the WARC files: %s.", f"{count:,}")
                if not run(flux):
                    return False
            self._fetch_again(plan.wanted(archived=False))
        return True

    def _finished(self) -> Iterator[UrlKey]:
        """The URLs that have had a visit. A server has other folders' too, and is not asked."""
        frontier = self._settings.frontier
        if frontier.directory:
            with SqliteFrontierStore(frontier.directory) as store:
                for queue in store.queue_sizes():
                    listed = store.url_pages(queue.key, queue.crawl_id)
                    for stored in itertools.chain.from_iterable(listed):
                        info = stored.known.info
                        if stored.known.due is None or keys.TRACK in info.metadata:
                            yield info.url, info.crawl_id
        else:
            yield from self._archived()

    def _archived(self) -> Iterator[UrlKey]:
        with Originals(files := results.warc_files(self._folder)) as originals:
            for file in files:
                for page in intact_pages(file, originals):
                    yield page.url, self._settings.frontier.crawl_id or DEFAULT_CRAWL

    def _fetch_again(self, lost: Iterable[PlannedPage]) -> None:
        async def requeue() -> int:
            frontiers, count = FrontierClients(self._settings.frontier), 0
            try:
                for wanted in lost:
                    if not is_repeatable(wanted.metadata):
                        log.warning("The answer to %s is lost; %s.", wanted.url, NOT_REPEATED)
                        continue
                    url = self._queued(wanted[:2], wanted.metadata)
                    await frontiers[frontiers.node_for(url.key)].update(
                        [KnownUrl(url, clock.now())]
                    )
                    count += 1
            finally:
                await frontiers.close()
            return count

        if count := blocking_calls.run(requeue()):
            log.info("Lost URLs to fetch again, since they are in no WARC file: %s.", f"{count:,}")
            if note := Deleted.read_or_empty(self._folder).archives_note:
                log.info("%s", note)


def _as_wanted(name: UrlKey, links: LinkLog, depth: int) -> PlannedPage:
    entry, link_path = next(links.entries(name), None), links.link_path(name)
    metadata = without_signals(entry.page.metadata) if entry else {}
    if link_path:
        metadata = link_path.applied_to(metadata) if entry else link_path.metadata
    return PlannedPage(
        *name, 0, "", reparsing.as_fetched(*name, metadata or {keys.DEPTH: [str(depth)]})
    )


def _is_sound(file: Path, *, thorough: bool) -> bool:
    try:
        with explained(file), contextlib.closing(sqlite3.connect(file, timeout=60)) as sql:
            sql.execute(disk.SQLITE_FULL_SYNC)  # Closing it may checkpoint a log.
            sql.execute("SELECT count(*) FROM sqlite_schema").fetchone()
            if thorough and sql.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return False
    except StoreError as error:
        if damage.is_corruption(error):
            return False
        raise
    with damage.tolerated() as found:
        if thorough and file.parent.name == "pages":
            for visit in pages.visits([file], None, content=True):
                visit.content()
    return not found


def _has_tables(file: Path) -> bool:
    return any(stat and stat[0] for stat in map(inventory.size_and_mtime, _with_logs(file)[:2]))


def _with_logs(file: Path) -> list[Path]:
    return [file, Path(f"{file}-wal"), Path(f"{file}-shm")]


def _set_aside(folder: CrawlFolder, file: Path) -> None:
    with explained(file):
        for part in filter(Path.exists, _with_logs(file)):
            folder.damaged.mkdir(exist_ok=True)
            shutil.move(part, folder.damaged / part.name)
