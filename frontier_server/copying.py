"""Copies a frontier whole, between back ends and from any number of shards to any other.

A copy loses no page if it has every URL that its source has at the end, each in any state that the
URL has been in. So a source is either read as of one moment, or must gain no URL meanwhile.
"""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from frontier_client import FrontierError
from frontier_client.grpc.wire import shift_due
from frontier_client.interface import DEFAULT_CRAWL, OperatorBlock, StoredUrl, Swap
from frontier_client.settings import node_for
from frontier_server.backends import StoreLocation, describe, open_store, read_store
from frontier_server.sqlite.store import SqliteFrontierStore
from frontier_server.store import FrontierStore, OwnSettings, Policy, QueueInfo, UnfinishedCopyError

BATCH = 2000
"""How many URLs, or queues, wait in memory for each target."""
_LEAST_SHIFT_S = 2.0


class Copied(NamedTuple):
    """How many URLs each target has now, and whether the copy is paused."""

    urls: list[int]
    paused: bool


class _Target:
    """Gathers the writes to one store into batches."""

    def __init__(self, store: FrontierStore) -> None:
        self.store = store
        self.queues: list[QueueInfo] = []
        self.urls: list[StoredUrl] = []

    def shift_from(self, source: FrontierStore) -> float:
        """What to add to a source's times, so that each wait has as long left here."""
        shift_s = self.store.clock() - source.clock()
        return shift_s if abs(shift_s) >= _LEAST_SHIFT_S else 0.0

    @property
    def is_full(self) -> bool:
        return max(len(self.queues), len(self.urls)) >= BATCH

    def flush(self) -> None:
        if self.queues:
            self.store.restore_queues(self.queues)
        if self.urls:
            self.store.restore_urls(self.urls)
        self.queues, self.urls = [], []


def copy(
    origins: Sequence[StoreLocation],
    destinations: Sequence[StoreLocation],
    report: Callable[[int, int], object] = lambda done, total: None,
) -> Copied:
    """Each queue goes to the destination that its key hashes to. Leases stay behind."""
    with contextlib.ExitStack() as stack:
        sources = [stack.enter_context(read_store(origin)) for origin in origins]
        for origin, source in zip(origins, sources, strict=True):
            _require_whole(source, origin)
        stores = [stack.enter_context(open_store(place, for_copy=True)) for place in destinations]
        _begin(stores, destinations)
        targets = list(map(_Target, stores))
        if len(sources) == 1:  # The moments of several snapshots would not be the same.
            stack.enter_context(sources[0].snapshot())
        total = _size(sources)
        for target in targets:
            _copy_defaults(sources, target)
        _copy_values(sources, stores[0])
        done = 0
        for done in _copy_queues(sources, targets):
            _require_size(total, sources)
            report(done, total)
        _require_size(done, sources)
        paused = any(source.paused() for source in sources)
        for store in stores:
            store.set_paused(paused)
            store.set_copy_unfinished(False)
        return Copied([_size([store]) for store in stores], paused)


def _require_whole(source: FrontierStore, origin: StoreLocation) -> None:
    if source.copy_unfinished():
        raise UnfinishedCopyError(describe(origin))
    if isinstance(source, SqliteFrontierStore):
        if source.is_fetch_list:
            raise FrontierError(f"{origin} is a fetch list. Merge it, and copy its crawl.")
        if lists := source.reserved_queues():
            raise FrontierError(f"{origin} has lent hosts to {', '.join(lists)}. Merge that first.")


def _begin(stores: Sequence[FrontierStore], places: Sequence[StoreLocation]) -> None:
    """Mark the stores as unfinished, and clear what an interrupted copy has left in them."""
    if len({store.identity for store in stores}) < len(stores):
        raise FrontierError("two of the targets are the same frontier.")
    for store, place in zip(stores, places, strict=True):
        if not store.copy_unfinished() and (size := _size([store])):
            raise FrontierError(
                f"the frontier in {describe(place)} already has {size:,} URLs. "
                "Copy to an empty one."
            )
    for store in stores:
        was_interrupted = store.copy_unfinished()
        store.set_copy_unfinished(True)
        store.set_paused(True)  # A server may be running on it already.
        for crawl_id in store.crawls(with_empty=True) if was_interrupted else ():
            for page in store.queue_pages(crawl_id):
                store.delete_queues([queue.key for queue in page], crawl_id)


