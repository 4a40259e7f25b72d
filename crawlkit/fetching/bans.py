"""Detects that a host has banned the crawler, from a run of refusals, redirects or CAPTCHAs.

A run of bad URLs looks the same, so a control page that worked before is requested first. A ban
pauses the host, and the URLs of the run are retried. This module does no I/O, and is told the time.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from crawlkit import metadata as keys
from crawlkit.fetching.challenges import is_challenge, is_declared, is_only_a_puzzle
from crawlkit.metadata import STREAMED_BYTES
from crawlkit.protocols.http.response import redirect_target
from crawlkit.records import Page
from crawlkit.urls import origin_of
from topology.backoff import backoff_s
from topology.lru import LruCache
from topology.settings import Settings, setting

REFUSALS, MISSING, REDIRECTS = "a run of refusals", "a run of 404s", "redirects to one page"
CAPTCHA, SLOWDOWN = "CAPTCHA pages", "a sharp slow-down"

MAX_HOSTS = 5_000
MAX_FOLDERS = 32
MAX_SUSPECT_PAGES = 100
LONGEST_PAUSE_S = 3600.0
# Broken links come in runs too, so 404s need a longer one.
MISSING_FACTOR = 3
SLOW_FACTOR, SLOW_MARGIN_S, SLOW_RUN, BASELINE_SAMPLES = 5, 1.0, 5, 10

_REFUSING = {401, 403, 408, 429}
_THROTTLING_CODES = {429, 503}
# The time for anything larger, or for rendering, says little about the server.
TIMED_BYTES = 200_000


class BanSettings(Settings):
    threshold: int = setting(
        "fetcher.ban.threshold",
        10,
        "Suspicious answers in a row that count as a ban; 0 switches all ban detection off.",
        minimum=0,
        maximum=100,
    )
    pause_s: float = setting(
        "fetcher.ban.pause.secs",
        10.0,
        "The first pause after a ban. It doubles, up to an hour, until the host serves a page.",
        minimum=0,
    )


class Ban(NamedTuple):
    """A detected ban, and when the pause for it ends."""

    cause: str
    until: float
    suspect_pages: list[Page]
    """The earlier responses of the run, without their bodies. They were reported as genuine."""


class BanVerdict(NamedTuple):
    """What the ban detector makes of one response. It is empty for an ordinary one."""

    doubt: str | None = None
    """The kind of ban, if this response is probably part of one and must not be believed."""
    ban: Ban | None = None
    control: str | None = None
    """A page that worked before. Request it, and pass the answer to `conclude`."""


@dataclass(slots=True)
class _HostHistory:
    """What a host served when it was healthy, and its current run of suspicious responses."""

    good_folders: set[int] = field(default_factory=set)
    good_url: str = ""
    false_alarms: int = 0
    symptom: tuple[str, str] | None = None
    run: int = 0
    suspect_pages: list[Page] = field(default_factory=list)
    bans: int = 0
    paused_until: float = 0.0
    usual_s: float = 0.0
    timed: int = 0
    slow_run: int = 0


class BanDetector:
    """Watches each host's responses for the symptoms of a ban."""

    def __init__(self, settings: BanSettings) -> None:
        self._settings = settings
        self._hosts = LruCache[str, _HostHistory](MAX_HOSTS)

    def observe(self, key: str, page: Page, took_s: float, now: float) -> BanVerdict:
        if not self._settings.threshold:
            return BanVerdict()
        host = self._record(key)
        if symptom := _symptom(host, page):
            return self._suspicious(host, symptom, page, now)
        if page.http_status >= 300:
            return BanVerdict()
        host.symptom, host.run, host.suspect_pages, host.bans = None, 0, [], 0
        if len(host.good_folders) < MAX_FOLDERS:
            host.good_folders.add(_folder(page.url))
        if len(page.content) > TIMED_BYTES or any(
            name.startswith("render.") or name == STREAMED_BYTES for name in page.metadata
        ):
            return BanVerdict()
        if keys.REQUEST not in page.metadata:  # A control page is asked for with a plain GET.
            host.good_url = page.url
        return BanVerdict(ban=self._ban(host, SLOWDOWN, now) if _slowed(host, took_s) else None)

    def conclude(
        self, key: str, control: Page | None, now: float, answer: Page | None = None
    ) -> BanVerdict:
        """Decide from the control page whether there is a ban.

        If the host still serves that page, there was only a run of bad URLs. `answer` is the
        response that called for the check.
        """
        host = self._record(key)
        is_served = bool(control and control.http_status < 300 and not is_challenge(control))
        if answer and is_challenge(answer):
            return self._conclude_challenge(host, answer, is_served, now)
        if host.symptom is None or is_served:
            host.symptom, host.run, host.suspect_pages, host.bans = None, 0, [], 0
            host.false_alarms += 1
            return BanVerdict()
        return BanVerdict(host.symptom[0], self._ban(host, host.symptom[0], now))

    def _conclude_challenge(
        self, host: _HostHistory, answer: Page, is_served: bool, now: float
    ) -> BanVerdict:
        """Decide whether a page with a CAPTCHA's title is one.

        If it has that title again on a retry while the host serves other pages, it is genuine.
        """
        if answer.fetched_at < host.paused_until:  # A ban began while it waited for the check.
            return BanVerdict(CAPTCHA)
        if not is_served:
            return BanVerdict(CAPTCHA, self._ban(host, CAPTCHA, now))
        host.symptom, host.run, host.suspect_pages, host.bans = None, 0, [], 0
        return BanVerdict() if keys.RETRY_COUNT in answer.metadata else BanVerdict(CAPTCHA)

    def _suspicious(
        self, host: _HostHistory, symptom: tuple[str, str], page: Page, now: float
    ) -> BanVerdict:
        cause = symptom[0]
        retried = keys.RETRY_COUNT in page.metadata
        if retried and cause in (MISSING, REDIRECTS):
            return BanVerdict()  # The same again after the pause: it may simply be true.
        if symptom != host.symptom:
            host.symptom, host.run, host.suspect_pages = symptom, 0, []
        # Requests that were in flight when a pause began do not count, nor does a retried page.
        host.run += now >= host.paused_until and (cause == CAPTCHA or not retried)
        if cause == CAPTCHA and host.run and page.http_status < 300 and not is_declared(page):
            # Only its looks speak against this page.
            if host.good_url:
                return BanVerdict(control=host.good_url)
            if host.run == 1 and not is_only_a_puzzle(page):
                return BanVerdict()
        needed = self._settings.threshold * (MISSING_FACTOR if cause == MISSING else 1)
        if host.run >= (1 if cause == CAPTCHA else needed << min(host.false_alarms, 6)):
            if cause == CAPTCHA or page.http_status in _THROTTLING_CODES or not host.good_url:
                return BanVerdict(cause, self._ban(host, cause, now))
            host.run = 0
            return BanVerdict(control=host.good_url)
        if host.bans:
            return BanVerdict(cause)
        host.suspect_pages.append(page.replace(content=b"", headers=[]))
        del host.suspect_pages[:-MAX_SUSPECT_PAGES]
        return BanVerdict()

    def _ban(self, host: _HostHistory, cause: str, now: float) -> Ban:
        pause_s = backoff_s(min(host.bans, 20), self._settings.pause_s, LONGEST_PAUSE_S)
        suspect_pages, host.suspect_pages, host.run = host.suspect_pages, [], 0
        host.bans += 1
        host.paused_until = now + pause_s
        return Ban(cause, host.paused_until, suspect_pages)

    def _record(self, key: str) -> _HostHistory:
        return self._hosts.put(key, self._hosts.get(key) or _HostHistory())


