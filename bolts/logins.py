"""Holds URLs back from the fetcher's scheduler until their site is logged in to, and their requests
have their secrets.

One site has one such errand at a time, and all its URLs wait for it. So a session that has ended
costs one login, however many URLs were in flight. Only a crawl that needs this module loads it.
"""

import asyncio
import functools
import logging
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from bolts.fetch_client import FetchClient, emit_to_archive
from bolts.login_steps import SECRETS_LOST, Abandoned, Steps, StepTicket, login_metadata
from bolts.shared_host_limits import SharedHostLimits
from crawlkit import metadata as keys
from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.fetching import outcomes
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.fetching.login_state import LoginState
from crawlkit.links.link_requests import LinkRequest, held_login, login_link, with_secrets
from crawlkit.links.request_secrets import redacted_url
from crawlkit.links.stored_requests import Source, StoredRequest, new_mark
from crawlkit.metadata import FrontierLocation, Metadata
from crawlkit.protocols.http.credentials import host_pattern, patterns_for
from crawlkit.protocols.http.form_logins import LoginSigns
from crawlkit.protocols.http.login_settings import LoginTest
from crawlkit.protocols.http.response import Declined, FetchError
from crawlkit.protocols.http.sessions import SessionCheck
from crawlkit.records import Fault, Outlinks, Page, Postponed
from crawlkit.urls import domain_of, host_of, mark_of
from topology import FatalError, Ticket, To, clock
from topology.components import Context
from topology.lru import LruCache

if TYPE_CHECKING:
    from crawlkit.callbacks.stage import Callbacks, Yielded

log = logging.getLogger(__name__)

MAX_SITES = 1000
PAUSES_S = 1, 5
"""The pauses before a login is tried again, after a failure that is not about its credentials."""
STEP_WAIT_S, STEP_S = 60, 180
REMADE_FOR_S = 60
TOKEN_LASTS_S = 600
"""After this long, a form's token against forgery may have expired with the visitor's session."""

_Item = FetchItem[Ticket]


class Scheduling(NamedTuple):
    """What this module needs of the fetcher."""

    add: Callable[[str, _Item], None]
    """Queues a URL. An empty key stands for that of its host."""
    recall: Callable[[Callable[[_Item], bool]], None]
    """Hands the queued URLs that pass a test back to the frontier."""
    cluster: SharedHostLimits | None


@dataclass(eq=False)
class _Site:
    """The login of one registered domain, and the URLs that wait for its errand."""

    name: str
    state: LoginState = field(default_factory=LoginState)
    signs: LoginSigns | None = None
    errand: asyncio.Task[None] | None = None
    waiting: list[tuple[str, _Item]] = field(default_factory=list)
    answer: tuple[str, list[Page]] = ("", [])
    """The id of the latest login by a function, and the responses to it."""
    fetched: LruCache[str, Page | FetchError] = field(default_factory=lambda: LruCache(8))
    """What steps have got for links that are still to be admitted, by their marks or URLs."""
    remade: LruCache[str, tuple[float, FetchError | None]] = field(
        default_factory=lambda: LruCache(100)
    )
    """When each function's page was last asked for its secrets, and what went wrong."""
    has_looked: bool = False
    """Whether it is too late to take up the cookies of an earlier run."""
    has_failed: bool = False


