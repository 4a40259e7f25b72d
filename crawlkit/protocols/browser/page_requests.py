"""Answers the requests of one page. The browser has no other way to the network."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from playwright.async_api import Error, Route

from crawlkit.protocols.browser.pacing import PacingTimeout
from crawlkit.protocols.browser.resources import OverBudget, RequestBudget, Resources
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlkit.urls import normalize, origin_of

log = logging.getLogger(__name__)

# Even a refused request passes through this process, body and all.
FLOOD_REQUESTS = 1000
FLOOD_BYTES = 10 * 1024 * 1024

_SHARED_KINDS = ("script", "stylesheet")
_DATA_KINDS = ("xhr", "fetch")
# Our client sets these, by the crawl's settings.
_OUR_HEADERS = (
    *("user-agent", "accept-encoding", "accept-language", "cookie", "host", "connection"),
    *("cache-control", "pragma", "range", "sec-", "proxy-", "if-"),
)
_ALLOW_ORIGIN = "access-control-allow-origin"
_PASSED_BACK = ("content-type", "link", "x-", "access-control-")


class PageRequests:
    """Intercepts one page's requests, and answers or refuses each."""

    def __init__(self, document: Page, resources: Resources, budget: RequestBudget) -> None:
        self.cut_short = False
        """A request was dropped for lack of time or budget."""
        self.on_flood: Callable[[], object] = lambda: None
        self._requests_left = budget.requests + FLOOD_REQUESTS
        self._bytes_left = FLOOD_BYTES
        self._document: Page | None = document
        self._origin = origin_of(document.url)
        self._resources = resources
        self._budget = budget
        self._pending: set[asyncio.Task[None]] = set()
        self._last_answer = time.monotonic()
        self._stopped = False

    def take(self, route: Route) -> None:
        self._requests_left -= 1
        self._bytes_left -= len(route.request.url) + len(route.request.post_data_buffer or b"")
        if min(self._requests_left, self._bytes_left) < 0:
            self.on_flood()
        elif not self._stopped:
            task = asyncio.create_task(self._answer(route))
            self._pending.add(task)
            task.add_done_callback(self._pending.discard)

    async def quiet_for(self, seconds: float) -> None:
        self._last_answer = time.monotonic()
        while self._pending or time.monotonic() < self._last_answer + seconds:
            if self._pending:
                await asyncio.wait(self._pending)
            await asyncio.sleep(self._last_answer + seconds - time.monotonic())

    async def stop(self) -> None:
        """No request is in flight after this, so the host's turn can pass on."""
        self._stopped = True
        for task in self._pending:
            task.cancel()
        await asyncio.gather(*self._pending, return_exceptions=True)

    async def _answer(self, route: Route) -> None:
        with contextlib.suppress(Error):  # The page has gone, or no longer wants it.
            if (response := await self._response(route)) is None:
                await route.abort("aborted")  # Any other code would show an error page.
                return
            await route.fulfill(
                status=response.http_status, headers=_headers_of(response), body=response.content
            )
            self._last_answer = time.monotonic()

    async def _response(self, route: Route) -> Page | None:
        asked = route.request
        kind, url = asked.resource_type, normalize(asked.url)
        if kind == "document":  # Later ones are frames, popups or attempts to leave.
            document, self._document = self._document, None
            return document
        if url is None or asked.method != "GET" or kind not in _SHARED_KINDS + _DATA_KINDS:
            return None
        headers = {k: v for k, v in asked.headers.items() if not k.startswith(_OUR_HEADERS)}
        try:
            response = await self._resources.get(
                url, headers, self._budget, cache=kind in _SHARED_KINDS
            )
        except FetchError as error:
            log.debug("%s, for a page on %s: %s", url, self._origin, error)
            self.cut_short |= isinstance(error, PacingTimeout | OverBudget)
            self._last_answer = time.monotonic()
            return None
        # The browser saw no redirect, and would let the page read another origin as its own.
        smuggled = origin_of(url) == self._origin != origin_of(response.url)
        allowed = kind == "script" or response.header(_ALLOW_ORIGIN) in ("*", self._origin)
        return None if smuggled and not allowed else response


def _headers_of(response: Page) -> dict[str, str]:
    headers = {name.lower(): value for name, value in response.headers}
    kept = {k: v for k, v in headers.items() if k.startswith(_PASSED_BACK) and v.isprintable()}
    # Playwright allows every origin where the server names none.
    return {_ALLOW_ORIGIN: "https://nobody.invalid"} | kept
