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
EXPIRY_STEP_S = 60  # Many sites push an expiry back with each page, which is not worth a write.
CSRF_NAME = re.compile(r"[cx]srf", re.IGNORECASE)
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
    is_credential: bool = False
    """The user gave it, or it came in answer to credentials."""
    http_only: bool = False

    @property
    def line(self) -> str:
        """As Set-Cookie would give it, for one session."""
        domain = "" if self.host_only else f"; Domain={self.domain}"
        return f"{self.name}={self.value}; Path={self.path}{domain}{'; Secure' * self.secure}"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.domain, self.path

    @property
    def size(self) -> int:
        return len(self.name) + len(self.value) + len(self.path) + _OVERHEAD_BYTES

    def is_for(self, host: str) -> bool:
        return self.domain == host or (not self.host_only and _is_under(host, self.domain))

    def suits(self, host: str, path: str, secure: bool, now: float) -> bool:
        return (
            now < self.expires_at
            and (secure or not self.secure)
            and (not self.domain or self.is_for(host))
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
    secure, expires_at = "secure" in attributes, _expiry(attributes, now)
    cookie = Cookie(name, value, domain or host, not domain, path, secure, expires_at)
    return cookie._replace(http_only=True) if "httponly" in attributes else cookie


def without_cookie_values(
    headers: list[tuple[str, str]], *, keep_csrf: bool = False
) -> list[tuple[str, str]]:
    """The headers of a response, fit to be stored. They still show which cookies were set."""
    return [
        (name, re.sub(r"^([^=;]*=)?[^;]*", r"\1redacted", value))
        if name.lower() in ("set-cookie", "set-cookie2")
        and not (keep_csrf and CSRF_NAME.search(value.partition("=")[0]))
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


class CookieStore:
    """Keeps a jar's cookies for a later run. This base class keeps none."""

    def __bool__(self) -> bool:
        """Whether it may have any."""
        return False

    def load(self, site: str) -> list[Cookie]:
        """The oldest is first."""
        return []

    def update(self, site: str, changed: list[Cookie], removed: list[Cookie]) -> None:
        pass

    def close(self) -> None:
        pass


NO_STORE = CookieStore()
_SiteCookies = dict[tuple[str, str, str], Cookie]


class CookieJar:
    """Holds the cookies that sites set, and passes each change to `store` at once.

    When it is full, a site loses its oldest cookies, and memory its least recently used sites.
    """

    def __init__(self, most_bytes: int = JAR_BYTES, store: CookieStore = NO_STORE) -> None:
        self._sites = SizedLruCache[str, _SiteCookies](most_bytes)
        self._store = store

    def __bool__(self) -> bool:
        return bool(self._sites or self._store)

    def store(
        self, lines: Iterable[str], host: str, path: str, now: float, is_credential: bool = False
    ) -> None:
        site = domain_of(host)
        before = self._of_site(site)
        cookies = before.copy()
        for line in lines:
            cookie = parse_cookie(line, host, path, now)
            if cookie is None or not _may_set(host, site, cookie.domain):
                continue
            cookies[cookie.key] = cookie._replace(is_credential=True) if is_credential else cookie
        cookies = {key: cookie for key, cookie in cookies.items() if cookie.expires_at > now}
        self._keep(site, cookies)
        removed = [cookie for key, cookie in before.items() if key not in cookies]
        changed = [new for key, new in cookies.items() if not _is_as_stored(new, before.get(key))]
        if changed or removed:
            self._store.update(site, changed, removed)

    def clear(self, host: str) -> None:
        """Remove all cookies of the host's site."""
        site = domain_of(host)
        if removed := list(self._of_site(site).values()):
            self._keep(site, {})
            self._store.update(site, [], removed)

    def of_host(self, host: str) -> list[Cookie]:
        cookies = self._of_site(domain_of(host)).values() if self else ()
        return [cookie for cookie in cookies if cookie.is_for(host)]

    def header(
        self,
        host: str,
        path: str,
        secure: bool,
        now: float,
        preset: Iterable[Cookie] = (),
        with_credentials: bool = True,
    ) -> str:
        """A received cookie takes the place of a preset one with its name."""
        found = [
            cookie
            for cookie in self.of_host(host)
            if cookie.suits(host, path, secure, now)
            and (with_credentials or not cookie.is_credential)
        ]
        names = {cookie.name for cookie in found}
        found += [
            cookie
            for cookie in preset
            if cookie.name not in names and cookie.suits(host, path, secure, now)
        ]
        found.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(f"{cookie.name}={cookie.value}" for cookie in found)

    def _of_site(self, site: str) -> _SiteCookies:
        if (cookies := self._sites.use(site)) is None:
            cookies = {cookie.key: cookie for cookie in self._store.load(site)}
            if self._store:  # Also if there are none, so as not to look again.
                self._keep(site, cookies)
        return cookies

    def _keep(self, site: str, cookies: _SiteCookies) -> None:
        size = sum(cookie.size for cookie in cookies.values())
        while size > SITE_BYTES:
            size -= cookies.pop(next(iter(cookies))).size
        self._sites.put(site, cookies, size or _OVERHEAD_BYTES)


def _is_as_stored(cookie: Cookie, stored: Cookie | None) -> bool:
    if stored is None or stored is cookie:
        return stored is cookie
    steps = {min(each.expires_at, 1e12) // EXPIRY_STEP_S for each in (cookie, stored)}
    return len(steps) == 1 and stored._replace(expires_at=cookie.expires_at) == cookie


def _may_set(host: str, site: str, domain: str) -> bool:
    """A domain above the site is a public suffix (section 5.3)."""
    return domain == host or (_is_under(host, domain) and len(domain) >= len(site))
