"""Feeds a topology from the frontier, and puts back what the topology could not finish."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Iterator

from crawlkit.ack_notes import AckNote
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.rate_limits import CrawlRateSettings, RateLimit
from crawlkit.fetching.run_limits import RunLimitSettings
from crawlkit.fetching.urls_per_host import QueueWindows, QueueWindowSettings
from crawlkit.links.depth_counts import DepthCounts, DepthSettings
from crawlkit.links.policy import LinkSettings
from crawlkit.records import CrawlUrl, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from frontier_client import FrontierError, FrontierStats, KnownUrl
from frontier_server import EmbeddedFrontier
from frontier_server.access import FrontierClients, FrontierSettings
from spouts.admission import Admission
from spouts.budgets import HostBudgets
from spouts.leases import Lease, Leases
from spouts.outages import OutageBrake
from spouts.page_limits import PageLimits
from topology import Failure, Message, Problem, Settings, Spout, clock, setting
from topology.config import EngineSettings
from topology.graph import Topology
from topology.metrics import Gauge, share
from topology.runtime.run_id import run_id
from topology.settings import group

log = logging.getLogger(__name__)

FRONTIER_URLS = share(
    Gauge(
        "fluxcrawl_frontier_urls", "URLs in the frontier: scheduled or completed.", "node", "state"
    )
)


class FrontierSpoutSettings(Settings):
    lease_s: float | None = setting(
        "urlfrontier.delay.requestable",
        None,
        "Seconds until the frontier hands out an unfinished URL again. "
        "Unset, it is `topology.message.timeout.secs`; if lower, it shortens that.",
        minimum=1,
    )
    horizon_s: float = setting(
        "urlfrontier.idle.horizon.secs",
        600.0,
        "`crawl` and `--until-idle` end when nothing is due within this many seconds.",
        minimum=0,
    )
    max_pages: int | None = setting(
        "crawl.max.pages",
        None,
        "Stop after this many URLs are finished, with redirects and errors but no requisites.",
        minimum=1,
    )
    max_pages_per_host: int = setting(
        "crawl.max.pages.per.host", 0, "The same for each queue; 0 is no limit.", minimum=0
    )
    rates: CrawlRateSettings = group(CrawlRateSettings)
    run_limits: RunLimitSettings = group(RunLimitSettings)  # The command line enforces these.
    frontier: FrontierSettings = group(FrontierSettings)
    hand_outs: QueueWindowSettings = group(QueueWindowSettings)
    depths: DepthSettings = group(DepthSettings)
    engine: EngineSettings = group(EngineSettings)
    links: LinkSettings = group(LinkSettings)
    partition: PartitionSettings = group(PartitionSettings)
    folder: FolderSettings = group(FolderSettings)


class FrontierSpout(Spout):
    """Leases URLs from one frontier node, and emits each as the root of a tuple tree."""

    outputs = {"default": CrawlUrl, "status": StatusUpdate}
    settings: FrontierSpoutSettings
    fatal_errors = (FrontierError, StoreError)

    @property
    def may_overlap(self) -> bool:
        """Leases keep two spouts apart, but neither would count the other's URLs in a budget."""
        return not (self.settings.max_pages or self.settings.max_pages_per_host)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        if self.settings.frontier.directory and self.settings.engine.kafka.brokers:
            yield Problem(
                "workers on Kafka cannot share an embedded frontier. Start "
                "`fluxcrawl frontier serve`, and set urlfrontier.address instead.",
                key="urlfrontier.embedded.path",
            )
        nodes = len(self.settings.frontier.nodes)
        spouts = (node for node in topology.nodes if isinstance(node.sample, FrontierSpout))
        readers = sum(map(topology.tasks, spouts))
        if topology.tasks(topology.node(name)) < nodes:
            yield Problem(
                f"each of the {nodes} frontier addresses needs a spout task of its own. "
                f"Give {name!r} a parallelism of {nodes}."
            )
        elif readers > nodes:
            yield Problem(
                "several spout tasks read one frontier. They share its queues' turns, and a Java "
                f"server before 2.6 may serve two at once. Use one spout, of parallelism {nodes}.",
                warning=True,
            )
        if readers > 1 and self.settings.max_pages:
            yield Problem("crawl.max.pages needs a single spout task.", key="crawl.max.pages")

    async def open(self) -> None:
        settings = self.settings
        self._node = self.context.task % len(settings.frontier.nodes)
        self._frontiers = FrontierClients(settings.frontier)
        self._frontier = self._frontiers[self._node]
        self._crawl_id = settings.frontier.crawl_id
        self._lease_s = settings.lease_s or settings.engine.timeout_s
        self._leases = Leases(
            self._node,
            self._lease_s,
            settings.engine.timeout_s,
            can_report="status" in self.context.consumers,
        )
        self._frontier.on_reconnect(self._leases.reset_timeouts)
        self._brake = OutageBrake()
        self._hand_outs = QueueWindows[tuple[str, str]](settings.hand_outs)
        self._depths = DepthCounts(settings.depths)
        rates, tasks = settings.rates, self.context.tasks
        self._rate = RateLimit(rates.pages / tasks, rates.bytes / tasks)
        self._max_pages, per_host, limits = settings.max_pages, settings.max_pages_per_host, None
        if settings.links.requisites.enabled and (self._max_pages or per_host):
            limits = PageLimits(self._max_pages or 0, per_host, settings.partition.mode)
            self._max_pages, per_host = None, 0
        self._budgets = HostBudgets(self._frontier, per_host, all_crawls=self._crawl_id is None)
        self._admission = Admission(
            self._frontier, settings.links, settings.folder.folder, self.context.folders, limits
        )
        await self._admission.restore_surplus()
        self._stride = 1
        self._withdrew_urls = False
        self._finished = 0
        self._must_recount, self._first_count = True, not self.context.overlaps
        self._counted = -math.inf
        self._reported_stats = FrontierStats()
        self._holder, self._inherits_leases = "", False
        if isinstance(self._frontier, EmbeddedFrontier):
            # Nothing is in flight while a spout opens, so every lease is a dead run's.
            await self._frontier.release_leases(self._crawl_id)
        else:
            # A server may have other clients, so there only this task's own leases are freed.
            context = self.context
            self._holder = f"{run_id()} {context.component} {context.task}"
            self._inherits_leases = (
                context.restarted or context.took_over
            ) and not context.overlaps

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):  # Leases also run out by themselves.
            await asyncio.wait_for(self._put_back(), 2)
        with contextlib.suppress(TimeoutError):  # The next run restores the rest.
            await asyncio.wait_for(self._admission.restore_surplus(), 5)
        await self._frontiers.close()
        self._admission.close()
        # The task may move to another worker, whose figures would then be added to these.
        self._depths.age(math.inf)
        self._update_gauges(FrontierStats())

    async def poll(self, room: int) -> list[Message]:
        if (
            self._inherits_leases
        ):  # By the first poll, every worker has dropped the tuples of this task's predecessor.
            await self._frontier.release_leases(self._crawl_id, self._holder)
            self._inherits_leases = False
        await self._put_back()
        await self._keep_count()
        messages = self._leases.status_messages[:room]
        del self._leases.status_messages[:room]
        if not self._frontiers.available:  # A page's links may belong on the node that is down.
            return messages
        room = min(room - len(messages), self._budget(room))
        room = min(room, self._rate.allowance(time.monotonic()))
        room = self._brake.allow(room, len(self._leases), time.monotonic())
        # Serve fast queues first, since a server may allow only one hand-out for now. They get half
        # of the room at most.
        for (crawl_id, key), window in self._hand_outs.top_ups(time.monotonic()):
            if (size := min(window, room // 2)) > self.settings.hand_outs.per_queue:
                taken = await self._take(1, size, crawl_id, key)
                messages += taken
                room -= len(taken)
        # One call for each queue is cheap only in this process.
        embedded = isinstance(self._frontier, EmbeddedFrontier)
        while embedded and room > 0 and (queue := self._hand_outs.next_visit()):
            taken = await self._take(1, 1, *queue)  # It replaces the URL that has just ended.
            messages += taken
            room -= len(taken)
        self._withdrew_urls = False
        if room > 0:
            size = min(self.settings.hand_outs.per_queue * self._stride, room)
            queues = min(self.settings.hand_outs.max_queues, room // size)
            messages += (taken := await self._take(queues, size, self._crawl_id))
            self._stride = min(2 * self._stride, 128) if self._withdrew_urls and not taken else 1
        # Withdrawn URLs make no messages, and a long queue of them must not wait between polls.
        self.pause_s = 0 if self._withdrew_urls else type(self).pause_s
        return messages

    def ack(self, message_id: str, note: str) -> None:
        outcome = AckNote.from_text(note)
        lease = self._leases.acked(message_id, outcome)
        is_final = outcome is not None and outcome.is_final
        self._ended(lease, outcome.received_bytes if outcome else None, fetched=is_final)
        self._finished += is_final
        if is_final and not lease.given_up:
            self._brake.succeeded()

    def fail(self, message_id: str, failure: Failure) -> None:
        lease = self._leases.failed(message_id, failure, time.monotonic())
        self._ended(lease, 0, fetched=False)
        self._must_recount = True  # Its status may have reached the frontier all the same.
        if not failure.own_fault:
            self._brake.failed(lease.taken, time.monotonic())

    async def exhausted(self) -> bool:
        if self._leases.put_back or self._leases.status_messages:
            return False
        if self._budget(1) <= 0:
            return True
        if (await self._frontier.stats(self._crawl_id)).leased:
            return False
        due = await self._frontier.next_due(self._crawl_id)
        return due is None or due > clock.now() + self.settings.horizon_s

    async def left_over(self) -> tuple[int, float] | None:
        """How many URLs an exhausted spout leaves for later, and when the first is due."""
        due = await self._frontier.next_due(self._crawl_id) if self._budget(1) > 0 else None
        if due is None:
            return None
        return (await self._frontier.stats(self._crawl_id)).scheduled, due

    async def _take(
        self, queues: int, size: int, crawl_id: str | None, key: str | None = None
    ) -> list[Message]:
        self._leases.expect_hand_out()
        urls = await self._frontier.take(
            max_queues=queues,
            max_per_queue=size,
            lease_s=self._lease_s,
            crawl_id=crawl_id,
            key=key,
            holder=self._holder,
        )
        admitted = await self._admission.admit(urls)
        self._withdrew_urls |= len(admitted) < len(urls)
        urls, surplus = await self._budgets.split(admitted)
        self._leases.put_back += (KnownUrl(url, clock.now()) for url in surplus)
        messages, now = [], time.monotonic()
        for url in urls:
            if message := self._leases.begin(url, now):
                messages.append(message)
                self._rate.start(now)
                self._hand_outs.taken((url.crawl_id, url.key))
                self._depths.count(url.metadata, now)
        return messages

    async def _put_back(self) -> None:
        if returned := self._leases.put_back[:]:
            await self._frontier.update(returned)
            del self._leases.put_back[: len(returned)]

    def _ended(self, lease: Lease, received: int | None, *, fetched: bool) -> None:
        if not lease.given_up:
            self._rate.finish(received)
            queue, now = (lease.url.crawl_id, lease.url.key), time.monotonic()
            self._hand_outs.ended(queue, now - lease.taken if fetched else None, now)

    def _budget(self, room: int) -> int:
        limit = self._max_pages
        return room if limit is None else limit - self._finished - len(self._leases)

    async def _keep_count(self) -> None:
        now = time.monotonic()
        recount = self._must_recount and self._max_pages is not None
        if recount or now > self._counted + 1:
            self._counted, self._must_recount = now, False
            self._depths.age(now)
            stats = await self._frontier.stats(self._crawl_id)
            if recount:  # URLs that are due for a revisit are finished, but not completed.
                completed = stats.completed - self._admission.counted_as_done()
                self._finished = max(self._finished, completed)
            self._update_gauges(stats)
            if stats.leased and not self._leases and self._first_count:
                template = (
                    "%d URLs are leased to another spout, perhaps a dead one, for up to %g s."
                )
                log.info(template, stats.leased, self._lease_s)
            self._first_count = False

    def _update_gauges(self, stats: FrontierStats) -> None:
        # Add the difference, since each crawl may have its own spout.
        if self.context.task == self._node:
            node, before, self._reported_stats = str(self._node), self._reported_stats, stats
            FRONTIER_URLS.inc(node, "scheduled", by=stats.scheduled - before.scheduled)
            FRONTIER_URLS.inc(node, "completed", by=stats.completed - before.completed)
