"""Tells the frontier about links and finished URLs, in an order that loses nothing."""

from collections.abc import Iterator
from functools import partial

from bolts.frontier_writer import FrontierWriter, FrontierWriterSettings, KnownWrite
from bolts.pacing_rules import pacing_problems, regulated_edges
from crawlkit import metadata as keys
from crawlkit.identity import Home, unstamped
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.metadata import Metadata, without_signals
from crawlkit.partition import PartitionSettings, key_of
from crawlkit.records import CrawlUrl, Outlinks, Postponed, QueueSignal, Status, StatusUpdate
from crawlkit.scheduling import Scheduler, ScheduleSettings
from crawlkit.scope import DROPPED, counted
from crawlkit.urls import normalize, queue_key
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from crawlstore.processing.stored import is_no_page
from crawlstore.traps import TrapLedger
from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client.interface import DEFAULT_CRAWL
from topology import ManualBolt, Problem, Settings, Ticket, To, clock
from topology.graph import Topology
from topology.metrics import Counter
from topology.settings import SettingsError, group

FINISHED = Counter(
    "fluxcrawl_urls_finished_total", "URLs whose status the frontier took.", "status", "reason"
)
PUT_BACK = Counter(
    "fluxcrawl_urls_put_back_total", "URLs returned for later: retry or postponed.", "cause"
)

# The regulator needs these whatever `metadata.persist` says, and the frontier never does.
_BACKOFF_SIGNALS = (
    keys.STATUS_CODE,
    keys.RETRY_AFTER,
    keys.EXCEPTION,
    keys.POSTPONED_UNTIL,
    keys.REPEAT,
)


class StatusUpdaterSettings(Settings):
    writer: FrontierWriterSettings = group(FrontierWriterSettings)
    schedule: ScheduleSettings = group(ScheduleSettings)
    links: LinkSettings = group(LinkSettings)
    partition: PartitionSettings = group(PartitionSettings)
    folder: FolderSettings = group(FolderSettings)


