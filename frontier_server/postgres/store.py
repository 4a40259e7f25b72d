"""The frontier's operations on PostgreSQL, each as one statement."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from crawlkit.metadata import PRIORITY
from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, StoredUrl, Swap
from frontier_server.encoding import (
    UNLIMITED,
    holder_hash,
    pack,
    priority_of,
    to_ms,
    to_optional_ms,
    to_seconds,
    unpack,
    url_hash,
    url_hashes,
)
from frontier_server.postgres.arrays import PackedArray, bigints, byteas
from frontier_server.postgres.database import PostgresDatabase, Row
from frontier_server.settings import PostgresFrontierSettings
from frontier_server.store import FrontierStore, OwnSettings, Policy, QueueInfo

_PAGE = 500
_LONGEST_KEY = 500
"""In characters. An index entry must fit into a third of a page."""
_MOST_QUEUES = 2**31
_LOWEST_HASH = -(2**63)

_QUEUE = "FROM queues WHERE crawl = crawl_number(%s) AND key = %s"
_URLS = f"""SELECT url, metadata, CASE WHEN raised THEN priority END, due, created, arrival, hash
            FROM urls WHERE queue = (SELECT id {_QUEUE})"""
_IN_CRAWL = "crawl = coalesce(crawl_number(%s), crawl)"


class PostgresFrontierStore(FrontierStore):
    """A frontier in one schema of a database. Call `claim` or `join` first."""

    puts_on_thread = True

    def __init__(
        self, settings: PostgresFrontierSettings, clock: Callable[[], float] | None = None
    ) -> None:
        self.database = PostgresDatabase(settings, clock)
        self.clock = self.database.clock
        self._budget = UNLIMITED
        self._policies: Mapping[str, Policy] | None = None
        self._policies_rollbacks = 0

    def close(self) -> None:
        self.database.close()

    def claim(self) -> None:
        """Create the frontier if there is none, and make it ready for writing."""
        self.database.claim()

    def join(self) -> None:
        """Open the frontier for reading, and change nothing."""
        self.database.join()

    def risks(self) -> Iterator[str]:
        return self.database.risks()

    @property
    def identity(self) -> int:
        return self.database.identity

    @property
    def rollbacks(self) -> int:
        return self.database.rollbacks

    def put_group(self) -> contextlib.AbstractContextManager[None]:
        """Each write commits by itself, and is safe to repeat."""
        return self.database.reserved()

    def sync_puts(self) -> None:
        """The database has done so before it answers."""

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
        if self._policies is not None and self._policies_rollbacks != self.rollbacks:
            self.set_policies(self._policies)  # A backup may hold those of an earlier start.
        budget = max_per_queue or UNLIMITED
        if not key:
            self._budget = budget
        rows = self.database.call_with_time(
            "take",
            *(_name(crawl_id), _key(key) if key else None),
            *(max_queues or _MOST_QUEUES, budget, max_urls or UNLIMITED),
            *(to_ms(lease_s), holder_hash(holder)),
        )
        return [
            _url(url, its_key.decode(), its_crawl.decode(), metadata, raised_to)
            for url, its_key, its_crawl, metadata, raised_to in rows
        ]

    def next_due(self, crawl_id: str | None = None) -> float | None:
        ((due,),) = self.database.call_with_time("next_due", _name(crawl_id), self._budget)
        return to_seconds(due)

    def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        new = [False] * len(urls)
        if urls:
            columns = _columns(urls, mark_repeats=True)
            for position in self.database.call_with_time("discover", *columns)[0][0]:
                new[position - 1] = True
        return new

    def update(self, urls: Sequence[KnownUrl]) -> None:
        if urls:
            self.database.call_with_time("update_urls", *_known_columns(urls))

    def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        self.database.call("release_leases", _name(crawl_id), holder_hash(holder))

    def block(self, key: str, crawl_id: str, until: float) -> None:
        self._configure([(key, crawl_id, None, None, to_ms(until), None)])

    def set_operator_block(self, block: OperatorBlock) -> None:
        self.database.call_with_time(
            "set_operator_block", _name(block.crawl_id), _key(block.key), to_ms(block.until)
        )

    def operator_blocks(self) -> list[OperatorBlock]:
        rows = self.database.rows(
            """SELECT key, (SELECT name FROM crawls WHERE id = crawl), until FROM blocks
               WHERE until > %s""",
            to_ms(self.clock()),
        )
        return [
            OperatorBlock(key.decode(), name and name.decode(), until / 1000)
            for key, name, until in rows
        ]

    def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        if key:
            self._configure([(key, crawl_id, to_ms(delay_s), None, None, None)])
        else:
            self._apply_defaults(self.database.call("set_default_delay", to_ms(delay_s))[0][0])

    def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        self._configure([(key, crawl_id, None, min(max(limit, 0), UNLIMITED), None, None)])

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        given = {key: policy for key, policy in policies.items() if policy != Policy()}
        ((revision,),) = self.database.call(
            "set_policies",
            byteas([_key(key) for key in given]),
            bigints([to_optional_ms(policy.delay_s) for policy in given.values()]),
            bigints([policy.limit for policy in given.values()]),
            bigints([policy.priority for policy in given.values()]),
        )
        self._apply_defaults(revision)
        self._policies, self._policies_rollbacks = policies, self.rollbacks

    def set_paused(self, paused: bool) -> None:
        self.database.rows("UPDATE state SET paused = %s", paused)

    def paused(self) -> bool:
        return bool(self.database.rows("SELECT paused FROM state")[0][0])

    def delete_queues(self, keys: Iterable[str], crawl_id: str) -> int:
        removed = sum(self._purge(key, crawl_id, None) for key in keys)
        self.database.call("forget_if_empty", _name(crawl_id))
        return removed

    def purge(self, keys: Iterable[str], crawl_id: str, created_before: float) -> int:
        return sum(self._purge(key, crawl_id, to_ms(created_before)) for key in keys)

    def stats(self, crawl_id: str | None = None) -> FrontierStats:
        name = _name(crawl_id)
        (counts,) = self.database.rows(
            f"""SELECT sum(scheduled),
                    (SELECT count(*) FROM leases WHERE until > %s AND {_IN_CRAWL}),
                    sum(completed), sum(queues), sum(active_queues)
                FROM totals WHERE {_IN_CRAWL}""",
            *(to_ms(self.clock()), name, name),
        )
        return FrontierStats(*(int(count or 0) for count in counts))

    def queue_stats(self, key: str, crawl_id: str) -> FrontierStats:
        rows = self.database.rows(
            f"""SELECT scheduled, (SELECT count(*) FROM leases WHERE queue = id AND until + 0 > %s),
                    completed, least(scheduled + completed, 1), least(scheduled, 1) {_QUEUE}""",
            *(to_ms(self.clock()), _name(crawl_id), _key(key)),
        )
        return FrontierStats(*rows[0]) if rows else FrontierStats()

    def crawls(self, *, with_empty: bool = False) -> list[str]:
        rows = self.database.rows(
            """SELECT name FROM crawls
               WHERE %s OR (SELECT sum(queues) FROM totals WHERE crawl = id) > 0""",
            with_empty,
        )
        return sorted(name.decode() for (name,) in rows)

    def queue_pages(self, crawl_id: str, start: str = "") -> Iterator[list[QueueInfo]]:
        first = _key(start)
        while rows := self.database.rows(
            f"""SELECT key, scheduled, completed, delay, blocked_until,
                    own_delay, own_limit, own_block, coalesce(served_at, 0)
                FROM queues WHERE crawl = crawl_number(%s) AND key >= %s
                ORDER BY key LIMIT {_PAGE}""",
            *(_name(crawl_id), first),
        ):
            yield [_queue(row, crawl_id) for row in rows]
            first = rows[-1][0] + b"\0"

    def url_pages(self, key: str, crawl_id: str) -> Iterator[list[StoredUrl]]:
        query = f"{_URLS} AND hash >= %s ORDER BY hash LIMIT {_PAGE + 1}"
        start = _LOWEST_HASH
        while True:
            rows = self.database.rows(query, _name(crawl_id), _key(key), start)
            yield [_stored(row, key, crawl_id) for row in rows[:_PAGE]]
            if len(rows) <= _PAGE:
                return
            start = rows[_PAGE][-1]

    def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        query = f"{_URLS} AND hash = %s"
        rows = self.database.rows(query, _name(crawl_id), _key(key), url_hash(url))
        return _stored(rows[0], key, crawl_id) if rows else None

    def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
        ((held,),) = self.database.call(
            "swap_values",
            _name(crawl_id),
            byteas([swap.key.encode() for swap in swaps]),
            bigints([swap.old is not None for swap in swaps]),
            byteas([(swap.old or "").encode() for swap in swaps]),
            byteas([swap.new.encode() for swap in swaps]),
        )
        return [value.decode() for value in held]

    def value_pages(self, crawl_id: str) -> Iterator[dict[str, str]]:
        query = f"""SELECT key, value FROM shared_values WHERE crawl = %s AND key > %s
                    ORDER BY key LIMIT {_PAGE}"""
        after = b""
        while rows := self.database.rows(query, _name(crawl_id), after):
            yield {key.decode(): value.decode() for key, value in rows}
            after = rows[-1][0]

    def delete_values(self, crawl_id: str) -> None:
        self.database.rows("DELETE FROM shared_values WHERE crawl = %s", _name(crawl_id))

    def snapshot(self) -> contextlib.AbstractContextManager[None]:
        return self.database.snapshot()

    def defaults(self) -> tuple[dict[str, Policy], float | None]:
        rows = self.database.rows("SELECT key, delay, crawl_limit, priority FROM policies")
        policies = {key.decode(): Policy(to_seconds(delay), *rest) for key, delay, *rest in rows}
        return policies, to_seconds(self.database.rows("SELECT default_delay FROM state")[0][0])

    def restore_queues(self, queues: Sequence[QueueInfo]) -> None:
        rows = []
        for queue in queues:
            own = queue.own
            times = to_ms(own.blocked_until), to_ms(own.served_at) or None
            rows.append((queue.key, queue.crawl_id, to_optional_ms(own.delay_s), own.limit, *times))
        self._configure(rows)

    def restore_urls(self, urls: Sequence[StoredUrl]) -> None:
        self.database.call_with_time(
            "restore_urls",
            *_known_columns([stored.known for stored in urls]),
            bigints([to_ms(stored.created) for stored in urls]),
            bigints([stored.arrival for stored in urls]),
        )

    def copy_unfinished(self) -> bool:
        return bool(self.database.rows("SELECT copy_unfinished FROM state")[0][0])

    def set_copy_unfinished(self, unfinished: bool) -> None:
        self.database.rows("UPDATE state SET copy_unfinished = %s", unfinished)

    def _configure(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Takes (key, crawl id, delay, limit, end of block, last hand-out), and skips Nones."""
        keys, crawl_ids, *values = zip(*rows, strict=True)
        names = byteas([crawl_id.encode() for crawl_id in crawl_ids])
        self.database.call("configure", names, byteas(list(map(_key, keys))), *map(bigints, values))

    def _apply_defaults(self, revision: int | None) -> None:
        """Bring a new default or policy to all queues, in steps that keep nobody waiting.

        If this is interrupted, making the same change again finishes the work.
        """
        if revision is None:
            return
        for (name,) in self.database.rows("SELECT name FROM crawls"):
            start = b""
            while last := self.database.call("apply_defaults", name, start, _PAGE)[0][0]:
                start = last + b"\0"
        self.database.rows("UPDATE state SET applied = greatest(applied, %s)", revision)

    def _purge(self, key: str, crawl_id: str, created_before: int | None) -> int:
        total, start = 0, _LOWEST_HASH
        while start is not None:
            ((removed, start),) = self.database.call(
                "purge", _name(crawl_id), _key(key), created_before, start, 10 * _PAGE
            )
            total += removed
        return total


