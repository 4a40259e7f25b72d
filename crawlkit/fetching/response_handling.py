"""Decides what to emit for a response, or that one more request is needed first.

A further request checks for a ban or a lost session, or follows a redirect back from a cookie gate:
a page that sets a cookie and then sends its visitor back. The plain meaning of each status code is
in `outcomes`.
"""

import logging
from collections.abc import Callable
from typing import Any

from crawlkit import metadata as keys
from crawlkit.fetching import outcomes
from crawlkit.fetching.backoff import BackoffSettings
from crawlkit.fetching.bans import CAPTCHA, Ban, BanSettings, BanWatch, Finding, is_challenge
from crawlkit.fetching.fetch_request import Job, Turn
from crawlkit.fetching.outcomes import RedirectSettings
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.protocols.http.sessions import SessionCheck, SessionState
from crawlkit.recent import Recent
from crawlkit.records import Fault, Page, Postponed, Status, StatusUpdate
from crawlkit.revisits.scheduling import RetrySettings
from crawlkit.urls import normalize
from topology.metrics import Counter
from topology.settings import Settings, group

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


class VerdictSettings(Settings):
    backoff: BackoffSettings = group(BackoffSettings)
    bans: BanSettings = group(BanSettings)
    retries: RetrySettings = group(RetrySettings)
    redirects: RedirectSettings = group(RedirectSettings)