class StatusUpdaterBolt(ManualBolt):
    outputs = {"outcome": StatusUpdate, "queue": QueueSignal, "deletion": CrawlUrl}
    settings: StatusUpdaterSettings
    fatal_errors = (FrontierError, StoreError)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        settings = self.settings.links
        try:
            LinkPolicy(settings, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems
        has_limit = settings.scope.max_depth >= 0 or settings.scope.fringe
        if has_limit and not settings.metadata.track_depth:
            yield Problem("a depth limit needs metadata.track.depth.", key="metadata.track.depth")
        regulated = any(edge.source == name for edge in regulated_edges(topology))
        if not regulated and any(
            (it.source, it.stream) == (name, "queue") for it in topology.edges
        ):
            yield Problem(
                f"no regulator reads the stream 'queue' of {name!r}, so the frontier will hear of "
                "no pause. Lead it to a bolts.QueueRegulatorBolt too.",
                warning=True,
            )
        yield from pacing_problems(topology)

    async def open(self) -> None:
        self._writer = FrontierWriter(self.settings.writer, self.context)
        self._scheduler = Scheduler(self.settings.schedule)
        folder, links, context = self.settings.folder.folder, self.settings.links, self.context
        self._ledger = TrapLedger(folder)
        hosts = self._hosts = HostLog(folder.hosts) if links.scope.fringe else None
        self._policy = LinkPolicy(
            links,
            context.folders,
            context.load_class,
            self._ledger,
            hosts.is_seed_host if hosts else None,
        )
        self._transfer = self._policy.transfer

    def accept(self, item: StatusUpdate | Outlinks | Postponed, ticket: Ticket) -> None:
        home = Home.of(item.metadata) or self._home_for(item.url)
        if isinstance(item, Outlinks):
            if not item.redirect:
                self._policy.leeway.note_page(item.url, item.metadata)
            self._writer.discover(self._links_to_follow(item, home.crawl_id), ticket.ack)
        elif isinstance(item, Postponed):
            self._postpone(item, home, ticket)
        elif item.status == Status.DISCOVERED:
            self._writer.discover(self._seed(item, home.crawl_id), ticket.ack)
        else:
            self._finish(item, home, ticket)

    def flush(self) -> None:
        self._writer.flush()

    async def close(self) -> None:
        await self._writer.close()
        self._ledger.close()
        if self._hosts:
            self._hosts.close()

    def _links_to_follow(self, page: Outlinks, crawl_id: str) -> list[FrontierUrl]:
        urls, mode = [], self.settings.partition.mode
        for it in self._policy.verdicts(page, partial(self._writer.unseen, crawl_id)):
            if it.dropped_by:
                DROPPED.inc(it.dropped_by)
            else:
                key = queue_key(self._policy.canonicalizer.normal(it.url), mode)
                urls.append(FrontierUrl(it.url, key, crawl_id, it.metadata))
        return urls

    def _seed(self, seed: StatusUpdate, crawl_id: str) -> list[FrontierUrl]:
        urls = counted("unusable", [seed.url], list(filter(None, [normalize(seed.url)])))
        mode, metadata = self.settings.partition.mode, unstamped(seed.metadata)
        unseen = self._writer.unseen(crawl_id, urls)
        return [FrontierUrl(url, queue_key(url, mode), crawl_id, metadata) for url in unseen]

    def _postpone(self, item: Postponed, home: Home, ticket: Ticket) -> None:
        def acked() -> None:
            PUT_BACK.inc("postponed")
            ticket.ack("postponed")

        self._signal(home, item.metadata | {keys.POSTPONED_UNTIL: [str(item.until)]}, ticket)
        # A regulator must be alone in blocking a queue: our block could replace a longer one.
        block_until = 0 if "queue" in self.context.consumers else item.until
        write = KnownWrite(
            home.node, _known(item.url, home, item.metadata, item.until), block_until
        )
        ticket.when_last(lambda: self._writer.update(write, acked))

    def _finish(self, reported: StatusUpdate, home: Home, ticket: Ticket) -> None:
        update, due, retrying = self._scheduler.decide(reported, clock.now())

        def acked() -> None:
            if retrying:
                PUT_BACK.inc("retry")
            else:
                FINISHED.inc(update.status, update.reason)
            # The spout keeps the whole crawl's rates, so it hears what a request cost.
            ticket.ack(" ".join([update.status, *update.metadata.get(keys.BYTE_LENGTH, ())]))

        if update.status is Status.FETCHED:
            self._policy.leeway.note_page(update.url, update.metadata)
        ticket.emit(update)
        self._signal(home, update.metadata, ticket)
        if is_no_page(update):
            ticket.emit(To("deletion", CrawlUrl(update.url, update.metadata, home.key)))
        # A URL that has yet to be fetched keeps all that its seed line or its parent gave it.
        unfetched = update.status is Status.FETCH_ERROR
        stored = update.metadata if unfetched else self._transfer.to_store(update.metadata)
        write = KnownWrite(home.node, _known(update.url, home, stored, due))
        # Done comes last: after the page's links, its content and the tuples above are safe.
        done = partial(self._writer.update, write, acked)
        above = None if unfetched else self._policy.ascent(update.url, update.metadata)
        if above and (directories := self._links_to_follow(above, home.crawl_id)):
            self._writer.discover(directories, lambda: ticket.when_last(done))
            self._writer.flush()
        else:
            ticket.when_last(done)

    def _signal(self, home: Home, metadata: Metadata, ticket: Ticket) -> None:
        if "queue" in self.context.consumers:
            signals = {key: metadata[key] for key in _BACKOFF_SIGNALS if key in metadata}
            signals |= self._transfer.to_store(metadata)
            ticket.emit(QueueSignal(home.key, home.stamp(signals), home.crawl_id))

    def _home_for(self, url: str) -> Home:
        """For a URL that did not come from the frontier."""
        key = key_of(url, self.settings.partition.mode)
        crawl_id = self.settings.writer.frontier.crawl_id or DEFAULT_CRAWL
        return Home(key, crawl_id, self._writer.frontiers.node_for(key))


def _known(url: str, home: Home, metadata: Metadata, due: float | None) -> KnownUrl:
    stored = unstamped(without_signals(metadata))
    return KnownUrl(FrontierUrl(url, home.key, home.crawl_id, stored), due)