def _name(crawl_id: str | None) -> bytes | None:
    return None if crawl_id is None else crawl_id.encode()


def _key(key: str) -> bytes:
    """A key that is too long for an index is cut. Servers accept no URLs under such a key."""
    if len(key) > _LONGEST_KEY:
        key = f"{key[: _LONGEST_KEY - 20]}#{url_hash(key):x}"
    return key.encode()


def _columns(urls: Sequence[FrontierUrl], *, mark_repeats: bool = False) -> list[PackedArray]:
    """The arguments that all the functions in `urls.sql` take."""
    queues: dict[tuple[str, str], int] = {}
    slots = [queues.setdefault((url.crawl_id, url.key), len(queues) + 1) for url in urls]
    hashes = url_hashes([url.url for url in urls])
    if mark_repeats and len(set(hashes)) < len(urls):
        first: dict[tuple[int, int], int] = {}
        slots = [
            slot if first.setdefault((slot, hashed), position) == position else -slot
            for position, (slot, hashed) in enumerate(zip(slots, hashes, strict=True))
        ]
    priorities = [priority_of(url.metadata) if PRIORITY in url.metadata else None for url in urls]
    return [
        byteas([crawl_id.encode() for crawl_id, _ in queues]),
        byteas([_key(key) for _, key in queues]),
        bigints(slots),
        bigints(hashes),
        byteas([url.url.encode() for url in urls]),
        byteas([pack(url.metadata) or b"" for url in urls]),
        bigints(priorities if priorities.count(None) < len(urls) else []),
    ]


