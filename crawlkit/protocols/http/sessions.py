"""Notices that a site no longer accepts a crawl's credentials.

A URL that is turned away proves nothing, since this user may just not be allowed to see it. So
pages that worked before are requested again, as controls. If one is turned away too, the session
is lost.
"""

import enum
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from crawlkit.patterns import user_regex
from crawlkit.protocols.http.credentials import Credentials
from crawlkit.protocols.http.logins import LoginMarks, has_login_path, is_login, is_logout
from crawlkit.protocols.http.response import FetchError, redirect_target
from crawlkit.records import Page
from crawlkit.urls import host_of
from topology.lru import LruCache
from topology.settings import ConfigError, Problem, Settings, setting

if TYPE_CHECKING:
    from crawlkit.links.link_requests import LinkRequest

MAX_HOSTS, MAX_FOLDERS = 1000, 32
# A site may give a weak sign on every page, and each check costs requests.
MAX_FALSE_ALARMS = 5
_NOT_LOGOUT = "http.session.not.logout"
_pattern = functools.lru_cache(maxsize=256)(user_regex)


class SessionSettings(Settings):
    check: bool = setting(
        "http.session.check",
        True,
        "With credentials, stop when a site turns away pages that it served before.",
    )
    not_logout: tuple[str, ...] = setting(
        _NOT_LOGOUT, (), "Regular expressions for URLs that only look like logout links."
    )

    def skips(self, url: str, anchor_text: str = "") -> bool:
        """Whether a crawl that has credentials must leave this link alone."""
        return is_logout(url, anchor_text) and not any(
            _pattern(pattern).search(url) for pattern in self.not_logout
        )

    def problems(self) -> Iterator[Problem]:
        for pattern in self.not_logout:
            try:
                _pattern(pattern)
            except ConfigError as error:
                yield Problem(f"{_NOT_LOGOUT}: {error}.", key=_NOT_LOGOUT)


class RefusalSign(enum.Enum):
    """How a response turns its reader away."""

    UNAUTHORIZED = "answers 401"
    LOGIN_REDIRECT = "redirects to a login page"
    LOGIN_PAGE = "shows a login page"
    FORBIDDEN = "answers 403"
    REDIRECT = "redirects"
    PASSWORD_FIELD = "asks for a password"
    LOGIN_DEMAND = "asks to log in"
    LOGIN_LINK = "offers to log in"
    HIDDEN = "answers 404 and offers to log in"
    FAILED_TEST = "fails the test of http.login"

    @property
    def is_strong(self) -> bool:
        return self in (
            RefusalSign.UNAUTHORIZED,
            RefusalSign.LOGIN_REDIRECT,
            RefusalSign.LOGIN_PAGE,
        )


class SessionState(enum.Enum):
    ALIVE = enum.auto()
    LOST = enum.auto()
    UNKNOWN = enum.auto()
    """A control page gave no usable answer."""
    UNPROVEN = enum.auto()
    """No other page of the host has ever worked."""


class ControlPage(NamedTuple):
    url: str
    offered_logout: bool


class ControlPageStore(Protocol):
    def load(self, host: str) -> list[ControlPage]: ...

    def save(self, host: str, pages: list[ControlPage]) -> None: ...


class FormSigns(Protocol):
    """What a login by form adds to the usual signs."""

    control: ControlPage | None

    def sign_of(self, page: Page, marks: LoginMarks | None) -> RefusalSign | None: ...


