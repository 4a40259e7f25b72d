"""Reads a crawl folder: the page store, joined with what the frontier has yet to hand out."""

import contextlib
import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from crawlkit.records import Status
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from fluxcrawl.errors import UsageError
from frontier_server import FrontierStore

_LAST_DATE = 253402300799


def open_folder(path: Path) -> CrawlFolder:
    folder = CrawlFolder(path)
    if not folder.exists:
        raise UsageError(f"{path} is not a crawl folder. Give the folder that --out named.")
    folder.read_manifest()
    return folder


@contextlib.contextmanager
def frontier_of(folder: CrawlFolder) -> Iterator[FrontierStore | None]:
    """None if the crawl used a server, or if its frontier lay elsewhere and is gone."""
    directory = folder.frontier()
    if directory is None or not directory.is_dir():
        yield None
        return
    with FrontierStore(directory, read_only=True) as store:
        yield store


def current(folder: CrawlFolder, *, content: bool) -> Iterator[Visit]:
    """Each URL once, in its latest state, in order and in bounded memory."""
    with frontier_of(folder) as frontier:
        # The frontier is read first, so a URL that is fetched meanwhile is in one or both.
        scheduled = frontier.scheduled() if frontier else ()
        waiting = (Visit(it.info.url, it.info.crawl_id, 0, Status.DISCOVERED) for it in scheduled)
        visited = pages.visits(folder.pages, content=content)
        yield from pages.latest(heapq.merge(waiting, visited, key=lambda visit: visit[:3]))


def explanation(visit: Visit) -> str:
    return ": ".join(filter(None, (visit.reason, visit.detail)))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(min(seconds, _LAST_DATE), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