def _copy_defaults(sources: Sequence[FrontierStore], target: _Target) -> None:
    """Every shard gets all policies and operator's blocks, as it would from the commands."""
    policies: dict[str, Policy] = {}
    delays: list[float] = []
    blocks: list[OperatorBlock] = []
    for source in sources:
        its_policies, delay_s = source.defaults()
        policies = its_policies | policies
        delays += [] if delay_s is None else [delay_s]
        shift_s = target.shift_from(source)
        blocks += [
            replace(block, until=block.until + shift_s) for block in source.operator_blocks()
        ]
    if policies:
        target.store.set_policies(policies)
    if delays:
        target.store.set_delay("", "", max(delays))
    # A block replaces a shorter one, and one in all crawls replaces those in single crawls.
    for block in sorted(blocks, key=lambda block: (block.crawl_id is not None, block.until)):
        target.store.set_operator_block(block)


def _copy_values(sources: Sequence[FrontierStore], first_shard: FrontierStore) -> None:
    crawl_ids = {name for source in sources for name in source.crawls(with_empty=True)}
    # A service has its hosts' limits under the default crawl, and no URL there.
    for source, crawl_id in itertools.product(sources, crawl_ids | {DEFAULT_CRAWL}):
        for page in filter(None, source.value_pages(crawl_id)):
            first_shard.swap_values(crawl_id, [Swap(key, None, new) for key, new in page.items()])


def _copy_queues(sources: Sequence[FrontierStore], targets: Sequence[_Target]) -> Iterator[int]:
    """Yields, after each batch, how many URLs have been read."""
    done = 0
    for parts in _queues(sources):
        first = parts[0][0]
        target = targets[node_for(first.key, len(targets))]
        own = _strictest([(queue.own, target.shift_from(source)) for queue, source in parts])
        if own != OwnSettings():
            target.queues.append(replace(first, own=own))
        for queue, source in parts:
            shift_s = target.shift_from(source)
            has_urls = queue.scheduled or queue.completed
            for page in source.url_pages(queue.key, queue.crawl_id) if has_urls else [[]]:
                done += len(page)
                if shift_s:
                    target.urls += [replace(u, known=shift_due(u.known, shift_s)) for u in page]
                else:
                    target.urls += page
                if target.is_full:
                    target.flush()
                    yield done
    for target in targets:
        target.flush()
    yield done


def _queues(sources: Sequence[FrontierStore]) -> Iterator[list[tuple[QueueInfo, FrontierStore]]]:
    """Each queue, as all the sources that know it have it."""

    def listed(source: FrontierStore, crawl_id: str) -> Iterator[tuple[QueueInfo, FrontierStore]]:
        return ((queue, source) for page in source.queue_pages(crawl_id) for queue in page)

    for crawl_id in sorted({name for source in sources for name in source.crawls(with_empty=True)}):
        merged = heapq.merge(*(listed(s, crawl_id) for s in sources), key=lambda part: part[0].key)
        for _, parts in itertools.groupby(merged, lambda part: part[0].key):
            yield list(parts)


def _strictest(shifted: Sequence[tuple[OwnSettings, float]]) -> OwnSettings:
    delays = [own.delay_s for own, _ in shifted if own.delay_s is not None]
    limits = [own.limit for own, _ in shifted if own.limit is not None]
    return OwnSettings(
        delay_s=max(delays, default=None),
        limit=min(filter(None, limits), default=0) if limits else None,
        blocked_until=max(own.blocked_until and own.blocked_until + by for own, by in shifted),
        served_at=max(own.served_at and own.served_at + by for own, by in shifted),
    )


def _size(stores: Sequence[FrontierStore]) -> int:
    return sum(stats.scheduled + stats.completed for stats in (store.stats() for store in stores))


def _require_size(expected: int, sources: Sequence[FrontierStore]) -> None:
    if _size(sources) != expected:
        raise FrontierError(
            "the source's URLs changed during the copy, which would therefore lack some. Run "
            "`fluxcrawl frontier pause`, wait until nothing is leased, and copy again."
        )