@dataclass(slots=True)
class _Host:
    """The pages of one host that worked while logged in, from which control pages are chosen."""

    earlier: list[ControlPage]
    """From earlier runs. A resumed crawl may be turned away before it has seen a good page."""
    first: ControlPage | None = None
    with_logout: ControlPage | None = None
    by_folder: LruCache[str, ControlPage] = field(default_factory=lambda: LruCache(MAX_FOLDERS))
    good_pages: int = 0
    refusals_in_a_row: int = 0
    false_alarms: Counter[RefusalSign] = field(default_factory=Counter)

    def is_worth_checking(self, sign: RefusalSign) -> bool:
        """A lost session turns every page away, so a run of signs is checked as it doubles."""
        is_run = self.refusals_in_a_row > 1 and self.refusals_in_a_row.bit_count() == 1
        return sign.is_strong or is_run or self.false_alarms[sign] < MAX_FALSE_ALARMS

    def controls(self, url: str) -> list[ControlPage]:
        """A page with a logout link settles the matter. Any other may be open to all."""
        marked = self.with_logout or next(
            (page for page in self.earlier if page.offered_logout), None
        )
        if marked and marked.url != url:
            return [marked]
        latest = next(reversed(self.by_folder.values()), None)
        pages = [self.by_folder.get(_folder(url)), latest, self.first]
        # Until this run has seen a few pages, they may all be public ones.
        pages += self.earlier if self.good_pages < MAX_FOLDERS else []
        return [page for page in dict.fromkeys(pages) if page and page.url != url]


class SessionCheck(FetchError):
    """Takes the place of a response that turned us away, until its control pages have answered."""

    # The fetcher fills these in.
    archive: Callable[[], None]
    """Archives the response, which was kept out while it was in doubt."""
    stop: Callable[[str], None]
    """Stops the topology with a message."""
    sends_back: Callable[[], bool] = bool
    """Whether the URL is due again since the crawl logs in anew. Ask before each step."""

    def __init__(
        self,
        page: Page,
        sign: RefusalSign,
        host: _Host,
        controls: list[ControlPage],
        form: FormSigns | None = None,
    ) -> None:
        super().__init__("session in doubt")
        self.page = page
        self.state = SessionState.ALIVE if controls else SessionState.UNPROVEN
        self.witness: ControlPage | None = None
        """The page that has shown the session to be lost."""
        self.is_doubtful = sign.is_strong and not any(each.offered_logout for each in controls)
        """Whether the sign is clear, and yet the control pages may be open to all."""
        self._sign, self._host, self._controls, self._form = sign, host, controls, form
        self._evidence = ""

    @property
    def control_url(self) -> str | None:
        """What to request next, for `take`. Once there is none, `state` is final."""
        return self._controls[0].url if self._controls else None

    def take(self, answer: Page | None) -> None:
        control = self._controls.pop(0)
        if answer is None or answer.http_status == 429 or answer.http_status >= 500:
            self.state = SessionState.UNKNOWN
            return
        if sign := self.refusal_in(answer, control):
            self.state, self._controls, self.witness = SessionState.LOST, [], control
            self._evidence = f"{control.url} worked before, and now {sign.value}"
        elif not self._controls and self.state is SessionState.ALIVE:
            self._host.false_alarms[self._sign] += 1

    def refusal_in(self, answer: Page, control: ControlPage) -> RefusalSign | None:
        sign = _sign_of(answer, _marks_of(answer), control.offered_logout, self._form)
        telling = self._sign, RefusalSign.LOGIN_LINK, RefusalSign.FAILED_TEST
        return sign if sign and (sign.is_strong or sign in telling) else None

    @property
    def message(self) -> str:
        host = host_of(self.page.url)
        what = f"the session at {host} is lost: {self._evidence}"
        what += f" (noticed at {self.page.url}; if that URL logs out, add a filter for it)"
        if self.state is SessionState.UNPROVEN:
            what = f"{host} does not accept the credentials: {self.page.url} {self._sign.value}"
        return (
            f"{what}. The URLs that were turned away are still due. Run the crawl again with "
            "fresh credentials, or with http.session.check=false to take such answers as they are."
        )


