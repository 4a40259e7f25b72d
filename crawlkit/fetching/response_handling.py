"""Decides what to emit for a response, or that one more request is needed first.

A further request checks for a ban or a lost session, or follows a redirect back from a cookie gate:
a page that sets a cookie and then sends its visitor back. The plain meaning of each status code is
in `outcomes`.
"""

import logging
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from crawlkit import metadata as keys
from crawlkit.fetching import outcomes
from crawlkit.fetching.bans import CAPTCHA, Ban, BanDetector, BanSettings, BanVerdict
from crawlkit.fetching.challenges import is_challenge
from crawlkit.fetching.host_backoff import BackoffSettings
from crawlkit.fetching.outcomes import RedirectSettings
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.protocols.http.sessions import SessionCheck, SessionState
from crawlkit.records import Fault, Page, Postponed, Status, StatusUpdate
from crawlkit.revisits.scheduling import RetrySettings
from crawlkit.urls import mark_of, normalize
from topology.lru import LruCache
from topology.metrics import Counter
from topology.settings import Settings, group

if TYPE_CHECKING:
    from crawlkit.links.link_requests import LinkRequest

log = logging.getLogger(__name__)

BANS = Counter("fluxcrawl_bans_total", "Times that a host seemed to ban us.", "cause")
REOPENED = Counter(
    "fluxcrawl_urls_reopened_total",
    "Finished URLs that a ban or a cookie gate made due again.",
    "status",
    "reason",
)

MAX_GATES, MAX_AT_A_GATE = 1000, 100
_REDIRECTED = Status.REDIRECTION, "redirect"
# Marks a URL that was handed back once because it could not be told whether the session holds.
_UNCHECKED = "session.unchecked"
_RECHECK_AFTER_S = 1.0


class ResponseSettings(Settings):
    backoff: BackoffSettings = group(BackoffSettings)
    bans: BanSettings = group(BanSettings)
    retries: RetrySettings = group(RetrySettings)
    redirects: RedirectSettings = group(RedirectSettings)


@dataclass(slots=True)
class FetchState:
    """How far the fetch of one URL has got, which may take several requests.

    Its request must start by `start_by` and end by `end_by`, so that its tuple does not time out.
    """

    url: str
    """The URL as the frontier knows it."""
    target: str
    """The normalised URL to request next."""
    metadata: Metadata
    start_by: float
    end_by: float
    _: KW_ONLY
    allowed: bool = False
    """robots.txt has been consulted, or there is none to consult."""
    answer: Page | None = None
    """The URL's own response, while `target` is a further request that it called for."""
    is_control: bool = False
    """Whether that request checks for a ban or a lost session, and does not follow a redirect."""
    session_check: SessionCheck | None = None
    request: "LinkRequest | None" = None
    """With its secrets. None is a plain GET."""
    is_step: bool = False
    """Whether it is a step of a login, whose result is passed on as it is."""
    check_session: Callable[[Page], SessionCheck | None] | None = None
    """Set if a login by form is for this URL."""

    @property
    def link(self) -> str:
        """`target`, with the mark that tells its request from others."""
        return self.target + mark_of(self.url) if self.request else self.target


