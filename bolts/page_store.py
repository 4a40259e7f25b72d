"""Keeps what `export` and `status` show."""

import time

from crawlkit import metadata as keys
from crawlkit.identity import Home
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.metadata import first
from crawlkit.records import Document, Status, StatusUpdate
from crawlkit.revisits import Result, Track
from crawlkit.scheduling import ScheduleSettings
from crawlkit.signatures import signature_of
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.pages import Content, PageWriter, Visit, kept_metadata
from frontier_client.interface import DEFAULT_CRAWL
from topology import ManualBolt, Ticket
from topology.batching import Batcher
from topology.settings import group

_Visited = tuple[str, str, float]
"""URL, crawl id and time."""


class PageStoreSettings(FolderSettings):
    schedule: ScheduleSettings = group(ScheduleSettings)
    canonical: CanonicalSettings = group(CanonicalSettings)


class PageStoreBolt(ManualBolt):
    """Stores documents and reports them FETCHED; and stores the updater's other outcomes."""

    outputs = {"status": StatusUpdate}
    settings: PageStoreSettings
    fatal_errors = (StoreError,)

    async def open(self) -> None:
        path = self.settings.folder.page_file(self.context.component, self.context.task)
        self._writer = PageWriter(path)
        self._batcher = Batcher("pages", self._writer.write, self.context, size=200)
        self._has_revisits = self.settings.schedule.has_revisits
        self._canonical = Canonicalizer(self.settings.canonical).canonical

    def accept(self, item: Document | StatusUpdate, ticket: Ticket) -> None:
        home = Home.of(item.metadata)
        visited = item.url, home.crawl_id if home else DEFAULT_CRAWL, time.time()
        if not isinstance(item, StatusUpdate):
            visit = self._of_document(visited, item, ticket)
        elif item.status is not Status.FETCHED or item.reason:
            visit = _of_outcome(visited, item)
            if item.status is Status.REDIRECTION:  # Name the target as it will be visited.
                visit = visit._replace(detail=self._canonical(visit.detail) or visit.detail)
        else:
            ticket.ack()  # Its document has said so already.
            return
        self._batcher.add(visit, ticket.ack)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        self._writer.close()

    def _of_document(self, visited: _Visited, document: Document, ticket: Ticket) -> Visit:
        content, metadata = Content.of(document), document.metadata
        signature, is_held = "", False
        if self._has_revisits:
            signature, stored = signature_of(content), content.fingerprint()
            is_held = stored == first(metadata, keys.STORED)
            metadata = metadata | {keys.FOUND_SIGNATURE: [signature], keys.STORED: [stored]}
        # Safe before the commit: the updater waits until we have acked.
        code = document.http_status
        ticket.emit(StatusUpdate(document.url, metadata, Status.FETCHED, http_status=code))
        if is_held:
            return Visit(*visited, Status.FETCHED, code, Result.UNCHANGED, signature=signature)
        return Visit(*visited, Status.FETCHED, code, packed=content.pack(), signature=signature)


def _of_outcome(visited: _Visited, update: StatusUpdate) -> Visit:
    # An exception's text can hold lone surrogates, which SQLite refuses.
    detail = update.detail.encode(errors="replace").decode()
    visit = Visit(*visited, update.status, update.http_status, update.reason, detail)
    if visit.is_repeat:
        track = Track.of(update.metadata)
        return visit._replace(signature=track.signature if track else "")
    # The frontier forgets a finished URL's metadata, and a later revisit would need it.
    metadata = kept_metadata(update.metadata)
    return visit._replace(packed=Content(metadata=metadata).pack() if metadata else None)
