"""Fetches what a page's scripts ask for, by the rules that hold for any other request."""

import asyncio
from dataclasses import dataclass
from weakref import WeakValueDictionary

from crawlkit.metadata import BROWSER_DATA, FOR_BROWSER, POSTED
from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.browser.pacing import Fetch, PacedSender, PacingSettings, PacingTimeout
from crawlkit.protocols.http.response import (
    FetchError,
    StaleConnection,
    redirect_target,
    spelled_target,
)
from crawlkit.records import Page
from crawlkit.robots.rules import RobotsCache, RobotsSettings, Rules
from crawlkit.urls import host_of, origin_of, same_site
from topology import clock
from topology.lru import SizedLruCache

MAX_REDIRECTS = 5
MAX_BYTES_A_PAGE = 50 * 1024 * 1024
_FOR_ANY_ORIGIN = ("accept", "origin")
CACHE_BYTES = 32 * 1024 * 1024
ENTRY_BYTES = 1000
LASTS_S = 3600
FILE, FRAME, DATA = "file", "frame", BROWSER_DATA
"""The kinds of resource. A file is a script or a style sheet, which pages share."""

Key = tuple[str, str]
"""The URL and the Origin header, since a server may tailor its CORS answer to that."""


class ResourceCache:
    def __init__(self, limit_bytes: int = CACHE_BYTES) -> None:
        self._entries = SizedLruCache[Key, tuple[Page, float]](limit_bytes)

    def get(self, key: Key, now: float) -> Page | None:
        response, expires = self._entries.use(key) or (None, now)
        return response if now < expires else None

    def put(self, key: Key, response: Page, now: float) -> None:
        lasting = response.http_status < 400 or response.http_status in (404, 410)
        if not lasting or "no-store" in response.header("cache-control").lower():
            return
        texts = (*key, *(name + value for name, value in response.headers))
        size = ENTRY_BYTES + len(response.content) + sum(map(len, texts))
        self._entries.put(key, (response.replace(gzipped=b""), now + LASTS_S), size)


class OverBudget(FetchError):
    def __init__(self) -> None:
        super().__init__("the page asks for too much")


@dataclass
class RequestBudget:
    """What one page may still ask for."""

    parent: Request
    deadline: float
    requests: int
    received_bytes: int = 0

    def spend(self, url: str) -> Request:
        if self.requests <= 0 or self.received_bytes >= MAX_BYTES_A_PAGE:
            raise OverBudget
        self.requests -= 1
        # Without the parent's headers and metadata, which are meant for its URL alone.
        return Request(url, timeout_s=self.deadline - clock.now(), withdrawn=self.parent.withdrawn)


class Resources:
    """Fetches a page's scripts, styles and data under robots.txt and the host's delay."""

    def __init__(self, surroundings: Surroundings, agent: str, send: Fetch) -> None:
        self._robots = RobotsSettings.read(surroundings.config)
        self._robots_cache = RobotsCache(self._robots, agent, (), surroundings.archive)
        self._sender = PacedSender(PacingSettings.read(surroundings.config), send)
        self._cache = ResourceCache()
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._loaded: list[Page] = []

    def take_loaded(self) -> list[Page]:
        """The responses since the last call, for the archive, whichever page asked for them."""
        loaded, self._loaded = self._loaded, []
        return loaded

    async def send(self, request: Request) -> Page:
        """Send a request that needs no further permission."""
        rules = self._robots_cache.rules(origin_of(request.url), clock.now())
        return await self._sender.fetch(request, rules)

    async def get(self, asked: Request, kind: str, budget: RequestBudget) -> Page:
        """Follows redirects itself, since Playwright lets the browser send those unasked."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await (self._cached if kind == FILE else self._fetch)(asked, kind, budget)
            if (target := redirect_target(response)) is None or asked.method == "OPTIONS":
                return response
            if kind == FRAME and not same_site(host_of(target), host_of(asked.url)):
                raise FetchError("redirected to another site")
            asked = _redirected(asked, response, target)
        raise FetchError("too many redirects")

    async def _cached(self, asked: Request, kind: str, budget: RequestBudget) -> Page:
        key = asked.url, asked.headers.get("origin", "")
        async with self._locks.setdefault(key, asyncio.Lock()):
            if (response := self._cache.get(key, clock.now())) is None:
                response = await self._fetch(asked, kind, budget)
                self._cache.put(key, response, clock.now())
            return response

    async def _fetch(self, asked: Request, kind: str, budget: RequestBudget) -> Page:
        url, parts = (
            asked.url,
            {"headers": asked.headers, "method": asked.method, "body": asked.body},
        )
        if not (await self._rules(origin_of(url), budget)).allows(url):
            raise FetchError("denied by robots.txt")
        try:
            response = await self.send(budget.spend(url).replace(**parts))
        except StaleConnection:  # The client raises it only for what may be sent again.
            response = await self.send(budget.spend(url).replace(**parts))
        budget.received_bytes += response.wire_bytes or len(response.content)
        if asked.method in ("GET", "POST"):
            marks = {FOR_BROWSER: [kind]}
            if asked.method == "POST":
                marks[POSTED] = [
                    asked.headers.get("content-type", ""),
                    asked.body.decode("latin-1"),
                ]
            self._loaded.append(response.replace(url=url, metadata=marks))
        if response.truncated:
            raise FetchError("incomplete response")
        return response.replace(url=url)

    async def _rules(self, origin: str, budget: RequestBudget) -> Rules:
        robots_cache = self._robots_cache
        async with self._locks.setdefault(origin, asyncio.Lock()):
            while (rules := robots_cache.rules(origin, clock.now())) is None:
                if outage := robots_cache.outage(origin, clock.now()):
                    raise FetchError(outage.reason, outage.detail)
                request = budget.spend(robots_cache.robots_url(origin))
                request = request.replace(for_robots=True, limit_bytes=self._robots.limit_bytes)
                try:
                    answer = await self.send(request)
                    self._loaded.append(answer.replace(metadata={FOR_BROWSER: [FILE]}))
                    failure = robots_cache.answered(origin, answer, clock.now())
                except PacingTimeout:
                    raise
                except FetchError as error:
                    failure = error
                if failure:
                    robots_cache.failed(origin, failure, clock.now())
            return rules


def _redirected(asked: Request, response: Page, target: str) -> Request:
    headers, is_elsewhere = asked.headers, origin_of(target) != origin_of(asked.url)
    if is_elsewhere:
        headers = {name: value for name, value in headers.items() if name in _FOR_ANY_ORIGIN}
    if asked.method == "POST" and response.http_status not in (307, 308):
        headers = {name: value for name, value in headers.items() if name != "content-type"}
        asked = asked.replace(method="GET", body=b"")
    if asked.method == "POST" and is_elsewhere:
        raise FetchError("redirected to another origin")
    return asked.replace(url=spelled_target(response, target), headers=headers)
