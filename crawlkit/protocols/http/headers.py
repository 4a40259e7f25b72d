"""Builds a request's headers, and takes the cookies and secrets out of a response's."""

import contextlib
import logging
import re
import time
import zlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import format_datetime

from multidict import CIMultiDict

from crawlkit.metadata import LOGIN, first
from crawlkit.protocols.base import Request
from crawlkit.protocols.http.codings import ACCEPT_ENCODING
from crawlkit.protocols.http.cookies import (
    CSRF_NAME,
    NO_STORE,
    Cookie,
    CookieJar,
    CookieStore,
    parse_cookie,
)
from crawlkit.protocols.http.credentials import (
    HEADER_NAME,
    Credentials,
    is_secret_name,
    is_session_cookie,
    is_token,
)
from crawlkit.protocols.http.head import ResponseHead
from crawlkit.protocols.http.redaction import CookieRedactor
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.urls import origin_of

log = logging.getLogger(__name__)

_UNSENDABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# Only the client may say where a request ends, or its body could pass for a second request.
_FRAMING = ("Content-Length", "Transfer-Encoding")
_FROM_METADATA = {
    "http.accept": "Accept",
    "http.accept.language": "Accept-Language",
    "protocol.etag": "If-None-Match",
    "last-modified": "If-Modified-Since",
}


