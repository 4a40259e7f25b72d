"""Fetches a page, and replaces its content with the DOM that its scripts build."""

import asyncio
import itertools
import logging
import re

from crawlkit.fetching.challenges import is_challenge
from crawlkit.metadata import (
    GUESSED,
    RENDER_EMPTY,
    RENDER_ERROR,
    RENDER_PARTIAL,
    RENDERED_FRAGMENT,
    Metadata,
)
from crawlkit.parsing.charsets import decoded
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.media import is_html
from crawlkit.parsing.parse_cost import may_be_slow
from crawlkit.parsing.truncation import EMPTY_RENDERS
from crawlkit.patterns import user_regex
from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.browser.chromium import Chromium
from crawlkit.protocols.browser.pacing import Fetch
from crawlkit.protocols.browser.page_requests import PageRequests, Refusal, ScriptCookies
from crawlkit.protocols.browser.resources import RequestBudget, Resources
from crawlkit.protocols.browser.settings import Action, RenderSettings
from crawlkit.protocols.browser.tab import Dom, RenderLimits, read_dom
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.rendered import with_type
from crawlkit.records import Page
from topology import clock

log = logging.getLogger(__name__)

DONE, CLOAKED, CAUSES = "render.done", "render.cloaked", "render.causes"
MAX_CAUSES = 5

# Of a page's time, what it gets to settle. The rest is for reading its DOM.
SETTLING_SHARE = 0.8
# Kept back from the request's time, to stop the page's own requests.
WIND_UP_S = 0.25
LARGEST_DOM = 100 * 1024 * 1024
_XHTML = "application/xhtml+xml"
# Keeping the text and adding five times as much scores just below this.
CLOAKED_BELOW = 0.3
COMPARED_CHARS = 100_000

_SCRIPT = re.compile(rb"<script[\s>]", re.I)
# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


class Renderer:
    def __init__(
        self,
        settings: RenderSettings,
        surroundings: Surroundings,
        send: Fetch,
        cookies: ScriptCookies,
    ) -> None:
        http = HttpSettings.read(surroundings.config)
        self._settings, self._cookies = settings, cookies
        self._patterns = [user_regex(pattern) for pattern in settings.patterns]
        self._actions = [(user_regex(action.pattern), action) for action in settings.actions]
        self._agent = http.agent.name
        self._dom_bytes = http.limit_bytes if http.limit_bytes >= 0 else LARGEST_DOM
        self._resources = Resources(surroundings, self._agent, send)
        self._chromium = Chromium(settings, http.agent.header)

    async def fetch(self, request: Request, page_url: str) -> Page:
        """For any http or https request, rendered or not, so that all keep one pace.

        The page's scripts see `page_url` as their address.
        """
        deadline = clock.now() + request.timeout_s - WIND_UP_S
        page = await self._resources.send(request)
        if request.for_robots or GUESSED in request.metadata or not _is_whole_html(page):
            return page
        url = f"{page_url}#{request.fragment}" if request.fragment else page_url
        actions = [action for pattern, action in self._actions if pattern.search(url)]
        is_named = any(action.pattern for action in actions)
        if not (is_named or self._may_need_rendering(url, page)):
            return page
        plain = self._text(page) or ""  # What cannot be read here is left to the browser.
        is_shell = len(plain) <= self._settings.shell_chars
        if self._settings.mode == "shell" and not (is_shell or is_named):
            return page
        if is_challenge(page):  # Its script would answer it.
            return page.replace(metadata=page.metadata | {RENDER_ERROR: ["looks like a challenge"]})
        budget = RequestBudget(request, deadline, self._settings.max_requests)
        wire_bytes = page.wire_bytes or len(page.content)
        charset = decoded(page.url, page.content, page.header("content-type")).charset
        document = _typed(page, charset).replace(url=page_url, http_status=200)
        requests, sources = PageRequests(document, self._resources, budget, self._cookies), []
        try:
            dom = await self._render(url, requests, budget, actions)
        except Exception as error:  # Whatever befalls the browser, the plain page is still good.
            flags = {RENDER_ERROR: [_reason(error)]}
            log.info("%s was not rendered: %s", url, flags[RENDER_ERROR][0])
        else:
            view = {RENDERED_FRAGMENT: [request.fragment]} if request.fragment else {}
            sources.append(page.replace(url=page_url, metadata=view))
            page = _typed(page, "utf-8").replace(content=dom.content)
            flags = self._verdict(page, dom, None if is_shell else plain, requests.refusals)
        return page.replace(
            metadata=page.metadata | flags,
            wire_bytes=wire_bytes + budget.received_bytes,
            sources=sources + self._resources.take_loaded(),
        )

    async def close(self) -> None:
        await self._chromium.close()

    def _verdict(
        self, page: Page, dom: Dom, plain: str | None, refusals: list[Refusal]
    ) -> Metadata:
        """`plain` is the text before rendering, or None for a shell."""
        if dom.redirect:
            return {DONE: ["true"]}
        text = self._text(page) if plain or refusals else None
        is_empty = bool(refusals) and text is not None and len(text) <= self._settings.shell_chars
        is_cloaked = plain and text is not None and not is_empty and differs_widely(plain, text)
        verdicts = {DONE: not is_empty, RENDER_PARTIAL: dom.unfinished, CLOAKED: is_cloaked}
        flags = {flag: ["true"] for flag, holds in verdicts.items() if holds}
        if dom.unfinished:
            flags[CAUSES] = dom.unfinished[:MAX_CAUSES]
        if is_empty:
            # The site's own requests are the likelier cause.
            refusals = sorted(refusals, key=lambda refusal: not refusal.is_same_site)
            flags[RENDER_EMPTY] = list(dict.fromkeys(map(str, refusals)))[:MAX_CAUSES]
            EMPTY_RENDERS.inc(refusals[0].reason)
        return flags

    def _may_need_rendering(self, url: str, page: Page) -> bool:
        if self._settings.mode == "pattern":
            return any(pattern.search(url) for pattern in self._patterns)
        return self._settings.mode == "all" or has_script(page.content)

    def _text(self, page: Page) -> str | None:
        """None if parsing the page could hold up the worker, which has no deadline for it."""
        if may_be_slow(page.content):
            return None
        return parse_html(page.url, page.content, page.header("content-type"), self._agent).text

    async def _render(
        self, url: str, requests: PageRequests, budget: RequestBudget, actions: list[Action]
    ) -> Dom:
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
                return await read_dom(context, url, requests, limits, actions)
        finally:
            await requests.stop()


def _is_whole_html(page: Page) -> bool:
    is_whole = 200 <= page.http_status < 300 and bool(page.content) and not page.truncated
    return is_whole and is_html(page.header("content-type"), page.content)


def _typed(page: Page, charset: str) -> Page:
    is_xhtml = page.header("content-type").strip().lower().startswith(_XHTML)
    return with_type(page, f"{_XHTML if is_xhtml else 'text/html'}; charset={charset}")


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
