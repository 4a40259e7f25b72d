"""Judges a page's links, sends them to the frontier, and keeps the shortest path to each URL.

The frontier keeps the metadata that a URL was first discovered with. A shorter path that turns up
later is noted in the link log. The spout applies it to a queued URL, and readers apply
it to a stored page. If that page's links were judged already, they are judged again from the log.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from bolts.shared_values import SharedTrapBudgets, SharedValues
from crawlkit import metadata as keys
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.links.policy import LinkDecision, LinkPolicy, LinkSettings
from crawlkit.links.requisites import marked
from crawlkit.links.seen import SeenLinks, SeenSettings, requisite_key, seen_key
from crawlkit.links.shortest_paths import LinkPath, distance
from crawlkit.metadata import FrontierLocation, Metadata
from crawlkit.records import Outlinks
from crawlkit.urls import queue_key
from crawlstore.folder import FolderSettings
from crawlstore.hosts import HostLog
from crawlstore.link_log import LinkLog, LinkLogEntry, UrlKey
from crawlstore.traps import TrapBudgetStore
from frontier_client import FrontierUrl, KnownUrl
from frontier_server import EmbeddedFrontier
from frontier_server.access import FrontierClients, FrontierSettings
from topology import clock
from topology.settings import Settings, group


class FollowerSettings(Settings):
    links: LinkSettings = group(LinkSettings)
    partition: PartitionSettings = group(PartitionSettings)
    folder: FolderSettings = group(FolderSettings)
    frontier: FrontierSettings = group(FrontierSettings)
    seen: SeenSettings = group(SeenSettings)


class LinkFollower:
    """Joins the link policy, the link log and the frontier, for the status updater and commands."""

    def __init__(
        self,
        settings: FollowerSettings,
        folders: Sequence[Path],
        load_class: Callable[[str], type],
        shared: SharedValues | None = None,
    ) -> None:
        self._settings, folder, links = settings, settings.folder.folder, settings.links
        self._max_depth = links.scope.max_depth
        self._extending = asyncio.Lock()
        self._wants_requisites = links.requisites.enabled
        self._seen, self._times_forgotten = SeenLinks(settings.seen), 0
        with contextlib.ExitStack() as files:
            self.log = files.enter_context(contextlib.closing(LinkLog(folder.link_log)))
            self._shared_budgets = SharedTrapBudgets(folder, shared) if shared else None
            trap_budgets = self._shared_budgets or TrapBudgetStore(folder)
            files.callback(trap_budgets.close)
            is_seed_host = None
            if links.scope.fringe:
                hosts = files.enter_context(contextlib.closing(HostLog(folder.hosts)))
                is_seed_host = hosts.is_seed_host
            self.policy = LinkPolicy(links, folders, load_class, trap_budgets, is_seed_host)
            self._files = files.pop_all()
        self.frontiers = FrontierClients(settings.frontier)
        self._has_exclusions = self.log.has("excluded")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._files.close()
        await self.frontiers.close()

    def distance(self, metadata: Metadata) -> int:
        return distance(metadata, self._max_depth)

    def link_path(self, metadata: Metadata, *, overrides: bool = False) -> LinkPath:
        return LinkPath(
            metadata, self._settings.links.metadata.transfer, self._max_depth, overrides
        )

    def unseen(self, crawl_id: str, links: list[str], distance: int) -> list[str]:
        """The links that the frontier has not lately confirmed at this distance or less."""
        return self._seen.unseen(crawl_id, links, time.monotonic(), distance)

    def note_seen(self, urls: Iterable[FrontierUrl]) -> None:
        metadata, distance = None, 0
        for url in urls:
            if url.metadata is not metadata:  # A page's links mostly share theirs.
                metadata, distance = url.metadata, self.distance(url.metadata)
            self._seen.add(url.crawl_id, seen_key(url.url, url.metadata), distance)

    def forget_seen(self) -> None:
        self._times_forgotten += 1
        self._seen.forget()

    def judge(self, page: Outlinks, crawl_id: str) -> tuple[list[FrontierUrl], LinkLogEntry]:
        """The unseen links to follow, and what the log is to say of the page."""
        further = distance(page.metadata, self._max_depth, further=int(not page.redirect))
        foreign = self.policy.dropped_by_origin(page)

        def unseen(links: list[str]) -> list[str]:
            rest = [link for link in links if link not in foreign] if foreign else links
            return self.unseen(crawl_id, rest, further)

        followed, dropped, held = [], page.withheld | foreign, {}
        normal, mode = self.policy.canonicalizer.normal, self._settings.partition.mode
        decisions = self.policy.decide(page, unseen)
        if self._wants_requisites:
            decisions += self._requisites(page, crawl_id)
        for link, url, rule, metadata, pattern in decisions:
            if url:
                followed.append(FrontierUrl(url, queue_key(normal(url), mode), crawl_id, metadata))
            else:
                dropped[link] = rule
                if pattern:
                    held[link] = pattern
        entry = LinkLogEntry(crawl_id, page, self.distance(page.metadata), dropped, held)
        if self._wants_requisites:
            needed = [url for url in followed if keys.REQUISITE in url.metadata]
            entry = entry._replace(requisites=needed)
        return followed, entry

    async def settle_requisites(self, logged: Sequence[LinkLogEntry]) -> None:
        """Complete the requisites that were first met as pages, whose rules are narrower.

        Such a URL may have been withdrawn at a limit, or may redirect out of the scope.
        """
        if not self._wants_requisites:
            return
        needed = [url for entry in logged for url in entry.requisites]
        names = [(entry.page.url, entry.crawl_id) for entry in logged if entry.page.redirect]
        names = [*filter(self.log.requisite_kind, names), *map(_name, needed)]
        done: set[UrlKey] = set()
        while names:
            if (name := names.pop()) in done:
                continue
            done.add(name)
            for entry in self.log.entries(name):
                if entry.page.redirect and (targets := await self._offer_entry(entry)):
                    needed += targets
                    names += map(_name, targets)
        if needed and self.log.has("withdrawn"):
            await self.restore([url for url in needed if self.log.is_withdrawn(_name(url))])

    async def discover(self, urls: Sequence[FrontierUrl], *, batched: bool = True) -> list[bool]:
        """Sends each URL to its node of the frontier. Returns which ones were new."""
        by_node, new = defaultdict(list), [False] * len(urls)
        for position, url in enumerate(urls):
            by_node[self.frontiers.node_for(url.key)].append(position)
        for node, positions in by_node.items():
            share = [urls[position] for position in positions]
            answers = await self.frontiers[node].discover(share, batched=batched)
            for position, is_new in zip(positions, answers, strict=True):
                new[position] = is_new
        if budgets := self._shared_budgets:
            for url, is_new in zip(urls, new, strict=True):
                link = self.policy.canonicalizer.normal(url.url)
                await budgets.report(url.crawl_id, link, is_new=is_new)
        return new

    async def follow(
        self, urls: Sequence[FrontierUrl], *, batched: bool = True, seeds: bool = False
    ) -> int:
        """Like `discover`, but a shorter path to a known URL takes effect. Counts the new URLs."""
        if seeds:
            await self.note_seed_directories(urls)
        new = await self._offer(urls, batched=batched, seeds=seeds)
        if new < len(urls):
            await self.extend()
        return new

    async def note_seed_directories(self, seeds: Sequence[FrontierUrl]) -> None:
        """With a prefix scope, new seeds widen the scope, so judge their sites' sitemaps again."""
        if self._settings.links.scope.chosen != "prefix":
            return
        sitemaps: set[UrlKey] = set()
        for seed in seeds:
            metadata = FrontierLocation(seed.key, seed.crawl_id).stamp(seed.metadata)
            self.policy.scope_exceptions.note_page(seed.url, metadata)
            sitemaps.update(self.log.sitemaps(seed.url, seed.crawl_id))
        for name in sitemaps:
            await self.offer_again(name)

    async def extend(self) -> None:
        """Judge again the links of each page that a shorter path has reached.

        A path stays pending until the frontier has those links, so a kill loses none of them.
        """
        async with self._extending:
            while pending := self.log.pending_link_paths(100):
                for name, link_path in pending:
                    await self.offer_again(name, link_path)
                    with self.log.transaction():
                        self.log.settle_link_path(name, link_path)
                    await asyncio.sleep(0)

    async def offer_again(self, name: UrlKey, link_path: LinkPath | None = None) -> None:
        for entry in self.log.entries(name):
            needed = await self._offer_entry(entry, link_path)
            await self.settle_requisites([entry._replace(requisites=needed)])

    async def restore(self, urls: Sequence[FrontierUrl]) -> None:
        """Queue again the URLs that the spout has withdrawn."""
        for url in urls:
            frontier = self.frontiers[self.frontiers.node_for(url.key)]
            if isinstance(frontier, EmbeddedFrontier):
                await frontier.discover([url])
            else:  # A server cannot forget one URL, so there it was marked as done.
                await frontier.update([KnownUrl(url, clock.now())])
        with self.log.transaction():
            self.log.restored(map(_name, urls))

    def changes(self, url: FrontierUrl, link_path: LinkPath) -> bool:
        """Whether the path would change a known URL's metadata. True if that cannot be told."""
        name = _name(url)
        if noted := self.log.link_path(name):
            return (
                link_path != noted if link_path.overrides else link_path.distance < noted.distance
            )
        judged = self.log.distance(name)
        if judged is not None and not link_path.overrides:
            return link_path.distance < judged
        if judged is not None:
            carried = next(self.log.entries(name)).page.metadata
        elif (queued := self._queued(url)) is not None:
            carried = queued
        else:
            return True
        return link_path.applied_to(carried) != carried

    def _requisites(self, page: Outlinks, crawl_id: str) -> list[LinkDecision]:
        kinds = page.requisites
        if page.redirect and keys.REQUISITE not in page.metadata:
            kind = self.log.requisite_kind((page.url, crawl_id))
            kinds = dict.fromkeys(page.links if kind else (), kind)
        unseen: dict[str, str] = {}
        for is_frame in (True, False) if kinds else ():  # Only that sets their distances apart.
            if links := {
                requisite_key(link): link
                for link, kind in kinds.items()
                if (kind == "frame") is is_frame
            }:
                role = marked({}, page.metadata, "frame" * is_frame, redirect=page.redirect)
                for key in self.unseen(crawl_id, list(links), self.distance(role)):
                    unseen[links[key]] = kinds[links[key]]
        return self.policy.decide_requisites(page, unseen)

    async def _offer_entry(
        self, logged: LinkLogEntry, link_path: LinkPath | None = None
    ) -> Sequence[FrontierUrl]:
        """Judge a page's logged links again. Returns the requisites that this has followed."""
        page = logged.page
        metadata = link_path.applied_to(page.metadata) if link_path else page.metadata
        followed, entry = self.judge(page.replace(metadata=metadata), logged.crawl_id)
        await self._offer(followed)
        with self.log.transaction():
            self.log.put([entry])
        return entry.requisites

    async def _offer(
        self, urls: Sequence[FrontierUrl], *, batched: bool = True, seeds: bool = False
    ) -> int:
        times_forgotten = self._times_forgotten
        new = await self.discover(urls, batched=batched)
        if self._has_exclusions:
            with self.log.transaction():
                self.log.include(map(_name, urls))
        known = [url for url, is_new in zip(urls, new, strict=True) if not is_new]
        if known and (seeds or self._settings.links.metadata.track_depth):
            self._note_link_paths(known, overrides=seeds)
        if (known or self._has_exclusions) and self.log.has("withdrawn"):
            await self.restore([url for url in urls if self.log.is_withdrawn(_name(url))])
        if times_forgotten == self._times_forgotten and not seeds:
            self.note_seen(urls)
        return len(urls) - len(known)

    def _note_link_paths(self, known: Iterable[FrontierUrl], *, overrides: bool) -> None:
        link_paths = ((url, self.link_path(url.metadata, overrides=overrides)) for url in known)
        if better := [
            (url, link_path) for url, link_path in link_paths if self.changes(url, link_path)
        ]:
            with self.log.transaction():
                for url, link_path in better:
                    if self.changes(url, link_path):  # Again, now that no other process can write.
                        self.log.set_link_path(_name(url), link_path, pending=True)

    def _queued(self, url: FrontierUrl) -> Metadata | None:
        """A queued URL's metadata, if the frontier is embedded.

        Asking a server about each URL would cost more than noting a needless path.
        """
        frontier = self.frontiers[self.frontiers.node_for(url.key)]
        if not isinstance(frontier, EmbeddedFrontier):
            return None
        stored = frontier.store.lookup(url.url, url.key, url.crawl_id)
        metadata = stored.known.info.metadata if stored else {}
        return metadata if keys.DEPTH in metadata else None


def _name(url: FrontierUrl) -> UrlKey:
    return url.url, url.crawl_id
