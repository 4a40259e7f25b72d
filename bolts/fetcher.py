"""Fetches URLs. It owns the sockets and the clock, and `crawlkit.fetching` decides."""

import asyncio
import functools
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bolts.fetch_client import FetchClient, FetcherSettings, emit_to_archive
from bolts.operator_blocks import OperatorBlockWatcher, Queues
from bolts.pacing_rules import pacing_problems
from bolts.shared_host_limits import SharedHostLimits
from bolts.shared_values import SharedValues
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.fetching.fetch_request import ActiveRequest, FetchItem
from crawlkit.fetching.scheduler import FetchScheduler
from crawlkit.metadata import FOR_ROBOTS, LOGIN, REQUEST, FrontierLocation, without_signals
from crawlkit.protocols.base import Surroundings
from crawlkit.protocols.http.addresses import HOW_TO_ALLOW, NOT_ALLOWED, AddressFilter
from crawlkit.protocols.http.cookies import NO_STORE
from crawlkit.protocols.http.request_metadata import METHOD_KEYS, asked_request
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.middlewares import ProtocolStack
from crawlkit.records import CrawlUrl, Outlinks, Page, Postponed, Status, StatusUpdate
from crawlkit.robots.rules import RobotsArchive
from crawlkit.urls import host_of, mark_of, normalize, queue_key
from crawlstore.cookies import CookieFile
from crawlstore.database import StoreError
from crawlstore.hosts import HostLog
from frontier_client import FrontierError
from frontier_server.access import FrontierSettings
from topology import ManualBolt, Problem, Ticket, To, clock
from topology.graph import Topology
from topology.groupings import GroupingType
from topology.metrics import Counter, Gauge, Histogram
from topology.runtime.timer import WakeupTimer

if TYPE_CHECKING:
    from bolts.logins import Logins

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

# Shares of the time that a tuple has left on arrival: how much it may spend waiting for its host,
# and how much is reserved for the bolts after this one.
WAITING_SHARE = 0.4
RESERVED_SHARE, LONGEST_RESERVE_S = 0.2, 30.0
_NO_PLAIN_GET = METHOD_KEYS | {REQUEST, LOGIN}
_DELIBERATE = (GroupingType.CUSTOM, GroupingType.GLOBAL, GroupingType.DIRECT)


