"""Fetches URLs. It owns the sockets and the clock; `crawlkit.fetch_plan` makes the decisions."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

from bolts.pacing_rules import pacing_problems
from crawlkit.fetch_plan import FetchPlan, PlanSettings
from crawlkit.http.addresses import AddressFilter
from crawlkit.http.response import FetchError
from crawlkit.http.settings import HttpSettings
from crawlkit.jobs import Job, Turn
from crawlkit.metadata import IS_SITEMAP, first, without_signals
from crawlkit.partition import PartitionSettings
from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.stack import ProtocolStack, StackSettings
from crawlkit.records import CrawlUrl, Outlinks, Page, Postponed, Status, StatusUpdate
from crawlkit.urls import PartitionMode, normalize, queue_key
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from topology import ManualBolt, Problem, Settings, Ticket, To, setting
from topology.graph import Topology
from topology.groupings import GroupingType
from topology.metrics import Counter, Gauge, Histogram
from topology.settings import group

log = logging.getLogger(__name__)

RESPONSES = Counter("fluxcrawl_responses_total", "HTTP responses to page requests.", "code")
BYTES = Counter("fluxcrawl_fetched_bytes_total", "Decoded bytes of those responses.")
LATENCY = Histogram("fluxcrawl_fetch_seconds", "Time that a request took, robots.txt included.")
ACTIVE = Gauge("fluxcrawl_fetches_active", "Requests in flight.")
WAITING = Gauge("fluxcrawl_fetcher_queue_urls", "URLs that wait in a fetcher for their turn.")
HOSTS = Gauge(
    "fluxcrawl_fetcher_hosts",
    "Hosts with URLs in a fetcher (active), a longer Crawl-delay (paced) or a pause (blocked).",
    "state",
)

# Of the time that a tuple has left on arrival: how much may go on waiting for its host, and how
# much is kept for the bolts after us.
WAITING_SHARE = 0.4
RESERVED_SHARE, LONGEST_RESERVE_S = 0.2, 30.0
# A protocol keeps its own deadline, and gets this long to say what it has.
OVERRUN_S = 0.5
_DELIBERATE = (GroupingType.CUSTOM, GroupingType.GLOBAL, GroupingType.DIRECT)


class FetcherSettings(Settings):
    threads: int = setting(
        "fetcher.threads.number", 10, "Requests in flight for each fetcher task.", minimum=1
    )
    timeout_s: float = setting(
        "fetcher.thread.timeout",
        60.0,
        "Seconds for a whole fetch. What is left of the tuple's time also limits it; -1 leaves "
        "only that.",
        minimum=-1,
    )
    wait_s: float = setting(
        "fetcher.timeout.queue",
        15.0,
        "Seconds that a URL may wait for its host before it is handed back to the frontier. "
        "40% of the tuple's time also limits it; -1 leaves only that.",
        minimum=-1,
    )
    queue_mode: PartitionMode | None = setting(
        "fetcher.queue.mode",
        None,
        "What shares a delay inside a fetcher. Unset, it is `partition.url.mode`.",
    )
    plan: PlanSettings = group(PlanSettings)
    stack: StackSettings = group(StackSettings)
    http: HttpSettings = group(HttpSettings)
    partition: PartitionSettings = group(PartitionSettings)
    storage: FolderSettings = group(FolderSettings)


class FetcherBolt(ManualBolt):
    """`default` carries the pages that answered 2xx, and `archive` every response."""

    outputs = {"default": Page, "archive": Page, "status": StatusUpdate | Outlinks | Postponed}
    settings: FetcherSettings
    fatal_errors = (StoreError,)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from pacing_problems(topology)
        yield from self.settings.stack.check(topology.load_class)
        mode, routed = self.settings.queue_mode, self.settings.partition.mode
        if mode not in (None, "byHost", routed):
            message = f"fetcher.queue.mode {mode} needs partition.url.mode {mode} too."
            yield Problem(message, key="fetcher.queue.mode")
        several = topology.tasks(topology.node(name)) > 1
        for index, edge in enumerate(topology.edges):
            keyed = edge.grouping.fields == ("key",) or edge.grouping.type in _DELIBERATE
            if several and edge.target == name and not keyed:
                yield Problem(
                    f"the tasks of {name!r} would each keep their own delay for one host. "
                    "Use a FIELDS grouping on key.",
                    edge=index,
                )

    async def open(self) -> None:
        http, context = self.settings.http, self.context
        self._hosts = HostLog(self.settings.storage.folder.hosts)
        addresses = AddressFilter(http.addresses, self._hosts.is_seed_host)
        surroundings = Surroundings(context.config, addresses, self._hosts)
        self._stack = ProtocolStack(self.settings.stack, surroundings, context.load_class)
        taken = time.time() if self.context.took_over else 0.0
        self._plan = FetchPlan(self.settings.plan, http.agent.name, self._hosts, _report, taken)
        self._longest_wait_s = self.settings.wait_s if self.settings.wait_s > 0 else math.inf
        self._mode = self.settings.queue_mode or self.settings.partition.mode
        self._requests: set[asyncio.Task[None]] = set()
        self._counts: dict[str, int] = {}
        self._wake = asyncio.Event()
        self._dispatcher = asyncio.create_task(self._dispatch())

    def accept(self, item: CrawlUrl, ticket: Ticket) -> None:
        metadata, target = without_signals(item.metadata), normalize(item.url)
        if target is None:
            _report(ticket, [StatusUpdate(item.url, metadata, Status.ERROR, "malformed URL")])
            return
        if (protocol := self._stack.protocol_for(target)) is None:
            _report(ticket, [StatusUpdate(item.url, metadata, Status.ERROR, "unsupported scheme")])
            return
        now = time.time()
        left_s = ticket.deadline - now
        start_by = now + min(left_s * WAITING_SHARE, self._longest_wait_s)
        end_by = ticket.deadline - min(left_s * RESERVED_SHARE, LONGEST_RESERVE_S)
        key = item.key if self._mode == "byIP" and item.key else queue_key(target, self._mode)
        job = Job(item.url, target, metadata, start_by, end_by, ticket)
        job.allowed, job.paced = not protocol.has_robots_txt, protocol.paced
        self._plan.add(key, job, now)
        self._wake.set()

    def drain(self) -> None:
        self._plan.close(time.time())

    async def close(self) -> None:
        tasks = [self._dispatcher, *self._requests]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._count(0)
        await self._stack.close()
        self._hosts.close()

    async def _dispatch(self) -> None:
        loop, next_sweep = asyncio.get_running_loop(), 0.0
        try:
            while True:
                self._wake.clear()
                if (now := time.time()) >= next_sweep:
                    self._count(now)
                    self._plan.sweep(now)
                    next_sweep = now + 1
                while (free := len(self._requests) < self.settings.threads) and (
                    turn := self._plan.next_request(now)
                ):
                    self._requests.add(asyncio.create_task(self._fetch(turn)))
                wake_at = min(next_sweep, self._plan.wake_at() if free else math.inf)
                alarm = loop.call_later(max(wake_at - time.time(), 0.001), self._wake.set)
                await self._wake.wait()
                alarm.cancel()
        except Exception as error:
            self.context.abort(error)

    def _count(self, now: float) -> None:
        # By difference, since several tasks may share this process.
        counts = self._plan.census(now) if now else dict.fromkeys(self._counts, 0)
        for name, count in counts.items():
            change = count - self._counts.get(name, 0)
            WAITING.inc(by=change) if name == "urls" else HOSTS.inc(name, by=change)
        self._counts = counts

    async def _fetch(self, turn: Turn[Ticket]) -> None:
        ACTIVE.inc()
        try:
            result = await self._result_of(turn)
            LATENCY.observe(time.time() - turn.started)
            if isinstance(result, Page) and not (turn.for_robots or turn.job.is_control):
                RESPONSES.inc(str(result.http_status))
                BYTES.inc(by=len(result.content))
                page = result.replace(url=turn.url, metadata=turn.job.metadata | result.metadata)
                turn.job.ticket.emit(To("archive", page))
            self._plan.finish(turn, result, time.time())
        except Exception as error:
            self.context.abort(error)
        finally:
            ACTIVE.inc(by=-1)
            self._requests.discard(asyncio.current_task())
            self._wake.set()

    async def _result_of(self, turn: Turn[Ticket]) -> Page | FetchError:
        limit_s = self.settings.timeout_s if self.settings.timeout_s > 0 else math.inf
        request = Request(
            turn.url,
            metadata={} if turn.job.is_control else turn.job.metadata,
            timeout_s=min(limit_s, turn.job.end_by - turn.started),
            limit_bytes=self._limit_bytes(turn),
            for_robots=turn.for_robots,
            withdrawn=lambda: turn.job.ticket.expired,
        )
        try:
            async with asyncio.timeout(request.timeout_s + OVERRUN_S):
                return await self._stack.fetch(request)
        except FetchError as error:
            return error
        except StoreError:
            raise
        except TimeoutError:
            return FetchError("timed out", "the whole fetch took too long")
        except Exception as error:  # A middleware's or a protocol's bug costs only this URL.
            log.exception("fetching %s failed", turn.url)
            return FetchError("fetch failed", f"{type(error).__name__}: {error}")

    def _limit_bytes(self, turn: Turn[Ticket]) -> int:
        if turn.for_robots:
            return self.settings.plan.robots.limit_bytes
        metadata = turn.job.metadata
        if first(metadata, IS_SITEMAP).lower() == "true" and "http.content.limit" not in metadata:
            return self.settings.plan.sitemaps.limit_bytes
        return -1


def _report(ticket: Ticket, outputs: Sequence[Any]) -> None:
    for output in outputs:
        ticket.emit(output)
    ticket.ack()
