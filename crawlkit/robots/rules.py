"""robots.txt (RFC 9309): what each origin allows, and what to do while that is unknown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.records import Page
from crawlkit.robots.groups import group_for
from crawlkit.urls import host_of
from topology.lru import LruCache, SizedLruCache
from topology.settings import Settings, setting, split_words

RULES_LAST_S = 6 * 3600
DOWN_FOR_S = 60
MAX_REDIRECTS = 5
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}
# Parsed rules take about twenty times their text.
CACHE_BYTES = 3_000_000
ENTRY_BYTES = 100
MAX_FAILING_ORIGINS = 10_000


class RobotsSettings(Settings):
    skip: bool = setting("http.robots.file.skip", False, "Do not fetch or obey robots.txt.")
    allow_on_403: bool = setting(
        "http.robots.403.allow", True, "Treat a robots.txt that answers 403 as allowing all."
    )
    allow_on_5xx: bool = setting(
        "http.robots.5xx.allow",
        False,
        "Treat a robots.txt that answers 5xx as allowing all. When false, the host's URLs wait.",
    )
    agents: tuple[str, ...] = setting(
        "http.robots.agents",
        (),
        "Further names to answer to, in order, when no group names `http.agent.name`.",
    )
    cross_origin: bool = setting(
        "http.robots.redirect.crossorigin.allow",
        True,
        "Follow a redirect of robots.txt to another host, as RFC 9309 asks.",
    )
    allow_if_refused: bool = setting(
        "http.robots.redirect.refused.allow",
        False,
        "After refusing such a redirect, allow all. When false, the host's URLs wait.",
    )
    cache_spec: str = setting(
        "robots.cache.spec",
        "expireAfterWrite=6h",
        "How long a robots.txt is kept, in `s`, `m`, `h` or `d`. Other parts are ignored.",
    )
    limit_bytes: int = setting(
        "http.robots.content.limit",
        524288,
        "Bytes of robots.txt that are read; -1 is the same limit as for pages.",
        minimum=-1,
    )

    @property
    def kept_s(self) -> int:
        match = re.search(r"expireAfterWrite\s*=\s*([0-9]{1,9})([smhd])", self.cache_spec, re.I)
        return int(match[1]) * _UNITS_S[match[2].lower()] if match else RULES_LAST_S

    @property
    def other_names(self) -> list[str]:
        return split_words(self.agents)


class Rules:
    """One robots.txt as it applies to our agent: allowed paths, Crawl-delay and sitemaps."""

    def __init__(self, body: bytes, agent: str, other_names: Sequence[str] = ()) -> None:
        lines, sitemaps = group_for(body, [agent, *other_names])
        self.sitemaps = tuple(sitemaps)
        self._parsed = None
        # Many files forbid nothing, and those cost nothing for each URL.
        if not all(line.lstrip().lower().startswith("allow") for line in lines):
            from protego import Protego

            self._parsed = Protego.parse("\n".join(["User-agent: *", *lines]))
        self.crawl_delay_s = self._parsed.crawl_delay("*") if self._parsed else None

    def allows(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(url, "*")


class RobotsArchive(Protocol):
    """Keeps robots.txt files beyond the memory cache, and across restarts."""

    def load_robots(self, origin: str) -> tuple[bytes, float] | None: ...

    def save_robots(self, origin: str, body: bytes, expires: float) -> None: ...


@dataclass
class _OriginFailures:
    """The failures and redirects so far in getting one origin's robots.txt."""

    failures: int = 0
    redirects: int = 0
    redirected_to: str | None = None
    error: FetchError | None = None
    down_until: float = 0.0


