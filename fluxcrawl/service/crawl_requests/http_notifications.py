"""Notifies over HTTP: by a signed callback, or through a gateway for text messages."""

import asyncio
import base64
import hmac
import socket
import time
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.http.dns import DnsCache, DnsSettings
from crawlkit.protocols.http.response import FetchError
from crawlkit.urls import host_of, ip_literal
from fluxcrawl.service.crawl_requests import messages
from fluxcrawl.service.crawl_requests.entries import CrawlRequest
from fluxcrawl.service.crawl_requests.sending import SendError, tls_context
from fluxcrawl.service.crawl_requests.settings import SmsSettings
from fluxcrawl.service.state.allowances import allowance_of, with_hosts
from fluxcrawl.service.state.download_links import signing_key
from fluxcrawl.service.state.store import StateStore

FILTERED = "The service's address filter does not allow the callback's host."


async def callback_secret(store: StateStore, client_id: str) -> bytes:
    """A client's secret. It is derived from the signing key, so nodes never race to make it."""
    return hmac.digest(
        (await signing_key(store)).secret, f"callback {client_id}".encode(), "sha256"
    )


def callback_filter(client_id: str, store: StateStore, config: Mapping[str, Any]) -> AddressFilter:
    settings = AddressSettings.read(with_hosts(config, allowance_of(store, client_id).hosts))
    return AddressFilter(settings, is_seed_host=lambda _: False)


def is_filtered_literal(url: str, addresses: AddressFilter) -> bool:
    """Whether the URL's host is a forbidden IP address. A name is checked only on connecting."""
    address = ip_literal(host_of(url))
    return address is not None and not addresses.allows(address, address)


def _resolved(host: str, port: int, addresses: list[str]) -> list[ResolveResult]:
    return [
        ResolveResult(
            hostname=host,
            host=address,
            port=port,
            family=socket.AF_INET6 if ":" in address else socket.AF_INET,
            proto=0,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for address in addresses
    ]


class _FilteringResolver(AbstractResolver):
    """Filters the very addresses that are connected to, so that DNS rebinding cannot get past."""

    def __init__(self, dns: DnsCache, addresses: AddressFilter) -> None:
        self._dns = dns
        self._filter = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        try:
            found = await self._dns.addresses(host)
        except FetchError:
            raise SendError("The callback's host is unknown.") from None
        if not (allowed := [address for address in found if self._filter.allows(host, address)]):
            raise SendError(FILTERED, lasting=True)
        return _resolved(host, port, allowed)

    async def close(self) -> None:
        """The cache is not its own to close."""


class Callbacks:
    """Sends signed callbacks, in the form of the Standard Webhooks specification."""

    def __init__(self, store: StateStore, config: Mapping[str, Any], ca_file: str) -> None:
        self._store = store
        self._config = config
        self._dns = DnsCache(DnsSettings.read(config))
        self._ca_file = ca_file

    async def close(self) -> None:
        await self._dns.close()

    async def send(self, request: CrawlRequest, to: str) -> None:
        addresses = callback_filter(request.owner, self._store, self._config)
        if is_filtered_literal(to, addresses):  # aiohttp asks no resolver about these.
            raise SendError(FILTERED, lasting=True)
        secret = await callback_secret(self._store, request.owner)
        event_id, now, body = f"msg_{request.id}", int(time.time()), messages.event(request)
        signature = hmac.digest(secret, f"{event_id}.{now}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        url, resolver = URL(to, encoded=True), _FilteringResolver(self._dns, addresses)
        status = await _post("The callback", url, headers, body, self._ca_file, resolver)
        if not 200 <= status < 300:
            hint = " Redirects are not followed." if 300 <= status < 400 else ""
            raise SendError(f"The callback answered HTTP {status}.{hint}", lasting=status == 410)


class TextMessages:
    """Sends text messages. The operator chooses the gateway, so no address filter applies."""

    def __init__(self, settings: SmsSettings, ca_file: str) -> None:
        self._settings = settings
        self._ca_file = ca_file

    async def send(self, request: CrawlRequest, to: str) -> None:
        settings = self._settings
        if not settings.url:
            raise SendError("The service has no gateway for text messages any more.")
        login = base64.b64encode(f"{settings.user}:{settings.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}"} if settings.user else {}
        form = {"To": to, "From": settings.sender, "Body": messages.text_message(request)}
        status = await _post("The gateway", URL(settings.url), headers, form, self._ca_file)
        if not 200 <= status < 300:
            # 400 is how Twilio refuses a number.
            raise SendError(f"The gateway answered HTTP {status}.", lasting=status == 400)


async def _post(
    whom: str,
    url: URL,
    headers: dict[str, str],
    body: bytes | dict[str, str],
    ca_file: str,
    resolver: AbstractResolver | None = None,
) -> int:
    """Sends a POST and returns its status, without reading the response's body.

    No error quotes the URL, which may be secret.
    """
    tls = await asyncio.to_thread(tls_context, ca_file)
    connector = aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False, ssl=tls)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers={"User-Agent": "fluxcrawl"}) as web,
            web.post(url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            return response.status
    except aiohttp.ClientSSLError:
        raise SendError(f"{whom} has no TLS certificate that the service trusts.") from None
    except aiohttp.ClientConnectorError:
        raise SendError(f"{whom} could not be reached.") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise SendError(f"{whom} gave no valid answer.") from None
