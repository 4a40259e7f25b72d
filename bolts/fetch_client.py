"""The sockets of one of a fetcher's profiles, and the limits on each request."""

import asyncio
import logging
import math
from collections.abc import Callable

from crawlkit.http.response import FetchError
from crawlkit.http.settings import HttpSettings
from crawlkit.jobs import Turn
from crawlkit.metadata import is_sitemap
from crawlkit.partition import PartitionSettings
from crawlkit.profiles import PlanSettings
from crawlkit.protocols.base import Request
from crawlkit.protocols.stack import ProtocolStack, StackSettings
from crawlkit.records import Page, digest_of
from crawlkit.urls import PartitionMode
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from topology import Settings, Ticket, setting
from topology.settings import group

log = logging.getLogger(__name__)

# A protocol keeps its own deadline, and gets this long to say what it has.
OVERRUN_S = 0.5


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


class FetchClient:
    def __init__(self, settings: FetcherSettings, stack: ProtocolStack) -> None:
        self.stack = stack
        self.wait_s = _or_endless(settings.wait_s)
        self.requests: dict[asyncio.Task[None], Turn[Ticket]] = {}
        self.on_response: Callable[[Page], None] | None = None
        self._timeout_s = _or_endless(settings.timeout_s)

    async def fetch(self, turn: Turn[Ticket]) -> Page | FetchError:
        job = turn.job
        request = Request(
            turn.url,
            metadata={} if job.is_control else job.metadata,
            timeout_s=min(self._timeout_s, job.end_by - turn.started),
            limit_bytes=_limit_bytes(turn),
            for_robots=turn.for_robots,
            withdrawn=lambda: job.ticket.expired,
        )
        try:
            async with asyncio.timeout(request.timeout_s + OVERRUN_S):
                page = await self.stack.fetch(request)
            return page.replace(digest=digest_of(page.content))
        except FetchError as error:
            return error
        except StoreError:
            raise
        except TimeoutError:
            return FetchError("timed out", "the whole fetch took too long")
        except Exception as error:  # A middleware's or a protocol's bug costs only this URL.
            log.exception("fetching %s failed", turn.url)
            return FetchError("fetch failed", f"{type(error).__name__}: {error}")


def _limit_bytes(turn: Turn[Ticket]) -> int:
    settings, metadata = turn.job.profile.settings, turn.job.metadata
    if turn.for_robots:
        return settings.robots.limit_bytes
    if is_sitemap(metadata) and "http.content.limit" not in metadata:
        return settings.sitemaps.limit_bytes
    return -1


def _or_endless(limit_s: float) -> float:
    return limit_s if limit_s > 0 else math.inf
