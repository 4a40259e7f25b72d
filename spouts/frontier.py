"""Feeds a topology from the frontier, and puts back what the topology could not finish."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from crawlkit.depths import DepthCounts, DepthSettings
from crawlkit.handouts import HandOuts, HandOutSettings
from crawlkit.identity import Home
from crawlkit.metadata import number, without_signals
from crawlkit.records import CrawlUrl, Status, StatusUpdate
from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_server import EmbeddedFrontier
from frontier_server.access import Frontiers, FrontierSettings
from topology import Failure, Message, Problem, Settings, Spout, To, setting
from topology.config import EngineSettings
from topology.graph import Topology
from topology.metrics import Gauge
from topology.records import TIMED_OUT
from topology.settings import group

log = logging.getLogger(__name__)

FRONTIER_URLS = Gauge(
    "fluxcrawl_frontier_urls", "URLs in the frontier: scheduled or completed.", "node", "state"
)

FAILURES = "processing.failure.count"
MAX_FAILURES = 3
_FINAL = {Status.FETCHED, Status.REDIRECTION, Status.ERROR}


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
        "Stop after this many URLs are finished, redirects and errors included.",
        minimum=1,
    )
    frontier: FrontierSettings = group(FrontierSettings)
    hand_outs: HandOutSettings = group(HandOutSettings)
    depths: DepthSettings = group(DepthSettings)
    engine: EngineSettings = group(EngineSettings)


@dataclass(slots=True)
class _Lease:
    url: FrontierUrl
    taken: float
    verdict: StatusUpdate | None = None
    """Set once we have given up on the URL, and the tree in flight only reports that."""


class FrontierSpout(Spout):
    outputs = {"default": CrawlUrl, "status": StatusUpdate}
    settings: FrontierSpoutSettings
    fatal_errors = (FrontierError,)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        tasks, nodes = topology.tasks(topology.node(name)), len(self.settings.frontier.nodes)
        if tasks < nodes:
            yield Problem(
                f"each of the {nodes} frontier addresses needs a spout task of its own. "
                f"Give {name!r} a parallelism of {nodes}."
            )
        elif tasks > nodes:
            yield Problem(
                f"{name!r} has several tasks on one frontier. They share its queues' turns, and "
                f"a Java server before 2.6 may serve two at once. Use a parallelism of {nodes}.",
                warning=True,
            )
        if tasks > 1 and self.settings.max_pages:
            yield Problem("crawl.max.pages needs a single spout task.", key="crawl.max.pages")

    async def open(self) -> None:
        settings = self.settings
        self._frontiers = Frontiers(settings.frontier)
        self._frontier = self._frontiers[self.context.task]
        self._crawl_id = settings.frontier.crawl_id
        self._lease_s = settings.lease_s or settings.engine.timeout_s
        self._hand_outs = HandOuts[tuple[str, str]](settings.hand_outs)
        self._depths = DepthCounts(settings.depths)
        self._leases: dict[str, _Lease] = {}
        self._put_back: list[KnownUrl] = []
        self._verdicts: list[Message] = []
        self._finished: int | None = None
        self._counted = self._warned = 0.0
        if isinstance(self._frontier, EmbeddedFrontier):
            # Nothing is in flight while a spout opens, so every lease is a dead run's.
            await self._frontier.release_leases(self._crawl_id)

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):  # Leases also run out by themselves.
            await asyncio.wait_for(self._frontier.update(self._put_back), 2)
        await self._frontiers.close()

    async def poll(self, room: int) -> list[Message]:
        if returned := self._put_back[:]:
            await self._frontier.update(returned)
            del self._put_back[: len(returned)]
        await self._keep_count()
        messages, self._verdicts = self._verdicts[:room], self._verdicts[room:]
        room = min(room - len(messages), self._budget(room))
        # Fast queues first, since a server's gate may open only once; but they get half at most.
        for (crawl_id, key), window in self._hand_outs.top_ups(time.monotonic()):
            if (size := min(window, room // 2)) > self.settings.hand_outs.per_queue:
                taken = await self._take(1, size, crawl_id, key)
                messages += taken
                room -= len(taken)
        if room > 0:
            size = min(self.settings.hand_outs.per_queue, room)
            queues = min(self.settings.hand_outs.max_queues, room // size)
            messages += await self._take(queues, size, self._crawl_id)
        return messages

    def ack(self, message_id: str, note: str) -> None:
        lease = self._end(message_id, fetched=note in _FINAL)
        if not note:  # Left alone, the URL would come back at every lease's end, for ever.
            self._give_up(message_id, lease, "no status", "no bolt told the status updater")
        elif note in _FINAL and self._finished is not None:
            self._finished += 1

    def fail(self, message_id: str, failure: Failure) -> None:
        lease = self._end(message_id, fetched=False)
        url, self._finished = lease.url, None
        if failure.own_fault:
            failures = number(url.metadata, FAILURES) + 1
            if failures >= MAX_FAILURES:
                self._give_up(message_id, lease, "processing failed", failure.reason)
                return
            metadata = url.metadata | {FAILURES: [str(failures)]}
            url = FrontierUrl(url.url, url.key, url.crawl_id, metadata)
        elif failure == TIMED_OUT:
            if time.monotonic() > self._warned + 10:
                self._warned = time.monotonic()
                log.warning("%s was not finished in time, and will be tried again.", url.url)
            if self._lease_s <= self.settings.engine.timeout_s:
                return  # The lease is over too, and the URL may be someone else's by now.
        self._put_back.append(KnownUrl(url, time.time()))

    async def exhausted(self) -> bool:
        if self._put_back or self._verdicts:
            return False
        if self._budget(1) <= 0:
            return True
        if (await self._frontier.stats(self._crawl_id)).leased:
            return False
        due = await self._frontier.next_due(self._crawl_id)
        return due is None or due > time.time() + self.settings.horizon_s

    async def _take(
        self, queues: int, size: int, crawl_id: str | None, key: str | None = None
    ) -> list[Message]:
        urls = await self._frontier.take(
            max_queues=queues, max_per_queue=size, lease_s=self._lease_s, crawl_id=crawl_id, key=key
        )
        messages, now = [], time.monotonic()
        for url in urls:
            message_id = f"{url.crawl_id} {url.key} {url.url}"
            if message_id in self._leases:
                continue  # A server that restarts forgets its leases.
            self._leases[message_id] = _Lease(url, now)
            self._hand_outs.taken((url.crawl_id, url.key))
            self._depths.count(url.metadata, now)
            messages.append(Message(message_id, self._record(url), self._lease_s))
        return messages

    def _record(self, url: FrontierUrl) -> CrawlUrl:
        metadata = without_signals({key.lower(): value for key, value in url.metadata.items()})
        home = Home(url.key, url.crawl_id, self.context.task)
        return CrawlUrl(url.url, home.stamp(metadata), url.key)

    def _end(self, message_id: str, *, fetched: bool) -> _Lease:
        lease, now = self._leases.pop(message_id), time.monotonic()
        if lease.verdict is None:
            queue = lease.url.crawl_id, lease.url.key
            self._hand_outs.ended(queue, now - lease.taken if fetched else None, now)
        return lease

    def _give_up(self, message_id: str, lease: _Lease, reason: str, detail: str) -> None:
        url = lease.url
        if lease.verdict is None and "status" in self.context.consumers:
            metadata = self._record(url).metadata
            lease.verdict = StatusUpdate(url.url, metadata, Status.ERROR, reason, detail)
            self._leases[message_id] = lease
            self._verdicts.append(Message(message_id, To("status", lease.verdict)))
        else:
            log.error("Giving up on %s: %s: %s", url.url, reason, detail)
            self._put_back.append(KnownUrl(url, None))

    def _budget(self, room: int) -> int:
        limit = self.settings.max_pages
        return room if limit is None else limit - (self._finished or 0) - len(self._leases)

    async def _keep_count(self) -> None:
        now = time.monotonic()
        recount = self._finished is None and self.settings.max_pages is not None
        if recount or now > self._counted + 1:
            self._counted = now
            self._depths.age(now)
            stats = await self._frontier.stats(self._crawl_id)
            if recount:
                self._finished = stats.completed
            if self.context.task < len(self.settings.frontier.nodes):
                node = str(self.context.task)
                FRONTIER_URLS.set(stats.scheduled, node, "scheduled")
                FRONTIER_URLS.set(stats.completed, node, "completed")
