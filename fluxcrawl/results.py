"""Reads crawl folders as one: the page stores, joined with what the frontiers have yet to serve."""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlkit.extras import require
from crawlkit.records import Status
from crawlstore import damage, inventory, link_log, pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from crawlstore.retention.record import Deleted
from fluxcrawl.errors import UsageError
from frontier_client import FrontierError
from frontier_server.sqlite.database import FILE_NAME
from frontier_server.sqlite.store import SqliteFrontierStore

if TYPE_CHECKING:
    from crawlstore.search.searching import SearchResults

log = logging.getLogger(__name__)

_LOST_FRONTIER = "the frontier in {} is missing or damaged"


def open_folder(path: Path) -> CrawlFolder:
    folder = CrawlFolder(path)
    if not folder.exists:
        raise UsageError(f"{path} is not a crawl folder. Give the folder that --out named.")
    folder.read_manifest()
    return folder


def open_folders(paths: Iterable[Path]) -> list[CrawlFolder]:
    """Open each folder, and only once if it is named twice."""
    folders = [open_folder(path) for path in paths]
    return list({folder.path.resolve(): folder for folder in folders}.values())


@contextlib.contextmanager
def frontier_of(folder: CrawlFolder) -> Iterator[SqliteFrontierStore | None]:
    """The folder's frontier, read-only. None if it is on a server, or lay elsewhere and is gone."""
    directory = folder.frontier()
    if directory is None or not (directory.is_dir() or directory == folder.default_frontier):
        yield None
        return
    try:
        store = SqliteFrontierStore(directory, read_only=True)
    except FrontierError as error:
        size = (inventory.size_and_mtime(directory / FILE_NAME) or (0,))[0]
        if size and not damage.is_corruption(error):
            raise
        damage.report(_LOST_FRONTIER.format(directory))
        yield None
        return
    with store:
        yield store


def current(*folders: CrawlFolder, content: bool) -> Iterator[Visit]:
    """Each URL once, in its latest state, in order and in bounded memory."""
    with contextlib.ExitStack() as stack:
        frontiers = [stack.enter_context(frontier_of(folder)) for folder in folders]
        # The frontiers are read first, so a URL that is fetched meanwhile is in one or both.
        waiting = [_waiting(*pair) for pair in zip(folders, frontiers, strict=True)]
        yield from pages.latest(pages.merged([*waiting, visits(*folders, content=content)]))


def stored(*folders: CrawlFolder) -> Iterator[Visit]:
    """As `current` with content, but without the URLs that only wait."""
    return pages.latest(visits(*folders))


def search(folder: CrawlFolder, query: str, **options: Any) -> "SearchResults":
    require("tantivy", "search", "searching")
    from crawlstore.search import searching
    from crawlstore.search.syntax import QueryError

    try:
        return searching.search(folder, query, **options)
    except (QueryError, searching.NoIndexError) as error:
        raise UsageError(str(error)) from None


def visits(*folders: CrawlFolder, url: str | None = None, content: bool = True) -> Iterator[Visit]:
    """Every visit, or those to one URL, ordered by URL, crawl and time."""
    for folder in () if url else folders:
        check_pages(folder)
    files = [file for folder in folders for file in folder.page_files()]
    found = pages.visits(files, url, content=content)
    logs = [path for folder in folders for path in folder.link_logs()] if content else []
    return _rerouted(found, logs, url) if logs else found


def check_pages(folder: CrawlFolder) -> None:
    """Reports the page files that are gone or have lost rows."""
    inventory.check_pages(folder)
    files = folder.page_files()
    if folder.inventories() or damage.is_found() or not all(map(pages.last_row, files)):
        return
    # In a folder of 0.1.0, only the frontier can tell. A user's bolt may keep a few pages out.
    with frontier_of(folder) as frontier:
        finished = frontier.stats().completed if frontier and files else 0
    if (stored := sum(map(pages.count_urls, files))) < finished * 0.9:
        damage.report(f"{folder.pages} has only {stored:,} of {finished:,} finished URLs")


def archives(*folders: CrawlFolder) -> list[Path]:
    """The WARC files, oldest first, with open ones. It warns of those that retention deleted."""
    for folder in folders:
        inventory.check_archives(folder)
    if note := Deleted.in_any(folders).archives_note:
        log.warning("%s", note)
    return warc_files(*folders)


def warc_files(*folders: CrawlFolder) -> list[Path]:
    """The same, without a word about those that are gone."""
    files = (file for folder in folders for file in folder.warc.glob("*.warc*"))
    return sorted(files, key=lambda file: file.name)


def _rerouted(found: Iterator[Visit], logs: list[Path], url: str | None) -> Iterator[Visit]:
    """The visits, with the depth and metadata of any shorter path that was found later."""
    link_paths = heapq.merge(
        *(link_log.link_paths(log, url) for log in logs), key=lambda pair: pair[0]
    )
    groups = itertools.groupby(link_paths, key=lambda pair: pair[0])
    name: link_log.UrlKey | None = ("", "")
    for visit in found:
        while name and name < visit[:2]:
            name, pairs = next(groups, (None, iter(())))
            best = min(
                (link_path for _, link_path in pairs),
                key=lambda link_path: link_path.distance,
                default=None,
            )
        if name == visit[:2] and best and visit.packed:
            content = visit.content()
            if (metadata := best.applied_to(content.metadata)) != content.metadata:
                content.metadata = metadata
                yield visit._replace(packed=content.pack())
                continue
        yield visit


def _waiting(folder: CrawlFolder, frontier: SqliteFrontierStore | None) -> Iterator[Visit]:
    try:
        for known in frontier.scheduled() if frontier else ():
            yield Visit(known.info.url, known.info.crawl_id, 0, Status.DISCOVERED)
    except FrontierError as error:
        if not damage.is_corruption(error):
            raise
        damage.report(_LOST_FRONTIER.format(folder.frontier()))
