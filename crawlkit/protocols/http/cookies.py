"""Cookies to RFC 6265, kept by site so that a request looks only at its own."""

import calendar
import math
import re
from collections.abc import Iterable
from email.utils import parsedate
from typing import NamedTuple

from crawlkit.urls import domain_of, ip_literal
from topology.lru import SizedLruCache

LARGEST_COOKIE = 4096
SITE_BYTES = 32 * 1024
JAR_BYTES = 16 * 1024 * 1024
_OVERHEAD_BYTES = 600  # What Python spends on a cookie besides its text.


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    """Empty for a preset cookie that names none."""
    host_only: bool
    path: str
    secure: bool
    expires_at: float

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.domain, self.path

    @property
    def size(self) -> int:
        return len(self.name) + len(self.value) + len(self.path) + _OVERHEAD_BYTES

    def suits(self, host: str, path: str, secure: bool, now: float) -> bool:
        return (
            now < self.expires_at
            and (secure or not self.secure)
            and (self.domain in (host, "") or (not self.host_only and _is_under(host, self.domain)))
            and (path == self.path or path.startswith(self.path.removesuffix("/") + "/"))
        )


def _is_under(host: str, domain: str) -> bool:
    return host.endswith(f".{domain}") and not ip_literal(host)


def parse_cookie(line: str, host: str, path: str, now: float) -> Cookie | None:
    """A Set-Cookie value (section 5.2). Whether `host` may set it is not checked."""
    pair, *rest = line.replace("\t", " ").split(";")
    name, equals, value = (part.strip() for part in pair.partition("="))
    if not (name and equals and pair.isprintable()) or len(line) > LARGEST_COOKIE:
        return None
    parts = (attribute.partition("=") for attribute in rest)
    attributes = {key.strip().lower(): text.strip() for key, _, text in parts}
    domain = attributes.get("domain", "").removeprefix(".").lower()
    own_path = attributes.get("path", "")
    path = own_path if own_path.startswith("/") else path.rpartition("/")[0] or "/"
    expires_at = _expiry(attributes, now)
    return Cookie(name, value, domain or host, not domain, path, "secure" in attributes, expires_at)


def without_cookie_values(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The headers of a response, fit to be stored. They still show which cookies were set."""
    return [
        (name, re.sub(r"^([^=;]*=)?[^;]*", r"\1redacted", value))
        if name.lower() in ("set-cookie", "set-cookie2")
        else (name, value)
        for name, value in headers
    ]


def _expiry(attributes: dict[str, str], now: float) -> float:
    if re.fullmatch(r"-?[0-9]+", age := attributes.get("max-age", "")):
        return now + float(age)
    try:
        date = parsedate(attributes.get("expires", ""))
        return calendar.timegm(date) if date else math.inf
    except (ValueError, OverflowError, IndexError):
        return math.inf


class CookieJar:
    """Stores the cookies that sites set.

    When it is full, a site loses its oldest cookies, and the jar its least recently used sites.
    """

    def __init__(self, most_bytes: int = JAR_BYTES) -> None:
        self._sites = SizedLruCache[str, dict[tuple[str, str, str], Cookie]](most_bytes)

    def __bool__(self) -> bool:
        return bool(self._sites)

    def store(self, lines: Iterable[str], host: str, path: str, now: float) -> None:
        site = domain_of(host)
        cookies = self._sites.pop(site) or {}
        for line in lines:
            cookie = parse_cookie(line, host, path, now)
            if cookie is None or not _may_set(host, site, cookie.domain):
                continue
            cookies[cookie.key] = cookie
        cookies = {key: cookie for key, cookie in cookies.items() if cookie.expires_at > now}
        size = sum(cookie.size for cookie in cookies.values())
        while size > SITE_BYTES:
            size -= cookies.pop(next(iter(cookies))).size
        if cookies:
            self._sites.put(site, cookies, size)

    def header(
        self, host: str, path: str, secure: bool, now: float, preset: Iterable[Cookie] = ()
    ) -> str:
        """A received cookie takes the place of a preset one with its name."""
        found = []
        if self._sites and (cookies := self._sites.use(domain_of(host))):
            found = [cookie for cookie in cookies.values() if cookie.suits(host, path, secure, now)]
        names = {cookie.name for cookie in found}
        found += [
            cookie
            for cookie in preset
            if cookie.name not in names and cookie.suits(host, path, secure, now)
        ]
        found.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(f"{cookie.name}={cookie.value}" for cookie in found)


def _may_set(host: str, site: str, domain: str) -> bool:
    """A domain above the site is a public suffix (section 5.3)."""
    return domain == host or (_is_under(host, domain) and len(domain) >= len(site))
