"""Stores pages and the outcomes of URLs in the crawl folder, for `export` and `status`."""

import contextlib
import functools

from bolts.duplicate_marker import DuplicateMarker
from crawlkit import metadata as keys
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.metadata import FrontierLocation, first
from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.truncation import detail_of
from crawlkit.records import Document, Status, StatusUpdate
from crawlkit.revisits.history import RevisitResult, VisitHistory
from crawlkit.revisits.scheduling import ScheduleSettings
from crawlkit.revisits.signatures import signature_of
from crawlstore.database import StoreError
from crawlstore.folder import CrawlManifest, FolderSettings
from crawlstore.pages import Content, PageWriter, Visit, kept_metadata, last_time, latest, visits
from frontier_client import FrontierError
from frontier_client.interface import DEFAULT_CRAWL
from topology import ManualBolt, Ticket, clock
from topology.batching import Batcher
from topology.settings import group

BATCH_SIZE = 200
REPARSED_AFTER_S = 0.0001

_Visited = tuple[str, str, float]
"""URL, crawl id and time."""


class PageStoreSettings(FolderSettings):
    schedule: ScheduleSettings = group(ScheduleSettings)
    canonical: CanonicalSettings = group(CanonicalSettings)
    content: ContentSettings = group(ContentSettings)


class PageStoreBolt(ManualBolt):
    """Stores documents and reports them FETCHED; and stores the updater's other outcomes."""

    outputs = {"status": StatusUpdate}
    settings: PageStoreSettings
    fatal_errors = (StoreError, FrontierError)

    async def open(self) -> None:
        self._opened = contextlib.AsyncExitStack()
        self._batcher = self._open_batcher(self._opened)
        self._latest_stored = max(map(last_time, self.settings.folder.page_files()), default=0)
        self._has_revisits = self.settings.schedule.has_revisits
        self._canonical = Canonicalizer(self.settings.canonical).canonical
        self._has_records = False
        self._gone: Batcher[StatusUpdate] | None = None
        if self.settings.content.duplicates != "none":
            marker = DuplicateMarker(self.settings.folder, self.context.config, near=False)
            self._opened.push_async_callback(marker.close)
            self._gone = Batcher("gone", marker.forget, self.context, size=BATCH_SIZE, wait_s=0)
            self._opened.push_async_callback(self._gone.close)

    def accept(self, item: Document | StatusUpdate, ticket: Ticket) -> None:
        home = FrontierLocation.of(item.metadata)
        crawl_id = home.crawl_id if home else DEFAULT_CRAWL
        if not self._has_records and isinstance(item, Document) and item.records:
            self._has_records = True
            with contextlib.suppress(OSError):  # A service on Kafka has no such folder.
                self.settings.folder.records_marker.touch()
        if keys.REPARSED in item.metadata:
            self._replace(item, crawl_id, ticket)
            return
        if not isinstance(item, StatusUpdate):
            at = self._after_earlier_runs(item.url, crawl_id, self._time_of(item, crawl_id))
            visited = item.url, crawl_id, at
            visit = self._of_document(visited, item, ticket)
        elif item.status is not Status.FETCHED or item.reason:
            at = self._after_earlier_runs(item.url, crawl_id, clock.now())
            visit = _of_outcome((item.url, crawl_id, at), item)
            if item.status is Status.REDIRECTION:  # Name the target as it will be visited.
                target = self._canonical(visit.detail, guess=False)
                if target and target not in (item.url, *item.metadata.get(keys.REDIRECTS, ())):
                    visit = visit._replace(detail=target)
            if self._gone and item.status in (Status.ERROR, Status.REDIRECTION):
                self._gone.add(item, functools.partial(self._store, visit, ticket))
                return
        else:
            ticket.ack()  # Its document has said so already.
            return
        self._store(visit, ticket)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._opened.aclose()

    def _store(self, visit: Visit, ticket: Ticket) -> None:
        self._batcher.add(visit, ticket.ack)

    def _open_batcher(self, opened: contextlib.AsyncExitStack) -> Batcher[Visit]:
        """Open the batcher that writes visits. A service on Kafka publishes them instead."""
        writer = PageWriter(
            self.settings.folder.page_file(self.context.component, self.context.task)
        )
        opened.callback(writer.close)
        batcher = Batcher("pages", writer.write, self.context, size=BATCH_SIZE)
        opened.push_async_callback(batcher.close, patience_s=None)
        return batcher

    def _replace(self, item: Document | StatusUpdate, crawl_id: str, ticket: Ticket) -> None:
        """Store the result of parsing a visit again, dated just after the old result."""
        metadata = dict(item.metadata)
        visited_at, *former_versions = metadata.pop(keys.REPARSED)
        visited = item.url, crawl_id, float(visited_at) + REPARSED_AFTER_S
        if isinstance(item, Document):
            content = Content.of(item.replace(metadata=metadata))
            # Settings that the folder never knew cannot have been given up on purpose.
            if self._manifest.has_unknown_settings:
                earlier = latest(visits(self.settings.folder.page_files(), item.url, content=True))
                for old in (visit for visit in earlier if visit.crawl_id == crawl_id):
                    content = content.filled_from(old.content(), self._manifest.extractors)
            versions = " ".join(dict.fromkeys([signature_of(content), *former_versions]))
            code, packed = item.http_status, content.pack()
            visit = Visit(*visited, Status.FETCHED, code, "", detail_of(content), packed, versions)
        elif item.status is not Status.FETCHED or item.reason:
            visit = _of_outcome(visited, item.replace(metadata=metadata))
        else:
            ticket.ack()
            return
        self._store(visit, ticket)

    @functools.cached_property
    def _manifest(self) -> CrawlManifest:
        return self.settings.folder.read_manifest()

    def _after_earlier_runs(self, url: str, crawl_id: str, at: float) -> float:
        """Date a visit after the URL's stored ones, even if the clock was set back: the last
        counts.
        """
        return at if at > self._latest_stored else self._after_stored(url, crawl_id, at)

    def _after_stored(self, url: str, crawl_id: str, at: float) -> float:
        stored = visits(self.settings.folder.page_files(), url, content=False)
        return max([at, *(visit.time + 0.001 for visit in stored if visit.crawl_id == crawl_id)])

    def _time_of(self, document: Document, crawl_id: str) -> float:
        """When it was fetched, unless that would put it before a visit that it replaces."""
        # The redirect that led to a cookie gate may have been stored while this was fetched.
        if not document.fetched_at or keys.BOUNCED in document.metadata:
            return clock.now()
        if document.metadata.keys().isdisjoint(keys.REPLAYED):
            return document.fetched_at
        # An archive's date may be wrong, and outcomes that follow are dated now.
        return self._after_stored(document.url, crawl_id, min(document.fetched_at, clock.now()))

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
            return Visit(
                *visited, Status.FETCHED, code, RevisitResult.UNCHANGED, signature=signature
            )
        cuts = detail_of(content)
        return Visit(*visited, Status.FETCHED, code, "", cuts, content.pack(), signature)


def _of_outcome(visited: _Visited, update: StatusUpdate) -> Visit:
    # An exception's text can hold lone surrogates, which SQLite refuses.
    detail = update.detail.encode(errors="replace").decode()
    visit = Visit(*visited, update.status, update.http_status, update.reason, detail)
    if visit.is_repeat:
        track = VisitHistory.of(update.metadata)
        return visit._replace(signature=track.signature if track else "")
    # The frontier forgets a finished URL's metadata, and a later revisit would need it.
    metadata = kept_metadata(update.metadata)
    return visit._replace(packed=Content(metadata=metadata).pack() if metadata else None)
