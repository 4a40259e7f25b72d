"""Estimates when the next URL is due, for a Java server, which does not report it.

The protocol cannot read back a lease, a delay or a block. Whenever in doubt the answer is therefore
"in a second", which keeps a crawl polling and never ends it early.
"""

import contextlib
import functools
import math

from frontier_client.grpc.admin import FrontierAdmin
from frontier_client.grpc.queue_settings import QueueSetting, QueueSettingCache
from frontier_client.interface import FrontierError
from topology import clock

MAX_URLS_READ = 20_000
MAX_QUEUES_READ = 200


async def estimate(
    admin: FrontierAdmin, queue_settings: QueueSettingCache, crawl_id: str
) -> float | None:
    stats = await admin.queue_stats("", crawl_id)
    first = 0.0
    if not stats.leased:
        read = functools.partial(_first_date, admin, queue_settings, crawl_id)
        active = await admin.queues(crawl_id, limit=MAX_QUEUES_READ)
        try:
            first = await read(active)
            if first > clock.now():
                # The list of active queues leaves out blocked ones, and those whose count the
                # server has got wrong after repeated updates of one URL.
                if stats.scheduled + stats.completed < MAX_URLS_READ:
                    first = await read([""])
                elif len(active) < stats.active_queues:
                    first = 0
        except FrontierError:  # Sharded and old servers cannot list URLs.
            first = 0 if stats.active_queues or stats.scheduled else math.inf
    return None if first == math.inf else max(first, clock.now() + 1)


async def _first_date(
    admin: FrontierAdmin, queue_settings: QueueSettingCache, crawl_id: str, keys: list[str]
) -> float:
    """The earliest due date in these queues; 0 if a URL is due or there are too many to read."""
    opens_at: dict[str, float] = {}
    first = math.inf
    unread = MAX_URLS_READ
    for key in keys:
        async with contextlib.aclosing(admin.urls(crawl_id, key, limit=unread)) as urls:
            async for stored in urls:
                unread -= 1
                if due := stored.known.due:
                    queue = stored.known.info.key
                    if queue not in opens_at:
                        opens_at[queue] = await _opens_at(admin, queue_settings, queue, crawl_id)
                    first = min(first, max(due, opens_at[queue]))
                if first <= clock.now() or not unread:
                    return 0
    return first


async def _opens_at(
    admin: FrontierAdmin, queue_settings: QueueSettingCache, key: str, crawl_id: str
) -> float:
    limit = queue_settings.get(QueueSetting("SetCrawlLimit", key, crawl_id))
    if limit and (await admin.queue_stats(key, crawl_id)).completed >= limit:
        return math.inf
    return queue_settings.get(QueueSetting("BlockQueueUntil", key, crawl_id))
