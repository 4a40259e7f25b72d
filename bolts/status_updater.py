"""Tells the frontier about links and finished URLs, in an order that loses nothing."""

import asyncio
import collections
from collections.abc import Callable, Iterator
from functools import partial

from bolts.frontier_writer import FrontierWriter, FrontierWriterSettings, KnownWrite
from bolts.link_follower import FollowerSettings, LinkFollower
from bolts.pacing_rules import pacing_problems, regulated_edges
from bolts.shared_values import SharedValues
from crawlkit import metadata as keys
from crawlkit.ack_notes import AckNote
from crawlkit.fetching.host_keys import key_of
from crawlkit.links.policy import LinkPolicy
from crawlkit.links.scope import DROPPED, counted
from crawlkit.metadata import FrontierLocation, Metadata, without_location, without_signals
from crawlkit.records import CrawlUrl, Outlinks, Postponed, QueueSignal, Status, StatusUpdate
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from crawlkit.urls import mark_of, normalize, queue_key
from crawlstore.database import StoreError
from crawlstore.link_log import LinkLog, LinkLogEntry, UrlKey
from crawlstore.processing.stored import is_no_page
from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_client.interface import DEFAULT_CRAWL
from topology import ManualBolt, Problem, Ticket, To, clock
from topology.batching import Batcher
from topology.graph import Topology
from topology.metrics import Counter
from topology.settings import SettingsError, group

FINISHED = Counter(
    "fluxcrawl_urls_finished_total", "URLs whose status the frontier took.", "status", "reason"
)
PUT_BACK = Counter(
    "fluxcrawl_urls_put_back_total", "URLs returned for later: retry or postponed.", "cause"
)

LOG_BATCH_SIZE = 200

# The regulator needs these whatever `metadata.persist` says, and the frontier never does.
_BACKOFF_SIGNALS = (
    keys.STATUS_CODE,
    keys.RETRY_AFTER,
    keys.EXCEPTION,
    keys.POSTPONED_UNTIL,
    keys.REPEAT,
)


class StatusUpdaterSettings(FollowerSettings):
    writer: FrontierWriterSettings = group(FrontierWriterSettings)
    schedule: ScheduleSettings = group(ScheduleSettings)


