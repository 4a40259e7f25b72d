"""A fetch list is a crawl folder that borrows whole hosts from another, until it is merged back.

No host is in two folders at once, so each folder's own politeness is enough.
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

from crawlkit.fetching.host_keys import key_of
from crawlstore import pages
from crawlstore.database import explained, reading
from crawlstore.folder import CrawlFolder, Manifest
from crawlstore.hosts import HostLog
from crawlstore.link_log import LinkLog
from fluxcrawl import results
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.errors import UsageError
from frontier_client import KnownUrl
from frontier_server.sqlite.priorities import priority_of
from frontier_server.sqlite.store import FrontierStore

T = TypeVar("T")
_BATCH = 1000


class Merged(NamedTuple):
    visited: int
    new_links: int


class Choice:
    """The best of any number of URLs, sorted in a temporary file."""

    def __init__(self, urls: Iterable[KnownUrl], top: int | None, per_host: int | None) -> None:
        self._sql = sql = sqlite3.connect("")
        sql.execute("CREATE TABLE offered (key, priority, due, known)")
        sql.executemany(
            "INSERT INTO offered VALUES (?, ?, ?, ?)",
            (
                (it.info.key, priority_of(it.info.metadata), it.due, msgspec.msgpack.encode(it))
                for it in urls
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


def available(store: FrontierStore, wanted: Callable[[KnownUrl], bool]) -> Iterator[KnownUrl]:
    """The URLs that are due, on hosts that are neither lent nor paused."""
    now = store.clock()
    barred = {queue.key for queue in store.queue_sizes() if queue.blocked_until > now}
    barred.update(*store.loans().values())
    for known in store.scheduled():
        if (known.due or 0) <= now and known.info.key not in barred and wanted(known):
            yield known


def generate(folder: CrawlFolder, store: FrontierStore, choice: Choice, path: Path) -> None:
    listed = CrawlFolder(path)
    if _name(path) in store.loans():
        raise UsageError(f"{path} is a fetch list already. Merge it first, or name another.")
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{path} exists. Name a new folder for the fetch list.")
    with listed.locked(), FrontierStore(listed.default_frontier, sync=True) as borrower:
        borrower.make_list()
        if folder.hosts.exists():
            _copy_database(folder.hosts, listed.hosts)
        # Lent first: whenever this is interrupted, no URL can be fetched by both.
        store.lend(choice.keys, _name(path))
        for batch in batches(choice):
            borrower.update(batch)
        saved = SavedSettings.read(folder)
        # The crawl's page limit would cut the list short of the size that was asked for.
        saved.settings = [each for each in saved.settings if each.key.lower() != "crawl.max.pages"]
        saved.write(listed)
        began = folder.read_manifest()
        frontier = listed.default_frontier.name
        listed.write_manifest(
            Manifest(frontier=frontier, reach=began.reach, schedule=began.schedule)
        )


def merge(folder: CrawlFolder, store: FrontierStore, path: Path) -> Merged:
    """Each step can be repeated. A list that was deleted only gives its hosts back."""
    listed, merged, loans = CrawlFolder(path), Merged(0, 0), store.loans()
    if _name(path) not in loans:
        out = f"These are: {', '.join(loans)}." if loans else "It has none."
        raise UsageError(f"{path} is not an unmerged fetch list of {folder.path}. {out}")
    if listed.default_frontier.is_dir():
        with listed.locked(), FrontierStore(listed.default_frontier) as borrower:
            if not borrower.is_list:
                raise UsageError(
                    f"{path} is now a crawl of its own. Move it away, and merge again."
                )
            borrower.take_over_clock()
            _copy_results(listed, folder)
            _copy_pauses(listed, folder, loans[_name(path)])
            visited = 0
            for batch in batches(_visited(listed, borrower)):
                store.update(batch)
                visited += len(batch)
            new = sum(sum(store.discover(batch)) for batch in batches(borrower.finds()))
            merged = Merged(visited, new)
            ends = {(block.key, block.crawl_id): block.until for block in store.operator_blocks()}
            for block in borrower.operator_blocks():
                if block.until > ends.get((block.key, block.crawl_id), 0):
                    store.set_operator_block(block)
            for queue in list(borrower.queue_sizes()):
                if queue.blocked_until:
                    store.block(queue.key, queue.crawl_id, queue.blocked_until)
                borrower.delete_queues([queue.key], queue.crawl_id)  # It can fetch no more.
    store.take_back(_name(path))
    return merged


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, _BATCH)):
        yield batch


def _name(path: Path) -> str:
    return str(path.resolve())


def _visited(listed: CrawlFolder, borrower: FrontierStore) -> Iterator[KnownUrl]:
    for visit in pages.latest(results.visits(listed, content=False)):
        keys = key_of(visit.url, "byHost"), key_of(visit.url, "byDomain")
        yield from (
            it for it in borrower.find(visit.url, keys) if it.info.crawl_id == visit.crawl_id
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
    """Through SQLite, because the latest rows may be in a log beside the file."""
    draft = target.with_suffix(".new")
    with reading(source, sys.maxsize) as sql, explained(target):
        if sql:
            target.parent.mkdir(exist_ok=True)
            draft.unlink(missing_ok=True)
            with contextlib.closing(sqlite3.connect(draft)) as copy:
                sql.backup(copy)
            draft.replace(target)
