"""The URLs that a spout has in flight, and what becomes of those that end without a status."""

import logging
import math
from dataclasses import dataclass

from crawlkit.ack_notes import AckNote
from crawlkit.metadata import FAILURE_COUNT, FrontierLocation, number, without_signals
from crawlkit.records import CrawlUrl, Fault, Status, StatusUpdate
from frontier_client import FrontierUrl, KnownUrl
from topology import Failure, Message, To, clock
from topology.lru import LruCache
from topology.records import TIMED_OUT

log = logging.getLogger(__name__)

MAX_FAILURES = 3
MAX_TIMED_OUT_URLS = 100_000
RETRY_TIMED_OUT_AFTER_S = 7200
WARN_EVERY_S = 10


@dataclass(slots=True)
class Lease:
    """A URL that the spout has taken from the frontier, and whose tuple tree is in flight."""

    url: FrontierUrl
    taken: float
    timeouts: int = 0
    """How many of the URL's trees have timed out, in a row, before this one."""
    given_up: bool = False
    """The tree in flight only reports that we have given up on the URL."""
    again: FrontierUrl | None = None
    """The URL as the frontier handed it out once more, while this tree was still in flight."""


class Leases:
    """A spout's leases. It does no I/O: the spout sends `put_back` and `status_messages`."""

    def __init__(self, node: int, lease_s: float, timeout_s: float, *, can_report: bool) -> None:
        self.put_back: list[KnownUrl] = []
        self.status_messages: list[Message] = []
        self._node = node
        self._lease_s = lease_s
        self._outlasts_tree = lease_s > timeout_s
        self._can_report = can_report
        self._held: dict[str, Lease] = {}
        self._just_finished: dict[str, FrontierUrl] = {}
        self._timeouts = LruCache[str, int](MAX_TIMED_OUT_URLS)
        self._warned = -math.inf

    def __len__(self) -> int:
        return len(self._held)

    def expect_hand_out(self) -> None:
        """Call before each request for URLs."""
        self._just_finished.clear()

    def begin(self, url: FrontierUrl, now: float) -> Message | None:
        """The message for a URL that was handed out, unless it is not to be fetched now."""
        name = f"{url.crawl_id} {url.key} {url.url}"
        if name in self._held:
            # The server restarted, the lease ran out, or a hand-out overtook the tree's ack.
            self._held[name].again = url
            return None
        if self._just_finished.get(name) == url:
            return None  # A stale hand-out, which the tree's ack overtook.
        lease = Lease(url, now, self._timeouts.pop(name, 0))
        if lease.timeouts >= MAX_FAILURES:
            # Retrying at once would starve its queue. But a stalled store looks the same, so the
            # URL is only put off and not marked as an error.
            detail = f"not finished in time in {lease.timeouts} attempts"
            self._give_up(name, lease, Status.FETCH_ERROR, "processing timed out", detail)
            return None
        self._held[name] = lease
        return Message(name, self._record(url), self._lease_s)

    def acked(self, name: str, note: AckNote | None) -> Lease:
        lease = self._held.pop(name)
        if note is None:  # Left alone, the URL would come back at every lease's end, for ever.
            self._give_up(name, lease, Status.ERROR, "no status", "no bolt told the status updater")
        elif lease.again and (note.status is None or lease.again != lease.url):
            # Handed out after its update, so the frontier waits for us to end a second lease.
            self.put_back.append(KnownUrl(lease.again, clock.now()))
        elif note.status is not None:
            self._just_finished[name] = lease.url
        return lease

    def failed(self, name: str, failure: Failure, now: float) -> Lease:
        lease = self._held.pop(name)
        url = lease.again or lease.url
        if failure.own_fault:
            failures = number(url.metadata, FAILURE_COUNT) + 1
            if failures >= MAX_FAILURES:
                self._give_up(name, lease, Status.ERROR, "processing failed", failure.reason)
                return lease
            metadata = url.metadata | {FAILURE_COUNT: [str(failures)]}
            url = FrontierUrl(url.url, url.key, url.crawl_id, metadata)
        elif failure == TIMED_OUT:
            self._count_timeout(name, lease, now)
            if not (self._outlasts_tree or lease.again):
                return lease  # The lease is over too, and the URL may be someone else's by now.
        elif now > lease.taken + self._lease_s and not lease.again:
            return lease  # The lease ran out while this process was frozen.
        self.put_back.append(KnownUrl(url, clock.now()))
        return lease

    def reset_timeouts(self) -> None:
        self._timeouts.clear()

    def _count_timeout(self, name: str, lease: Lease, now: float) -> None:
        if now > self._warned + WARN_EVERY_S:
            self._warned = now
            log.warning("%s was not finished in time, and will be tried again.", lease.url.url)
        if not lease.given_up:  # If not even its status gets through, the URL is not the cause.
            self._timeouts.put(name, lease.timeouts + 1)

    def _give_up(self, name: str, lease: Lease, status: Status, reason: str, detail: str) -> None:
        url = lease.url
        if lease.given_up or not self._can_report:
            log.error("Giving up on %s: %s: %s", url.url, reason, detail)
            due = None if status is Status.ERROR else clock.now() + RETRY_TIMED_OUT_AFTER_S
            self.put_back.append(KnownUrl(url, due))
            return
        # This fault is the one that neither counts as an error nor asks for a quick retry.
        metadata, fault = self._record(url).metadata, Fault.UNREACHABLE_HOST
        update = StatusUpdate(url.url, metadata, status, reason, detail, fault=fault)
        self._held[name] = Lease(url, lease.taken, given_up=True)
        self.status_messages.append(Message(name, To("status", update)))

    def _record(self, url: FrontierUrl) -> CrawlUrl:
        metadata = without_signals({key.lower(): value for key, value in url.metadata.items()})
        return CrawlUrl(
            url.url, FrontierLocation(url.key, url.crawl_id, self._node).stamp(metadata), url.key
        )
