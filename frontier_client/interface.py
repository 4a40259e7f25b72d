"""What a crawl needs from a frontier, wherever that runs. Times are those of `topology.clock`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Protocol, Self

import msgspec

DEFAULT_CRAWL = "DEFAULT"


class FrontierUrl(msgspec.Struct, frozen=True):
    """A URL in the frontier. It is identified by its crawl id, queue key and exact text."""

    url: str
    key: str
    crawl_id: str = DEFAULT_CRAWL
    metadata: dict[str, list[str]] = {}


class KnownUrl(msgspec.Struct, frozen=True):
    """A URL with its next due date, or None if it is never to be fetched again."""

    info: FrontierUrl
    due: float | None


class StoredUrl(msgspec.Struct, frozen=True):
    """A URL as a listing shows it, with the time when the frontier first saw it."""

    known: KnownUrl
    created: float
    arrival: int = 0
    """Orders the URLs of a queue that have the same due date. It is not sent over gRPC."""


class OperatorBlock(msgspec.Struct, frozen=True):
    """A block that only an operator can shorten. A crawl id of None means all crawls."""

    key: str
    crawl_id: str | None
    until: float


class Swap(msgspec.Struct, frozen=True):
    """Gives a shared value a `new` text if it has the `old` one, or in any case if that is None.

    A value that was never set is empty.
    """

    key: str
    old: str | None
    new: str


class Block(msgspec.Struct, frozen=True):
    """A block as a listing shows it. A crawl id of None means all crawls."""

    key: str
    crawl_id: str | None
    until: float
    set_by: Literal["operator", "crawler", "fetch list"]


class FrontierStats(msgspec.Struct, frozen=True):
    """How many URLs and queues there are in a frontier, a crawl or one queue."""

    scheduled: int = 0
    """URLs with a due date, whether leased, due or in the future."""
    leased: int = 0
    completed: int = 0
    queues: int = 0
    active_queues: int = 0
    """Queues that have scheduled URLs."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(msgspec.structs.astuple, parts), strict=True)))


class FrontierError(Exception):
    """The frontier cannot do this, and waiting will not help. The message says why."""


class Frontier(Protocol):
    """The frontier as spouts and bolts use it, whether it is embedded or on a server.

    Every write is durable when it returns. A crawl id of None means all crawls.
    """

    @property
    def available(self) -> bool:
        """False while the frontier is known to be out of reach. Calls wait until it is back."""

    def on_reconnect(self, callback: Callable[[], object]) -> None:
        """Have `callback` called, on the event loop, each time a lost connection is back.

        The frontier may have gone backwards meanwhile. No call is answered before the callback.
        """

    async def take(
        self,
        *,
        max_queues: int,
        max_per_queue: int,
        lease_s: float,
        crawl_id: str | None = None,
        key: str | None = None,
        holder: str = "",
    ) -> list[FrontierUrl]:
        """Lease due URLs, serving the queues in turn, or only the queue `key` of `crawl_id`.

        A queue that already has `max_per_queue` leases out is passed over. 0 means no limit.
        """

    async def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        """End the leases that were taken as `holder`. Call it only if that holder has died.

        Without a holder, an embedded frontier ends all leases and a server ends none. A Java server
        does not track holders, so its leases last until they expire.
        """

    async def discover(self, urls: Sequence[FrontierUrl], *, batched: bool = True) -> list[bool]:
        """Schedule, for now, each URL that is not known yet. Returns which ones were new.

        Unless `batched`, each URL travels to a server in a message of its own.
        """

    async def update(self, urls: Sequence[KnownUrl]) -> None:
        """Replace each URL's due date and metadata, and end its lease."""

    async def block(self, key: str, crawl_id: str, until: float) -> None:
        """Hand out nothing from a queue before `until`. This replaces an earlier block.

        It does not shorten an operator's block, except on a Java server.
        """

    async def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        """Set the least time between a queue's hand-outs. An empty key sets the default."""

    async def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        """Stop serving a queue once `limit` of its URLs are completed. 0 lifts the limit."""

    async def stats(self, crawl_id: str | None = None) -> FrontierStats: ...

    async def next_due(self, crawl_id: str | None = None) -> float | None:
        """The earliest time at which `take` could return a URL, or None if it never will."""

    async def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        """One URL's record, or None if the frontier does not know it."""

    async def operator_blocks(self) -> list[OperatorBlock]:
        """The operator's blocks that have not expired. A Java server has none."""

    async def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str] | None:
        """Apply each swap atomically, in order, and return the values that they leave.

        A Java server keeps no such values, and gives None.
        """

    def flush(self) -> None:
        """Make the writes so far survive a power cut, and not only a crash."""

    async def close(self) -> None: ...
