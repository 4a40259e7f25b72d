"""What the stores that speak HTTP share."""

import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import msgspec

from crawlstore.database import StoreError
from crawlstore.external.interface import ExternalStore, OutageError, RefusalError, S


class RestResponse(NamedTuple):
    """An HTTP response from a store's server."""

    status: int
    body: bytes
    location: str

    def json(self) -> Any:
        try:
            return msgspec.json.decode(self.body)
        except msgspec.DecodeError:
            raise StoreError("its answer is not JSON, so this is some other server") from None

    def error_text(self) -> str:
        text = " ".join(self.body[:2000].decode(errors="replace").split())
        return f"HTTP {self.status} {text}"


def is_plain_url(url: str) -> bool:
    """Whether the URL has no login. Passwords have their own setting, so URLs can be shown."""
    return bool(re.fullmatch(r"https?://([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[\w./-]*)?", url))


def error_for(status: int) -> type[StoreError]:
    if status in (408, 429) or status >= 500:
        return OutageError
    return RefusalError if status == 413 else StoreError


class RestStore(ExternalStore[S]):
    """The base class of stores that are reached over HTTP."""

    _turn = 0

    def open_session(self, urls: Sequence[str], user: str | None, password: str | None) -> None:
        """Each new connection tries the next of `urls`."""
        import aiohttp

        self._base = urls[self._turn % len(urls)].rstrip("/")
        self._turn += 1
        headers = {"Accept": "application/json"}
        if user:
            headers["Authorization"] = aiohttp.encode_basic_auth(user, password or "")
        timeout = aiohttp.ClientTimeout(connect=5, sock_read=300)
        self._session = aiohttp.ClientSession(headers=headers, timeout=timeout)
        self._connections.push_async_callback(self._session.close)

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        expected: Container[int] = (),
        content_type: str = "application/json",
    ) -> RestResponse:
        """Raises unless it succeeded, or the status is `expected`."""
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        async with self._session.request(
            method,
            f"{self._base}/{path}",
            data=data,
            headers={"Content-Type": content_type},
            allow_redirects=False,
        ) as reply:
            response = RestResponse(
                reply.status, await reply.read(), reply.headers.get("Location", "")
            )
        if response.status >= 300 and response.status not in expected:
            raise error_for(response.status)(response.error_text())
        return response

    def classify(self, error: Exception) -> type[StoreError] | None:
        import aiohttp

        if isinstance(error, aiohttp.ClientConnectorCertificateError | aiohttp.InvalidURL):
            return StoreError
        return OutageError if isinstance(error, aiohttp.ClientError) else None
