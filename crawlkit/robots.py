"""robots.txt (RFC 9309): what each origin allows, and what to do while that is unknown."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Protocol

from protego import Protego

from crawlkit.http.response import FetchError, redirect_target
from crawlkit.records import Page
from topology.settings import Settings, setting

RULES_LAST_S = 6 * 3600
DOWN_FOR_S = 60
MAX_REDIRECTS = 5
# Parsed rules take about twenty times their text.
CACHE_BYTES = 3_000_000
ENTRY_BYTES = 100
MAX_TROUBLED = 10_000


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
    limit_bytes: int = setting(
        "http.robots.content.limit",
        524288,
        "Bytes of robots.txt that are read; -1 is the same limit as for pages.",
        minimum=-1,
    )


class Rules:
    def __init__(self, body: bytes, agent: str) -> None:
        # Ignoring bad bytes also gets rid of a damaged byte-order mark.
        self._parsed = Protego.parse(body.decode("utf-8-sig", errors="ignore")) if body else None
        self._agent = agent
        self.crawl_delay_s = self._parsed.crawl_delay(agent) if self._parsed else None

    def allows(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(url, self._agent)


class RobotsArchive(Protocol):
    """Keeps robots.txt files beyond the memory cache, and across restarts."""

    def load_robots(self, origin: str) -> tuple[bytes, float] | None: ...

    def save_robots(self, origin: str, body: bytes, expires: float) -> None: ...


@dataclass
class _Trouble:
    failures: int = 0
    redirects: int = 0
    redirected_to: str | None = None
    error: FetchError | None = None
    down_until: float = 0.0


class Origins:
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
        self._cache: OrderedDict[str, tuple[Rules, float, int]] = OrderedDict()
        self._cache_bytes = 0
        self._troubles: OrderedDict[str, _Trouble] = OrderedDict()

    def rules(self, origin: str, now: float) -> Rules | None:
        """None means that robots.txt has to be fetched first."""
        if self._settings.skip:
            return self._allow_all
        if origin not in self._cache:
            stored = self._archive.load_robots(origin)
            if stored is None:
                return None
            body, expires = stored
            self._remember(origin, Rules(body, self._agent), expires, len(body))
        self._cache.move_to_end(origin)
        rules, expires, _ = self._cache[origin]
        return rules if now < expires else None

    def outage(self, origin: str, now: float) -> FetchError | None:
        trouble = self._troubles.get(origin)
        return trouble.error if trouble and now < trouble.down_until else None

    def robots_url(self, origin: str) -> str:
        trouble = self._troubles.get(origin)
        return (trouble and trouble.redirected_to) or f"{origin}/robots.txt"

    def answered(self, origin: str, answer: Page, now: float) -> FetchError | None:
        """Take the response to `robots_url`. Returns the error, if it amounts to one."""
        code, body = answer.http_status, b""
        if code == 429 or (code >= 500 and not self._settings.allow_on_5xx):
            return FetchError("robots.txt unavailable", f"HTTP {code}")
        if target := redirect_target(answer):
            trouble = self._trouble(origin)
            if trouble.redirects < MAX_REDIRECTS:
                trouble.redirects, trouble.redirected_to = trouble.redirects + 1, target
                return None
        elif code == 403 and not self._settings.allow_on_403:
            body = b"User-agent: *\nDisallow: /\n"
        elif 200 <= code < 300:
            if answer.truncated not in ("", "length"):
                return FetchError("robots.txt unavailable", "it was cut short")
            # Half a line could allow more than the whole would.
            body = answer.content.rpartition(b"\n")[0] if answer.truncated else answer.content
        rules = Rules(body, self._agent)
        # The rules must outlast the delay, or every turn would go to robots.txt.
        expires = now + max(RULES_LAST_S, 3 * min(rules.crawl_delay_s or 0, 86400))
        self._archive.save_robots(origin, body, expires)
        self._remember(origin, rules, expires, len(body))
        self.reached(origin)
        return None

    def reached(self, origin: str) -> None:
        self._troubles.pop(origin, None)

    def failed(self, origin: str, error: FetchError, now: float) -> float:
        """The origin or its robots.txt could not be reached. Returns when to try again."""
        trouble = self._trouble(origin)
        trouble.redirects, trouble.redirected_to = 0, None
        trouble.failures += 1
        if not error.lasting and trouble.failures <= len(self._retries_s):
            return now + self._retries_s[trouble.failures - 1]
        trouble.error, trouble.down_until = error, now + DOWN_FOR_S
        return now

    def _trouble(self, origin: str) -> _Trouble:
        if len(self._troubles) > MAX_TROUBLED:
            self._troubles.popitem(last=False)
        return self._troubles.setdefault(origin, _Trouble())

    def _remember(self, origin: str, rules: Rules, expires: float, size: int) -> None:
        if old := self._cache.pop(origin, None):
            self._cache_bytes -= old[2]
        self._cache[origin] = rules, expires, size + ENTRY_BYTES
        self._cache_bytes += size + ENTRY_BYTES
        while self._cache_bytes > CACHE_BYTES and len(self._cache) > 1:
            self._cache_bytes -= self._cache.popitem(last=False)[1][2]
