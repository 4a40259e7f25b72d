"""Reads a page's DOM as one HTML document, with its open shadow roots and frames in place."""

import contextlib
import json
import secrets
from typing import Any, NamedTuple

from playwright.async_api import CDPSession, Error, Page

from crawlkit.parsing.hidden_links import HIDDEN_MARK, JUDGED_MARK

MAX_FRAMES = 100

ALL_ELEMENTS = """function* allElements(root) {
  for (const element of root.querySelectorAll("*")) {
    yield element;
    if (element.shadowRoot) yield* allElements(element.shadowRoot);
  }
}
const parentOf = node => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;"""

# The rules of `parsing.hidden_links`, for computed style.
_IS_HIDDEN = """const gone = new Map();
function isGone(element) {
  if (!element) return false;
  if (!gone.has(element)) {
    const style = getComputedStyle(element);
    const clips = ["hidden", "clip"].includes(style.overflow);
    // What is about to fade in will be seen.
    const fades = style.animationName != "none" || parseFloat(style.transitionDuration) > 0;
    gone.set(element, style.display == "none" || (style.opacity == "0" && !fades)
      || (clips && element != document.body && element != document.documentElement
        && (style.width == "0px" || style.height == "0px"))
      || (style.position != "static" && [style.left, style.top].some(at => parseFloat(at) <= -999))
      || isGone(parentOf(element)));
  }
  return gone.get(element);
}
const isClear = colour => /^rgba.*, 0\\)$/.test(colour);
function isUnreadable(element) {
  const {color, fontSize} = getComputedStyle(element);
  if (fontSize == "0px") return true;
  for (let outer = element; outer; outer = parentOf(outer)) {
    const style = getComputedStyle(outer);
    if (style.backgroundImage != "none") return false;
    if (!isClear(style.backgroundColor)) return isClear(color) || style.backgroundColor == color;
    // It may lie over a picture that is not among its ancestors.
    if (["absolute", "fixed"].includes(style.position)) break;
  }
  return isClear(color);
}
function isHidden(link) {
  if (link.localName == "area") return isGone(parentOf(link));
  if (isGone(link) || getComputedStyle(link).visibility != "visible") return true;
  if (link.querySelector("img, svg")) return false;
  const holders = [link, ...link.querySelectorAll("*")].filter(element =>
    [...element.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim()));
  return holders.length > 0 && holders.every(isUnreadable);
}"""

# Only the ancestors of what needs rewriting are walked, and the browser serialises the rest.
# The size is measured there too, so that a huge DOM never reaches this process.
_SERIALISE = """({limit, gap, isFrame, asked, redirect, hiddenMark, judgedMark}) => {
  const root = isFrame ? document.body : document.documentElement;
  if (!root || !(isFrame || ["http:", "https:"].includes(location.protocol))) return null;
  const inert = document.cloneNode(false), walked = new Set([root]), frames = [];
  const create = name => inert.createElementNS("http://www.w3.org/1999/xhtml", name);
  const hasOwnBase = isFrame && location.protocol != "about:";
  const isFrameElement = element => element.matches("iframe, frame");
  const isForeign = element => element.matches("style, script, link, base, meta")
    && (isFrame || element.getRootNode() != document);

  const elements = [...allElements(root)];
  const links = elements.filter(element => element.matches("a[href], area[href]"));
  const verdicts = links.map(isHidden);
  links.forEach((link, index) => link.toggleAttribute(hiddenMark, verdicts[index]));
  for (const element of elements)
    if (element.shadowRoot || element.localName == "slot" || isFrameElement(element)
        || isForeign(element) || (hasOwnBase && element.matches("[href], [src]")))
      for (let outer = element; outer && !walked.has(outer); outer = parentOf(outer))
        walked.add(outer);

  function inner(element) {
    const assigned = element.assignedNodes?.() ?? [];
    const children = assigned.length ? assigned : (element.shadowRoot ?? element).childNodes;
    return Array.from(children, outer).join("");
  }
  function outer(node) {
    if (node.nodeType != Node.ELEMENT_NODE) return new XMLSerializer().serializeToString(node);
    if (!walked.has(node)) return node.outerHTML;
    if (isForeign(node) && node.type != "application/ld+json") return "";
    if (node.matches("script, template")) return node.outerHTML;
    let copy = inert.importNode(node, false);
    // A parser takes no text from a frameset.
    if (node.localName == "frameset") copy = create(node.parentNode == root ? "body" : "div");
    if (node.localName == "frame")
      (copy = create("iframe")).setAttribute("src", node.getAttribute("src") ?? "");
    for (const name of hasOwnBase ? ["href", "src"] : [])
      if (copy.hasAttribute(name))
        copy.setAttribute(name, URL.parse(copy.getAttribute(name), node.baseURI) ?? "");
    if (isFrameElement(node))
      return copy.outerHTML + (isGone(node) ? "" : (frames.push(node), gap));
    copy.append(gap);
    const [start, end] = copy.outerHTML.split(gap);
    return end === undefined ? start : start + inner(node) + end;
  }

  if (!isFrame) {
    root.setAttribute(judgedMark, "");
    for (const meta of document.querySelectorAll("meta[charset]"))
      meta.setAttribute("charset", "utf-8");
    for (const meta of document.querySelectorAll("meta[http-equiv=content-type i]"))
      meta.setAttribute("content", document.contentType + "; charset=utf-8");
    const prepend = (name, values) =>
      (document.head ?? root).prepend(Object.assign(create(name), values));
    // After history.pushState, relative links start from the new address.
    if (location.pathname != new URL(asked).pathname && !document.querySelector("base[href]"))
      prepend("base", {href: location.origin + location.pathname});
    if (redirect) prepend("meta", {httpEquiv: "refresh", content: `0; url=${redirect}`});
  }
  const html = isFrame ? inner(root)
    : (document.doctype ? outer(document.doctype) : "") + outer(root);
  globalThis.framesInOrder = frames;
  return html.length > limit ? false : html;
}"""


