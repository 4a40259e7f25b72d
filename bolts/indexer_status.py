"""The status with which an indexer reports a page as fetched."""

from crawlkit.metadata import FOUND_SIGNATURE
from crawlkit.records import Document, Page, Status, StatusUpdate, digest_of
from crawlkit.revisits.scheduling import ScheduleSettings
from crawlkit.revisits.signatures import signature_of
from topology import Context, Ticket


class IndexerStatus:
    """Emits FETCHED on the stream `status`, if that is wired."""

    def __init__(self, context: Context) -> None:
        self._is_wired = "status" in context.consumers
        self._has_revisits = ScheduleSettings.read(context.config).has_revisits

    def report(self, page: Page, ticket: Ticket) -> None:
        """This is safe before the page is written, as the updater waits for the bolt's ack."""
        if self._is_wired:
            ticket.emit(fetched(page, with_signature=self._has_revisits))


def fetched(page: Page, *, with_signature: bool) -> StatusUpdate:
    metadata = page.metadata
    if with_signature:
        if not isinstance(page, Document):
            page = Document.of(page, digest=page.digest or digest_of(page.content))
        metadata = metadata | {FOUND_SIGNATURE: [signature_of(page)]}
    return StatusUpdate(page.url, metadata, Status.FETCHED, http_status=page.http_status)
