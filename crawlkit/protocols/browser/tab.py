"""Loads one page, waits for it to settle, performs its actions, and reads its DOM."""

import asyncio
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from playwright.async_api import BrowserContext, Page

from crawlkit.protocols.browser.actions import Actor
from crawlkit.protocols.browser.dom import (
    MAX_FRAMES,
    DomReader,
    RenderError,
    World,
    top_frame_id,
    world_in,
)
from crawlkit.protocols.browser.page_requests import PageRequests
from crawlkit.protocols.browser.settings import Action
from crawlkit.urls import normalize
from topology import clock

# Not the load event, which never comes once the page has tried to leave.
_LOADED = """new Promise(done => {
  const check = () => document.readyState == "complete" && done();
  document.addEventListener("readystatechange", check);
  check();
})"""
# The parser judges a meta refresh by its delay, and a form is no redirect.
_BY_SCRIPT = ("scriptInitiated", "anchorClick")
_NO_SOCKETS = "WebSockets are refused"


class RenderLimits(NamedTuple):
    quiet_s: float
    settle_by: float
    dom_bytes: int


class Dom(NamedTuple):
    content: bytes
    unfinished: list[str]
    """Why the page may hold less than a visitor would get."""
    redirect: str


async def read_dom(
    context: BrowserContext,
    url: str,
    requests: PageRequests,
    limits: RenderLimits,
    actions: Sequence[Action],
) -> Dom:
    """Never returns if the page spins: the caller has the deadline."""
    await context.route("**/*", requests.take)
    tab = await context.new_page()
    reading = asyncio.create_task(_read(tab, url, requests, limits, actions))
    reasons = []

    def give_up(reason: str) -> None:
        reasons.append(reason)
        reading.cancel()

    # A call to a crashed page is never answered.
    tab.on("crash", lambda _: give_up("the page crashed, or outgrew render.memory.mb"))
    tab.on("close", lambda _: give_up("the page or the browser was closed"))
    tab.on("websocket", lambda socket: requests.note_blocked("GET", socket.url, _NO_SOCKETS))
    requests.on_flood = lambda: give_up("the page floods the browser with requests")
    try:
        await asyncio.wait([reading])
    finally:
        reading.cancel()
    if reading.cancelled():
        raise RenderError(reasons[0])
    return reading.result()


async def _read(
    tab: Page, url: str, requests: PageRequests, limits: RenderLimits, actions: Sequence[Action]
) -> Dom:
    session = await tab.context.new_cdp_session(tab)
    frame_id, targets = await top_frame_id(session), list[str]()

    def note_navigation(event: dict[str, Any]) -> None:
        is_ours = event["frameId"] == frame_id and event["disposition"] == "currentTab"
        is_web = event["url"].startswith(("http:", "https:"))
        leaves = is_web and normalize(event["url"]) not in (None, normalize(url))
        if is_ours and leaves and event["reason"] in _BY_SCRIPT:
            targets[:] = [event["url"]]

    def note_violation(event: dict[str, Any]) -> None:
        details = event["issue"]["details"].get("contentSecurityPolicyIssueDetails", {})
        if details.get("violatedDirective") == "form-action":
            requests.note_blocked("Form", details.get("blockedURL", ""), "forms are not submitted")

    session.on("Audits.issueAdded", note_violation)
    await session.send("Audits.enable")
    session.on("Page.frameRequestedNavigation", note_navigation)
    await session.send("Page.enable")
    await tab.goto(url, wait_until="commit", timeout=0)
    unfinished: list[str] = []
    step, is_loading = "loading", True
    try:
        async with asyncio.timeout(limits.settle_by - clock.now()):
            await (await world_in(session, frame_id)).evaluate(_LOADED)
            await requests.quiet_for(limits.quiet_s)
            for action in () if targets else actions:
                # Where a click leads is a link, but a page may still redirect while we wait.
                step, is_loading = str(action), is_loading and bool(action.wait)
                world = await world_in(session, frame_id)
                if cause := await _perform(action, world, requests, limits.quiet_s):
                    unfinished.append(f"{step}: {cause}")
    except TimeoutError:
        unfinished.append(f"{step}: out of time")
    redirect = targets[0] if targets and is_loading else ""
    reader = DomReader(tab, url, limits.dom_bytes)
    content = await reader.read(await world_in(session, frame_id), redirect)
    unfinished += filter(None, [requests.cut_short])
    unfinished += [f"over {MAX_FRAMES} frames"] * reader.has_unread_frames
    return Dom(content, unfinished, redirect)


async def _perform(
    action: Action, world: World, requests: PageRequests, quiet_s: float
) -> str | None:
    """An action also falls short if the site did not give the page what it then asked for."""
    earlier = len(requests.refusals)
    cause = await Actor(world, functools.partial(requests.quiet_for, quiet_s)).perform(action)
    refused = (str(refusal) for refusal in requests.refusals[earlier:] if refusal.is_same_site)
    return next(refused, cause)
