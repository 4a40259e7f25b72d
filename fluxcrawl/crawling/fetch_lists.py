"""Makes fetch lists, and merges them back.

A fetch list is a crawl folder that takes over whole hosts from another until it is merged. No host
is in two folders at once, so each folder's own politeness is enough.
"""

import contextlib
import hashlib
import itertools
import shutil
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from crawlkit import disk
from crawlkit.fetching.host_keys import key_of
from crawlstore import pages
from crawlstore.database import explained, reading
from crawlstore.folder import CrawlFolder, CrawlManifest
from crawlstore.hosts import HostLog
from crawlstore.link_log import LinkLog
from fluxcrawl import results
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.errors import UsageError
from frontier_client import KnownUrl
from frontier_server.encoding import priority_of
from frontier_server.sqlite.store import SqliteFrontierStore

T = TypeVar("T")
_BATCH = 1000


class MergeCounts(NamedTuple):
    """How many visited URLs and new links a merge brought back."""

    visited: int
    new_links: int


class UrlSelection:
    """The URLs of highest priority, chosen in a temporary database so that memory is bounded."""

    def __init__(self, urls: Iterable[KnownUrl], top: int | None, per_host: int | None) -> None:
        self._sql = sql = sqlite3.connect("")
        sql.execute("CREATE TABLE offered (key, priority, due, known)")
        sql.executemany(
            "INSERT INTO offered VALUES (?, ?, ?, ?)",
            (
                (
                    known.info.key,
                    priority_of(known.info.metadata),
                    known.due,
                    msgspec.msgpack.encode(known),
                )
                for known in urls
            ),
        )
        # Among equals the hosts take turns, or the list would be one host's, and slow.
        sql.execute(
            """CREATE TABLE chosen AS SELECT key, known FROM (
                   SELECT *, row_number() OVER (PARTITION BY key ORDER BY priority DESC, due) AS nth
                   FROM offered
               ) WHERE nth <= coalesce(?, nth) ORDER BY priority DESC, nth, due LIMIT ?""",
            (per_host, top or -1),
        )
        self.size: int = sql.execute("SELECT count(*) FROM chosen").fetchone()[0]
        self.keys: list[str] = [key for (key,) in sql.execute("SELECT DISTINCT key FROM chosen")]

    def __iter__(self) -> Iterator[KnownUrl]:
        rows = self._sql.execute("SELECT known FROM chosen ORDER BY rowid")
        return (msgspec.msgpack.decode(known, type=KnownUrl) for (known,) in rows)

    def close(self) -> None:
        self._sql.close()


def available(store: SqliteFrontierStore, wanted: Callable[[KnownUrl], bool]) -> Iterator[KnownUrl]:
    """The URLs that are due, on hosts that are neither in a fetch list nor paused."""
    now = store.clock()
    barred = {queue.key for queue in store.queue_sizes() if queue.blocked_until > now}
    barred.update(*store.reserved_queues().values())
    for known in store.scheduled():
        if (known.due or 0) <= now and known.info.key not in barred and wanted(known):
            yield known


def generate(
    folder: CrawlFolder, store: SqliteFrontierStore, selection: UrlSelection, path: Path
) -> None:
    listed = CrawlFolder(path)
    if _name(path) in store.reserved_queues():
        raise UsageError(f"{path} is a fetch list already. Merge it first, or name another.")
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{path} exists. Name a new folder for the fetch list.")
    with listed.locked(), SqliteFrontierStore(listed.default_frontier, sync=True) as list_store:
        list_store.make_fetch_list()
        if folder.hosts.exists():
            _copy_database(folder.hosts, listed.hosts)
        # Reserve the queues first, so that after an interruption no URL can be fetched by both.
        store.reserve_queues(selection.keys, _name(path))
        for batch in batches(selection):
            list_store.update(batch)
        saved = SavedSettings.read(folder)
        # The crawl's page limit would cut the list short of the size that was asked for.
        saved.settings = [each for each in saved.settings if each.key.lower() != "crawl.max.pages"]
        saved.write(listed)
        began = folder.read_manifest()
        frontier = listed.default_frontier.name
        listed.write_manifest(
            CrawlManifest(frontier=frontier, reach=began.reach, schedule=began.schedule)
        )


