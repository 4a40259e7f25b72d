"""The `ftp` and `ftps` protocols. Each fetch is one login and one transfer."""

import asyncio
import functools
import re
import ssl
from urllib.parse import urlsplit

from aioftp.errors import InvalidCommand, StatusCodeError

from crawlkit.protocols import file_trees
from crawlkit.protocols.base import Protocol, Request, Surroundings, byte_limit
from crawlkit.protocols.ftp import listings
from crawlkit.protocols.ftp.session import FtpConnector, FtpSession
from crawlkit.protocols.http.dns import DnsCache
from crawlkit.protocols.http.origins import origin_in
from crawlkit.protocols.http.proxies import variable_for_ftp
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.settings import FtpSettings
from crawlkit.records import Page
from crawlkit.urls import host_of, origin_of
from topology import clock

PLAIN_PORT, IMPLICIT_TLS_PORT = 21, 990

# 530 and 550 each stand for several things, which only their text tells apart.
_BUSY = re.compile(r"too many|maximum number|try again", re.IGNORECASE)
_FORBIDDEN = re.compile(r"permission|denied|privilege", re.IGNORECASE)


class FtpClient(Protocol):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._http = http = HttpSettings.read(surroundings.config)
        self._settings = settings = FtpSettings.read(surroundings.config)
        self._logins = settings.logins()
        self._anonymous = "anonymous", http.agent.email or f"{http.agent.name}@"
        self._timeout_s = http.timeout_ms / 1000
        self._dns = DnsCache(http.dns)
        self._connector = FtpConnector(
            self._dns, surroundings.addresses, settings.proxy, self._timeout_s
        )

    async def close(self) -> None:
        await self._dns.close()

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        context = self._settings.tls_context()
        if self._http.tls.trust_everything:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    async def fetch(self, request: Request) -> Page:
        url, started = request.url, clock.now()
        if (path := file_trees.path_of(url)) is None:
            return Page(url, http_status=404, fetched_at=started)
        if not self._settings.proxy and (name := variable_for_ftp(origin_in(f"http{url[3:]}"))):
            detail = f"{name} is not used for FTP; set ftp.proxy, or add the host to no_proxy"
            raise FetchError("proxy failed", detail, sent=False, lasting=True)
        tls = self._tls if url.startswith("ftps:") else None
        session = FtpSession(self._connector, tls, self._timeout_s)
        download = _Download(session, url, path, byte_limit(request, self._http.limit_bytes))
        deadline = asyncio.timeout(request.timeout_s)
        try:
            async with deadline:
                _unless_withdrawn(request)
                await self._open(session, url)
                _unless_withdrawn(request)  # Logging in takes time.
                page = await download.answer()
        except (StatusCodeError, InvalidCommand, OSError, ValueError) as error:
            if session.received and self._http.keep_partial:
                page = download.page("time" if isinstance(error, TimeoutError) else "disconnect")
            elif isinstance(error, StatusCodeError) and session.received is None:
                page = _refusal_page(url, error)
            else:
                raise _explain(error, session, deadline.expired()) from error
        finally:
            session.close()
        return page.replace(fetched_at=started)

    async def _open(self, session: FtpSession, url: str) -> None:
        port, mode = urlsplit(origin_of(url)).port, self._settings.tls_mode
        implicit = url.startswith("ftps:") and (
            port in (None, IMPLICIT_TLS_PORT) if mode == "auto" else mode == "implicit"
        )
        if port is None:
            port = IMPLICIT_TLS_PORT if implicit else PLAIN_PORT
        login = self._logins.get(origin_of(url), self._anonymous)
        await session.open(host_of(url), port, login, implicit=implicit)


class _Download:
    """Asks a session that is logged in for one file or directory."""

    def __init__(self, session: FtpSession, url: str, path: bytes, limit: int) -> None:
        self._session, self._url, self._path, self._limit = session, url, path, limit
        # From the login directory (RFC 1738). The dot keeps a leading ~ or - from meaning more.
        self._argument = "." + path.decode("latin-1")
        self._mlsd = True

    async def answer(self) -> Page:
        return await (self._directory() if self._path.endswith(b"/") else self._file())

    def page(self, truncated: str = "") -> Page:
        data = bytes(self._session.received or b"")
        if len(data) > self._limit:
            data, truncated = data[: self._limit], "length"
        if not self._path.endswith(b"/"):
            return file_trees.file_page(self._url, self._path, data, truncated)
        if truncated:
            data = data.rpartition(b"\n")[0]  # Half a name would be a link to nothing.
        entries = listings.entries(data, mlsd=self._mlsd)
        return file_trees.listing_page(self._url, self._path, entries, self._limit, truncated)

    async def _directory(self) -> Page:
        # Not as an argument of LIST, which servers expand as a pattern.
        if self._path != b"/":
            await self._session.command(f"CWD {self._argument}", "2xx")
        if await self._refusal_of("MLSD"):
            self._mlsd = False
            await self._session.transfer("LIST", self._limit)
        return self.page()

    async def _file(self) -> Page:
        refusal = await self._refusal_of(f"RETR {self._argument}")
        if refusal is None:
            return self.page()
        try:
            await self._session.command(f"CWD {self._argument}", "2xx")
        except (StatusCodeError, OSError):
            raise refusal from None
        return file_trees.redirect_page(self._url, self._path + b"/")

    async def _refusal_of(self, command: str) -> StatusCodeError | None:
        """Try a transfer. Returns the reply, if the server will not begin it."""
        try:
            await self._session.transfer(command, self._limit)
        except StatusCodeError as error:
            if self._session.received is not None or not error.received_codes[-1].matches("5xx"):
                raise
            return error
        return None


def _unless_withdrawn(request: Request) -> None:
    if request.withdrawn():
        raise FetchError("withdrawn")


def _reply_of(error: StatusCodeError) -> str:
    return " ".join(f"{error.received_codes[-1]} {' '.join(error.info)}".split())


def _refusal_page(url: str, error: StatusCodeError) -> Page:
    code, reply = error.received_codes[-1], _reply_of(error)
    if code in ("425", "426", "522"):
        raise FetchError("data connection failed", reply)
    if code.matches("4xx") or (code == "530" and _BUSY.search(reply)):
        status = 503
    elif code.matches("53x") or (code.matches("55x") and _FORBIDDEN.search(reply)):
        status = 403
    elif code.matches("55x"):
        status = 404
    else:
        raise FetchError("bad response", reply)
    return Page(url, reply.encode(), {}, status, [("Content-Type", "text/plain; charset=utf-8")])


def _explain(error: Exception, session: FtpSession, out_of_time: bool) -> FetchError:
    begun = session.received is not None
    match error:
        case ssl.SSLCertVerificationError():
            detail = error.verify_message
            return FetchError("TLS certificate rejected", detail, sent=False, lasting=True)
        case ssl.SSLError() if not begun:
            return FetchError("TLS handshake failed", str(error), sent=False, lasting=True)
        case TimeoutError() if not session.connected:
            return FetchError("cannot connect", "timed out", sent=False)
        case TimeoutError() if out_of_time:
            return FetchError("timed out", "the whole fetch took too long")
        case TimeoutError():
            return FetchError("timed out", "no data within http.timeout")
        case StatusCodeError():
            return FetchError("incomplete response", _reply_of(error))
        case OSError():
            return FetchError("incomplete response" if begun else "connection lost")
    return FetchError("bad response", str(error))