class RobotsCache:
    """What is known of each origin: its rules, or that it cannot be reached. No network I/O."""

    def __init__(
        self,
        settings: RobotsSettings,
        agent: str,
        retries_s: tuple[float, ...],
        archive: RobotsArchive,
    ) -> None:
        self._settings = settings
        self._agent = agent
        self._retries_s = retries_s
        self._archive = archive
        self._allow_all = Rules(b"", agent)
        self._cache = SizedLruCache[str, tuple[Rules, float]](CACHE_BYTES)
        self._working = LruCache[str, str](MAX_FAILING_ORIGINS)
        """For each host, the origin that last answered."""
        self._failing = LruCache[str, _OriginFailures](MAX_FAILING_ORIGINS)

    def rules(self, origin: str, now: float) -> Rules | None:
        """None means that robots.txt has to be fetched first."""
        if self._settings.skip:
            return self._allow_all
        if cached := self._cache.use(origin):
            rules, expires = cached
        elif stored := self._archive.load_robots(origin):
            body, expires = stored
            rules = Rules(body, self._agent, self._settings.other_names)
            self._remember(origin, rules, expires, len(body))
        else:
            return None
        return rules if now < expires else None

    def outage(self, origin: str, now: float) -> FetchError | None:
        failing = self._failing.get(origin)
        return failing.error if failing and now < failing.down_until else None

    def robots_url(self, origin: str) -> str:
        failing = self._failing.get(origin)
        return (failing and failing.redirected_to) or f"{origin}/robots.txt"

    def answered(self, origin: str, answer: Page, now: float) -> FetchError | None:
        """Take the response to `robots_url`. Returns the error, if it amounts to one."""
        code, body = answer.http_status, b""
        if code == 429 or (code >= 500 and not self._settings.allow_on_5xx):
            return FetchError("robots.txt unavailable", f"HTTP {code}")
        target = redirect_target(answer)
        if target and not (self._settings.cross_origin or host_of(target) == host_of(f"{origin}/")):
            if not self._settings.allow_if_refused:
                return FetchError("robots.txt unavailable", "it is on another host", lasting=True)
        elif target and target.startswith(("http:", "https:")):
            failing = self._failures_of(origin)
            if failing.redirects < MAX_REDIRECTS:
                failing.redirects, failing.redirected_to = failing.redirects + 1, target
                return None
        elif code == 403 and not self._settings.allow_on_403:
            body = b"User-agent: *\nDisallow: /\n"
        elif 200 <= code < 300:
            if answer.truncated not in ("", "length"):
                return FetchError("robots.txt unavailable", "it was cut short")
            # Half a line could allow more than the whole would.
            body = answer.content.rpartition(b"\n")[0] if answer.truncated else answer.content
        rules = Rules(body, self._agent, self._settings.other_names)
        # The rules must outlast the delay, or every turn would go to robots.txt.
        expires = now + max(self._settings.kept_s, 1, 3 * min(rules.crawl_delay_s or 0, 86400))
        self._archive.save_robots(origin, body, expires)
        self._remember(origin, rules, expires, len(body))
        self.reached(origin)
        return None

    def reached(self, origin: str) -> None:
        self._failing.pop(origin, None)
        self._working.put(host_of(f"{origin}/"), origin)

    def failed(self, origin: str, error: FetchError, now: float) -> float:
        """The origin or its robots.txt could not be reached. Returns when to try again."""
        failing = self._failures_of(origin)
        failing.redirects, failing.redirected_to = 0, None
        failing.failures += 1
        # A retry pauses the whole host, which is too much for a link to a port that is closed.
        stray = not error.sent and self._working.get(host_of(f"{origin}/"), origin) != origin
        if not (error.lasting or stray) and failing.failures <= len(self._retries_s):
            return now + self._retries_s[failing.failures - 1]
        failing.error, failing.down_until = error, now + DOWN_FOR_S
        return now

    def _failures_of(self, origin: str) -> _OriginFailures:
        return self._failing.use(origin) or self._failing.put(origin, _OriginFailures())

    def _remember(self, origin: str, rules: Rules, expires: float, size: int) -> None:
        # A file that is larger than the whole cache is kept too, or each URL would parse it again.
        self._cache.put(origin, (rules, expires), min(size + ENTRY_BYTES, CACHE_BYTES))
