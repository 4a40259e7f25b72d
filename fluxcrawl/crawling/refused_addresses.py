"""Makes due again the URLs that were refused for their address, once that may be allowed."""

import logging
from collections.abc import Collection

from crawlkit.fetching.host_keys import key_of
from crawlkit.protocols.http.addresses import HOW_TO_ALLOW, NOT_ALLOWED, AddressSettings
from crawlkit.records import Status
from crawlkit.urls import PartitionMode, host_of
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.hosts import HostLog, refused_hosts
from crawlstore.pages import Visit
from frontier_client import FrontierUrl, KnownUrl
from frontier_server.access import FrontierClients
from topology import clock

log = logging.getLogger(__name__)


class RefusedAddresses:
    """The hosts whose address a worker of this folder has refused, and the rules that it had."""

    def __init__(self, folder: CrawlFolder, settings: AddressSettings) -> None:
        self._folder = folder
        self._rules = settings.rules
        self._refused = {pair for path in folder.host_logs() for pair in refused_hosts(path)}

    def __bool__(self) -> bool:
        return bool(self._refused)

    async def retry(self, hosts: HostLog, frontiers: FrontierClients, mode: PartitionMode) -> None:
        """Queue the URLs of the hosts that are seeds by now, or were refused by other rules."""
        names = {
            host
            for host, rules in self._refused
            if rules != self._rules or hosts.is_seed_host(host)
        }
        if not names:
            return
        count = 0
        for visit in pages.latest(pages.visits(self._folder.page_files(), None, content=False)):
            if visit.reason == NOT_ALLOWED and host_of(visit.url) in names:
                count += await self._make_due(visit, frontiers, key_of(visit.url, mode))
        self._forget(hosts, names)
        if count:
            log.info("URLs to try again, whose address may now be allowed: %s.", f"{count:,}")

    def remind(self) -> None:
        """The fetcher warns of each host only once, which may have been in an earlier run."""
        if names := sorted({host for host, _ in self._refused}):
            more = f" and {len(names) - 1:,} more hosts" if names[1:] else ""
            log.warning("The address of %s%s is still refused. %s", names[0], more, HOW_TO_ALLOW)

    async def _make_due(self, visit: Visit, frontiers: FrontierClients, key: str) -> bool:
        frontier = frontiers[frontiers.node_for(key)]
        if not (stored := await frontier.lookup(visit.url, key, visit.crawl_id)):
            return False
        url, due = stored.known.info, stored.known.due
        if due is None and visit.status == Status.ERROR:  # The frontier has dropped its metadata.
            *_, last = pages.visits(self._folder.page_files(), visit.url, content=True)
            url = FrontierUrl(url.url, key, url.crawl_id, last.content().metadata)
        elif due is None or due <= clock.now():  # Another worker has fetched it, or is about to.
            return False
        await frontier.update([KnownUrl(url, clock.now())])
        return True

    def _forget(self, hosts: HostLog, names: Collection[str]) -> None:
        for host, rules in [pair for pair in self._refused if pair[0] in names]:
            hosts.forget_refusal(host, rules)
            self._refused.remove((host, rules))