class Headers:
    """The headers, cookies and credentials of one HTTP client."""

    def __init__(
        self,
        settings: HttpSettings,
        is_seed_host: Callable[[str], bool],
        store: CookieStore = NO_STORE,
    ) -> None:
        self.usual = {**settings.headers, "Accept-Encoding": ACCEPT_ENCODING}
        self._usual_lines = _lines(self.usual)
        self._agents = settings.agent.headers
        own = settings.credentials
        self._credentials = Credentials(own, is_seed_host, settings.tls.verifies) or None
        self._redactor = own.redactor() if own.has_credentials else None
        self._cookie_redactor = CookieRedactor()
        self._may_log_in = own.may_log_in
        self._allows_insecure = own.allow_insecure
        self.jar = CookieJar(store=store)
        self._secret_names = {name.lower() for name in own.secret_headers}
        self._has_warned = False
        self._keeps_cookies = settings.use_cookies

    def for_request(
        self, request: Request, host: str, *, lacks_rfc5746: bool = False
    ) -> tuple[str, CIMultiDict[str]]:
        """The URL to ask for, and the headers that add to the usual ones or replace them.

        A connection that `lacks_rfc5746` gets no credentials, whoever has added them.
        """
        url = request.url
        headers: CIMultiDict[str] = CIMultiDict()
        secure = url.startswith("https:")
        if len(self._agents) > 1:  # One for each host, since sites tie their cookies to it.
            headers["User-Agent"] = self._agents[zlib.crc32(host.encode()) % len(self._agents)]
        preset: list[Cookie] = []
        asked = self._withhold(request, host) if lacks_rfc5746 else request.headers
        if (credentials := self._credentials) is not None:
            if covered := credentials.covers(host):
                headers.update(credentials.plain_headers)
            if self._redactor and credentials.are_sent(url, host) and not lacks_rfc5746:
                preset = credentials.cookies_for(host)
                self._note_secret_cookies(host, preset)
                origin = origin_of(url)
                url = origin + self._cookie_redactor.restore(url[len(origin) :])
                asked = {name: self._cookie_redactor.restore(text) for name, text in asked.items()}
                if covered:
                    headers.update(credentials.secret_headers)
                    restore = self._redactor.restore
                    url = credentials.with_query(origin + restore(url[len(origin) :]))
                    asked = {name: restore(value) for name, value in asked.items()}
            elif not lacks_rfc5746:
                credentials.warn_if_withheld(host)
        if (preset or self.jar) and (
            cookies := self.jar.header(
                host, _path(url), secure, time.time(), preset, not lacks_rfc5746
            )
        ):
            headers["Cookie"] = "; ".join(filter(None, (headers.get("Cookie"), cookies)))
        # For robots.txt, the metadata is that of the page that waits for it.
        if not request.for_robots and not request.metadata.keys().isdisjoint(_FROM_METADATA):
            for key, name in _FROM_METADATA.items():
                if name.startswith("If-") and request.method != "GET":
                    continue  # It would make the request fail, and spare nothing.
                if (value := _sendable(first(request.metadata, key))) and value.isprintable():
                    headers[name] = _http_date(value) if key == "last-modified" else value
        if asked:
            headers.update(asked)
            for name in _FRAMING:
                headers.popall(name, None)
        if request.method != "GET" or request.body:
            _check_method(request.method)
            if request.body or request.method in ("POST", "PUT", "PATCH"):
                headers["Content-Length"] = str(len(request.body))
        return url, headers

    def lines(self, authority: str, own: CIMultiDict[str]) -> str:
        """All the headers of a request, as they are sent."""
        if not own:
            return f"Host: {authority}\r\n{self._usual_lines}"
        headers = CIMultiDict({"Host": authority, **self.usual})
        headers.update(own)
        return _lines(headers)

    def of_response(
        self, request: Request, host: str, head: ResponseHead, *, lacks_rfc5746: bool = False
    ) -> list[tuple[str, str]]:
        """Takes its cookies, and returns the headers to pass on."""
        if head.cookies and self._keeps_cookies:
            url, lines = request.url, list(map(_sendable, head.cookies))
            are_sent = self._credentials and self._credentials.are_sent(url, host)
            is_login = bool(are_sent) and not lacks_rfc5746
            if is_login and self._may_log_in:
                self._note_session_cookies(lines)
            is_by_form = LOGIN in request.metadata and not (request.for_robots or lacks_rfc5746)
            is_login |= is_by_form and url.startswith("https:")
            if is_login and not self._allows_insecure:  # They are as good as the credentials.
                lines = [f"{line}; Secure" for line in lines]
            # A middleware may have logged in.
            is_login |= not lacks_rfc5746 and any(map(is_secret_name, request.headers))
            self.jar.store(lines, host, _path(url), time.time(), is_login or is_by_form)
        if (redactor := self._redactor) is None:
            return head.headers
        scrub = self._cookie_redactor.scrub_header
        return [
            # A middleware may keep cookies. The stack hides their values after it.
            (name, redactor.scrub_header(value if name.lower() == "set-cookie" else scrub(value)))
            for name, value in head.headers
        ]

    def logs_in_to(self, host: str) -> bool:
        are_sent = self._credentials and self._credentials.are_sent("https:", host)
        return self._may_log_in and bool(are_sent)

    def script_cookies(self, url: str, host: str) -> list[str]:
        """What a page's scripts may read, each as in Set-Cookie.

        Of a login they get only the CSRF token, as a placeholder that `for_request` replaces.
        """
        credentials, now = self._credentials, time.time()
        cookies = self.jar.of_host(host)
        if credentials and credentials.are_sent(url, host):
            given = credentials.cookies_for(host)
            cookies = [cookie._replace(is_credential=True) for cookie in given] + cookies
        lines = [
            cookie.line
            for cookie in cookies
            if now < cookie.expires_at
            and not cookie.http_only
            and (not cookie.is_credential or CSRF_NAME.search(cookie.name))
            and cookie.line.isascii()
            and cookie.line.isprintable()
        ]
        if (redactor := self._redactor) is None:
            return lines
        return [redactor.scrub_header(self._cookie_redactor.scrub_header(line)) for line in lines]

    def without_secrets(self, request: Request, content: bytes) -> bytes:
        if (redactor := self._redactor) is None:
            return content
        if request.for_robots:
            return redactor.scrub_robots(content)
        return self._cookie_redactor.scrub_body(redactor.scrub_body(content))

    def _withhold(self, request: Request, host: str) -> dict[str, str]:
        """The request's own headers without the secret ones."""
        kept = {
            name: value
            for name, value in request.headers.items()
            if not (is_secret_name(name) or name.lower() in self._secret_names)
        }
        are_due = self._credentials and self._credentials.are_sent(request.url, host)
        if (are_due or kept != request.headers) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Credentials are withheld from %s, whose TLS lacks secure renegotiation "
                "(RFC 5746). Only an upgrade of that server can change this.",
                host,
            )
        return kept

    def _note_secret_cookies(self, host: str, preset: list[Cookie]) -> None:
        """Those of a file or an earlier run are redacted only once they are in use."""
        for cookie in preset:
            if cookie.is_credential and is_token(cookie.name, cookie.value):
                self._cookie_redactor.add(cookie.value)
        for cookie in self.jar.of_host(host) if self._may_log_in else ():
            if cookie.is_credential and is_session_cookie(cookie.name, cookie.value):
                self._cookie_redactor.add(cookie.value)

    def _note_session_cookies(self, lines: list[str]) -> None:
        for line in lines:
            cookie = parse_cookie(line, "", "/", 0)
            if cookie and is_session_cookie(cookie.name, cookie.value):
                self._cookie_redactor.add(cookie.value)


def _check_method(method: str) -> None:
    if not HEADER_NAME.fullmatch(method) or method.upper() in ("CONNECT", "TRACE"):
        raise FetchError("bad request header", f"{method!r} is not a usable method", lasting=True)


def _lines(headers: Mapping[str, str]) -> str:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or _UNSENDABLE.search(value):
            detail = f"{name!r} needs a plain name and one line of text"
            raise FetchError("bad request header", detail, lasting=True)
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


def _path(url: str) -> str:
    return url[url.index("/", 8) :].partition("?")[0]


def _sendable(received: str) -> str:
    """Headers are read as Latin-1 and written as UTF-8, so other bytes cannot be sent back."""
    try:
        return received.encode("latin-1").decode()
    except UnicodeError:
        return ""


def _http_date(value: str) -> str:
    """StormCrawler stores ISO 8601."""
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(value)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return format_datetime(moment, usegmt=True)
    return value
