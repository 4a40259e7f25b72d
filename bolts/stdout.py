"""Indexers and status updaters that keep nothing: they print it, or only let it pass."""

import sys
import time
from collections.abc import Iterable, Iterator

from bolts.indexer_status import fetched
from bolts.status_updater import FINISHED
from crawlkit.ack_notes import AckNote
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.links.scope import DROPPED
from crawlkit.links.seen import SeenLinks, SeenSettings
from crawlkit.metadata import Metadata, without_location
from crawlkit.records import CrawlUrl, Document, Outlinks, Page, Postponed, Status, StatusUpdate
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from crawlkit.stormcrawler.indexing import IndexerSettings, IndexMapping
from topology import Bolt, ManualBolt, Problem, Settings, Ticket, To, clock
from topology.graph import Topology
from topology.records import FatalError
from topology.settings import SettingsError, group

LONGEST_VALUE = 100
# Crawled text must neither start a line or a column, nor steer a terminal.
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029], " ")


class DummyIndexerSettings(Settings):
    schedule: ScheduleSettings = group(ScheduleSettings)


class DummyIndexerBolt(Bolt):
    """Reports each page FETCHED, whether it was parsed or not."""

    outputs = {"status": StatusUpdate}
    settings: DummyIndexerSettings

    def process(self, page: Page) -> StatusUpdate:
        return fetched(page, with_signature=self.settings.schedule.has_revisits)


class StdOutIndexerSettings(DummyIndexerSettings):
    indexer: IndexerSettings = group(IndexerSettings)


class StdOutIndexerBolt(DummyIndexerBolt):
    """Prints a line for each value of each field: the value, or its length if it is long text."""

    settings: StdOutIndexerSettings

    async def open(self) -> None:
        self._mapping = IndexMapping(self.settings.indexer)

    def process(self, page: Document) -> StatusUpdate:  # type: ignore[override]
        if entry := self._mapping.entry(page):
            _print(
                (name, self._shown(name, value))
                for name, values in entry.fields.items()
                for value in ([values] if isinstance(values, str) else values)
            )
        return super().process(page)

    def _shown(self, name: str, value: str) -> str:
        fits = len(value) <= LONGEST_VALUE or name == self.settings.indexer.url_field
        return value if fits else f"{len(value)} chars"


class DummyStatusBolt(ManualBolt):
    """Stands in for the status updater where there is no frontier. Links go no further."""

    outputs = {"outcome": StatusUpdate, "deletion": CrawlUrl}

    def accept(self, item: StatusUpdate | Outlinks | Postponed, ticket: Ticket) -> None:
        if isinstance(item, Postponed):
            ticket.ack(AckNote(replay_at=item.until).to_text())  # Only its spout can bring it back.
        elif isinstance(item, Outlinks) or item.status is Status.DISCOVERED:
            ticket.ack()
        else:
            self._finish(item, ticket)

    def _finish(self, update: StatusUpdate, ticket: Ticket) -> None:
        def done() -> None:
            FINISHED.inc(update.status, update.reason)
            ticket.ack()

        ticket.emit(update)
        if update.status in (Status.ERROR, Status.REDIRECTION):
            ticket.emit(To("deletion", CrawlUrl(update.url, update.metadata)))
        ticket.when_last(done)  # This also asks the stores to write their partial batches.


class StdOutStatusSettings(Settings):
    schedule: ScheduleSettings = group(ScheduleSettings)
    links: LinkSettings = group(LinkSettings)
    seen: SeenSettings = group(SeenSettings)


class StdOutStatusBolt(DummyStatusBolt):
    """Prints what a frontier would be told: URL, status and next fetch, then the metadata."""

    settings: StdOutStatusSettings

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            LinkPolicy(self.settings.links, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems

    async def open(self) -> None:
        context = self.context
        self._scheduler = Scheduler(self.settings.schedule)
        self._policy = LinkPolicy(self.settings.links, context.folders, context.load_class)
        self._seen = SeenLinks(self.settings.seen)

    def accept(self, item: StatusUpdate | Outlinks | Postponed, ticket: Ticket) -> None:
        now = clock.now()
        if isinstance(item, Outlinks):
            _print(self._discovered(item, now))
        elif isinstance(item, StatusUpdate) and item.status is Status.DISCOVERED:
            _print(_status_rows(item.url, item.status, now, item.metadata))
        elif isinstance(item, StatusUpdate):
            decision = self._scheduler.decide(item, now)
            item = decision.update
            stored = self._policy.transfer.to_store(item.metadata)
            _print(_status_rows(item.url, item.status, decision.due, stored))
        super().accept(item, ticket)

    def _discovered(self, page: Outlinks, now: float) -> Iterator[tuple[str, ...]]:
        for link in self._policy.decide(page, lambda links: self._seen.unseen("", links, now)):
            if link.dropped_by:
                DROPPED.inc(link.dropped_by)
            else:
                self._seen.add("", link.url)
                yield from _status_rows(link.url, Status.DISCOVERED, now, link.metadata)


def _status_rows(
    url: str, status: Status, due: float | None, metadata: Metadata
) -> Iterator[tuple[str, ...]]:
    when = "NEVER" if due is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(due))
    yield url, status, when
    for key, values in without_location(metadata).items():
        yield from (("", f"{key}: {value}") for value in values)


def _print(rows: Iterable[tuple[str, ...]]) -> None:
    """Print the rows in one write, which is complete before the tuple is acked."""
    lines = ("\t".join(cell.translate(_CONTROLS) for cell in row) + "\n" for row in rows)
    data = "".join(lines).encode(errors="replace")
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        raise FatalError(f"cannot write to standard output: {error.strerror}.") from None
