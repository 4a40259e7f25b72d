"""The frontier's operations on an SQLite file, each in one transaction."""

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from crawlkit.sqlite import stored_clock
from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, StoredUrl, Swap
from frontier_server.encoding import UNLIMITED, holder_hash, to_ms, to_seconds
from frontier_server.sqlite import (
    fetch_lists,
    leases,
    operator_blocks,
    queues,
    reads,
    shared_values,
    writes,
)
from frontier_server.sqlite.database import Database, ReadOnlyDatabase
from frontier_server.store import FrontierStore, Policy, QueueInfo, UnfinishedCopyError
from topology.clock import now

_PAGE = 500


class SqliteFrontierStore(FrontierStore):
    """A frontier in a directory. It also has the operations that only a crawl folder needs.

    Any number of processes may open one directory. Use a store from one thread at a time.
    Whatever goes wrong with the file raises `FrontierError`. With `sync`, a write returns only
    once it is on disk. Without it, a power cut can undo the latest writes, from the last backwards.
    """

    def __init__(
        self,
        directory: Path,
        clock: Callable[[], float] = now,
        *,
        read_only: bool = False,
        sync: bool = False,
        for_copy: bool = False,
    ) -> None:
        self.clock = clock
        self._db = (ReadOnlyDatabase if read_only else Database)(Path(directory), sync=sync)
        self._budget = UNLIMITED
        self._identity = secrets.randbits(62)
        with self._db.reading() as sql:
            self.is_fetch_list = fetch_lists.is_fetch_list(sql)
        if not for_copy and self.copy_unfinished():
            self.close()
            raise UnfinishedCopyError(directory)

    @property
    def identity(self) -> int:
        return self._identity

    @property
    def rollbacks(self) -> int:
        return 0  # A file cannot lose writes while it is open.

    def close(self) -> None:
        self._db.close()

    def flush(self) -> None:
        """Make the writes so far survive a power cut, before another file records them as made."""
        self._db.flush()

    def take_over_clock(self) -> None:
        """Convert the stored times to this process's clock. No other run may be using them."""
        with self._db.writing() as sql:
            if shift_s := stored_clock.take_over(sql):
                writes.shift_times(sql, round(shift_s * 1000))

    def join_clock(self) -> None:
        """Go by the clock of the crawl or server that is running on this frontier."""
        with self._db.reading() as sql:
            ahead_s = stored_clock.owners_time(sql) - now()
        self.clock = lambda: now() + ahead_s

    def adopt_stored_clock(self) -> None:
        """Go by the clock of the stored times, whether or not their run is over."""
        with self._db.reading() as sql:
            shift_s = stored_clock.shift_needed(sql) if reads.has_table(sql, "clock") else 0
        self.clock = lambda: now() - shift_s

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._db.reading():
            yield

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the writes made inside together, or not at all."""
        with self._db.writing():
            yield

    @contextlib.contextmanager
    def put_group(self) -> Iterator[None]:
        with self._db.writing(may_be_lost=True):
            yield

    def sync_puts(self) -> None:
        self._db.flush()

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
        request = leases.LeaseRequest(
            max_per_queue or UNLIMITED, crawl_id, key or None, holder_hash(holder)
        )
        if request.key is None:
            self._budget = request.budget
        with self._db.reading() as sql:  # Polling must not get in the way of writers.
            if not leases.has_work(sql, request, self._now()):
                return []
        with self._db.writing(may_be_lost=True) as sql:  # A lost lease only frees its URL.
            now = self._now()
            return leases.lease(
                sql,
                request,
                max_queues=max_queues or UNLIMITED,
                max_urls=max_urls or UNLIMITED,
                now=now,
                until=min(now + to_ms(lease_s), UNLIMITED),
            )

    def next_due(self, crawl_id: str | None = None) -> float | None:
        request = leases.LeaseRequest(self._budget, crawl_id)
        with self._db.reading() as sql:
            return to_seconds(leases.next_due(sql, request, self._now()))

    def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        with self._db.writing() as sql:
            if self.is_fetch_list:
                return fetch_lists.save_discovered(sql, urls)
            return writes.discover(sql, urls, self._now())

    def update(self, urls: Sequence[KnownUrl]) -> None:
        with self._db.writing() as sql:
            writes.update(sql, urls, self._now())

    def forget(self, urls: Sequence[FrontierUrl]) -> None:
        """Delete these URLs in whatever state, so that they can be discovered again."""
        with self._db.writing() as sql:
            writes.forget(sql, urls)

    def set_url_priorities(self, urls: Iterable[tuple[str, str, str, int]]) -> int:
        """Takes (url, key, crawl id, priority), and counts those that are scheduled here.

        It is one transaction, so beside a running crawl give it a few thousand at a time.
        """
        with self._db.writing() as sql:
            return writes.prioritize(sql, urls, self._now())

    def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        with self._db.writing() as sql:
            leases.release(sql, crawl_id, ending_by=UNLIMITED, holder=holder_hash(holder))

    def make_all_due(self, crawl_id: str | None = None) -> int:
        """Make every URL with a future date due now, and count them. Blocks and delays stay."""
        with self._db.writing() as sql:
            return writes.make_all_due(sql, crawl_id, self._now())

    def block(self, key: str, crawl_id: str, until: float) -> None:
        self._configure(key, crawl_id, "own_block", to_ms(until))

    def set_operator_block(self, block: OperatorBlock) -> None:
        with self._db.writing() as sql:
            operator_blocks.replace(sql, block.key, block.crawl_id, to_ms(block.until), self._now())

    def operator_blocks(self) -> list[OperatorBlock]:
        with self._db.reading() as sql:
            return operator_blocks.in_force(sql, self._now())

    def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        if key:
            self._configure(key, crawl_id, "own_delay", to_ms(delay_s))
            return
        with self._db.writing() as sql:
            queues.set_default_delay(sql, to_ms(delay_s))

    def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        self._configure(key, crawl_id, "own_limit", max(limit, 0))

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        with self._db.writing() as sql:
            queues.replace_policies(sql, policies)

    def set_paused(self, paused: bool) -> None:
        with self._db.writing() as sql:
            sql.execute("UPDATE state SET paused = ?", (paused,))

    def paused(self) -> bool:
        with self._db.reading() as sql:
            return leases.paused(sql)

    def delete_queues(self, keys: Iterable[str], crawl_id: str) -> int:
        with self._db.writing() as sql:
            return queues.delete(sql, filter(None, (queues.find(sql, k, crawl_id) for k in keys)))

    def purge(self, keys: Iterable[str], crawl_id: str, created_before: float) -> int:
        with self._db.writing() as sql:
            found = filter(None, (queues.find(sql, key, crawl_id) for key in keys))
            return sum(writes.purge(sql, counters, to_ms(created_before)) for counters in found)

    def stats(self, crawl_id: str | None = None) -> FrontierStats:
        with self._db.reading() as sql:
            return reads.stats(sql, crawl_id, self._now())

    def queue_stats(self, key: str, crawl_id: str) -> FrontierStats:
        with self._db.reading() as sql:
            return reads.queue_stats(sql, key, crawl_id, self._now())

    def crawls(self, *, with_empty: bool = False) -> list[str]:
        with self._db.reading() as sql:
            return reads.crawls(sql, with_empty=with_empty)

    def queue_sizes(self) -> Iterator[QueueInfo]:
        """Every queue that has URLs, ordered by crawl and key."""
        for crawl_id in self.crawls():
            for page in self.queue_pages(crawl_id):
                yield from (queue for queue in page if queue.scheduled or queue.completed)

    def queue_pages(self, crawl_id: str, start: str = "") -> Iterator[list[QueueInfo]]:
        while True:
            with self._db.reading() as sql:
                page = reads.queues_from(sql, crawl_id, start, _PAGE + 1)
            yield page[:_PAGE]
            if len(page) <= _PAGE:
                return
            start = page[_PAGE].key

    def url_pages(self, key: str, crawl_id: str) -> Iterator[list[StoredUrl]]:
        last = None
        while True:
            with self._db.reading() as sql:
                page = reads.urls_after(sql, key, crawl_id, last, _PAGE)
            yield page
            if len(page) < _PAGE:
                return
            last = page[-1].known.info.url

    def scheduled(self) -> Iterator[KnownUrl]:
        """All scheduled URLs by (url, crawl id), sorted on disk. Finish it before you write."""
        return map(reads.known_url, self._db.stream(reads.SCHEDULED))

    def scheduled_urls(self, crawl_id: str, key: str = "", after: str = "") -> Iterator[str]:
        """The same for one crawl or one of its queues, as bare URLs that sort after `after`."""
        return (url for (url,) in self._db.stream(reads.SCHEDULED_OF_CRAWL, crawl_id, key, after))

    def find(self, url: str, keys: Iterable[str]) -> list[KnownUrl]:
        """The records of a URL under any of these keys, in every crawl."""
        with self._db.reading() as sql:
            found = [reads.find(sql, url, key, None) for key in dict.fromkeys(keys)]
        return [stored.known for records in found for stored in records]

    def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        with self._db.reading() as sql:
            return next(iter(reads.find(sql, url, key, crawl_id)), None)

    def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
        with self._db.writing() as sql:
            return shared_values.swap(sql, crawl_id, swaps)

    def value_pages(self, crawl_id: str) -> Iterator[dict[str, str]]:
        after = ""
        while True:
            with self._db.reading() as sql:
                page = shared_values.page(sql, crawl_id, after, _PAGE)
            if not page:
                return
            yield page
            after = next(reversed(page))

    def delete_values(self, crawl_id: str) -> None:
        with self._db.writing() as sql:
            shared_values.delete(sql, crawl_id)

    def defaults(self) -> tuple[dict[str, Policy], float | None]:
        with self._db.reading() as sql:
            return reads.defaults(sql)

    def restore_queues(self, queues: Sequence[QueueInfo]) -> None:
        with self._db.writing() as sql:
            writes.restore_queues(sql, queues)

    def restore_urls(self, urls: Sequence[StoredUrl]) -> None:
        with self._db.writing() as sql:
            writes.restore_urls(sql, urls, self._now())

    def copy_unfinished(self) -> bool:
        with self._db.reading() as sql:
            return reads.has_table(sql, "unfinished_copy")

    def set_copy_unfinished(self, unfinished: bool) -> None:
        with self._db.writing() as sql:
            sql.execute("DROP TABLE IF EXISTS unfinished_copy")
            if unfinished:
                sql.execute("CREATE TABLE unfinished_copy (unused)")

    def reserve_queues(self, keys: Iterable[str], fetch_list: str) -> None:
        """Serve these queues in no crawl until `release_queues`, because a fetch list has them."""
        with self._db.writing() as sql:
            fetch_lists.reserve_queues(sql, keys, fetch_list)

    def release_queues(self, fetch_list: str) -> None:
        with self._db.writing() as sql:
            fetch_lists.release_queues(sql, fetch_list)

    def reserved_queues(self) -> dict[str, list[str]]:
        with self._db.reading() as sql:
            return fetch_lists.reserved_queues(sql)

    def make_fetch_list(self) -> None:
        """From now on, keep new URLs for `discovered_links` and do not schedule them."""
        with self._db.writing() as sql:
            fetch_lists.make_fetch_list(sql)
        self.is_fetch_list = True

    def discovered_links(self) -> Iterator[FrontierUrl]:
        return fetch_lists.discovered_links(self._db.stream("SELECT * FROM finds"))

    def _configure(self, key: str, crawl_id: str, column: queues.OwnSetting, value: int) -> None:
        with self._db.writing() as sql:
            queues.configure(sql, key, crawl_id, column, value)

    def _now(self) -> int:
        return to_ms(self.clock())