def _symptom(host: _HostHistory, page: Page) -> tuple[str, str] | None:
    code = page.http_status
    if is_challenge(page):
        return CAPTCHA, ""
    if code < 300:
        return None
    if code in _REFUSING or code >= 500:
        return REFUSALS, ""
    # A folder that never served us a page may just have moved or gone.
    was_good = _folder(page.url) in host.good_folders
    if was_good and code == 404:
        return MISSING, ""
    if was_good and (target := redirect_target(page)):
        place = target.partition("?")[0]
        return (REDIRECTS, place) if place != page.url.partition("?")[0] else None
    return None


def _slowed(host: _HostHistory, took_s: float) -> bool:
    limit_s = max(host.usual_s * SLOW_FACTOR, host.usual_s + SLOW_MARGIN_S)
    if host.timed >= BASELINE_SAMPLES and took_s > limit_s:
        host.slow_run += 1
        if host.slow_run < SLOW_RUN:
            return False
        host.timed = host.slow_run = 0  # Whatever comes after the pause is the new normal.
        return True
    host.timed, host.slow_run = host.timed + 1, 0
    host.usual_s += (took_s - host.usual_s) / min(host.timed, 20)
    return False


def _folder(url: str) -> int:
    origin, path = origin_of(url), url.partition("?")[0].removesuffix("/")
    return hash(max(origin, path.rpartition("/")[0], key=len))
