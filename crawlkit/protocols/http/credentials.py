"""The headers, parameters and cookies that only some hosts may see."""

import base64
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from crawlkit.protocols.http.cookie_files import read_cookie_file
from crawlkit.protocols.http.cookies import Cookie, parse_cookie
from crawlkit.protocols.http.redaction import SecretRedactor
from crawlkit.urls import FILE_HOST, domain_of, host_of, normalize
from crawlkit.user_files import UnreadableError
from topology.settings import ConfigError, Problem, Settings, setting

if TYPE_CHECKING:
    from crawlkit.protocols.http.login_settings import LoginForm

log = logging.getLogger(__name__)

COOKIE_FILE, LOGIN_KEY = "http.cookies.file", "http.login"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile(
    r"""auth(?!or\b) | token | secret | pass | pwd | sess | cookie | credential | signature | bearer
    | jwt | [cx]srf | login | key(?!word) | (?<![a-z]) (?:sig|sid|otp|pin|access) (?![a-z])""",
    re.IGNORECASE | re.VERBOSE,
)
_PREFERENCE_NAME = re.compile(
    r"""consent | gdpr | optanon | (?<![a-z]) (?:lang|language|locale|hl|currency|country|region
    | theme|timezone|tz|format|age|over18|notice|banner) (?![a-z])""",
    re.IGNORECASE | re.VERBOSE,
)
# A shorter value may well appear in a page by chance.
_SHORTEST_TOKEN, _SHORTEST_UNNAMED_TOKEN = 8, 16


def is_secret_name(name: str) -> bool:
    """Whether the name of a header, parameter or cookie suggests a secret."""
    return _SECRET_NAME.search(name) is not None


class SecretQuerySettings(Settings):
    query: tuple[str, ...] = setting(
        "http.custom.query",
        (),
        "Query parameters, each `name=value`, added as a request is sent.",
        secret=True,
    )

    @property
    def parameters(self) -> list[tuple[str, str]]:
        return _pairs(entry for entry in self.query if "=" in entry)


