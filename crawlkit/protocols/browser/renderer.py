"""Fetches a page, and replaces its content with the DOM that its scripts build."""

import asyncio
import itertools
import logging
import re

from crawlkit.parsing.charsets import decoded
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.media import is_html
from crawlkit.parsing.parse_cost import may_be_slow
from crawlkit.patterns import user_regex
from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.browser.chromium import Chromium
from crawlkit.protocols.browser.pacing import Fetch
from crawlkit.protocols.browser.page_requests import PageRequests
from crawlkit.protocols.browser.resources import RequestBudget, Resources
from crawlkit.protocols.browser.settings import RenderSettings
from crawlkit.protocols.browser.tab import Dom, RenderLimits, read_dom
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.records import Page
from topology import clock

log = logging.getLogger(__name__)

DONE, PARTIAL, CLOAKED, ERROR = "render.done", "render.partial", "render.cloaked", "render.error"

# Of a page's time, what it gets to settle. The rest is for reading its DOM.
SETTLING_SHARE = 0.8
# Kept back from the request's time, to stop the page's own requests.
WIND_UP_S = 0.25
LARGEST_DOM = 100 * 1024 * 1024
_XHTML = "application/xhtml+xml"
_OF_THE_OLD_BODY = ("content-type", "content-length", "content-encoding", "transfer-encoding")
# Keeping the text and adding five times as much scores just below this.
CLOAKED_BELOW = 0.3
COMPARED_CHARS = 100_000

_SCRIPT = re.compile(rb"<script[\s>]", re.I)
# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


class Renderer:
    def __init__(self, settings: RenderSettings, surroundings: Surroundings, send: Fetch) -> None:
        http = HttpSettings.read(surroundings.config)
        self._settings = settings
        self._patterns = [user_regex(pattern) for pattern in settings.patterns]
        self._agent = http.agent.name
        self._dom_bytes = http.limit_bytes if http.limit_bytes >= 0 else LARGEST_DOM
        self._resources = Resources(surroundings, self._agent, send)
        self._chromium = Chromium(settings, http.agent.header)

    async def fetch(self, request: Request) -> Page:
        """For any http or https request, rendered or not, so that all keep one pace."""
        deadline = clock.now() + request.timeout_s - WIND_UP_S
        page = await self._resources.send(request)
        if request.for_robots or not self._may_need_rendering(request.url, page):
            return page
        plain = self._text(page) or ""  # What cannot be read here is left to the browser.
        is_shell = len(plain) <= self._settings.shell_chars
        if self._settings.mode == "shell" and not is_shell:
            return page
        budget = RequestBudget(request, deadline, self._settings.max_requests)
        wire_bytes = page.wire_bytes or len(page.content)
        charset = decoded(page.url, page.content, page.header("content-type")).charset
        try:
            dom = await self._render(_typed(page, charset).replace(url=request.url), budget)
        except Exception as error:  # Whatever befalls the browser, the plain page is still good.
            flags = {ERROR: [_reason(error)]}
            log.info("%s was not rendered: %s", request.url, flags[ERROR][0])
        else:
            page = _typed(page, "utf-8").replace(content=dom.content)
            rendered = None if is_shell else self._text(page)
            cloaked = rendered is not None and differs_widely(plain, rendered)
            verdicts = {DONE: True, PARTIAL: not dom.settled, CLOAKED: cloaked}
            flags = {flag: ["true"] for flag, holds in verdicts.items() if holds}
        return page.replace(
            metadata=page.metadata | flags, wire_bytes=wire_bytes + budget.received_bytes
        )

    async def close(self) -> None:
        await self._chromium.close()

    def _may_need_rendering(self, url: str, page: Page) -> bool:
        whole = 200 <= page.http_status < 300 and page.content and not page.truncated
        if not (whole and is_html(page.header("content-type"), page.content)):
            return False
        if self._settings.mode == "pattern":
            return any(pattern.search(url) for pattern in self._patterns)
        return self._settings.mode == "all" or has_script(page.content)

    def _text(self, page: Page) -> str | None:
        """None if parsing the page could hold up the worker, which has no deadline for it."""
        if may_be_slow(page.content):
            return None
        return parse_html(page.url, page.content, page.header("content-type"), self._agent).text

    async def _render(self, page: Page, budget: RequestBudget) -> Dom:
        requests = PageRequests(page.replace(http_status=200), self._resources, budget)
        try:
            async with (
                asyncio.timeout(budget.deadline - clock.now()),
                self._chromium.context() as context,
                # Only now: waiting for the browser is not the page's fault.
                asyncio.timeout(self._settings.timeout_s),
            ):
                left_s = min(self._settings.timeout_s, budget.deadline - clock.now())
                budget.deadline = clock.now() + left_s * SETTLING_SHARE
                limits = RenderLimits(self._settings.quiet_s, budget.deadline, self._dom_bytes)
                return await read_dom(context, page.url, requests, limits)
        finally:
            await requests.stop()


def _typed(page: Page, charset: str) -> Page:
    is_xhtml = page.header("content-type").strip().lower().startswith(_XHTML)
    content_type = f"{_XHTML if is_xhtml else 'text/html'}; charset={charset}"
    kept = [header for header in page.headers if header[0].lower() not in _OF_THE_OLD_BODY]
    return page.replace(headers=[*kept, ("Content-Type", content_type)])


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    return str(error).partition("\n")[0][:200] or type(error).__name__


def has_script(content: bytes) -> bool:
    return _SCRIPT.search(content) is not None


def differs_widely(plain: str, rendered: str) -> bool:
    """By Dice's coefficient over pairs of words: unrelated texts share many single ones."""
    before, after = _word_pairs(plain), _word_pairs(rendered)
    return 2 * len(before & after) < CLOAKED_BELOW * (len(before) + len(after))


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(itertools.pairwise(_WORD.findall(text[:COMPARED_CHARS].lower())))