class ResponseHandler:
    """Handles the responses of one fetch context."""

    def __init__(self, settings: ResponseSettings, on_ban: Callable[[str, Ban], None]) -> None:
        self._settings = settings
        self._on_ban = on_ban
        self._bans = BanDetector(settings.bans)
        self._sent_to = LruCache[str, dict[str, Metadata]](MAX_GATES)
        self.on_session_lost: Callable[[str], None] | None = None
        """If this is set, it is told of a lost session, and the topology does not stop."""

    def handle(
        self,
        item: FetchState,
        key: str,
        started: float,
        result: Page | FetchError,
        signals: Metadata,
        now: float,
    ) -> list[Any] | None:
        """Return the tuples to emit, or None if the item needs another request.

        `key` is that of the host's queue, and `started` is when the request began.
        """
        if item.is_step:
            return [result]
        if isinstance(result, SessionCheck):
            item.session_check = result
            return self._check_session(item, key, started, result, now)
        if item.answer and item.is_control:
            control = result if isinstance(result, Page) else None
            if check := item.session_check:
                check.take(control)
                return self._check_session(item, key, started, check, now)
            verdict = self._bans.conclude(key, control, now, item.answer)
            return self._outputs_after_ban_check(key, item.answer, verdict, now)
        # After a bounce, the result is that of the page that we were sent back to.
        url, metadata = item.link if item.answer else item.url, item.metadata | signals
        outputs = self._gate_outputs(item, now) if item.answer else []
        is_spent = item.request and not (
            item.request.is_repeatable or outcomes.is_turned_down(result)
        )
        if isinstance(result, FetchError):
            failure = outcomes.of_error(url, metadata, result, Fault.URL)
            return [*outputs, outcomes.without_retry(failure) if is_spent else failure]
        page = result.replace(url=url, metadata=metadata | result.metadata, gzipped=b"", sources=[])
        if is_spent:  # A gate or a ban would have it sent again.
            return list(map(outcomes.without_retry, self._plain_outputs(page)))
        if target := redirect_target(page):
            further: Metadata = {}
            if spelling := outcomes.new_spelling(page, target):
                further[outcomes.SPELLING] = [spelling]
            if outcomes.is_cookie_bounce(page, target):
                further[keys.BOUNCED] = ["true"]
            if further:
                chain = [*item.metadata.get(keys.REDIRECTS, ()), item.url]
                item.metadata = item.metadata | further | {keys.REDIRECTS: chain}
                _request_next(item, page, target, now)
                return None
            if page.header("set-cookie"):
                outputs += self._reopen(item.url, now)
            if page.http_status not in (301, 308):
                self._note_redirect(item, target)
        retry = self._settings.retries.quick_s and keys.REPEAT not in metadata
        if page.truncated == "disconnect" and retry:
            # Such a break is usually a passing fault. If it happens again, we keep what came.
            cut = FetchError("incomplete response")
            return [*outputs, outcomes.of_error(url, metadata, cut, Fault.URL)]
        verdict = self._bans.observe(key, page, now - started, now)
        if verdict.control and not item.answer:
            item.is_control = True
            _request_next(item, page, normalize(verdict.control) or item.target, now)
            return None
        return outputs + self._outputs_after_ban_check(key, page, verdict, now)

    def postpone(self, item: FetchState, until: float) -> list[Any]:
        """Return the tuples to emit for an item whose next request cannot be made in time."""
        if item.answer is None:
            return [Postponed(item.url, item.metadata, until)]
        if item.session_check and item.session_check.sends_back():
            return [Postponed(item.url, item.metadata, until)]
        if item.session_check:
            return [_unchecked(item, item.session_check, until)]
        if item.is_control and is_challenge(item.answer):
            return [outcomes.of_ban(item.answer, CAPTCHA)]
        if item.is_control:
            return self._plain_outputs(item.answer)
        return [*self._gate_outputs(item, until), Postponed(item.link, item.metadata, until)]

    def _check_session(
        self, item: FetchState, key: str, started: float, check: SessionCheck, now: float
    ) -> list[Any] | None:
        """The URL was turned away. Its answer counts only if the session proves to be alive."""
        page = check.page
        if check.sends_back():
            return [Postponed(item.url, item.metadata, now)]
        if control := check.control_url:
            item.is_control = True
            _request_next(item, page.replace(url=item.url, metadata=item.metadata), control, now)
            return None
        item.answer, item.session_check, item.is_control, item.target = None, None, False, page.url
        # Before a first page has worked, the host's other URLs get a moment to prove the session.
        is_early = check.state is SessionState.UNPROVEN and _UNCHECKED not in item.metadata
        if is_early or check.state is SessionState.UNKNOWN:
            return [_unchecked(item, check, now + _RECHECK_AFTER_S)]
        if check.state is not SessionState.ALIVE:
            (self.on_session_lost or check.stop)(check.message)
            return [Postponed(item.url, item.metadata, now + _RECHECK_AFTER_S)]
        check.archive()
        return self.handle(item, key, started, page, outcomes.signals_of(page), now)

    def _outputs_after_ban_check(
        self, key: str, page: Page, verdict: BanVerdict, now: float
    ) -> list[Any]:
        outputs = []
        if ban := verdict.ban:
            self._on_ban(key, ban)
            BANS.inc(ban.cause)
            said = "%s seems to have banned us (%s); waiting %.0f s."
            log.warning(said, key, ban.cause, ban.until - now)
            for suspect in ban.suspect_pages:
                if outcomes.is_final(code := suspect.http_status):
                    outputs.append(outcomes.of_ban(suspect, ban.cause))
                    ended = (Status.ERROR, f"HTTP {code}") if code >= 400 else _REDIRECTED
                    REOPENED.inc(*ended)
        if verdict.doubt and outcomes.is_final(page.http_status):
            return [*outputs, outcomes.of_ban(page, verdict.doubt)]
        return outputs + self._plain_outputs(page)

    def _plain_outputs(self, page: Page) -> list[Any]:
        settings = self._settings
        return outcomes.of_response(page, settings.backoff.status_codes, settings.redirects)

    def _note_redirect(self, item: FetchState, target: str) -> None:
        """The target may turn out to be a cookie gate, which is visited only once for all."""
        if keys.BOUNCED not in item.metadata:
            waiting = self._sent_to.put(target, self._sent_to.get(target, {}))
            if len(waiting) < MAX_AT_A_GATE:
                waiting[item.url] = item.metadata

    def _gate_outputs(self, item: FetchState, when: float) -> list[Any]:
        """The gate's own redirect, and another try for the other URLs that were sent to it."""
        assert item.answer is not None
        if item.url == item.link:
            return []
        self._sent_to.get(item.url, {}).pop(item.link, None)
        REOPENED.inc(*_REDIRECTED)
        return [*self._reopen(item.url, when), outcomes.redirection(item.answer, item.link)]

    def _reopen(self, gate: str, when: float) -> list[Postponed]:
        turned_away = self._sent_to.pop(gate, {})
        REOPENED.inc(*_REDIRECTED, by=len(turned_away))
        return [
            Postponed(url, metadata | {keys.BOUNCED: ["true"]}, when)
            for url, metadata in turned_away.items()
        ]


def _unchecked(item: FetchState, check: SessionCheck, until: float) -> Postponed | StatusUpdate:
    """Retry a URL whose session could not be checked, which is never the URL's own fault.

    It is retried once soon, and then at the usual interval for fetch errors.
    """
    if _UNCHECKED in item.metadata:
        return outcomes.of_error(item.url, item.metadata, check, Fault.UNREACHABLE_HOST)
    return Postponed(item.url, item.metadata | {_UNCHECKED: ["true"]}, until)


def _request_next(item: FetchState, answer: Page, target: str, now: float) -> None:
    item.answer, item.target, item.allowed = answer, target, False
    item.start_by = max(item.start_by, (now + item.end_by) / 2)
