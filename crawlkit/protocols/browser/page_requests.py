"""Answers the requests of one page. The browser has no other way to the network."""

import asyncio
import contextlib
import html
import logging
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from playwright.async_api import Error, Route
from playwright.async_api import Request as BrowserRequest

from crawlkit.parsing.media import is_html
from crawlkit.protocols.base import Request
from crawlkit.protocols.browser.pacing import PacingTimeout
from crawlkit.protocols.browser.resources import (
    DATA,
    FILE,
    FRAME,
    OverBudget,
    RequestBudget,
    Resources,
)
from crawlkit.protocols.http.response import FetchError
from crawlkit.records import Page
from crawlkit.urls import host_of, normalize, origin_of, same_site

log = logging.getLogger(__name__)

# Even a refused request passes through this process, body and all.
FLOOD_REQUESTS = 1000
FLOOD_BYTES = 10 * 1024 * 1024

_SHARED_KINDS = ("script", "stylesheet")
_DATA_KINDS = ("xhr", "fetch")
_CONTENT_KINDS = ("script", "document", "eventsource", *_DATA_KINDS)
# Our client sets these, by the crawl's settings.
_OUR_HEADERS = (
    *("user-agent", "accept-encoding", "accept-language", "cookie", "host", "connection"),
    *("cache-control", "pragma", "range", "sec-", "proxy-", "if-"),
)
_ALLOW_ORIGIN = "access-control-allow-origin"
_NO_FORMS = {"content-security-policy": "form-action 'none'"}
_PASSED_BACK = ("content-type", "link", "x-", "access-control-")
# What a browser posts to another origin without asking it first (Fetch standard, section 2.2.2).
_SIMPLE_HEADERS = ("accept", "content-language", "content-type", "origin", "referer")
_SIMPLE_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain", "")
# These never bring content. An unknown tracker only costs a short page a needless `render.empty`.
_TRACKER = re.compile(
    r"""^\w+://(?:[^/]*\.)?(?:google-analytics\.com|analytics\.google\.com|googletagmanager\.com
      | doubleclick\.net|googlesyndication\.com|googleadservices\.com|connect\.facebook\.net
      | clarity\.ms|bat\.bing\.com|hotjar\.(?:com|io)|segment\.(?:com|io)|mixpanel\.com
      | amplitude\.com|plausible\.io|cloudflareinsights\.com|nr-data\.net
      | ingest\.(?:\w+\.)?sentry\.io
      | scorecardresearch\.com|mc\.yandex\.(?:ru|com)|hm\.baidu\.com|stats\.wp\.com)[:/]
    | /(?:(?:matomo|piwik)\.(?:js|php)|gtag/js|gtm\.js|g/collect|cdn-cgi/rum)(?:\?|$)
    | /_vercel/(?:speed-)?insights/""",
    re.VERBOSE,
)

ScriptCookies = Callable[[str], list[str]]
"""Gives the cookies that scripts at a URL may read, each as in Set-Cookie."""


class Refusal(NamedTuple):
    """A request that might have brought content, and that we or the server turned down."""

    method: str
    url: str
    reason: str
    is_same_site: bool

    def __str__(self) -> str:
        return f"{self.method} {self.url[:200]}: {self.reason}"


