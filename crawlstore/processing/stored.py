"""The page store as processors, ranking and indexing see it."""

import contextlib
from collections.abc import Iterator, Sequence

from crawlkit.metadata import FrontierLocation, Metadata
from crawlkit.records import Document, Status, StatusUpdate
from crawlstore import inventory, pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, Visit
from frontier_client.interface import DEFAULT_CRAWL


def latest_outcomes(folder: CrawlFolder, url: str | None = None) -> Iterator[Visit]:
    """Each URL's latest visit, in order, leaving out failures that will be retried."""
    if url is None:
        inventory.check_pages(folder)
    visits = pages.visits(folder.page_files(), url, content=True)
    return pages.latest(visit for visit in visits if visit.status != Status.FETCH_ERROR)


def is_no_page(update: StatusUpdate) -> bool:
    """Whether this outcome means that the URL has no page. It agrees with `latest_outcomes`."""
    as_stored = Visit(update.url, "", 0, update.status, reason=update.reason)
    return update.status is not Status.FETCH_ERROR and not as_stored.is_page


def document_of(visit: Visit) -> Document:
    """A stored visit as a `Document`, with the crawl id in its metadata as in a live crawl."""
    document = visit.content().document(visit.url)
    return document.replace(
        metadata=FrontierLocation("", visit.crawl_id).stamp(document.metadata),
        http_status=visit.http_status or document.http_status,
        fetched_at=visit.time,
    )


def crawl_of(metadata: Metadata) -> str:
    home = FrontierLocation.of(metadata)
    return home.crawl_id if home else DEFAULT_CRAWL


def amend(folder: CrawlFolder, changes: Sequence[tuple[Visit, Content]]) -> None:
    """Replace the content of visits in place. A new row would look like another fetch."""
    packed = [(visit, content.pack()) for visit, content in changes]
    for file in folder.page_files() if packed else ():
        with contextlib.closing(pages.PageWriter(file)) as writer:
            writer.amend(packed)