class SessionMonitor:
    """Watches the responses to requests with credentials for signs that the login was lost."""

    def __init__(self, credentials: Credentials, store: ControlPageStore) -> None:
        self._credentials = credentials
        self._store = store
        self._hosts = LruCache[str, _Host](MAX_HOSTS)

    def observe(
        self, page: Page, request: "LinkRequest | None" = None, form: FormSigns | None = None
    ) -> SessionCheck | None:
        """None if the response can be taken as it is. A plain GET needs no `request`."""
        name = host_of(page.url)
        if not (form or self._credentials.are_sent(page.url, name)):
            return None
        if has_login_path(page.url) if form else is_login(page.url):
            return None
        host = self._hosts.put(name, self._hosts.get(name) or _Host(self._store.load(name)))
        marks = _marks_of(page)
        expects_logout = bool(host.with_logout) or any(
            known.offered_logout for known in host.earlier
        )
        sign = _sign_of(page, marks, expects_logout, form)
        is_refusal = sign and (sign.is_strong or sign is RefusalSign.FORBIDDEN)
        if request and not (request.is_repeatable or is_refusal):
            return None  # The server may have acted on it.
        if sign is None:
            # Images and such are often open to all, and sitemaps nearly always.
            kind = page.header("content-type")
            is_telling = marks or "json" in kind or not (host.first or "xml" in kind)
            if page.http_status == 200 and is_telling and not request:
                # A site that has shown no logout link so far is searched for one ever more rarely.
                may_offer = expects_logout or host.good_pages < MAX_FOLDERS
                may_offer = may_offer or host.good_pages.bit_count() == 1
                offered = bool(may_offer and marks and marks.offers_logout)
                self._note(name, host, ControlPage(page.url, offered))
            return None
        host.refusals_in_a_row += 1
        if not host.is_worth_checking(sign):
            return None
        if sign is RefusalSign.REDIRECT and _may_lead_to_a_gate(page, host):
            return None
        controls = [form.control] if form and form.control else host.controls(page.url)
        if controls or (sign.is_strong and (form or self._credentials.names(name))):
            return SessionCheck(page, sign, host, controls, form)
        return None

    def _note(self, name: str, host: _Host, page: ControlPage) -> None:
        is_news = page.offered_logout and not host.with_logout
        host.first = host.first or page
        host.with_logout = page if page.offered_logout else host.with_logout
        host.by_folder.put(_folder(page.url), page)
        host.good_pages += 1
        host.refusals_in_a_row = 0
        if is_news or host.good_pages.bit_count() == 1:  # Ever more rarely, to spare the disk.
            recent = list(host.by_folder.values())[:-3:-1]
            pages = dict.fromkeys([host.with_logout, *recent, host.first, *host.earlier[:2]])
            self._store.save(name, list(filter(None, pages)))


def _may_lead_to_a_gate(page: Page, host: _Host) -> bool:
    """A cookie gate turns every page away after a restart, and then lets us in by itself."""
    target = (redirect_target(page) or "").partition("?")[0]
    if any(known and known.url == target for known in (host.first, *host.earlier)):
        return False
    return not host.good_pages or bool(page.header("set-cookie"))


def _marks_of(page: Page) -> LoginMarks | None:
    is_html = page.http_status in (200, 404) and "html" in page.header("content-type").lower()
    return LoginMarks(page.content) if is_html else None


def _sign_of(
    page: Page, marks: LoginMarks | None, expects_logout: bool, form: FormSigns | None
) -> RefusalSign | None:
    own = form.sign_of(page, marks) if form else None
    return own if own and own.is_strong else _usual_sign(page, marks, expects_logout) or own


def _usual_sign(page: Page, marks: LoginMarks | None, expects_logout: bool) -> RefusalSign | None:
    if target := redirect_target(page):
        if is_login(target):
            return RefusalSign.LOGIN_REDIRECT
        return None if page.http_status in (301, 308) else RefusalSign.REDIRECT
    if marks is None:
        return {401: RefusalSign.UNAUTHORIZED, 403: RefusalSign.FORBIDDEN}.get(page.http_status)
    if expects_logout and marks.offers_logout:
        return None
    sign = None
    if page.http_status == 404:
        sign = RefusalSign.HIDDEN if expects_logout and marks.offers_login else None
    elif marks.asks_for_password:
        sign = RefusalSign.LOGIN_PAGE if marks.has_login_heading else RefusalSign.PASSWORD_FIELD
    elif marks.demands_login:
        sign = RefusalSign.LOGIN_DEMAND
    elif expects_logout and marks.offers_login:
        sign = RefusalSign.LOGIN_LINK
    return sign if sign and not marks.offers_logout else None  # Last, as it reads every link.


def _folder(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0]
