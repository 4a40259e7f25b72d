"""Loads one page, waits for it to settle, and reads its DOM."""

import asyncio
from typing import Any, NamedTuple

from playwright.async_api import BrowserContext, CDPSession, Page

from crawlkit.protocols.browser.page_requests import PageRequests
from topology import clock

# Not the load event, which never comes once the page has tried to leave.
_LOADED = """new Promise(done => {
  const check = () => document.readyState == "complete" && done();
  document.addEventListener("readystatechange", check);
  check();
})"""
# Measured in the browser, so that a huge DOM never reaches this process.
_SERIALISE = """(limit => {
  for (const meta of document.querySelectorAll("meta[charset]"))
    meta.setAttribute("charset", "utf-8");
  for (const meta of document.querySelectorAll("meta[http-equiv=content-type i]"))
    meta.setAttribute("content", document.contentType + "; charset=utf-8");
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  const html = doctype + document.documentElement.outerHTML;
  return {protocol: location.protocol, html: html.length > limit ? null : html};
})"""


class RenderError(Exception):
    pass


class RenderLimits(NamedTuple):
    quiet_s: float
    settle_by: float
    dom_bytes: int


class Dom(NamedTuple):
    content: bytes
    settled: bool


async def read_dom(
    context: BrowserContext, url: str, requests: PageRequests, limits: RenderLimits
) -> Dom:
    """Never returns if the page spins: the caller has the deadline."""
    await context.route("**/*", requests.take)
    tab = await context.new_page()
    reading = asyncio.create_task(_read(tab, url, requests, limits))
    reasons = []

    def give_up(reason: str) -> None:
        reasons.append(reason)
        reading.cancel()

    # A call to a crashed page is never answered.
    tab.on("crash", lambda _: give_up("the page crashed, or outgrew render.memory.mb"))
    tab.on("close", lambda _: give_up("the page or the browser was closed"))
    requests.on_flood = lambda: give_up("the page floods the browser with requests")
    try:
        await asyncio.wait([reading])
    finally:
        reading.cancel()
    if reading.cancelled():
        raise RenderError(reasons[0])
    return reading.result()


async def _read(tab: Page, url: str, requests: PageRequests, limits: RenderLimits) -> Dom:
    session = await tab.context.new_cdp_session(tab)
    await tab.goto(url, wait_until="commit", timeout=0)
    try:
        async with asyncio.timeout(limits.settle_by - clock.now()):
            await _evaluate(session, _LOADED)
            await requests.quiet_for(limits.quiet_s)
        settled = not requests.cut_short
    except TimeoutError:
        settled = False
    found = await _evaluate(session, f"{_SERIALISE}({limits.dom_bytes})")
    if not found or found["protocol"] not in ("http:", "https:"):
        raise RenderError("the page removed its document")
    content = (found["html"] or "").encode(errors="replace")
    if not content or len(content) > limits.dom_bytes:
        raise RenderError("the rendered page exceeds http.content.limit")
    return Dom(content, settled)


async def _evaluate(session: CDPSession, expression: str) -> Any:
    """In a world of its own, where the page's scripts cannot have redefined anything."""
    frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
    world = await session.send("Page.createIsolatedWorld", {"frameId": frame})
    call = {"expression": expression, "contextId": world["executionContextId"]}
    answer = await session.send(
        "Runtime.evaluate", call | {"awaitPromise": True, "returnByValue": True}
    )
    return answer["result"].get("value")