class CredentialSettings(SecretQuerySettings):
    hosts: tuple[str, ...] = setting(
        "http.credentials.hosts",
        (),
        "The hosts that get custom headers and parameters, basic authentication and preset "
        "cookies: names, `*.example.com` or `*`. Unset, the seeds' hosts do, and with "
        "credentials they must all be on one site.",
    )
    headers: tuple[str, ...] = setting(
        "http.custom.headers", (), "Request headers, each `Name=value`.", secret=True
    )
    cookies: tuple[str, ...] = setting(
        "http.custom.cookies", (), "Preset cookies, each written as in Set-Cookie.", secret=True
    )
    cookie_file: str = setting(
        COOKIE_FILE, "", "A browser's `cookies.txt`. Each of its cookies goes to its own domain."
    )
    user: str = setting("http.basicauth.user", "", "The user name for basic authentication.")
    password: str = setting("http.basicauth.password", "", "Its password.", secret=True)
    form: Any = setting(
        LOGIN_KEY,
        None,
        "A form to log in with: its `url` and `fields`, and optionally its `form`, its `button`, "
        "and a `test` for being logged in.",
        secret=True,
    )
    form_parts: dict[str, Any] = setting(
        f"{LOGIN_KEY}.*", {}, f"Refused. Give `{LOGIN_KEY}` as one map.", secret=True
    )
    allow_insecure: bool = setting(
        "http.credentials.allow.insecure",
        False,
        "Send credentials over plain HTTP and unverified TLS too.",
    )
    secret_headers: tuple[str, ...] = setting(
        "http.credentials.headers",
        (),
        "Custom headers that are credentials, besides those whose name suggests it.",
    )

    @property
    def has_credentials(self) -> bool:
        given = self.query, self.cookies, self.cookie_file, self.form
        return any(given) or bool(self.credential_headers)

    @property
    def login_form(self) -> "LoginForm | None":
        if self.form is None:
            return None
        from crawlkit.protocols.http.login_settings import login_form

        return login_form(self.form)

    @property
    def may_log_in(self) -> bool:
        """Whether any credential is more than a preference, such as a language or a consent."""
        names = [name for name, _ in self.parameters]
        names += [cookie.name for cookie in (*self.preset_cookies, *self.file_cookies)]
        for name, value in self.credential_headers.items():
            names += re.findall(r"([^;=]+)=[^;]*", value) if name.lower() == "cookie" else [""]
        return bool(self.form) or not all(map(_PREFERENCE_NAME.search, names))

    @property
    def follow_seeds(self) -> bool:
        """Whether there are credentials for which nothing but the seeds names a host."""
        unbound = any(not cookie.domain for cookie in self.preset_cookies)
        return not self.hosts and bool(unbound or self.query or self.credential_headers)

    @property
    def credential_headers(self) -> dict[str, str]:
        named = {name.lower() for name in self.secret_headers}
        headers = {
            name: value
            for name, value in _pairs(self.headers)
            if name.lower() in named or is_secret_name(name)
        }
        return headers | ({"Authorization": basic(self.user, self.password)} if self.user else {})

    @property
    def preset_cookies(self) -> list[Cookie]:
        # Max-Age has no moment to count from here.
        lines = (re.sub(r"(?i);\s*max-age=[^;]*", "", line) for line in self.cookies)
        return list(filter(None, map(_preset, lines)))

    @property
    def file_cookies(self) -> tuple[Cookie, ...]:
        return read_cookie_file(Path(self.cookie_file).expanduser()) if self.cookie_file else ()

    @property
    def login(self) -> str:
        """Secret text that changes with the credentials, and with where they may be sent."""
        if not self.has_credentials:
            return ""
        given = self.query, self.cookies, self.file_cookies, self.credential_headers
        return repr((given, self.hosts, self.allow_insecure))

    def check(self) -> Iterator[Problem]:
        try:
            cookies = self.file_cookies
        except UnreadableError as error:
            yield Problem(str(error), key=COOKIE_FILE)
            return
        if cookies and max(cookie.expires_at for cookie in cookies) <= time.time():
            message = f"every cookie in {self.cookie_file} has expired. Export them again."
            yield Problem(message, key=COOKIE_FILE)

    def redactor(self) -> SecretRedactor:
        parameters = self.parameters
        named = [*parameters, *((cookie.name, cookie.value) for cookie in self.preset_cookies)]
        for name, value in self.credential_headers.items():
            if name.lower() == "cookie":
                named += _pairs(pair for pair in value.split(";") if "=" in pair)
            else:
                named.append(("token", value.rpartition(" ")[2]))  # Without `Bearer` or such.
        named.append(("", self.password))  # It may be an everyday word.
        return SecretRedactor(parameters, {value for name, value in named if is_token(name, value)})

    def problems(self) -> Iterator[Problem]:
        checks: list[tuple[str, tuple[str, ...], Callable[[str], object], str]] = [
            ("http.custom.headers", self.headers, _is_header, "Name=value, on one line"),
            ("http.custom.query", self.query, lambda entry: entry.find("=") > 0, "name=value"),
            ("http.custom.cookies", self.cookies, _preset, "name=value; Domain=example.com"),
            ("http.credentials.hosts", self.hosts, host_pattern, "a host, without scheme or port"),
        ]
        for key, entries, is_valid, form in checks:
            for number, entry in enumerate(entries, start=1):
                if not is_valid(entry):
                    yield Problem(f"{key}: write entry {number} as {form}.", key=key)
        for key in self.form_parts:
            yield Problem(f"write {LOGIN_KEY} as one map: {{url: ..., fields: {{...}}}}.", key=key)
        try:
            _ = self.login_form
        except ConfigError as error:
            yield Problem(f"{LOGIN_KEY}: {error}", key=LOGIN_KEY)
        if ":" in self.user or (self.password and not self.user):
            message = "http.basicauth.user must be a name without a colon."
            yield Problem(message, key="http.basicauth.user")


def is_token(name: str, value: str) -> bool:
    """Whether a value is secret and unusual enough to be hidden wherever a page shows it."""
    if is_secret_name(name):
        return len(value) >= _SHORTEST_TOKEN
    return _looks_random(value)


def is_session_cookie(name: str, value: str) -> bool:
    """Whether a cookie that a site has set is as good as a credential."""
    return is_secret_name(name) and _looks_random(value)


