"""What a server needs from a back end. `sqlite/`, `redis/` and `postgres/` implement it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, Self

import msgspec

from frontier_client import FrontierError, FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import Block, OperatorBlock, StoredUrl, Swap
from frontier_server.encoding import to_seconds


class StoreOutageError(FrontierError):
    """The store cannot be used for now. Clients are told that the frontier is down, and wait."""


class UnfinishedCopyError(FrontierError):
    """The frontier lacks a part of its URLs, and only another copy may open it."""

    def __init__(self, place: object) -> None:
        super().__init__(
            f"the frontier in {place} is an unfinished copy. Run `fluxcrawl frontier copy` again."
        )


@dataclass(frozen=True)
class Policy:
    """The settings that a queue has in every crawl, unless a client sets others on the queue."""

    delay_s: float | None = None
    limit: int | None = None
    priority: int | None = None


class OwnSettings(msgspec.Struct, frozen=True):
    """What clients have set on one queue, and when it was last served. A time of 0 means never."""

    delay_s: float | None = None
    limit: int | None = None
    blocked_until: float = 0
    served_at: float = 0

    @classmethod
    def from_ms(cls, delay: int | None, limit: int | None, until: int, served_at: int) -> Self:
        return cls(to_seconds(delay), limit, until / 1000, served_at / 1000)


class QueueInfo(msgspec.Struct, frozen=True):
    """A queue as a listing shows it."""

    key: str
    crawl_id: str
    scheduled: int
    completed: int
    delay_s: float
    blocked_until: float
    """0 if the queue was never blocked."""
    own: OwnSettings = OwnSettings()


class FrontierStore(Protocol):
    """A frontier's storage, as blocking calls. Use a store from one thread at a time.

    A method that `frontier_client.Frontier` also has means the same as there. Whatever goes wrong
    raises `FrontierError`. To add a back end, implement this and open it in `backends.py`.
    """

    clock: Callable[[], float]
    """The present time, by the clock that the stored dates go by."""
    puts_on_thread: bool = False
    """Whether two `put_group`s at a time may run on threads of their own."""

    @property
    def identity(self) -> int:
        """Servers whose stores have the same identity offer the same frontier.

        It changes when a shared frontier is made anew under an open store.
        """

    @property
    def rollbacks(self) -> int:
        """How often the store may have lost its latest writes while it was open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None: ...

    def put_group(self) -> AbstractContextManager[None]:
        """Let the writes inside share a commit. After a failure, the caller repeats them all."""

    def sync_puts(self) -> None:
        """Return when every finished `put_group` is on disk. Any thread may call this."""

    def take(
        self,
        *,
        max_queues: int,
        max_per_queue: int,
        lease_s: float,
        crawl_id: str | None = None,
        key: str | None = None,
        holder: str = "",
        max_urls: int = 0,
    ) -> list[FrontierUrl]:
        """Lease due URLs atomically. No queue is left with more than `max_per_queue` leases."""

    def next_due(self, crawl_id: str | None = None) -> float | None:
        """Queues count as full by the `max_per_queue` of this store's latest unkeyed `take`."""

    def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]: ...

    def update(self, urls: Sequence[KnownUrl]) -> None: ...

    def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        """End the leases of a holder that has died, or without a holder, all leases."""

    def block(self, key: str, crawl_id: str, until: float) -> None: ...

    def set_operator_block(self, block: OperatorBlock) -> None:
        """Block a key, also for queues that do not exist yet. A past time lifts all its blocks."""

    def operator_blocks(self) -> list[OperatorBlock]: ...

    def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        """An empty key sets the default, which holds for all crawls."""

    def set_limit(self, key: str, crawl_id: str, limit: int) -> None: ...

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        """Replace all policies, by queue key. The empty key gives the default delay and limit."""

    def set_paused(self, paused: bool) -> None:
        """A paused frontier leases nothing, in any crawl, but still takes writes."""

    def paused(self) -> bool: ...

    def delete_queues(self, keys: Iterable[str], crawl_id: str) -> int:
        """Delete queues, with their settings. Returns how many URLs they had."""

    def purge(self, keys: Iterable[str], crawl_id: str, created_before: float) -> int:
        """Delete old URLs, so that they can be discovered again. Returns how many."""

    def stats(self, crawl_id: str | None = None) -> FrontierStats: ...

    def queue_stats(self, key: str, crawl_id: str) -> FrontierStats: ...

    def crawls(self, *, with_empty: bool = False) -> list[str]:
        """The ids of the crawls that have URLs, sorted. `with_empty` adds those with settings."""

    def queue_pages(self, crawl_id: str, start: str = "") -> Iterator[list[QueueInfo]]:
        """A crawl's queues by key, also those without URLs. The store is free between pages."""

    def url_pages(self, key: str, crawl_id: str) -> Iterator[list[StoredUrl]]:
        """A queue's URLs in any state. The store is free for other calls between pages."""

    def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None: ...

    def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]: ...

    def value_pages(self, crawl_id: str) -> Iterator[dict[str, str]]:
        """A crawl's shared values. The store is free between pages."""

    def delete_values(self, crawl_id: str) -> None: ...

    def crawler_blocks(self, crawl_id: str | None = None, key: str = "") -> Iterator[list[Block]]:
        """Pages of the pauses that crawlers have asked for and that are not over."""
        for name in [crawl_id] if crawl_id else self.crawls(with_empty=True):
            for page in self.queue_pages(name, key):
                yield [
                    Block(queue.key, name, queue.own.blocked_until, "crawler")
                    for queue in page
                    if queue.own.blocked_until > self.clock() and key in ("", queue.key)
                ]
                if key:
                    break

    # The rest is for `copying.py`.

    def snapshot(self) -> AbstractContextManager[None]:
        """Let the reads inside see one moment, if the back end can. Close the store afterwards."""

    def defaults(self) -> tuple[dict[str, Policy], float | None]:
        """The policies, and the default delay that a client has set."""

    def restore_queues(self, queues: Sequence[QueueInfo]) -> None:
        """Give queues their `own` settings."""

    def restore_urls(self, urls: Sequence[StoredUrl]) -> None:
        """Add URLs as another store has listed them. One that is known stays as it is."""

    def copy_unfinished(self) -> bool: ...

    def set_copy_unfinished(self, unfinished: bool) -> None: ...
