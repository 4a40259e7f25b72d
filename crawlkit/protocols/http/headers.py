"""Builds a request's headers, and takes the cookies and secrets out of a response's."""

import contextlib
import re
import time
import zlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import format_datetime

from multidict import CIMultiDict

from crawlkit.metadata import first
from crawlkit.protocols.base import Request
from crawlkit.protocols.http.codings import ACCEPT_ENCODING
from crawlkit.protocols.http.cookies import Cookie, CookieJar, parse_cookie
from crawlkit.protocols.http.credentials import HEADER_NAME, Credentials, is_session_cookie
from crawlkit.protocols.http.head import ResponseHead
from crawlkit.protocols.http.redaction import CookieRedactor
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.urls import origin_of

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

    def __init__(self, settings: HttpSettings, is_seed_host: Callable[[str], bool]) -> None:
        self.usual = {**settings.headers, "Accept-Encoding": ACCEPT_ENCODING}
        self._usual_lines = _lines(self.usual)
        self._agents = settings.agent.headers
        own = settings.credentials
        self._credentials = Credentials(own, is_seed_host, settings.tls.verifies) or None
        self._redactor = own.redactor() if own.has_credentials else None
        self._cookie_redactor = CookieRedactor()
        self._may_log_in = own.may_log_in
        self._allows_insecure = own.allow_insecure
        self._jar = CookieJar()
        self._keeps_cookies = settings.use_cookies

    def for_request(self, request: Request, host: str) -> tuple[str, CIMultiDict[str]]:
        """The URL to ask for, and the headers that add to the usual ones or replace them."""
        url = request.url
        headers: CIMultiDict[str] = CIMultiDict()
        secure = url.startswith("https:")
        if len(self._agents) > 1:  # One for each host, since sites tie their cookies to it.
            headers["User-Agent"] = self._agents[zlib.crc32(host.encode()) % len(self._agents)]
        preset: list[Cookie] = []
        asked = request.headers
        if (credentials := self._credentials) is not None:
            if covered := credentials.covers(host):
                headers.update(credentials.plain_headers)
            if self._redactor and credentials.are_sent(url, host):
                preset = credentials.cookies_for(host)
                origin = origin_of(url)
                url = origin + self._cookie_redactor.restore(url[len(origin) :])
                if covered:
                    headers.update(credentials.secret_headers)
                    restore = self._redactor.restore
                    url = credentials.with_query(origin + restore(url[len(origin) :]))
                    asked = {name: restore(value) for name, value in asked.items()}
            else:
                credentials.warn_if_withheld(host)
        if (preset or self._jar) and (
            cookies := self._jar.header(host, _path(url), secure, time.time(), preset)
        ):
            headers["Cookie"] = "; ".join(filter(None, (headers.get("Cookie"), cookies)))
        # For robots.txt, the metadata is that of the page that waits for it.
        if not request.for_robots and not request.metadata.keys().isdisjoint(_FROM_METADATA):
            for key, name in _FROM_METADATA.items():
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

    def of_response(self, url: str, host: str, head: ResponseHead) -> list[tuple[str, str]]:
        """Takes its cookies, and returns the headers to pass on."""
        if head.cookies and self._keeps_cookies:
            lines = list(map(_sendable, head.cookies))
            is_login = self._credentials and self._credentials.are_sent(url, host)
            if is_login and self._may_log_in:
                self._note_session_cookies(lines)
            if is_login and not self._allows_insecure:  # They are as good as the credentials.
                lines = [f"{line}; Secure" for line in lines]
            self._jar.store(lines, host, _path(url), time.time())
        if (redactor := self._redactor) is None:
            return head.headers
        scrub = self._cookie_redactor.scrub_header
        return [
            # A middleware may keep cookies. The stack hides their values after it.
            (name, redactor.scrub_header(value if name.lower() == "set-cookie" else scrub(value)))
            for name, value in head.headers
        ]

    def without_secrets(self, request: Request, content: bytes) -> bytes:
        if (redactor := self._redactor) is None:
            return content
        if request.for_robots:
            return redactor.scrub_robots(content)
        return self._cookie_redactor.scrub_body(redactor.scrub_body(content))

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
