"""Scrolls, clicks and waits in a loaded page, as `render.actions` asks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from crawlkit.protocols.browser.dom import ALL_ELEMENTS, RenderError, World
from crawlkit.protocols.browser.settings import Action
from topology import clock

POLL_S = 0.1
# A page may answer on a timer, and so later than its first quiet moment.
IDLE_SCROLLS, IDLE_CLICKS = 2, 3

# Without digits, so that a clock does not pass for new content.
_SIZE = """() => {
  const elements = [...allElements(document)];
  return [elements.length, document.documentElement.scrollHeight,
    document.documentElement.textContent.replace(/\\d/g, "").length];
}"""
_IS_PRESENT = "selector => [...allElements(document)].some(element => element.matches(selector))"
# A screen at a time, since what loads on coming into view would miss a jump to the end.
_SCROLL = """async () => {
  const panes = [...allElements(document)].filter(element =>
    element.scrollHeight > element.clientHeight && element.clientHeight > 0
    && ["auto", "scroll"].includes(getComputedStyle(element).overflowY));
  const scrollers = [document.scrollingElement ?? document.documentElement, ...panes];
  const ends = scrollers.map(scroller => scroller.scrollHeight);
  for (let step = 1, moved = true; moved && step <= 50; step++) {
    moved = false;
    scrollers.forEach((scroller, index) => {
      const from = scroller.scrollTop;
      const top = step < 50 ? Math.min(from + scroller.clientHeight, ends[index]) : ends[index];
      scroller.scrollTo({top, behavior: "instant"});
      moved ||= scroller.scrollTop != from;
    });
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  }
  document.dispatchEvent(new Event("scroll", {bubbles: true}));
}"""
_CLICK = """({selector, onlyLook}) => {
  const target = [...allElements(document)].find(element => element.matches(selector)
    && !element.matches(":disabled, [aria-disabled=true]")
    && element.checkVisibility({visibilityProperty: true}));
  if (!target) return "gone";
  if (onlyLook) return "there";
  let outcome = "clicked";
  // Stopped on its way down, before a handler of the page can send the form by script.
  const stop = event => {
    event.preventDefault();
    event.stopImmediatePropagation();
    outcome = "form";
  };
  const guarded = [window, target.getRootNode()];
  for (const root of guarded) root.addEventListener("submit", stop, true);
  target.scrollIntoView({block: "center", behavior: "instant"});
  target.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, composed: true}));
  for (const root of guarded) root.removeEventListener("submit", stop, true);
  return outcome;
}"""


class Actor:
    """Acts in one page. `settle` waits until the requests that a step caused are answered."""

    def __init__(self, world: World, settle: Callable[[], Awaitable[None]]) -> None:
        self._world, self._settle = world, settle

    async def perform(self, action: Action) -> str | None:
        """Returns why the action did not reach its end, if it did not."""
        try:
            if action.wait:
                return await self._wait(action.wait, action.secs)
            if action.click:
                return await self._click(action.click, action.times)
            return await self._scroll(action.times)
        except RenderError as error:  # Such as a selector that only our own parser knows.
            return str(error).partition("\n")[0][:200]

    async def _wait(self, selector: str, limit_s: float) -> str | None:
        deadline = clock.now() + limit_s
        while not await self._call(_IS_PRESENT, selector):
            if clock.now() >= deadline:
                return f"did not appear in {limit_s:g} s"
            await asyncio.sleep(POLL_S)
        await self._settle()
        return None

    async def _click(self, selector: str, times: int) -> str | None:
        clicks = idle = 0
        while True:
            before, is_over = await self._call(_SIZE), clicks == times or idle == IDLE_CLICKS
            outcome = await self._call(_CLICK, {"selector": selector, "onlyLook": is_over})
            if outcome == "gone":
                return None
            if outcome == "form":
                return "would submit a form"
            if is_over:
                return f"still there after {clicks} clicks"
            await self._settle()
            clicks, idle = clicks + 1, idle + 1 if await self._call(_SIZE) == before else 0

    async def _scroll(self, times: int) -> str | None:
        loads = idle = 0
        while idle < IDLE_SCROLLS:
            if loads == times:
                return f"still loading after {times} scrolls"
            before = await self._call(_SIZE)
            await self._call(_SCROLL)
            await self._settle()
            has_grown = await self._call(_SIZE) != before
            loads, idle = loads + has_grown, 0 if has_grown else idle + 1
        return None

    async def _call(self, function: str, argument: object = None) -> Any:
        return await self._world.call(ALL_ELEMENTS, function, argument)
