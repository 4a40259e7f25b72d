"""The page limits of a crawl that fetches requisites.

Requisites share their queues with pages, so the spout cannot stop asking at a limit. It counts the
pages itself, in the link log, and withdraws the surplus until the run ends.
"""

from crawlkit.fetching.host_keys import key_of
from crawlkit.metadata import REQUISITE
from crawlkit.urls import PartitionMode
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import LinkLog
from frontier_client import FrontierUrl

OVER_LIMIT = "page limit"


class PageLimits:
    """Lets in the pages that fit `crawl.max.pages` and `crawl.max.pages.per.host`. 0 is none."""

    def __init__(self, total: int, per_host: int, mode: PartitionMode) -> None:
        self._total, self._per_host, self._mode = total, per_host, mode
        self._count = 0

    def open(self, log: LinkLog, folder: CrawlFolder) -> None:
        self._count = count_stored(log, folder, self._mode)

    def surplus(self, log: LinkLog, urls: list[FrontierUrl]) -> list[FrontierUrl]:
        """Count these pages as far as they fit, and return the rest."""
        rest = []
        with log.transaction():
            for url in urls:
                if log.is_counted(url):
                    continue
                if 0 < self._total <= self._count or (
                    self._per_host and log.counted_in_queue(url) >= self._per_host
                ):
                    rest.append(url)
                else:
                    log.count_page(url)
                    self._count += 1
        return rest


def count_stored(log: LinkLog, folder: CrawlFolder, mode: PartitionMode) -> int:
    """How many pages count so far, with those of runs that had no limit or no requisites."""
    with log.transaction():
        for visit in pages.latest(pages.visits(folder.page_files(), None, content=True)):
            if not (log.requisite_kind(visit[:2]) or REQUISITE in visit.content().metadata):
                log.count_page(FrontierUrl(visit.url, key_of(visit.url, mode), visit.crawl_id))
    return log.count("counted")
