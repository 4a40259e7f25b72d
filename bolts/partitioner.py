"""Gives each URL the key that sends it to one fetcher task."""

import asyncio

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.fetching.host_keys import NO_HOST, PartitionSettings, key_of
from crawlkit.metadata import first
from crawlkit.protocols.http.credentials import CredentialSettings, host_pattern, patterns_for
from crawlkit.protocols.http.dns import DnsCache, DnsSettings
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import CrawlUrl
from crawlkit.urls import PartitionMode, domain_of, host_of, ip_literal
from topology import ManualBolt, Ticket
from topology.groupings import stable_task
from topology.lru import LruCache
from topology.settings import group

MAX_ADDRESSES = 100_000


class PartitionerSettings(PartitionSettings):
    dns: DnsSettings = group(DnsSettings)
    credentials: CredentialSettings = group(CredentialSettings)
    callbacks: CallbackSettings = group(CallbackSettings)


class PartitionerBolt(ManualBolt):
    """Sets each URL's `key` to its host, domain or IP address, as `partition.url.mode` says.

    Hosts that may share a login share a key. One fetcher then logs in once for all of them, and
    keeps the delay of each host that the login visits. Each host still has its own delay.
    """

    outputs = {"default": CrawlUrl}
    settings: PartitionerSettings

    def __init__(self) -> None:
        # No expiry: if a host's key changed, two fetchers could be at it at once.
        self._addresses = LruCache[str, asyncio.Task[str]](MAX_ADDRESSES)

    async def open(self) -> None:
        settings = self.settings
        self._dns = DnsCache(settings.dns)
        form = settings.credentials.login_form
        self._login_site = domain_of(host_of(form.url)) if form else ""
        self._login_hosts = set(map(host_pattern, settings.credentials.hosts if form else ()))
        self._may_log_in = settings.mode == "byHost" and bool(form or settings.callbacks.entry)

    async def close(self) -> None:
        for lookup in self._addresses.values():
            lookup.cancel()
        await self._dns.close()

    def accept(self, item: CrawlUrl, ticket: Ticket) -> None:
        def send(key: str) -> None:
            ticket.emit(CrawlUrl(item.url, item.metadata, key))
            ticket.ack()

        def send_found(lookup: asyncio.Task[str]) -> None:
            if not lookup.cancelled():
                send(lookup.result())

        key = key_of(item.url, self.settings.mode)
        if self._may_log_in and key != NO_HOST:
            send(self._site_of(key))
        elif self.settings.mode != "byIP" or key == NO_HOST:
            send(key)
        elif address := first(item.metadata, "ip") or ip_literal(key):
            send(address)
        else:
            self._lookup(key).add_done_callback(send_found)

    def _site_of(self, host: str) -> str:
        if not self._login_hosts.isdisjoint(patterns_for(host)):
            return self._login_site
        site = domain_of(host)
        return site if self.settings.callbacks.entry or site == self._login_site else host

    def _lookup(self, host: str) -> asyncio.Task[str]:
        lookup = self._addresses.get(host) or asyncio.create_task(self._lowest_address(host))
        return self._addresses.put(host, lookup)

    async def _lowest_address(self, host: str) -> str:
        """The lowest address, since DNS servers rotate their answers.

        If the lookup fails, the host's name is the key, and the fetcher will report the error.
        """
        try:
            return min(await self._dns.addresses(host))
        except FetchError:
            return host


class UrlGrouping:
    """A CUSTOM grouping by host or domain, for a stream that has not been through a partitioner."""

    def __init__(self, mode: str = "byHost") -> None:
        modes: dict[str, PartitionMode] = {"byhost": "byHost", "bydomain": "byDomain"}
        if mode.lower() not in modes:
            raise ValueError(f"the mode is byHost or byDomain, not {mode!r}")
        self._mode = modes[mode.lower()]

    def choose(self, record: CrawlUrl, tasks: int) -> tuple[int]:
        return (stable_task(key_of(record.url, self._mode), tasks),)
