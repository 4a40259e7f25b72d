"""Keeps what `export` and `status` show."""

import time

from crawlkit.identity import Home
from crawlkit.records import Document, Status, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.pages import Content, PageWriter, Visit
from frontier_client.interface import DEFAULT_CRAWL
from topology import ManualBolt, Ticket
from topology.batching import Batcher


class PageStoreBolt(ManualBolt):
    """Stores documents and reports them FETCHED; and stores the updater's other outcomes."""

    outputs = {"status": StatusUpdate}
    settings: FolderSettings
    fatal_errors = (StoreError,)

    async def open(self) -> None:
        path = self.settings.folder.page_file(self.context.component, self.context.task)
        self._writer = PageWriter(path)
        self._batcher = Batcher("pages", self._writer.write, self.context, size=200)

    def accept(self, item: Document | StatusUpdate, ticket: Ticket) -> None:
        home = Home.of(item.metadata)
        visited = item.url, home.crawl_id if home else DEFAULT_CRAWL, time.time()
        if not isinstance(item, StatusUpdate):
            visit = Visit(
                *visited, Status.FETCHED, item.http_status, packed=Content.of(item).pack()
            )
            # Safe before the commit: the updater waits until we have acked.
            ticket.emit(
                StatusUpdate(item.url, item.metadata, Status.FETCHED, http_status=item.http_status)
            )
        elif item.status is not Status.FETCHED or item.reason:
            # An exception's text can hold lone surrogates, which SQLite refuses.
            detail = item.detail.encode(errors="replace").decode()
            visit = Visit(*visited, item.status, item.http_status, item.reason, detail)
        else:
            ticket.ack()  # Its document has said so already.
            return
        self._batcher.add(visit, ticket.ack)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        self._writer.close()
