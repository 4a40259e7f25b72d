"""The frontier's operations on Redis, each as a run of the Lua script."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec

from crawlkit.metadata import PRIORITY
from frontier_client import FrontierStats, FrontierUrl, KnownUrl
from frontier_client.interface import OperatorBlock, StoredUrl, Swap
from frontier_server.encoding import Metadata, holder_hash, priority_of, to_ms, to_seconds
from frontier_server.redis.bloom import BloomFilter
from frontier_server.redis.script import RedisScript
from frontier_server.settings import RedisFrontierSettings
from frontier_server.store import FrontierStore, OwnSettings, Policy, QueueInfo
from topology.clock import now

_MOST = 10**14 - 1
"""Larger than any count or time, and exact in Lua, whose numbers are floats."""
_PAGE = 500


class _Url(msgspec.Struct, omit_defaults=True):
    """A URL on its way to or from the script, to which metadata is only a string."""

    url: str
    key: str
    crawl: str
    metadata: str = ""
    priority: int | None = None
    due: int | None = None
    created: int = 0
    arrival: int = 0

    @classmethod
    def of(cls, url: FrontierUrl, due: float | None = None) -> Self:
        return cls(
            url.url,
            url.key,
            url.crawl_id,
            msgspec.json.encode(url.metadata).decode() if url.metadata else "",
            _bounded(priority_of(url.metadata)) if PRIORITY in url.metadata else None,
            None if due is None else _ms(due),
        )

    def info(self) -> FrontierUrl:
        metadata = msgspec.json.decode(self.metadata or "{}", type=Metadata)
        if self.priority is not None:  # It was given after the metadata.
            metadata[PRIORITY] = [str(self.priority)]
        return FrontierUrl(self.url, self.key, self.crawl, metadata)

    def stored(self) -> StoredUrl:
        known = KnownUrl(self.info(), to_seconds(self.due))
        return StoredUrl(known, self.created / 1000, self.arrival)


class RedisFrontierStore(FrontierStore):
    """A frontier in Redis. Without a `clock`, all servers that share it go by Redis's."""

    def __init__(
        self, settings: RedisFrontierSettings, clock: Callable[[], float] | None = None
    ) -> None:
        self.script = RedisScript(settings)
        self.clock = clock or now
        self._own_clock = clock
        self._counts_time = clock is not None
        self._policies: Mapping[str, Policy] | None = None
        self._policies_rollbacks = 0
        self._budget = _MOST
        self._bloom: BloomFilter | None = None

    def close(self) -> None:
        self.script.close()

    def claim(self) -> None:
        """Create the frontier if there is none, and make it ready for writing."""
        self.script.claim()
        self.join()

    def risks(self) -> Iterator[str]:
        return self.script.risks()

    def join(self) -> None:
        """Check the frontier that is there, and track Redis's clock to notice a jump."""
        self.script.require_format()
        if not self._counts_time:
            ahead_s = self._run("time") / 1000 - now()
            self.clock, self._counts_time = lambda: now() + ahead_s, True

    @property
    def identity(self) -> int:
        return self.script.identity()

    @property
    def rollbacks(self) -> int:
        return self.script.rollbacks

    def put_group(self) -> contextlib.AbstractContextManager[None]:
        """Does nothing.

        Each write is atomic by itself, and all are safe to repeat after a failure.
        """
        return contextlib.nullcontext()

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
        budget, most = max_per_queue or _MOST, max_urls or _MOST
        if not key:
            self._budget = budget
        limits = {"budget": budget, "queues": min(max_queues or _MOST, most), "urls": most}
        terms = {"lease": _ms(lease_s), "holder": _holder_hash(holder)}
        found = self._urls("take", crawl=crawl_id, key=key or None, **terms, **limits)
        return [url.info() for url in found]

    def next_due(self, crawl_id: str | None = None) -> float | None:
        return to_seconds(self._run("next_due", crawl=crawl_id, budget=self._budget))

    def discover(self, urls: Sequence[FrontierUrl]) -> list[bool]:
        """Schedule the URLs that are new.

        Most links are known already, so they are looked up before they are sent with their
        metadata. The Bloom filter saves that look-up for URLs that this server has never seen. Only
        Redis decides what is new.
        """
        bloom = self._bloom = self._bloom or BloomFilter()
        maybe_known = {
            position: _Url(url.url, url.key, url.crawl_id)
            for position, url in enumerate(urls)
            if bloom.add((url.url, url.key, url.crawl_id)) and PRIORITY not in url.metadata
        }
        seen = self._run("seen", urls=list(maybe_known.values())) if maybe_known else []
        old = {position for position, is_seen in zip(maybe_known, seen, strict=True) if is_seen}
        rest = [_Url.of(url) for position, url in enumerate(urls) if position not in old]
        new = iter(self._run("discover", urls=rest) if rest else ())
        return [position not in old and next(new) for position in range(len(urls))]

    def update(self, urls: Sequence[KnownUrl]) -> None:
        self._run("update", urls=[_Url.of(known.info, known.due) for known in urls])

    def release_leases(self, crawl_id: str | None = None, holder: str = "") -> None:
        self._run("release", crawl=crawl_id, holder=_holder_hash(holder))

    def block(self, key: str, crawl_id: str, until: float) -> None:
        self._configure(key, crawl_id, "blocked_until", _ms(until))

    def set_operator_block(self, block: OperatorBlock) -> None:
        self._run("set_operator_block", crawl=block.crawl_id, key=block.key, ends=_ms(block.until))

    def operator_blocks(self) -> list[OperatorBlock]:
        rows = self._run("operator_blocks")
        return [OperatorBlock(key, crawl_id or None, until / 1000) for key, crawl_id, until in rows]

    def set_delay(self, key: str, crawl_id: str, delay_s: float) -> None:
        if key:
            self._configure(key, crawl_id, "delay", _ms(delay_s))
        else:
            self._apply_defaults(self._run("set_default_delay", delay=_ms(delay_s)))

    def set_limit(self, key: str, crawl_id: str, limit: int) -> None:
        self._configure(key, crawl_id, "limit", max(limit, 0))

    def set_policies(self, policies: Mapping[str, Policy]) -> None:
        self._policies, self._policies_rollbacks = policies, self.rollbacks
        rows = {
            key: {
                "delay": None if policy.delay_s is None else _ms(policy.delay_s),
                "limit": policy.limit,
                "priority": policy.priority,
            }
            for key, policy in sorted(policies.items())
            if policy != Policy()
        }
        digest = hashlib.sha256(msgspec.json.encode(rows)).hexdigest() if rows else ""
        self._apply_defaults(self._run("set_policies", policies=rows, digest=digest))

    def set_paused(self, paused: bool) -> None:
        self._run("set_state", field="paused", value=int(paused))

    def paused(self) -> bool:
        return bool(self._run("paused"))

    def delete_queues(self, keys: Iterable[str], crawl_id: str) -> int:
        return sum(self._purge(crawl=crawl_id, key=key) for key in keys)

    def purge(self, keys: Iterable[str], crawl_id: str, created_before: float) -> int:
        before = _ms(created_before)
        return sum(self._purge(crawl=crawl_id, key=key, before=before) for key in keys)

    def stats(self, crawl_id: str | None = None) -> FrontierStats:
        return FrontierStats(**self._run("stats", crawl=crawl_id))

    def queue_stats(self, key: str, crawl_id: str) -> FrontierStats:
        return FrontierStats(**self._run("stats", crawl=crawl_id, key=key))

    def crawls(self, *, with_empty: bool = False) -> list[str]:
        return sorted(crawl_id for crawl_id, queues in self._run("crawls") if queues or with_empty)

    def queue_pages(self, crawl_id: str, start: str = "") -> Iterator[list[QueueInfo]]:
        start = f"[{start}"
        while rows := self._run("queues", crawl=crawl_id, start=start, count=_PAGE):
            yield [
                QueueInfo(
                    key, crawl_id, scheduled, completed, delay / 1000, until / 1000, _own(row)
                )
                for key, scheduled, completed, delay, until, row in rows
            ]
            start = f"({rows[-1][0]}"

    def url_pages(self, key: str, crawl_id: str) -> Iterator[list[StoredUrl]]:
        after = None
        while page := self._urls("urls", crawl=crawl_id, key=key, after=after, count=_PAGE):
            yield [url.stored() for url in page]
            after = page[-1].url

    def lookup(self, url: str, key: str, crawl_id: str) -> StoredUrl | None:
        found = self._urls("lookup", crawl=crawl_id, key=key, url=url)
        return found[0].stored() if found else None

    def swap_values(self, crawl_id: str, swaps: Sequence[Swap]) -> list[str]:
        return list(self._run("swap_values", crawl=crawl_id, swaps=swaps))

    def value_pages(self, crawl_id: str) -> Iterator[dict[str, str]]:
        cursor = None
        while cursor != "0":
            cursor, found = self._run("values", crawl=crawl_id, cursor=cursor or "0", count=_PAGE)
            yield dict(zip(found[::2], found[1::2], strict=True))

    def delete_values(self, crawl_id: str) -> None:
        self._run("delete_values", crawl=crawl_id)

    def snapshot(self) -> contextlib.AbstractContextManager[None]:
        """Does nothing, since Redis keeps no old versions of its data."""
        return contextlib.nullcontext()

    def defaults(self) -> tuple[dict[str, Policy], float | None]:
        found = self._run("defaults")
        policies = {
            row["key"]: Policy(to_seconds(row.get("delay")), row.get("limit"), row.get("priority"))
            for row in found["policies"]
        }
        return policies, to_seconds(found.get("delay"))

    def restore_queues(self, queues: Sequence[QueueInfo]) -> None:
        rows = [
            {
                "crawl": queue.crawl_id,
                "key": queue.key,
                "delay": None if queue.own.delay_s is None else _ms(queue.own.delay_s),
                "limit": queue.own.limit and _bounded(queue.own.limit),
                "blocked_until": _ms(queue.own.blocked_until),
                "served_at": _ms(queue.own.served_at) or None,
            }
            for queue in queues
        ]
        self._run("restore_queues", queues=rows)

    def restore_urls(self, urls: Sequence[StoredUrl]) -> None:
        rows = [_Url.of(stored.known.info, stored.known.due) for stored in urls]
        for row, stored in zip(rows, urls, strict=True):
            row.created, row.arrival = _ms(stored.created), stored.arrival
        self._run("restore_urls", urls=rows)

    def copy_unfinished(self) -> bool:
        return bool(self._run("copy_unfinished"))

    def set_copy_unfinished(self, unfinished: bool) -> None:
        self._run("set_state", field="copy_unfinished", value=int(unfinished))

    def _configure(self, key: str, crawl_id: str, setting: str, value: int) -> None:
        self._run("configure", crawl=crawl_id, key=key, setting=setting, value=_bounded(value))

    def _apply_defaults(self, revision: str | None) -> None:
        """Reorder all queues after a default or a policy has changed.

        If this is interrupted, making the same change again finishes the work.
        """
        if revision:
            for crawl_id in self.crawls():
                for page in self.queue_pages(crawl_id):
                    self._run("settle", crawl=crawl_id, keys=[queue.key for queue in page])
            self._run("set_state", field="settled", value=revision)

    def _purge(self, **arguments: Any) -> int:
        total = 0
        while (count := int(self._run("purge", count=_PAGE, **arguments))) == _PAGE:
            total += count
        return total + count

    def _urls(self, operation: str, **arguments: Any) -> list[_Url]:
        return msgspec.convert(self._run(operation, **arguments), list[_Url])

    def _run(self, operation: str, **arguments: Any) -> Any:
        if self._policies is not None and self._policies_rollbacks != self.rollbacks:
            self.set_policies(self._policies)  # A backup may hold those of an earlier start.
        counted = _ms(self.clock()) if self._counts_time else None
        exact = self._own_clock is not None
        return msgspec.msgpack.decode(self.script.run(operation, counted, arguments, exact=exact))


def _own(row: dict[str, int]) -> OwnSettings:
    times = row.get("blocked_until", 0), row.get("served_at", 0)
    return OwnSettings.from_ms(row.get("delay"), row.get("limit"), *times)


def _holder_hash(holder: str) -> str | None:
    return str(holder_hash(holder)) if holder else None


def _ms(seconds: float) -> int:
    return min(to_ms(seconds), _MOST)


def _bounded(number: int) -> int:
    return max(-_MOST, min(number, _MOST))
