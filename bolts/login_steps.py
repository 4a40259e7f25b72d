"""Makes the requests that a login takes, or that get a form's page again for its secrets.

Each goes through the fetcher's scheduler like any URL, so robots.txt and the host's delay hold.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from crawlkit import metadata as keys
from crawlkit.fetching.outcomes import is_final
from crawlkit.links.link_requests import LinkRequest, held_login, login_link, with_secrets
from crawlkit.links.request_secrets import edit_query
from crawlkit.links.stored_requests import (
    REDACTED,
    Source,
    StoredRequest,
    headers_after,
    is_same_origin,
    method_after,
    stored_request,
)
from crawlkit.metadata import Metadata
from crawlkit.protocols.http.form_logins import filled_in
from crawlkit.protocols.http.login_settings import LoginForm
from crawlkit.protocols.http.response import Declined, FetchError, redirect_target
from crawlkit.records import Page, Postponed, Status, StatusUpdate
from crawlkit.urls import address_of, normalize
from topology import To, clock

if TYPE_CHECKING:
    from crawlkit.callbacks.stage import Yielded

SECRETS_LOST = "secrets lost"
MAX_REDIRECTS = 20


class Abandoned(Exception):
    """The host is no longer this fetcher's to ask."""


class StepTicket:
    """Stands in for a tuple's ticket, for a request that no tuple has asked for."""

    def __init__(self, still_owns: Callable[[], bool], archive: Callable[[To], None]) -> None:
        """Only robots.txt is passed on to `archive`."""
        self._still_owns, self._archive = still_owns, archive
        self._last: Any = None
        self.result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    @property
    def expired(self) -> bool:
        return self.result.cancelled() or not self._still_owns()

    def emit(self, output: Any) -> None:
        if not isinstance(output, To):
            self._last = output
        elif isinstance(output.record, Page) and keys.FOR_ROBOTS in output.record.metadata:
            self._archive(output)

    def ack(self) -> None:
        if not self.result.done():
            self.result.set_result(self._last)


class Steps:
    """One run of such requests.

    Its methods raise `FetchError`, or `Declined` if it is no use to try again.
    """

    def __init__(
        self,
        queue: Callable[[LinkRequest], Awaitable[Any]],
        call: Callable[[Page], "Yielded"],
        *,
        allows_insecure: bool,
    ) -> None:
        self._queue, self._call, self._allows_insecure = queue, call, allows_insecure
        self.login: StoredRequest | None = None
        """The latest login that was sent."""

    async def get(self, url: str) -> Page:
        return await self._send(LinkRequest(url))

    async def fill_in(self, form: LoginForm) -> list[Page]:
        """Log in as `http.login` says. Returns the responses to the form."""
        page = await self._page(LinkRequest(form.url))
        try:
            request = filled_in(form, page)
        except ValueError as error:
            raise Declined(page.url, str(error)) from None
        self.login = login_link(request, None)[1]
        return await self._log_in(request, form.url)

    async def log_in(self, login: Source, request: LinkRequest | None = None) -> list[Page]:
        """Send a function's login, which is made anew unless it is given."""
        assert login.request is not None
        if request is None:
            links = await self.run_function(login.request.source)
            made = (stored_request(links[link]) for link in sorted(links, key=login.link.__ne__))
            request = next((held_login(each) for each in made if each and each.login), None)
        if request is None:
            raise Declined(SECRETS_LOST, "the function no longer submits this login")
        self.login = login.request
        return await self._log_in(request, login.steps[0].link)

    async def run_function(
        self, source: Source | None, page: Page | None = None
    ) -> dict[str, Metadata]:
        """Run a function again, on its page as it is now. This process then holds its secrets."""
        if source is None:
            advice = "it was made from the answer to a POST. Give that one retry=True or login=True"
            raise Declined(SECRETS_LOST, advice)
        stored, metadata = source.request, dict(source.function)
        if stored and stored.login:
            page = page or (await self.log_in(source))[-1]
            metadata |= login_metadata(source)
        else:
            if source.before:
                await self.log_in(source.before)
                metadata |= source.before.metadata
            page = await self._page(await self._whole(address_of(source.link), stored))
            # The function's requests must name the same source as they did the first time.
            metadata |= stored.metadata if stored else {}
            if page.url == address_of(source.link):
                page = page.replace(url=source.link)
            else:
                metadata[keys.REDIRECTS] = [source.link]
        yielded = self._call(page.replace(metadata=metadata))
        if yielded.failure:
            raise Declined("function failed", f"at {page.url}: {yielded.failure}")
        return yielded.links

    async def _whole(self, url: str, stored: StoredRequest | None) -> LinkRequest:
        if stored is None:
            return LinkRequest(url)
        if (request := with_secrets(url, stored)) is None:
            await self.run_function(stored.source)
            request = with_secrets(url, stored)
        if request is None:
            raise Declined(SECRETS_LOST, f"the function no longer asks for {url}")
        return request

    async def _log_in(self, request: LinkRequest, form_url: str) -> list[Page]:
        is_downgrade = form_url.startswith("https:") and not request.url.startswith("https:")
        if is_downgrade and not self._allows_insecure:
            advice = "set http.credentials.allow.insecure to allow that"
            raise Declined("the form would be sent without TLS", advice)
        return await self._redirects(request)

    async def _page(self, request: LinkRequest) -> Page:
        page = (await self._redirects(request))[-1]
        if page.http_status >= 300:
            raise Declined(f"HTTP {page.http_status}", f"at {page.url}")
        return page

    async def _redirects(self, request: LinkRequest) -> list[Page]:
        """The last is still a redirect if robots.txt, say, forbids its target."""
        pages = [await self._send(request)]
        home, secret, sent = request.url, request.secret_fields, dict(request.fields)

        def restore(name: str, value: str) -> str:
            return sent.get(name, value) if value == REDACTED else value

        while (target := redirect_target(pages[-1])) and len(pages) <= MAX_REDIRECTS:
            url, method = pages[-1].url, method_after(request.method, pages[-1].http_status)
            body = request.body if method == request.method else b""
            if body and not is_same_origin(url, target):
                raise Declined("bad redirect", f"{url} would pass the form on to another origin")
            headers = headers_after(request.headers, bool(body), url, target)
            if is_same_origin(normalize(home) or home, target):  # It may repeat a form's query.
                target = edit_query(target, restore)
            is_login = request.login and bool(body)
            request = LinkRequest(
                target, method, headers, body, login=is_login, secret_fields=secret
            )
            try:
                pages.append(await self._send(request))
            except Declined:
                break
        return pages

    async def _send(self, request: LinkRequest) -> Page:
        request = request.replace(url=normalize(request.url) or request.url)
        while isinstance(result := await self._queue(request), Postponed):
            await asyncio.sleep(max(result.until - clock.now(), 0.1))
        if isinstance(result, Page):
            if is_final(result.http_status):
                return result
            raise FetchError(f"HTTP {result.http_status}", f"at {result.url}")
        if isinstance(result, StatusUpdate):
            kind = Declined if result.status is Status.ERROR else FetchError
            raise kind(result.reason, result.detail or result.url)
        raise result or Abandoned


def login_metadata(login: Source) -> Metadata:
    """That of the page that a login ends at."""
    return StoredRequest(after_login=True).metadata | Source(login.link, {}, login.request).metadata
