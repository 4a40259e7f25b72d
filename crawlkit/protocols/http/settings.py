"""The settings of the HTTP client."""

import re
from collections.abc import Iterator

from crawlkit.protocols.http.addresses import AddressSettings
from crawlkit.protocols.http.credentials import LOGIN_KEY, CredentialSettings
from crawlkit.protocols.http.dns import DnsSettings
from crawlkit.protocols.http.proxies import ProxySettings
from crawlkit.protocols.http.sessions import SessionSettings
from crawlkit.protocols.http.tls import HttpTlsSettings
from crawlkit.protocols.http.versions import VersionSettings
from topology.settings import Problem, Settings, group, setting


class AgentSettings(Settings):
    name: str = setting(
        "http.agent.name",
        "fluxcrawl",
        "The name in User-Agent, and the one looked for in robots.txt. It is best made of "
        "letters, `_` and `-` alone.",
    )
    version: str = setting("http.agent.version", "", "Follows the name in User-Agent.")
    description: str = setting("http.agent.description", "", "A comment in User-Agent.")
    url: str = setting("http.agent.url", "", "A page about your crawl, for User-Agent.")
    email: str = setting("http.agent.email", "", "How site owners reach you, for User-Agent.")
    whole: tuple[str, ...] = setting(
        "http.agent", (), "Replaces the whole User-Agent header. Of a list, each host gets one."
    )

    @property
    def headers(self) -> list[str]:
        product = f"{self.name}/{self.version}" if self.version else self.name
        comment = "; ".join(filter(None, (self.description, self.url, self.email)))
        return list(filter(None, self.whole)) or [f"{product} ({comment})" if comment else product]

    @property
    def header(self) -> str:
        return self.headers[0]

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"[A-Za-z_-]([\w. -]*[\w.-])?", self.name, re.ASCII):
            yield Problem(
                "http.agent.name needs a name that starts with a letter and holds only letters, "
                f"digits, spaces, _, . and -, not {self.name!r}. "
                "Put the rest in http.agent.version or http.agent.description.",
                key="http.agent.name",
            )
        parts = {"version": self.version, "description": self.description, "url": self.url}
        for part, value in (parts | {"email": self.email}).items():
            yield from _one_line(f"http.agent.{part}", value)
        for value in self.whole:
            yield from _one_line("http.agent", value)


def _one_line(key: str, value: str) -> Iterator[Problem]:
    if not value.isprintable():
        yield Problem(f"{key} goes in a header, so it must be one line, not {value!r}.", key=key)


class HttpSettings(Settings):
    accept: str = setting(
        "http.accept",
        "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
        "The Accept header.",
    )
    accept_language: str = setting(
        "http.accept.language", "en-us,en-gb,en;q=0.7,*;q=0.3", "The Accept-Language header."
    )
    timeout_ms: int = setting(
        "http.timeout", 10000, "Milliseconds to connect, and between reads.", minimum=1
    )
    limit_bytes: int = setting(
        "http.content.limit",
        10 * 1024 * 1024,
        "Decoded bytes kept of a body. A longer one is cut and flagged; -1 is 1 GiB.",
        minimum=-1,
    )
    keep_partial: bool = setting(
        "http.content.partial.as.trimmed",
        True,
        "Keep and flag a body that breaks off or runs out of time, instead of retrying it.",
    )
    use_cookies: bool = setting(
        "http.use.cookies", True, "Keep the cookies that a site sets, and send them back to it."
    )
    most_idle: int = setting(
        "http.pool.max.idle", 2000, "Idle connections that a fetcher keeps for reuse.", minimum=0
    )
    agent: AgentSettings = group(AgentSettings)
    addresses: AddressSettings = group(AddressSettings)
    credentials: CredentialSettings = group(CredentialSettings)
    session: SessionSettings = group(SessionSettings)
    dns: DnsSettings = group(DnsSettings)
    proxy: ProxySettings = group(ProxySettings)
    tls: HttpTlsSettings = group(HttpTlsSettings)
    versions: VersionSettings = group(VersionSettings)

    @property
    def headers(self) -> dict[str, str]:
        return {
            "User-Agent": self.agent.header,
            "Accept": self.accept,
            "Accept-Language": self.accept_language,
        }

    def problems(self) -> Iterator[Problem]:
        own = self.credentials
        if own.form and not self.use_cookies:
            yield Problem(f"{LOGIN_KEY} needs http.use.cookies.", key="http.use.cookies")
        if own.form and not (self.tls.verifies or own.allow_insecure):
            fix = "needs verified TLS, or else http.credentials.allow.insecure"
            yield Problem(f"{LOGIN_KEY} {fix}.", key=LOGIN_KEY)
        yield from _one_line("http.accept", self.accept)
        yield from _one_line("http.accept.language", self.accept_language)