def merge(folder: CrawlFolder, store: SqliteFrontierStore, path: Path) -> MergeCounts:
    """Copy a list's results into the folder, and release its hosts.

    It is safe to repeat after an interruption. For a list that was deleted, only the hosts are
    released.
    """
    listed, merged, reserved = CrawlFolder(path), MergeCounts(0, 0), store.reserved_queues()
    if _name(path) not in reserved:
        out = f"These are: {', '.join(reserved)}." if reserved else "It has none."
        raise UsageError(f"{path} is not an unmerged fetch list of {folder.path}. {out}")
    if listed.default_frontier.is_dir():
        with listed.locked(), SqliteFrontierStore(listed.default_frontier) as list_store:
            if not list_store.is_fetch_list:
                raise UsageError(
                    f"{path} is now a crawl of its own. Move it away, and merge again."
                )
            list_store.take_over_clock()
            _copy_results(listed, folder)
            _copy_pauses(listed, folder, reserved[_name(path)])
            visited = 0
            for batch in batches(_visited(listed, list_store)):
                store.update(batch)
                visited += len(batch)
            new = sum(
                sum(store.discover(batch)) for batch in batches(list_store.discovered_links())
            )
            merged = MergeCounts(visited, new)
            ends = {(block.key, block.crawl_id): block.until for block in store.operator_blocks()}
            for block in list_store.operator_blocks():
                if block.until > ends.get((block.key, block.crawl_id), 0):
                    store.set_operator_block(block)
            for queue in list(list_store.queue_sizes()):
                if queue.blocked_until:
                    store.block(queue.key, queue.crawl_id, queue.blocked_until)
                list_store.delete_queues([queue.key], queue.crawl_id)  # It can fetch no more.
    store.release_queues(_name(path))
    return merged


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, _BATCH)):
        yield batch


def _name(path: Path) -> str:
    return str(path.resolve())


def _visited(listed: CrawlFolder, list_store: SqliteFrontierStore) -> Iterator[KnownUrl]:
    for visit in pages.latest(results.visits(listed, content=False)):
        keys = key_of(visit.url, "byHost"), key_of(visit.url, "byDomain")
        yield from (
            known
            for known in list_store.find(visit.url, keys)
            if known.info.crawl_id == visit.crawl_id
        )


def _copy_results(listed: CrawlFolder, folder: CrawlFolder) -> None:
    # The same for each try at merging this list, and another for a later list of the same name.
    born = (listed.path / "lock").stat().st_mtime_ns
    tag = hashlib.sha256(f"{listed.path.resolve()} {born}".encode()).hexdigest()[:8]
    for file in listed.page_files():
        _copy_database(file, folder.pages / f"{file.stem}-list-{tag}.sqlite")
    if listed.link_log.exists():
        with contextlib.closing(LinkLog(folder.link_log, sync=True)) as log, log.transaction():
            log.absorb(listed.link_log)
    for file in results.archives(listed):
        folder.warc.mkdir(exist_ok=True)
        draft = shutil.copyfile(file, folder.warc / "merging")
        draft.replace(folder.warc / file.name.replace(".warc", f"-list-{tag}.warc"))


def _copy_pauses(listed: CrawlFolder, folder: CrawlFolder, keys: list[str]) -> None:
    with (
        contextlib.closing(HostLog(listed.hosts)) as theirs,
        contextlib.closing(HostLog(folder.hosts)) as ours,
    ):
        theirs.take_over()
        ours.take_over()
        ours.note_activity(theirs.last_run_ended)
        for key in keys:
            if (until := theirs.held_until(key)) > ours.held_until(key):
                ours.hold(key, until)


def _copy_database(source: Path, target: Path) -> None:
    """Copy with SQLite's backup, because the latest rows may be in a log beside the file."""
    draft = target.with_suffix(".new")
    with reading(source, sys.maxsize) as sql, explained(target):
        if sql:
            target.parent.mkdir(exist_ok=True)
            draft.unlink(missing_ok=True)
            with contextlib.closing(sqlite3.connect(draft)) as copy:
                copy.execute(disk.SQLITE_FULL_SYNC)
                sql.backup(copy)
            disk.replace(draft, target)