class Logins:
    """The logins and secret requests of one fetch context."""

    def __init__(
        self, client: FetchClient, fetching: FetchContext, scheduling: Scheduling, context: Context
    ) -> None:
        self._client, self._fetching = client, fetching
        self._scheduling, self._context = scheduling, context
        self._http = http = client.settings.http
        self._form = http.credentials.login_form
        self._form_hosts = {host_pattern(entry) for entry in http.credentials.hosts}
        self._sites = LruCache[str, _Site](MAX_SITES)
        self._busy: dict[str, _Site] = {}
        self._unarchived: list[To] = []  # It goes with the next tuple, since a step has none.
        self._started = clock.now()
        self._is_closed = self._has_warned = False

    def admit(self, key: str, item: _Item) -> None:
        """Pass a URL on to the scheduler, now or when it is ready; or else end its tuple."""
        while self._unarchived:
            item.ticket.emit(self._unarchived.pop())
        try:
            self._admit(key, item)
        except ValueError as error:
            _fail(item, Declined("bad request", str(error)))
        except FetchError as error:
            _fail(item, error)

    def sweep(self, now: float) -> None:
        for site in self._busy.values():
            self._release(site, lambda item: now > item.start_by or item.ticket.expired)

    def give_back(self, tickets: Collection[Ticket] | None = None) -> None:
        """Give up the errands that these URLs wait for, or all."""
        for site in list(self._busy.values()):
            if tickets is None or any(item.ticket in tickets for _, item in site.waiting):
                assert site.errand is not None
                site.errand.cancel()
                self._release(site, lambda _item: True)

    def close(self) -> None:
        self._is_closed = True
        self.give_back()

    def _admit(self, key: str, item: _Item) -> None:
        stored = StoredRequest.of(item.metadata)
        if stored is None and mark_of(item.url):
            raise Declined("request lost", "its method and body are no longer known")
        site, login = self._site_of(item)
        if site.has_failed or self._is_closed or self._fetching.withdrawn:
            _end(item, [Postponed(item.url, item.metadata, clock.now() + site.has_failed)])
        elif site.errand:
            site.waiting.append((key, item))
        elif stored and stored.login:
            if site.answer[0] == stored.id:
                self._answer(site, item, Source(item.url, {}, stored))
            else:
                request = held_login(stored, since=clock.now() - TOKEN_LASTS_S)
                self._start(site, key, item, functools.partial(self._log_in, site, login, request))
        elif result := site.fetched.pop(mark_of(item.url) or item.url, None):
            if isinstance(result, FetchError):
                raise result
            self._pass_on(item, result)
        elif not (login or stored) and item.target in (self._client.login_pages or ()):
            self._start(site, key, item, functools.partial(self._get_as_guest, site, item))
        elif login and not self._is_open(site, item, login):
            self._start(site, key, item, functools.partial(self._log_in, site, login, None))
        elif stored is None or self._complete(site, key, item, stored, bool(login)):
            if login and self._http.session.check:
                item.check_session = functools.partial(self._check, site, item)
            self._scheduling.add(key, item)

    def _site_of(self, item: _Item) -> tuple[_Site, Source | None]:
        """With the login that the URL needs. That of `http.login` has no request."""
        host, login = host_of(item.target), None
        if keys.LOGIN in item.metadata:
            login = _login_in(keys.first(item.metadata, keys.LOGIN))
            if domain_of(host) not in map(_site_name, (login.link, login.steps[0].link)):
                login = None
        if self._form and not login and item.target.startswith("http"):
            is_named = not self._form_hosts.isdisjoint(patterns_for(host))
            if is_named or domain_of(host) == _site_name(self._form.url):
                login = Source(self._form.url)
            elif keys.first(item.metadata, keys.DEPTH) == "0" and not self._has_warned:
                self._has_warned = True
                log.warning("http.login is not for %s. If it is, set http.credentials.hosts.", host)
        name = _site_name(login.steps[0].link) if login else domain_of(host)
        site = self._busy.get(name) or self._sites.put(name, self._sites.get(name) or _Site(name))
        if login and site.signs is None:
            test = self._form.test if self._form and not login.request else None
            site.signs = LoginSigns(login.steps[0].link, cast(LoginTest | None, test))
            if login.request:
                site.signs.note_fields(login.request)
        return site, login

    def _is_open(self, site: _Site, item: _Item, login: Source) -> bool:
        state = site.state
        if login.request and not site.has_looked:  # An earlier run's session may still hold.
            site.has_looked, state.is_open = True, self._client.stack.has_session(item.target)
        return state.is_open

    def _complete(
        self, site: _Site, key: str, item: _Item, stored: StoredRequest, is_logged_in: bool
    ) -> bool:
        """Give the item its whole request, or else start to fetch its secrets."""
        since = max(site.state.logged_in_at, self._started, item.owned_since) * is_logged_in
        if stored.tokens and not is_logged_in:
            since = clock.now() - TOKEN_LASTS_S
        item.request = with_secrets(item.target, stored, since)
        if item.request:
            return True
        at, error = site.remade.get(stored.source.link if stored.source else "", (0.0, None))
        may_pass = error and not isinstance(error, Declined)
        if at < max(since, clock.now() - (1 if may_pass else REMADE_FOR_S)):
            self._start(site, key, item, functools.partial(self._remake, site, stored.source))
            return False
        if error and may_pass:
            raise error
        item.request = with_secrets(item.target, stored)  # An old token may still be good.
        if item.request:
            return True
        # Its page may have been the login page, of a session that has ended unnoticed.
        if is_logged_in and stored.source and site.state.doubts(stored.source.link):
            self._admit(key, item)
            return False
        raise error or Declined(SECRETS_LOST, "the function no longer makes this request")

    def _check(self, site: _Site, item: _Item, page: Page) -> SessionCheck | None:
        check = self._client.sessions.observe(page, item.request, site.signs)
        if check:
            check.sends_back = functools.partial(self._sends_back, site, item, check)
        elif page.http_status < 300:
            site.state.note_good_page()
        return check

    def _sends_back(self, site: _Site, item: _Item, check: SessionCheck) -> bool:
        was_open, goes_back = site.state.is_open, site.state.sends_back(item.url, check)
        if goes_back:
            self._client.sent_once.forget(item.url)
        if was_open and not site.state.is_open:
            log.info("The session at %s seems to have ended; logging in again.", site.name)
            asyncio.get_running_loop().call_soon(self._recall, site)
        return goes_back

    def _recall(self, site: _Site) -> None:
        self._scheduling.recall(functools.partial(self._is_of, site))

    def _is_of(self, site: _Site, item: _Item) -> bool:
        is_ours = item.context is self._fetching and not item.is_step
        return is_ours and self._site_of(item)[0] is site

    def _start(
        self,
        site: _Site,
        key: str,
        item: _Item,
        errand: Callable[[Steps], Coroutine[Any, Any, None]],
    ) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            del self._busy[site.name]
            site.errand = None
            error = None if task.cancelled() else task.exception()
            if error:
                self._release(site, lambda _item: True)
                if isinstance(error, Exception) and not isinstance(error, Abandoned):
                    self._context.abort(error)
            waiting, site.waiting = site.waiting, []
            for each in waiting:
                self.admit(*each)

        queue = functools.partial(self._queue_step, key, item)
        insecure = self._http.credentials.allow_insecure
        site.waiting.append((key, item))
        site.errand = asyncio.create_task(
            errand(Steps(queue, self._call, allows_insecure=insecure))
        )
        site.errand.add_done_callback(ended)
        self._busy[site.name] = site

    def _queue_step(self, key: str, first: _Item, request: LinkRequest) -> asyncio.Future[Any]:
        """`first` is the URL that started the errand."""
        is_here, now = host_of(request.url) == host_of(first.target), clock.now()
        metadata: Metadata = {"sitemap.discovery": ["false"]}
        if self._form or keys.LOGIN in first.metadata:
            metadata[keys.LOGIN] = []  # The cookies that it is given are then credentials.
        if is_here and (home := FrontierLocation.of(first.metadata)):
            metadata = home.stamp(metadata)
        url = login_link(request, None)[0].partition("#")[0] if request.login else None
        url = url or redacted_url(request.url, request.secret_fields)
        ticket = StepTicket(
            lambda: self._context.still_owns(first.owned_since), self._unarchived.append
        )
        item = FetchItem(url, url, metadata, now + STEP_WAIT_S, now + STEP_S, cast(Ticket, ticket))
        item.is_step, item.request, item.owned_since = True, request, first.owned_since
        self._scheduling.add(key if is_here else "", item)
        return ticket.result

    async def _log_in(
        self, site: _Site, login: Source | None, request: LinkRequest | None, steps: Steps
    ) -> None:
        assert login is not None
        site.state.is_open, site.has_looked, url = False, True, login.steps[0].link
        if login.request and (login_pages := self._client.login_pages):
            for link in (url, *login.steps[0].via):
                login_pages.add(link)
        report = self._fetching.responses.on_session_lost
        cluster = None if report else self._scheduling.cluster  # A job fails on all its workers.
        if cluster and await cluster.has_login_failed(site.name):
            failure = "another worker has tried it, and its log says why"
        elif failure := await self._log_in_with_retries(site, login, request, steps):
            if cluster:
                await cluster.note_failed_login(site.name)
        else:
            log.info("Logged in at %s.", url)
            return
        site.has_failed = True
        self._client.stack.end_session(url)
        message = (
            f"logging in at {url} failed: {failure}. No URL is lost. Check the login's fields, and "
            "run the crawl again."
        )
        if report:
            report(message)
        else:
            raise FatalError(message)

    async def _log_in_with_retries(
        self, site: _Site, login: Source, request: LinkRequest | None, steps: Steps
    ) -> str:
        await self._wait_for_quiet(site)
        pauses = list(PAUSES_S)
        while True:
            try:
                return await self._try_login(site, login, request, steps)
            except FetchError as error:
                if not pauses or isinstance(error, Declined):
                    return str(error)
                url, request = login.steps[0].link, None
                log.warning("Could not log in at %s (%s); trying again.", url, error)
                await asyncio.sleep(pauses.pop(0))

    async def _try_login(
        self, site: _Site, login: Source, request: LinkRequest | None, steps: Steps
    ) -> str:
        """Returns why the site has not let us in, if it has not."""
        signs, lost_by = site.signs, site.state.lost_by
        assert signs is not None
        if request is None:  # A site does not show its form to a visitor who is half logged in.
            self._client.stack.end_session(login.steps[0].link)
        if login.request:
            pages = await steps.log_in(login, request)
        else:
            assert self._form is not None
            pages = await steps.fill_in(self._form)
        assert steps.login is not None
        signs.note_fields(steps.login)
        tested = [await steps.get(signs.test.url)] if signs.test and signs.test.url else []
        if failure := signs.failure(pages + tested, by_looks=self._http.session.check):
            return failure
        if lost_by and (witness := lost_by.witness) and not signs.test:
            sign = lost_by.refusal_in(await steps.get(witness.url), witness)
            if sign:
                return f"{witness.url} still {sign.value}"
        site.state.opened(pages[0].fetched_at)
        site.answer = steps.login.id, pages
        return ""

    async def _get_as_guest(self, site: _Site, item: _Item, steps: Steps) -> None:
        """For a form's page that is due again. With a session, its function would find no form."""
        site.state.is_open, site.has_looked = False, True
        await self._wait_for_quiet(site)
        self._client.stack.end_session(item.target)
        try:
            site.fetched.put(item.url, await steps.get(item.target))
        except FetchError as error:
            site.fetched.put(item.url, error)

    async def _wait_for_quiet(self, site: _Site) -> None:
        """A late response from the old session could undo the cookies of the new one."""
        while True:
            self._recall(site)
            requests, large = self._client.requests.items(), self._client.large
            in_flight = [
                task
                for task, active in requests
                if self._is_of(site, active.item) and not (large and large.is_detached(active.item))
            ]
            if not in_flight:
                return
            await asyncio.wait(in_flight, timeout=1)

    async def _remake(self, site: _Site, source: Source | None, steps: Steps) -> None:
        error, logins = None, [step for step in source.steps if step.is_login] if source else []
        try:
            if logins and logins[-1].request:  # Its answer has a token, say, for all that follow.
                if logins[-1].request.id != site.answer[0]:
                    await self._log_in(site, logins[-1], None, steps)
                if site.has_failed:
                    return
                await steps.run_function(logins[-1], site.answer[1][-1])
            if not (source and source.is_login):
                await steps.run_function(source)
        except FetchError as raised:
            error = raised
        site.remade.put(source.link if source else "", (clock.now(), error))

    def _answer(self, site: _Site, item: _Item, login: Source) -> None:
        """End a login's own tuple. Its function gets the last page that was still on the site.

        That page is a link like any redirect's target, so that a corrected function finds it.
        """
        pages, homes = site.answer[1], (site.name, _site_name(item.target))
        last = [page for page in pages if _site_name(page.url) in homes][-1]
        if last is pages[0]:  # Its own link must still say that it is a login.
            self._pass_on(item, last)
            return
        first = pages[0].replace(url=item.url, metadata=item.metadata)
        link = last.url + new_mark("GET", item.url)
        site.fetched.put(mark_of(link), last)
        emit_to_archive(item.ticket, first)
        details = {link: login_metadata(login)}
        onward = Outlinks(item.url, item.metadata, [link], redirect=True, details=details)
        _end(item, [onward, outcomes.redirection(first, link)])

    def _pass_on(self, item: _Item, response: Page) -> None:
        """End a tuple with a response that a step has had."""
        page = response.replace(url=item.url, metadata=item.metadata)
        emit_to_archive(item.ticket, page)
        metadata = page.metadata | outcomes.signals_of(page)
        page = page.replace(metadata=metadata, gzipped=b"", sources=[])
        _end(item, outcomes.of_response(page, (), self._fetching.settings.responses.redirects))

    def _release(self, site: _Site, is_due: Callable[[_Item], bool]) -> None:
        waiting, site.waiting = site.waiting, []
        for key, item in waiting:
            if is_due(item):
                _end(item, [Postponed(item.url, item.metadata, clock.now())])
            else:
                site.waiting.append((key, item))

    def _call(self, page: Page) -> "Yielded":
        if self._callbacks is None:
            raise Declined(SECRETS_LOST, "the crawl no longer has the function that knew them")
        return self._callbacks.call(page)

    @functools.cached_property
    def _callbacks(self) -> "Callbacks | None":
        if not (settings := CallbackSettings.read(self._context.config)).entry:
            return None
        from crawlkit.callbacks import stage

        return stage.Callbacks(settings, self._context.folders)


@functools.lru_cache(maxsize=64)
def _login_in(text: str) -> Source:
    login = Source.of_login({keys.LOGIN: [text]})
    if not login.is_login:
        raise ValueError(f"the metadata {keys.LOGIN} is no login")
    return login


def _site_name(url: str) -> str:
    return domain_of(host_of(url))


def _fail(item: _Item, error: FetchError) -> None:
    _end(item, [outcomes.of_error(item.url, item.metadata, error, Fault.URL)])


def _end(item: _Item, outputs: list[Any]) -> None:
    for output in outputs:
        item.ticket.emit(output)
    item.ticket.ack()