class Verdicts:
    """Handles the responses of one fetch context."""

    def __init__(self, settings: VerdictSettings, on_ban: Callable[[str, Ban], None]) -> None:
        self._settings = settings
        self._on_ban = on_ban
        self._bans = BanWatch(settings.bans)
        self._sent_to = Recent[str, dict[str, Metadata]](MAX_GATES)
        self.on_session_lost: Callable[[str], None] | None = None
        """If this is set, it is told of a lost session, and the topology does not stop."""

    def settle(
        self, turn: Turn[Any], result: Page | FetchError, signals: Metadata, now: float
    ) -> list[Any] | None:
        """Return the tuples to emit, or None if the item needs another request."""
        job, key = turn.job, turn.host.key
        if isinstance(result, SessionCheck):
            job.session_check = result
            return self._check_session(turn, result, now)
        if job.answer and job.is_control:
            control = result if isinstance(result, Page) else None
            if check := job.session_check:
                check.take(control)
                return self._check_session(turn, check, now)
            finding = self._bans.conclude(key, control, now, job.answer)
            return self._judged(key, job.answer, finding, now)
        # After a bounce, the result is that of the page that we were sent back to.
        url, metadata = job.target if job.answer else job.url, job.metadata | signals
        outputs = self._gate_outputs(job, now) if job.answer else []
        if isinstance(result, FetchError):
            return [*outputs, outcomes.of_error(url, metadata, result, Fault.URL)]
        page = result.replace(url=url, metadata=metadata | result.metadata, gzipped=b"")
        if target := redirect_target(page):
            further: Metadata = {}
            if spelling := outcomes.new_spelling(page, target):
                further[outcomes.SPELLING] = [spelling]
            if outcomes.is_cookie_bounce(page, target):
                further[keys.BOUNCED] = ["true"]
            if further:
                chain = [*job.metadata.get(keys.REDIRECTS, ()), job.url]
                job.metadata = job.metadata | further | {keys.REDIRECTS: chain}
                _go_on(job, page, target, now)
                return None
            if page.header("set-cookie"):
                outputs += self._reopen(job.url, now)
            if page.http_status not in (301, 308):
                self._note_redirect(job, target)
        retry = self._settings.retries.quick_s and keys.REPEAT not in metadata
        if page.truncated == "disconnect" and retry:
            # Such a break is usually a passing fault. If it happens again, we keep what came.
            cut = FetchError("incomplete response")
            return [*outputs, outcomes.of_error(url, metadata, cut, Fault.URL)]
        finding = self._bans.observe(key, page, now - turn.started, now)
        if finding.control and not job.answer:
            job.is_control = True
            _go_on(job, page, normalize(finding.control) or job.target, now)
            return None
        return outputs + self._judged(key, page, finding, now)

    def put_off(self, job: Job[Any], until: float) -> list[Any]:
        """Return the tuples to emit for an item whose next request cannot be made in time."""
        if job.answer is None:
            return [Postponed(job.url, job.metadata, until)]
        if job.session_check:
            return [_unchecked(job, job.session_check, until)]
        if job.is_control and is_challenge(job.answer):
            return [outcomes.of_ban(job.answer, CAPTCHA)]
        if job.is_control:
            return self._at_face_value(job.answer)
        return [*self._gate_outputs(job, until), Postponed(job.target, job.metadata, until)]

    def _check_session(self, turn: Turn[Any], check: SessionCheck, now: float) -> list[Any] | None:
        """The URL was turned away. Its answer counts only if the session proves to be alive."""
        job, page = turn.job, check.page
        if control := check.control_url:
            job.is_control = True
            _go_on(job, page.replace(url=job.url, metadata=job.metadata), control, now)
            return None
        job.answer, job.session_check, job.is_control, job.target = None, None, False, page.url
        # Before a first page has worked, the host's other URLs get a moment to prove the session.
        is_early = check.state is SessionState.UNPROVEN and _UNCHECKED not in job.metadata
        if is_early or check.state is SessionState.UNKNOWN:
            return [_unchecked(job, check, now + _RECHECK_AFTER_S)]
        if check.state is not SessionState.ALIVE:
            (self.on_session_lost or check.stop)(check.message)
            return [Postponed(job.url, job.metadata, now + _RECHECK_AFTER_S)]
        check.archive()
        return self.settle(turn, page, outcomes.signals_of(page), now)

    def _judged(self, key: str, page: Page, finding: Finding, now: float) -> list[Any]:
        outputs = []
        if ban := finding.ban:
            self._on_ban(key, ban)
            BANS.inc(ban.cause)
            said = "%s seems to have banned us (%s); waiting %.0f s."
            log.warning(said, key, ban.cause, ban.until - now)
            for victim in ban.victims:
                if outcomes.is_final(code := victim.http_status):
                    outputs.append(outcomes.of_ban(victim, ban.cause))
                    ended = (Status.ERROR, f"HTTP {code}") if code >= 400 else _REDIRECTED
                    REOPENED.inc(*ended)
        if finding.doubt and outcomes.is_final(page.http_status):
            return [*outputs, outcomes.of_ban(page, finding.doubt)]
        return outputs + self._at_face_value(page)

    def _at_face_value(self, page: Page) -> list[Any]:
        settings = self._settings
        return outcomes.of_response(page, settings.backoff.status_codes, settings.redirects)

    def _note_redirect(self, job: Job[Any], target: str) -> None:
        """The target may turn out to be a cookie gate, which is visited only once for all."""
        if keys.BOUNCED not in job.metadata:
            waiting = self._sent_to.keep(target, self._sent_to.get(target, {}))
            if len(waiting) < MAX_AT_A_GATE:
                waiting[job.url] = job.metadata

    def _gate_outputs(self, job: Job[Any], when: float) -> list[Any]:
        """The gate's own redirect, and another try for the other URLs that were sent to it."""
        assert job.answer is not None
        if job.url == job.target:
            return []
        self._sent_to.get(job.url, {}).pop(job.target, None)
        REOPENED.inc(*_REDIRECTED)
        return [*self._reopen(job.url, when), outcomes.redirection(job.answer, job.target)]

    def _reopen(self, gate: str, when: float) -> list[Postponed]:
        turned_away = self._sent_to.pop(gate, {})
        REOPENED.inc(*_REDIRECTED, by=len(turned_away))
        return [
            Postponed(url, metadata | {keys.BOUNCED: ["true"]}, when)
            for url, metadata in turned_away.items()
        ]


def _unchecked(job: Job[Any], check: SessionCheck, until: float) -> Postponed | StatusUpdate:
    """Retry a URL whose session could not be checked, which is never the URL's own fault.

    It is retried once soon, and then at the usual interval for fetch errors.
    """
    if _UNCHECKED in job.metadata:
        return outcomes.of_error(job.url, job.metadata, check, Fault.UNREACHABLE_HOST)
    return Postponed(job.url, job.metadata | {_UNCHECKED: ["true"]}, until)


def _go_on(job: Job[Any], answer: Page, target: str, now: float) -> None:
    job.answer, job.target, job.allowed = answer, target, False
    job.start_by = max(job.start_by, (now + job.end_by) / 2)
