"""The headers, parameters and cookies that only some hosts may see."""

import base64
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote_plus

from crawlkit.http.cookies import Cookie, parse_cookie
from crawlkit.urls import host_of, normalize
from topology.settings import Problem, Settings, setting

log = logging.getLogger(__name__)

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "cookie")


class CredentialSettings(Settings):
    hosts: tuple[str, ...] = setting(
        "http.credentials.hosts",
        (),
        "The hosts that get custom headers and parameters, basic authentication and preset "
        "cookies: names, `*.example.com` or `*`. Unset, the seeds' hosts do.",
    )
    headers: tuple[str, ...] = setting(
        "http.custom.headers", (), "Request headers, each `Name=value`.", secret=True
    )
    query: tuple[str, ...] = setting(
        "http.custom.query",
        (),
        "Query parameters, each `name=value`, added as a request is sent.",
        secret=True,
    )
    cookies: tuple[str, ...] = setting(
        "http.custom.cookies", (), "Preset cookies, each written as in Set-Cookie.", secret=True
    )
    user: str = setting("http.basicauth.user", "", "The user name for basic authentication.")
    password: str = setting("http.basicauth.password", "", "Its password.", secret=True)
    allow_insecure: bool = setting(
        "http.credentials.allow.insecure",
        False,
        "Send credential headers over plain HTTP and unverified TLS too.",
    )
    secret_headers: tuple[str, ...] = setting(
        "http.credentials.headers",
        (),
        "Custom headers that are credentials, besides Authorization, Proxy-Authorization and "
        "Cookie.",
    )

    def problems(self) -> Iterator[Problem]:
        checks: list[tuple[str, tuple[str, ...], Callable[[str], object], str]] = [
            ("http.custom.headers", self.headers, _is_header, "Name=value, on one line"),
            ("http.custom.query", self.query, lambda it: it.find("=") > 0, "name=value"),
            ("http.custom.cookies", self.cookies, _preset, "name=value; Domain=example.com"),
            ("http.credentials.hosts", self.hosts, host_pattern, "a host, without scheme or port"),
        ]
        for key, entries, is_valid, form in checks:
            for number, entry in enumerate(entries, start=1):
                if not is_valid(entry):
                    yield Problem(f"{key}: write entry {number} as {form}.", key=key)
        if ":" in self.user or (self.password and not self.user):
            message = "http.basicauth.user must be a name without a colon."
            yield Problem(message, key="http.basicauth.user")


def _is_header(entry: str) -> bool:
    name, equals, _ = entry.partition("=")
    return bool(equals and HEADER_NAME.fullmatch(name.strip()) and entry.isprintable())


def _preset(entry: str) -> Cookie | None:
    return parse_cookie(entry, "", "/", 0) if entry.isprintable() else None


def host_pattern(entry: str) -> str | None:
    """A host, `*.domain` or `*`, spelled as in normalised URLs; None if it is none of them."""
    if (entry := entry.strip()) == "*":
        return entry
    name = entry.removeprefix("*.")
    if re.search(r"[/@*]|:\d*$", name) or not (url := normalize(f"http://{name}/")):
        return None
    return entry.removesuffix(name) + host_of(url)


def patterns_for(host: str) -> Iterator[str]:
    """The patterns that cover a host, the closest first."""
    yield host
    while host := host.partition(".")[2]:
        yield f"*.{host}"
    yield "*"


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _pairs(entries: Iterable[str]) -> list[tuple[str, str]]:
    return [(name.strip(), value.strip()) for name, value in (it.split("=", 1) for it in entries)]


class Credentials:
    def __init__(self, settings: CredentialSettings, is_seed_host: Callable[[str], bool]) -> None:
        self._hosts = {host_pattern(entry) for entry in settings.hosts}
        self._is_seed_host = is_seed_host
        self._headers = dict(_pairs(settings.headers))
        if settings.user:
            self._headers["Authorization"] = basic(settings.user, settings.password)
        secret = {name.lower() for name in (*_CREDENTIAL_HEADERS, *settings.secret_headers)}
        self._insecure_headers = {
            name: value
            for name, value in self._headers.items()
            if settings.allow_insecure or name.lower() not in secret
        }
        self._warned = self._insecure_headers == self._headers
        self._parameters = _pairs(settings.query)
        self._query = "&".join(f"{quote(k, '')}={quote(v, '')}" for k, v in self._parameters)
        # Max-Age has no moment to count from here.
        presets = (_preset(re.sub(r"(?i);\s*max-age=[^;]*", "", it)) for it in settings.cookies)
        self._cookies = list(filter(None, presets))
        self._domain_cookies = [cookie for cookie in self._cookies if cookie.domain]

    def __bool__(self) -> bool:
        return bool(self._headers or self._query or self._cookies)

    def covers(self, host: str) -> bool:
        if self._hosts:
            return not self._hosts.isdisjoint(patterns_for(host))
        return self._is_seed_host(host)

    def cookies(self, covered: bool) -> list[Cookie]:
        """One with a Domain has named its own hosts."""
        return self._cookies if covered else self._domain_cookies

    def headers(self, host: str, verified_tls: bool) -> dict[str, str]:
        if verified_tls:
            return self._headers
        if not self._warned:
            self._warned = True
            log.warning(
                "Credentials are withheld from %s, which is not reached by verified TLS. "
                "Set http.credentials.allow.insecure to send them.",
                host,
            )
        return self._insecure_headers

    def with_query(self, url: str) -> str:
        # A page that links to the URL by which it was asked for must not grow a longer one.
        if not self._query or self._query in url.partition("?")[2]:
            return url
        return f"{url}{'&' if '?' in url else '?'}{self._query}"

    def scrubbed(self, header: str) -> str:
        """Without our values, also where they are nested in another URL's query."""
        for name, value in self._parameters:
            pair, blank = f"{quote_plus(name)}={quote_plus(value)}", f"{quote_plus(name)}="
            for _ in range(3):
                header = re.sub(re.escape(pair), blank, header, flags=re.IGNORECASE)
                pair, blank = quote_plus(pair), quote_plus(blank)
        return header

    def without_query(self, location: str) -> str:
        """Redirects often echo the query, which would take ours to the output or another host."""
        target, hash_mark, fragment = location.partition("#")
        path, _, query = target.partition("?")
        fields = query.split("&")
        ours = {f"{name}={value}" for name, value in self._parameters}
        kept = [field for field in fields if unquote_plus(field) not in ours]
        if kept == fields:
            return location
        return path + ("?" if kept or not path else "") + "&".join(kept) + hash_mark + fragment