def _looks_random(value: str) -> bool:
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= _SHORTEST_UNNAMED_TOKEN and bool(is_mixed)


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
    return [
        (name.strip(), value.strip()) for name, value in (entry.split("=", 1) for entry in entries)
    ]


class Credentials:
    """Says which hosts get the credentials and the other custom headers, and by which routes."""

    def __init__(
        self, settings: CredentialSettings, is_seed_host: Callable[[str], bool], verifies_tls: bool
    ) -> None:
        self._hosts = {host_pattern(entry) for entry in settings.hosts}
        self._is_seed_host = is_seed_host
        self._allow_insecure, self._verifies_tls = settings.allow_insecure, verifies_tls
        self.secret_headers = secret = settings.credential_headers
        self.plain_headers = {k: v for k, v in _pairs(settings.headers) if k not in secret}
        self._query = "&".join(f"{quote(k, '')}={quote(v, '')}" for k, v in settings.parameters)
        self._cookies = settings.preset_cookies
        self._file_cookies: dict[str, list[Cookie]] = {}  # By site, as there may be thousands.
        for cookie in settings.file_cookies:
            self._file_cookies.setdefault(domain_of(cookie.domain), []).append(cookie)
        self._has_secrets = settings.has_credentials
        self._warned = False

    def __bool__(self) -> bool:
        return bool(self._has_secrets or self.plain_headers)

    def covers(self, host: str) -> bool:
        if self._hosts:
            return not self._hosts.isdisjoint(patterns_for(host))
        return self._is_seed_host(host)

    def names(self, host: str) -> bool:
        """Whether the user meant this very host, and no wildcard merely takes it in."""
        if self._is_seed_host(host) and self._from_file(host):
            return True
        return host in self._hosts if self._hosts else self._is_seed_host(host)

    def cookies_for(self, host: str) -> list[Cookie]:
        """One with a Domain has named its own hosts."""
        return [
            cookie
            for cookie in self._cookies
            if (f".{host}".endswith(f".{cookie.domain}") if cookie.domain else self.covers(host))
        ] + self._from_file(host)

    def _from_file(self, host: str) -> list[Cookie]:
        of_site = self._file_cookies.get(domain_of(host), ()) if self._file_cookies else ()
        return [cookie for cookie in of_site if cookie.is_for(host)]

    def are_sent(self, url: str, host: str) -> bool:
        """Whether a request for `url` carries any secret."""
        is_safe = self._allow_insecure or (self._verifies_tls and url.startswith("https:"))
        return is_safe and self._are_meant_for(host)

    def warn_if_withheld(self, host: str) -> None:
        if not self._warned and self._are_meant_for(host):
            self._warned = True
            log.warning(
                "Credentials are withheld from %s, which is not reached by verified TLS. "
                "Set http.credentials.allow.insecure to send them.",
                host,
            )

    def with_query(self, url: str) -> str:
        # A seed may have been given with the parameters.
        if not self._query or f"&{self._query}&" in f"&{url.partition('?')[2]}&":
            return url
        return f"{url}{'&' if '?' in url else '?'}{self._query}"

    def _are_meant_for(self, host: str) -> bool:
        if not self._has_secrets:
            return False
        has_more = self._query or self.secret_headers
        return bool((has_more and self.covers(host)) or self.cookies_for(host))


class SeveralSitesError(Exception):
    """The message names two of the sites, and the setting that says which gets the credentials."""


class SeedSites:
    """Keeps credentials that name no hosts to the seeds of one site.

    A site is a registered domain. Give `add` the hosts of earlier runs' seeds too.
    """

    def __init__(self, settings: CredentialSettings) -> None:
        self.is_limited = settings.follow_seeds
        self._site = ""

    def add(self, hosts: Iterable[str]) -> None:
        """Raises `SeveralSitesError` at the first host of a second site."""
        if not self.is_limited:
            return
        for site in (domain_of(host) for host in hosts if host != FILE_HOST):
            self._site = self._site or site
            if site != self._site:
                raise SeveralSitesError(
                    f"the crawl has credentials, and seeds on several sites ({self._site} and "
                    f"{site}). Say in http.credentials.hosts which hosts may get them."
                )