class FetcherBolt(ManualBolt):
    """Fetches URLs politely. `default` carries pages that answered 2xx, `archive` all responses."""

    outputs = {"default": Page, "archive": Page, "status": StatusUpdate | Outlinks | Postponed}
    settings: FetcherSettings
    fatal_errors = (StoreError, FrontierError)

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
        settings = self.settings
        self._hosts = hosts = HostLog(settings.storage.folder.hosts)
        hosts.take_over()
        self._watcher: OperatorBlockWatcher | None = None
        self._shared: SharedHostLimits | None = None
        self._scheduler = FetchScheduler(settings.plan, settings.http.agent.name, hosts, _report)
        usual = self._client(settings, self.context.config, hosts, hosts.is_seed_host)
        self._clients = {self._scheduler.default_context: usual}
        self._logins: dict[FetchContext, Logins] = {}
        self._mode = self.settings.queue_mode or self.settings.partition.mode
        self._active = 0
        self._counts: dict[str, int] = {}
        self._next_sweep = 0.0
        self._dispatcher = WakeupTimer(self._dispatch, self.context.abort)
        self._dispatcher.wake()

    def accept(
        self, item: CrawlUrl, ticket: Ticket, fetch_context: FetchContext | None = None
    ) -> None:
        fetch_context = fetch_context or self._scheduler.default_context
        client = self._clients[fetch_context]
        metadata, target = without_signals(item.metadata), normalize(item.url)
        if target is None:
            _report(ticket, [StatusUpdate(item.url, metadata, Status.ERROR, "malformed URL")])
            return
        if (protocol := client.stack.protocol_for(target)) is None:
            _report(ticket, [StatusUpdate(item.url, metadata, Status.ERROR, "unsupported scheme")])
            return
        # A URL from a frontier has a key and a home. `inspect` has no frontier, and gives no key.
        if self._watcher is None and item.key and FrontierLocation.of(metadata):
            self._connect_to_frontier()
        now = clock.now()
        left_s = ticket.deadline - now
        start_by = now + min(left_s * WAITING_SHARE, client.wait_s)
        end_by = ticket.deadline - min(left_s * RESERVED_SHARE, LONGEST_RESERVE_S)
        if client.large and client.large.takes_back(item.url, metadata, ticket, end_by):
            return
        key = item.key if self._mode == "byIP" and item.key else queue_key(target, self._mode)
        fetch_item = FetchItem(item.url, target, metadata, start_by, end_by, ticket)
        fetch_item.allowed, fetch_item.paced = not protocol.has_robots_txt, protocol.paced
        fetch_item.owned_since = self.context.owned_since()
        is_plain = _NO_PLAIN_GET.isdisjoint(metadata) and not mark_of(item.url)
        if client.login_pages and is_plain:
            is_plain = target not in client.login_pages
        if is_plain and not client.settings.http.credentials.form:
            self._queue(fetch_context, key, fetch_item)
            return
        if REQUEST not in metadata and (asked := asked_request(metadata)):
            fetch_item.metadata = metadata | asked.metadata
        self._logins_of(fetch_context).admit(key, fetch_item)

    def drain(self) -> None:
        for logins in self._logins.values():
            logins.close()
        self._scheduler.close(clock.now())
        for client in self._clients.values():
            if client.large:
                client.large.release_all()

    def give_back(self, tickets: Collection[Ticket]) -> None:
        for logins in self._logins.values():
            logins.give_back(tickets)
        self._scheduler.give_back(tickets, clock.now())
        for client in self._clients.values():
            for task, request in client.requests.items():
                ticket = request.item.ticket
                if ticket in tickets and ticket.expired:
                    self._break_off(client, task)
        self._dispatcher.wake()

    def holds(self) -> dict[str, float]:
        self._review_downloads(clock.now())
        return self._scheduler.limits.holds(clock.now())

    def hold(self, holds: Mapping[str, float]) -> None:
        self._scheduler.limits.inherit(holds)

    async def close(self) -> None:
        self._dispatcher.stop()
        for logins in self._logins.values():
            logins.close()
        if self._watcher:
            await self._watcher.close()
        tasks = [task for client in self._clients.values() for task in client.requests]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._shared:
            await self._shared.close()
        self._count(0)
        ACTIVE.inc(by=-self._active)
        for client in self._clients.values():
            await client.stack.close()
        self._hosts.close()

    def add_context(
        self,
        config: Mapping[str, Any],
        robots: RobotsArchive | None,
        on_response: Callable[[Page], None],
        cookie_secret: str = "",
    ) -> FetchContext:
        """Other settings for some URLs. Without `robots`, it shares our robots.txt files.

        With a `cookie_secret`, its stored cookies cannot be read without that.
        """
        settings, robots = FetcherSettings.read(config), robots or self._hosts
        fetch_context = self._scheduler.new_context(settings.plan, settings.http.agent.name, robots)
        self._clients[fetch_context] = self._client(
            settings, config, robots, lambda _host: False, cookie_secret
        )
        self._clients[fetch_context].on_response = on_response
        return fetch_context

    def withdraw(self, fetch_context: FetchContext) -> None:
        """Hand back its URLs that have not started. Its requests go on."""
        if logins := self._logins.pop(fetch_context, None):
            logins.close()
        self._scheduler.withdraw(fetch_context, clock.now())
        self._dispatcher.wake()

    async def remove_context(self, fetch_context: FetchContext) -> None:
        """Hand back all its URLs, breaking off their requests."""
        self.withdraw(fetch_context)
        client = self._clients[fetch_context]
        for task in client.requests:
            task.cancel()
        await asyncio.gather(*client.requests, return_exceptions=True)
        for task in list(client.requests):
            self._abandon(client, task)
        self._scheduler.hosts.close_slots(fetch_context)
        self._logins.pop(fetch_context, None)
        await self._clients.pop(fetch_context).stack.close()

    def _client(
        self,
        settings: FetcherSettings,
        config: Mapping[str, Any],
        robots: RobotsArchive,
        is_seed_host: Callable[[str], bool],
        cookie_secret: str = "",
    ) -> FetchClient:
        http, cookies = settings.http, NO_STORE
        # `http.login` logs in at each start, so nothing that its password gave need be stored.
        if http.use_cookies and not http.credentials.form:
            cookies = CookieFile(
                settings.storage.folder.cookies, cookie_secret + http.credentials.login
            )
        around = Surroundings(config, AddressFilter(http.addresses, is_seed_host), robots, cookies)
        stack = ProtocolStack(settings.stack, around, self.context.load_class)
        return FetchClient(settings, stack, archives="archive" in self.context.consumers)

    def _queue(self, fetch_context: FetchContext, key: str, item: FetchItem[Ticket]) -> None:
        key = key or queue_key(item.target, self._mode)
        if self._shared and self._shared.look_up(key, item.owned_since):
            self._scheduler.suspend(key)
        self._scheduler.add(key, item, clock.now(), fetch_context)
        self._dispatcher.wake()

    def _recall(self, is_wanted: Callable[[FetchItem[Ticket]], bool]) -> None:
        queued = (item for host in self._scheduler.hosts for item in host.waiting)
        self._scheduler.give_back([item.ticket for item in queued if is_wanted(item)], clock.now())

    def _logins_of(self, fetch_context: FetchContext) -> "Logins":
        if fetch_context not in self._logins:
            from bolts import logins

            scheduling = logins.Scheduling(
                functools.partial(self._queue, fetch_context), self._recall, self._shared
            )
            client = self._clients[fetch_context]
            self._logins[fetch_context] = logins.Logins(
                client, fetch_context, scheduling, self.context
            )
        return self._logins[fetch_context]

    def _connect_to_frontier(self) -> None:
        context = self.context
        frontier = FrontierSettings.read(context.config)
        self._watcher = OperatorBlockWatcher(frontier, self._block, context.abort)
        if values := SharedValues.in_cluster(context.config):
            politeness = self.settings.plan.politeness
            self._shared = SharedHostLimits(values, politeness, context, self._resume)
            self._scheduler.limits.listener = self._shared

    def _resume(self, key: str, held_until: float) -> None:
        self._scheduler.resume(key, held_until, clock.now())
        self._dispatcher.wake()

    def _block(self, queues: Queues) -> None:
        self._scheduler.block(queues, clock.now())
        self._dispatcher.wake()

    def _dispatch(self) -> float:
        """Start what may start. Returns when to look again, if nothing happens before."""
        if (now := clock.now()) >= self._next_sweep:
            self._count(now)
            self._scheduler.sweep(now)
            for logins in self._logins.values():
                logins.sweep(now)
            self._review_downloads(now)
            self._next_sweep = now + 1
        while self._active < self.settings.threads:
            if (request := self._scheduler.next_request(now)) is None:
                return min(self._next_sweep, self._scheduler.wake_at())
            self._start(request)
        return self._next_sweep

    def _review_downloads(self, now: float) -> None:
        """No tuple stands for a long download, so nothing else keeps others off its host."""
        for client in self._clients.values():
            for task, request in client.requests.items():
                if not (client.large and client.large.is_detached(request.item)):
                    continue
                if self.context.still_owns(request.item.owned_since):
                    self._scheduler.prolong(request, now)
                else:
                    self._break_off(client, task)

    def _break_off(self, client: FetchClient, task: asyncio.Task[None]) -> None:
        if not task.cancelling():
            task.cancel()
            task.add_done_callback(functools.partial(self._abandon, client))

    def _count(self, now: float) -> None:
        # Add the difference, since several tasks may share this process.
        counts = self._scheduler.counts_by_state(now) if now else dict.fromkeys(self._counts, 0)
        for name, count in counts.items():
            change = count - self._counts.get(name, 0)
            WAITING.inc(by=change) if name == "urls" else HOSTS.inc(name, by=change)
        self._counts = counts

    def _start(self, request: ActiveRequest[Ticket]) -> None:
        client = self._clients[request.item.context]
        client.requests[asyncio.create_task(self._fetch(client, request))] = request
        self._active += 1
        ACTIVE.inc()

    def _abandon(self, client: FetchClient, cancelled: asyncio.Task[None]) -> None:
        if request := client.requests.pop(cancelled, None):
            self._scheduler.abandon(request, clock.now())
            self._ended()

    def _ended(self) -> None:
        self._active -= 1
        ACTIVE.inc(by=-1)
        self._dispatcher.wake()

    async def _fetch(self, client: FetchClient, request: ActiveRequest[Ticket]) -> None:
        """If it is cancelled, its turn stays in `client.requests`."""
        try:
            result = await client.fetch(request)
            LATENCY.observe(took_s := clock.now() - request.started)
            if isinstance(result, Page) and not (request.for_robots or request.item.is_control):
                RESPONSES.inc(str(result.http_status))
                BYTES.inc(by=len(result.content))
                page = result.replace(
                    url=request.item.link,
                    metadata=request.item.metadata | result.metadata,
                    fetch_ms=max(round(took_s * 1000), 1),
                )
                emit_to_archive(request.item.ticket, page)
                if client.on_response:
                    client.on_response(page)
            elif isinstance(result, Page) and request.for_robots and not request.item.guess:
                request.item.ticket.emit(To("archive", _robots_page(request, result)))
            elif isinstance(result, FetchError) and result.reason == NOT_ALLOWED:
                self._note_refusal(host_of(request.item.target))
            self._scheduler.finish(request, result, clock.now())
        except Exception as error:
            self.context.abort(error)
        del client.requests[asyncio.current_task()]  # type: ignore[arg-type]
        self._ended()

    def _note_refusal(self, host: str) -> None:
        """Say so at once, and leave word for the run that is allowed to fetch from the host."""
        if self._hosts.note_refusal(host, self.settings.http.addresses.rules):
            log.warning("Not fetching from %s, whose address is refused. %s", host, HOW_TO_ALLOW)


def _robots_page(request: ActiveRequest[Ticket], response: Page) -> Page:
    """It belongs to the crawl of the URL that waits for it, and has none of its other metadata."""
    home, metadata = FrontierLocation.of(request.item.metadata), {FOR_ROBOTS: ["true"]}
    return response.replace(url=request.url, metadata=home.stamp(metadata) if home else metadata)


def _report(ticket: Ticket, outputs: Sequence[Any]) -> None:
    for output in outputs:
        ticket.emit(output)
    ticket.ack()
