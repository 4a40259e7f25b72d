"""Fetches the intermediate certificates that a server leaves out (RFC 5280 section 4.2.2.1)."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID

from crawlkit.protocols.base import Request
from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.records import Page
from crawlkit.urls import normalize
from topology.lru import LruCache

LARGEST_FILE = 64 * 1024
MOST_URLS, MOST_REDIRECTS = 4, 3
"""For one connection, and for one URL."""
CACHED_URLS = 256
KEPT_S, FAILURE_KEPT_S = 86400, 60

_UNREADABLE = (
    ValueError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


class Issuers:
    """Downloads certificates and caches them. It says nothing about whether to trust them."""

    def __init__(self, fetch: Callable[[Request], Awaitable[Page]], timeout_s: float) -> None:
        self._fetch, self._timeout_s = fetch, timeout_s
        self._downloads = LruCache[str, tuple[float, asyncio.Task[list[bytes]]]](CACHED_URLS)

    async def close(self) -> None:
        tasks = [task for _, task in self._downloads.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def more_for(
        self, sent: list[bytes], fetched: tuple[bytes, ...], tried: set[str]
    ) -> list[bytes]:
        """Further certificates that may complete the chain `sent`. It adds to the URLs `tried`."""
        if not sent or _has_expired(sent[0]):
            return []
        for url in _issuer_urls([sent[0], *fetched, *sent[1:]]):
            if url not in tried and len(tried) < MOST_URLS:
                tried.add(url)
                if new := [issuer for issuer in await self._at(url) if issuer not in fetched]:
                    return new
        return []

    async def _at(self, url: str) -> list[bytes]:
        started, task = self._downloads.use(url) or (0.0, None)
        is_good = task and task.done() and not task.exception() and task.result()
        if not task or time.monotonic() - started > (KEPT_S if is_good else FAILURE_KEPT_S):
            task = asyncio.create_task(self._download(url))
            self._downloads.put(url, (time.monotonic(), task))
        return await asyncio.shield(task)  # Other connections may be waiting for it too.

    async def _download(self, url: str) -> list[bytes]:
        with contextlib.suppress(FetchError, TimeoutError):
            async with asyncio.timeout(self._timeout_s):
                for _ in range(MOST_REDIRECTS + 1):
                    page = await self._fetch(
                        Request(url, {"Accept": "*/*"}, {}, self._timeout_s, LARGEST_FILE)
                    )
                    if page.http_status == 200 and not page.truncated:
                        return _intermediates_in(page.content)
                    if not (url := redirect_target(page) or "").startswith("http:"):
                        break
        return []


def _has_expired(encoded: bytes) -> bool:
    try:
        return x509.load_der_x509_certificate(encoded).not_valid_after_utc < datetime.now(UTC)
    except _UNREADABLE:
        return False


def _issuer_urls(certificates: Iterable[bytes]) -> Iterator[str]:
    """Only `http:` URLs count, as in browsers, since `https:` could need an issuer in turn."""
    for encoded in certificates:
        with contextlib.suppress(x509.ExtensionNotFound, *_UNREADABLE):
            extensions = x509.load_der_x509_certificate(encoded).extensions
            for access in extensions.get_extension_for_class(x509.AuthorityInformationAccess).value:
                if access.access_method == AuthorityInformationAccessOID.CA_ISSUERS:
                    url = normalize(str(access.access_location.value))
                    if url and url.startswith("http:"):
                        yield url


def _intermediates_in(content: bytes) -> list[bytes]:
    """Authorities publish DER, PEM and PKCS #7. A root among them is of no use."""
    readers: list[Callable[[bytes], list[x509.Certificate]]] = [
        lambda data: [x509.load_der_x509_certificate(data)],
        x509.load_pem_x509_certificates,
        pkcs7.load_der_pkcs7_certificates,
        pkcs7.load_pem_pkcs7_certificates,
    ]
    for read in readers:
        with contextlib.suppress(*_UNREADABLE):
            return [
                certificate.public_bytes(Encoding.DER)
                for certificate in read(content)
                if certificate.subject != certificate.issuer
            ]
    return []