class RenderError(Exception):
    pass


class World(NamedTuple):
    """A place to run our scripts in a frame, where the page's cannot have redefined anything."""

    session: CDPSession
    context_id: int

    async def evaluate(self, expression: str, *, by_value: bool = True) -> Any:
        call = {"expression": expression, "contextId": self.context_id, "awaitPromise": True}
        answer = await self.session.send("Runtime.evaluate", call | {"returnByValue": by_value})
        if "exceptionDetails" in answer:
            raise RenderError(answer["result"].get("description", "a script failed"))
        return answer["result"].get("value" if by_value else "objectId")

    async def call(self, definitions: str, function: str, argument: object) -> Any:
        return await self.evaluate(
            f"(() => {{ {definitions}\nreturn ({function})({json.dumps(argument)}); }})()"
        )


async def top_frame_id(session: CDPSession) -> str:
    return str((await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"])


async def world_in(session: CDPSession, frame_id: str) -> World:
    created = await session.send("Page.createIsolatedWorld", {"frameId": frame_id})
    return World(session, created["executionContextId"])


class DomReader:
    """Reads one tab, once."""

    def __init__(self, tab: Page, url: str, limit_bytes: int) -> None:
        self.has_unread_frames = False
        self._tab, self._url, self._room = tab, url, limit_bytes
        self._frames_left = MAX_FRAMES
        self._gap = secrets.token_hex(8)
        self._own_sessions: dict[str, CDPSession] = {}

    async def read(self, world: World, redirect: str) -> bytes:
        """A `redirect` is written as a meta refresh, which any reader of the DOM understands."""
        for frame in self._tab.frames[1 : MAX_FRAMES + 1]:
            with contextlib.suppress(Error):  # Only a frame in another process has a session.
                session = await self._tab.context.new_cdp_session(frame)
                self._own_sessions[await top_frame_id(session)] = session
        if (html := await self._html(world, is_frame=False, redirect=redirect)) is None:
            raise RenderError("the page removed its document")
        return html.encode(errors="replace")

    async def _html(self, world: World, *, is_frame: bool, redirect: str = "") -> str | None:
        options = {"limit": self._room, "gap": self._gap, "isFrame": is_frame, "asked": self._url}
        options |= {"redirect": redirect, "hiddenMark": HIDDEN_MARK, "judgedMark": JUDGED_MARK}
        html = await world.call(ALL_ELEMENTS + _IS_HIDDEN, _SERIALISE, options)
        if html is None:
            return None
        self._room -= len((html or "").encode(errors="replace"))
        if html is False or self._room < 0:
            raise RenderError("the rendered page exceeds http.content.limit")
        first, *after_frames = html.split(self._gap)
        parts = [first]
        for index, following in enumerate(after_frames):
            content = await self._frame_html(world, index)
            parts += [f"<div>{content}</div>" if content else "", following]
        return "".join(parts)

    async def _frame_html(self, parent: World, index: int) -> str | None:
        self._frames_left -= 1
        if self._frames_left < 0:
            self.has_unread_frames = True
            return None
        try:
            element = await parent.evaluate(f"framesInOrder[{index}]", by_value=False)
            described = await parent.session.send("DOM.describeNode", {"objectId": element})
            if not (frame_id := described["node"].get("frameId")):
                return None
            world = await world_in(self._own_sessions.get(frame_id, parent.session), frame_id)
            if await world.evaluate("location.protocol") == "chrome-error:":
                return None
            return await self._html(world, is_frame=True)
        except Error:  # The frame was removed meanwhile.
            return None
