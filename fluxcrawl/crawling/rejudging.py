"""Applies new link settings to what a crawl has found so far, from its link log.

It walks from the seeds as a new crawl would. What it reaches goes to the frontier, and what it
reaches no longer is marked, for the spout to withdraw.
"""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Iterator

import msgspec

from bolts.link_follower import FollowerSettings, LinkFollower
from crawlkit.fetching.host_keys import key_of
from crawlkit.links.shortest_paths import SEED
from crawlstore.link_log import UrlKey
from fluxcrawl.cli import blocking_calls
from fluxcrawl.export.table import scratch_database
from frontier_client import FrontierUrl
from frontier_server import EmbeddedFrontier
from topology.graph import Topology

_BATCH = 500
_SCHEMA = """
CREATE TABLE followed (url, crawl_id, done, PRIMARY KEY (url, crawl_id)) WITHOUT ROWID;
CREATE INDEX unread ON followed (done) WHERE NOT done;
-- A page that the walk starts from has no `link`.
CREATE TABLE reached (url, crawl_id, distance, done, link, UNIQUE (url, crawl_id));
CREATE INDEX nearest ON reached (distance) WHERE NOT done
"""
_REACH = """
INSERT INTO reached VALUES (?, ?, ?, 0, ?) ON CONFLICT DO UPDATE
SET distance = excluded.distance, done = 0, link = excluded.link WHERE excluded.distance < distance
"""


def rejudge(topology: Topology, *, has_all_pages: bool) -> tuple[int, Counter[str]]:
    """Counts the links that are new to the frontier, and by rule those that are dropped.

    Each step can be repeated. A worker on Kafka knows only some pages, and so excludes none.
    """

    async def run() -> tuple[int, Counter[str]]:
        async with _walk(topology) as walk:
            if has_all_pages:
                walk.exclude_followed()
            walk.from_roots()
            await walk.send_reached()
            await walk.restore_withdrawn()
            return walk.new_links, walk.dropped

    return blocking_calls.run(run())


def exclude_followed(topology: Topology) -> None:
    """Take the first step of `rejudge` now, before pages get other links in the log."""

    async def run() -> None:
        async with _walk(topology) as walk:
            walk.exclude_followed()

    blocking_calls.run(run())


@contextlib.asynccontextmanager
async def _walk(topology: Topology) -> AsyncIterator["_Walk"]:
    settings = FollowerSettings.read(topology.config)
    async with LinkFollower(settings, topology.folders, topology.load_class) as follower:
        await follower.extend()  # What a killed run left pending.
        with scratch_database(_SCHEMA) as sql:
            yield _Walk(follower, sql, settings)