def _known_columns(urls: Sequence[KnownUrl]) -> list[PackedArray]:
    """A URL that is completed loses its metadata."""
    kept = [
        FrontierUrl(known.info.url, known.info.key, known.info.crawl_id)
        if known.due is None
        else known.info
        for known in urls
    ]
    return [*_columns(kept), bigints([to_optional_ms(known.due) for known in urls])]


def _url(
    url: bytes, key: str, crawl_id: str, packed: bytes | None, raised_to: int | None
) -> FrontierUrl:
    metadata = unpack(packed)
    if raised_to is not None:
        metadata[PRIORITY] = [str(raised_to)]
    return FrontierUrl(url.decode(), key, crawl_id, metadata)


def _stored(row: Row, key: str, crawl_id: str) -> StoredUrl:
    url, packed, raised_to, due, created, arrival, _ = row
    known = KnownUrl(_url(url, key, crawl_id, packed, raised_to), to_seconds(due))
    return StoredUrl(known, created / 1000, arrival)


def _queue(row: Row, crawl_id: str) -> QueueInfo:
    key, scheduled, completed, delay, until, *own = row
    waits = delay / 1000, until / 1000
    return QueueInfo(
        key.decode(), crawl_id, scheduled, completed, *waits, OwnSettings.from_ms(*own)
    )