class StatusUpdaterBolt(ManualBolt):
    """Sends links to the frontier, and marks a URL done once the rest of its tree is acked."""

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
        if settings.requisites.enabled and not settings.metadata.track_depth:
            yield Problem("requisites need metadata.track.depth.", key="metadata.track.depth")
        regulated = any(edge.source == name for edge in regulated_edges(topology))
        if not regulated and any(
            (edge.source, edge.stream) == (name, "queue") for edge in topology.edges
        ):
            yield Problem(
                f"no regulator reads the stream 'queue' of {name!r}, so the frontier will hear of "
                "no pause. Lead it to a bolts.QueueRegulatorBolt too.",
                warning=True,
            )
        yield from pacing_problems(topology)

    async def open(self) -> None:
        settings, context = self.settings, self.context
        self._shared = SharedValues.in_cluster(context.config)
        self._follower = LinkFollower(settings, context.folders, context.load_class, self._shared)
        self._policy = self._follower.policy
        self._transfer = self._policy.transfer
        self._writer = FrontierWriter(settings.writer, context, self._follower)
        self._scheduler = Scheduler(settings.schedule)
        self._log = LinkLog(settings.folder.folder.link_log, sync=True)
        self._entries = Batcher("outlinks", self._log_entries, context, size=LOG_BATCH_SIZE)
        # The pages that have offered links to a server and are not done, with their deadlines.
        self._unfinished = collections.OrderedDict[UrlKey, float]()
        self._repeats: set[asyncio.Task[None]] = set()
        self._uses_server = not settings.frontier.directory
        for node in range(len(settings.frontier.nodes) if self._uses_server else 0):
            self._follower.frontiers[node].on_reconnect(self._reconnected)

    def accept(self, item: StatusUpdate | Outlinks | Postponed, ticket: Ticket) -> None:
        home = FrontierLocation.of(item.metadata) or self._home_for(item.url)
        if isinstance(item, Outlinks):
            self._follow(item, home.crawl_id, ticket, ticket.ack)
        elif isinstance(item, Postponed):
            self._postpone(item, home, ticket)
        elif item.status == Status.DISCOVERED:
            self._writer.discover(self._seed(item, home.crawl_id), ticket.ack)
        else:
            self._finish(item, home, ticket)

    def flush(self) -> None:
        self._writer.flush()
        self._entries.flush()

    async def close(self) -> None:
        for repeat in self._repeats:
            repeat.cancel()
        await asyncio.gather(self._writer.close(), self._entries.close())
        self._log.close()
        await self._follower.close()
        if self._shared:
            await self._shared.close()

    def _follow(
        self, page: Outlinks, crawl_id: str, ticket: Ticket, then: Callable[[], None]
    ) -> None:
        """Call `then` once the page's links are safe in both the frontier and the link log."""
        followed, entry = self._follower.judge(page, crawl_id)
        if entry.dropped:
            rules = collections.Counter(entry.dropped.values())
            rules.subtract(page.withheld.values())  # The parser has counted those.
            for rule, count in rules.items():
                DROPPED.inc(rule, by=count)
        if self._uses_server:
            self._note_unfinished((page.url, crawl_id), ticket.deadline)
        waits = 2

        def one_written() -> None:
            nonlocal waits
            if not (waits := waits - 1):
                then()

        self._entries.add(entry._replace(visit=ticket.deadline), one_written)
        self._writer.discover(followed, one_written)

    async def _log_entries(self, entries: list[LinkLogEntry]) -> None:
        if await self._log.append(entries):
            await self._follower.extend()
        await self._follower.settle_requisites(entries)

    def _note_unfinished(self, name: UrlKey, deadline: float) -> None:
        self._unfinished[name], now = deadline, clock.now()
        while self._unfinished and next(iter(self._unfinished.values())) < now:
            self._unfinished.popitem(last=False)

    def _reconnected(self) -> None:
        """Send links again, since the server may have been restored from a backup."""
        self._follower.forget_seen()
        # These pages are about to be marked as done, and would not offer their links again.
        pages = list(self._unfinished)
        self._offer_again(lambda: pages)

    def _offer_sitemaps_again(self, seed: UrlKey, then: Callable[[], None]) -> None:
        """Judge the sitemaps' links again, since a seed has brought a new directory into scope."""
        self._offer_again(lambda: self._follower.log.sitemaps(*seed), then)

    def _offer_again(
        self, pages: Callable[[], list[UrlKey]], then: Callable[[], None] = lambda: None
    ) -> None:
        async def offer() -> None:
            try:
                await self._entries.close(patience_s=None)  # It writes all, and stays usable.
                for name in pages():
                    await self._follower.offer_again(name)
                then()
            except Exception as error:
                self.context.abort(error)

        repeat = asyncio.create_task(offer())
        self._repeats.add(repeat)
        repeat.add_done_callback(self._repeats.discard)

    def _seed(self, seed: StatusUpdate, crawl_id: str) -> list[FrontierUrl]:
        urls = counted("unusable", [seed.url], list(filter(None, [normalize(seed.url)])))
        urls = [url + mark_of(seed.url) for url in urls]
        mode, metadata = self.settings.partition.mode, without_location(seed.metadata)
        unseen = self._follower.unseen(crawl_id, urls, self._follower.distance(metadata))
        return [FrontierUrl(url, queue_key(url, mode), crawl_id, metadata) for url in unseen]

    def _postpone(self, item: Postponed, home: FrontierLocation, ticket: Ticket) -> None:
        def acked() -> None:
            PUT_BACK.inc("postponed")
            ticket.ack(AckNote().to_text())

        self._signal(home, item.metadata | {keys.POSTPONED_UNTIL: [str(item.until)]}, ticket)
        # A regulator must be alone in blocking a queue: our block could replace a longer one.
        block_until = 0 if "queue" in self.context.consumers else item.until
        write = KnownWrite(
            home.node, _known(item.url, home, item.metadata, item.until), block_until
        )
        ticket.when_last(lambda: self._writer.update(write, acked))

    def _finish(self, reported: StatusUpdate, home: FrontierLocation, ticket: Ticket) -> None:
        update, due, retrying = self._scheduler.decide(reported, clock.now())

        def acked() -> None:
            self._unfinished.pop((update.url, home.crawl_id), None)
            if retrying:
                PUT_BACK.inc("retry")
            else:
                FINISHED.inc(update.status, update.reason)
            size = keys.first(update.metadata, keys.BYTE_LENGTH)
            ticket.ack(AckNote(update.status, int(size) if size.isdecimal() else None).to_text())

        ticket.emit(update)
        self._signal(home, update.metadata, ticket)
        if is_no_page(update):
            ticket.emit(To("deletion", CrawlUrl(update.url, update.metadata, home.key)))
        # A URL that has yet to be fetched keeps all that its seed line or its parent gave it.
        unfetched = update.status is Status.FETCH_ERROR
        stored = update.metadata if unfetched else self._transfer.to_store(update.metadata)
        write = KnownWrite(home.node, _known(update.url, home, stored, due))
        # Done comes last: after the page's links, its content and the tuples above are safe.
        done: Callable[[], None] = partial(self._writer.update, write, acked)
        if update.status is Status.FETCHED and self._policy.scope_exceptions.note_page(
            update.url, update.metadata
        ):
            done = partial(self._offer_sitemaps_again, (update.url, home.crawl_id), done)
        above = None if unfetched else self._policy.parent_directories(update.url, update.metadata)
        if above and above.links:
            self._follow(above, home.crawl_id, ticket, lambda: ticket.when_last(done))
            self.flush()
        else:
            ticket.when_last(done)

    def _signal(self, home: FrontierLocation, metadata: Metadata, ticket: Ticket) -> None:
        if "queue" in self.context.consumers:
            signals = {key: metadata[key] for key in _BACKOFF_SIGNALS if key in metadata}
            signals |= self._transfer.to_store(metadata)
            ticket.emit(QueueSignal(home.key, home.stamp(signals), home.crawl_id))

    def _home_for(self, url: str) -> FrontierLocation:
        """Work out the queue of a URL that did not come from the frontier."""
        key = key_of(url, self.settings.partition.mode)
        crawl_id = self.settings.writer.frontier.crawl_id or DEFAULT_CRAWL
        return FrontierLocation(key, crawl_id, self._writer.frontiers.node_for(key))


def _known(url: str, home: FrontierLocation, metadata: Metadata, due: float | None) -> KnownUrl:
    stored = without_location(without_signals(metadata))
    return KnownUrl(FrontierUrl(url, home.key, home.crawl_id, stored), due)