class _Walk:
    """A walk over the link log from the seeds, nearest pages first, with its state in `sql`."""

    def __init__(
        self, follower: LinkFollower, sql: sqlite3.Connection, settings: FollowerSettings
    ) -> None:
        self._follower, self._log, self._sql = follower, follower.log, sql
        self._mode = settings.partition.mode
        self.new_links, self.dropped = 0, Counter[str]()

    def exclude_followed(self) -> None:
        """Mark all that the seeds led to under the old settings. `send_reached` clears the marks.

        A page that came another way, as from a frontier's dump, stays unmarked and is a root.
        """
        add = "INSERT OR IGNORE INTO followed VALUES (?, ?, 0)"
        self._sql.executemany(add, (page[:2] for page in self._log.pages() if page[2] == SEED))
        unread = f"SELECT url, crawl_id FROM followed WHERE NOT done LIMIT {_BATCH}"
        while names := self._sql.execute(unread).fetchall():
            self._sql.executemany(
                "UPDATE followed SET done = 1 WHERE url = ? AND crawl_id = ?", names
            )
            for name in names:
                self._sql.executemany(add, self._followed_from(name))
        with self._log.transaction():
            self._log.exclude(self._sql.execute("SELECT url, crawl_id FROM followed"))

    def from_roots(self) -> None:
        log, follower = self._log, self._follower
        self._sql.executemany(
            _REACH,
            (
                (url, crawl_id, distance, None)
                for url, crawl_id, distance in log.pages()
                if distance == SEED or not log.is_excluded((url, crawl_id))
            ),
        )
        for url, crawl_id in self._sql.execute("SELECT url, crawl_id FROM reached"):
            for _, page, *_ in log.entries((url, crawl_id)):
                if not page.redirect:  # With a new prefix scope, sitemaps serve these directories.
                    follower.policy.scope_exceptions.note_page(url, page.metadata)
        follower.forget_seen()
        with log.transaction():
            log.forget_held()
        nearest = f"SELECT rowid FROM reached WHERE NOT done ORDER BY distance LIMIT {_BATCH}"
        while rows := self._sql.execute(nearest).fetchall():
            with log.transaction():
                for row in rows:
                    self._visit(row)

    async def send_reached(self) -> None:
        follower, log = self._follower, self._log
        rows = self._sql.execute("SELECT url, crawl_id, link FROM reached ORDER BY distance, rowid")
        while batch := rows.fetchmany(_BATCH):
            urls = [msgspec.msgpack.decode(row[2], type=FrontierUrl) for row in batch if row[2]]
            new = await follower.discover(urls)
            self.new_links += sum(new)
            with log.transaction():
                log.include(row[:2] for row in batch)
                for url, is_new in zip(urls, new, strict=True):
                    if not is_new:
                        self._reroute(url)

    async def restore_withdrawn(self) -> None:
        """Put withdrawn URLs back in the frontier, where the spout judges them again."""
        last = "", ""
        while urls := self._log.withdrawn(last, _BATCH):
            last = urls[-1].url, urls[-1].crawl_id
            allowed = [url for url in urls if not self._log.is_excluded((url.url, url.crawl_id))]
            await self._follower.restore(allowed)

    def _followed_from(self, name: UrlKey) -> Iterator[UrlKey]:
        for crawl_id, page, _, dropped, *_ in self._log.entries(name):
            for link in page.links:
                # A page that was read from an archive has no verdicts yet.
                if self._is_known(link, crawl_id) if dropped is None else link not in dropped:
                    yield link, crawl_id
            yield from ((link, crawl_id) for link in page.requisites)

    def _is_known(self, url: str, crawl_id: str) -> bool:
        frontier = self._follower.frontiers[0]
        if not isinstance(frontier, EmbeddedFrontier):
            return True
        return frontier.store.lookup(url, key_of(url, self._mode), crawl_id) is not None

    def _visit(self, row: tuple[int]) -> None:
        follower = self._follower
        url, crawl_id, link = self._sql.execute(
            "SELECT url, crawl_id, link FROM reached WHERE rowid = ?", row
        ).fetchone()
        self._sql.execute("UPDATE reached SET done = 1 WHERE rowid = ?", row)
        way = msgspec.msgpack.decode(link, type=FrontierUrl) if link else None
        link_path = follower.link_path(way.metadata, overrides=True) if way else None
        for _, page, *_ in self._log.entries((url, crawl_id)):
            metadata = link_path.applied_to(page.metadata) if link_path else page.metadata
            if link_path and metadata != page.metadata:  # The stored page is to show it too.
                self._log.set_link_path((url, crawl_id), link_path, pending=False)
            followed, entry = follower.judge(page.replace(metadata=metadata), crawl_id)
            self._log.put([entry])
            self.dropped.update((entry.dropped or {}).values())
            follower.note_seen(followed)
            self._sql.executemany(
                _REACH,
                (
                    (
                        url.url,
                        crawl_id,
                        follower.distance(url.metadata),
                        msgspec.msgpack.encode(url),
                    )
                    for url in followed
                ),
            )

    def _reroute(self, url: FrontierUrl) -> None:
        name, link_path = (
            (url.url, url.crawl_id),
            self._follower.link_path(url.metadata, overrides=True),
        )
        noted = self._log.link_path(name)
        if noted and noted.distance == SEED:
            return
        if self._follower.changes(url, link_path):
            self._log.set_link_path(name, link_path, pending=False)