class PageRequests:
    """Intercepts one page's requests, and answers or refuses each."""

    def __init__(
        self, document: Page, resources: Resources, budget: RequestBudget, cookies: ScriptCookies
    ) -> None:
        self.cut_short = ""
        """Why a request was dropped, if one was for lack of time or budget."""
        self.refusals: list[Refusal] = []
        self.on_flood: Callable[[], object] = lambda: None
        self._requests_left = budget.requests + FLOOD_REQUESTS
        self._bytes_left = FLOOD_BYTES
        self._document: Page | None = document
        self._origin = origin_of(document.url)
        self._host = host_of(document.url)
        self._moved_frames: dict[str, Page] = {}
        self._consents: set[tuple[str, str]] = set()
        self._resources = resources
        self._budget = budget
        self._cookies = cookies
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

    def note_blocked(self, method: str, url: str, reason: str) -> None:
        """For what never reaches `take`, since the browser itself stops it."""
        if len(self.refusals) < FLOOD_REQUESTS and not _TRACKER.search(url):
            self.refusals.append(Refusal(method, url, reason, False))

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
            if (response := await self._response(route.request)) is None:
                await route.abort("aborted")  # Any other code would show an error page.
                return
            headers, url = _headers_of(response), normalize(route.request.url)
            is_due = route.request.resource_type == "document" or response.header("set-cookie")
            if url and is_due and self._is_same_site(url) and (lines := self._cookies(url)):
                headers["set-cookie"] = "\n".join(lines)
            await route.fulfill(status=response.http_status, headers=headers, body=response.content)
            self._last_answer = time.monotonic()

    async def _response(self, asked: BrowserRequest) -> Page | None:
        kind, url = asked.resource_type, normalize(asked.url)
        if kind == "document" and self._document:
            document, self._document = self._document, None
            return document
        if url is None or kind not in _SHARED_KINDS + _CONTENT_KINDS:
            return None
        if kind == "document" and asked.frame.parent_frame is None:  # The page tries to leave.
            return None
        try:
            response = await self._fetch(asked, url)
        except FetchError as error:
            log.debug("%s, for a page on %s: %s", url, self._origin, error)
            if isinstance(error, PacingTimeout | OverBudget):
                self.cut_short = str(error)
            self._last_answer = time.monotonic()
            self._note(asked, url, error.reason)
            return None
        if response.http_status >= 400:
            self._note(asked, url, f"HTTP {response.http_status}")
        if kind == "document":
            return self._as_frame(url, response)
        # The browser saw no redirect, and would let the page read another origin as its own.
        origin = _origin_behind(asked) or self._origin
        is_moved = origin_of(url) != origin_of(response.url)
        smuggled = is_moved and origin_of(url) in (origin, self._origin)
        allowed = kind == "script" or response.header(_ALLOW_ORIGIN) in ("*", origin)
        if smuggled and not allowed:
            self._note(asked, url, "redirected to an origin that does not allow it")
            return None
        return response

    async def _fetch(self, asked: BrowserRequest, url: str) -> Page:
        kind, method = asked.resource_type, asked.method
        is_frame, is_post = kind == "document", method == "POST"
        if kind == "eventsource":
            raise FetchError("event streams are refused")
        if method not in ("GET", "HEAD", "POST"):
            raise FetchError("only GET, HEAD and POST are sent")
        if (is_frame or is_post) and not self._is_same_site(url):
            raise FetchError("not to the page's own site")
        if is_frame and url in self._moved_frames:
            return self._moved_frames.pop(url)
        headers = {k: v for k, v in asked.headers.items() if not k.startswith(_OUR_HEADERS)}
        request = Request(url, headers, method=method, body=asked.post_data_buffer or b"")
        if is_post:
            await self._ask_consent(request, _origin_behind(asked) or self._origin)
        resource = FILE if kind in _SHARED_KINDS else FRAME if is_frame else DATA
        return await self._resources.get(request, resource, self._budget)

    async def _ask_consent(self, post: Request, origin: str) -> None:
        """Sends the CORS preflight, which Playwright would answer with a yes by itself."""
        names = [name for name in post.headers if name not in _SIMPLE_HEADERS]
        media = post.headers.get("content-type", "").partition(";")[0].strip().lower()
        names += ["content-type"] * (media not in _SIMPLE_TYPES)
        if not names or origin_of(post.url) == origin or (origin, post.url) in self._consents:
            return
        headers = {"origin": origin, "access-control-request-method": "POST"}
        headers["access-control-request-headers"] = ",".join(sorted(names))
        preflight = Request(post.url, headers, method="OPTIONS")
        answer = await self._resources.get(preflight, DATA, self._budget)
        if answer.http_status >= 300 or answer.header(_ALLOW_ORIGIN) not in ("*", origin):
            raise FetchError("not allowed by CORS")
        self._consents.add((origin, post.url))

    def _as_frame(self, url: str, response: Page) -> Page | None:
        content_type = response.header("content-type")
        if response.http_status >= 300 or not is_html(content_type, response.content):
            return None
        if (target := normalize(response.url) or url) == url:
            return response
        # The frame must move there itself, to have the right origin and base URL.
        self._moved_frames[target] = response
        refresh = f'<meta http-equiv=refresh content="0; url={html.escape(response.url)}">'
        return Page(url, refresh.encode(), headers=[("Content-Type", "text/html")])

    def _is_same_site(self, url: str) -> bool:
        return same_site(host_of(url), self._host)

    def _note(self, asked: BrowserRequest, url: str, reason: str) -> None:
        if asked.resource_type in _CONTENT_KINDS and not _TRACKER.search(url):
            self.refusals.append(Refusal(asked.method, url, reason, self._is_same_site(url)))


def _origin_behind(asked: BrowserRequest) -> str | None:
    """That of the frame that asks, unless it only inherits one."""
    frame_url = normalize(asked.frame.url)
    return origin_of(frame_url) if frame_url and frame_url.startswith("http") else None


def _headers_of(response: Page) -> dict[str, str]:
    headers = {name.lower(): value for name, value in response.headers}
    kept = {k: v for k, v in headers.items() if k.startswith(_PASSED_BACK) and v.isprintable()}
    # Playwright allows every origin where the server names none.
    return {_ALLOW_ORIGIN: "https://nobody.invalid"} | kept | _NO_FORMS
