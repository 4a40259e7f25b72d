"""Links that no reader can see, which sites lay out to catch crawlers.

Only inline style counts, unless a browser has rendered the page and marked them by computed style.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from turbohtml import Document, Element

from crawlkit.parsing.tree import parent_of

JUDGED_MARK, HIDDEN_MARK = "data-fluxcrawl-rendered", "data-fluxcrawl-hidden"
"""Attributes of a rendered page's root, and of each of its hidden links."""

_NOTHING = re.compile(r"0*\.?0+[a-z%]*")
_OFF_SCREEN = re.compile(r"-\d{4,}.*|-999.*")
_RGB = re.compile(r"rgba?\((\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})(?:[,/ ]+1)?\)")
_COLOUR_NAMES = {
    "black": "#000", "white": "#fff", "red": "#f00", "lime": "#0f0", "blue": "#00f",
    "yellow": "#ff0", "aqua": "#0ff", "fuchsia": "#f0f", "silver": "#c0c0c0", "gray": "#808080",
    "grey": "#808080", "maroon": "#800000", "green": "#008000", "navy": "#000080",
    "olive": "#808000", "purple": "#800080", "teal": "#008080",
}  # fmt: skip
_LINKS = ("a", "area")
_MAY_HIDE = "[style], [hidden], font"
_HIDING = re.compile(r"display\s*:\s*none|visibility|opacity|overflow|(?:left|top)\s*:\s*-", re.I)
_STYLED = "[style], [hidden], [bgcolor]"


class _InheritedStyle(NamedTuple):
    """What an element passes on to those in it."""

    gone: bool = False
    invisible: bool = False
    background: str = ""
    """Empty unless the page states it: a style sheet may have set any."""


def hidden_and_visible(tree: Document) -> tuple[set[str], set[str]]:
    """The hrefs of each kind. If none is hidden, as on most pages, neither set is filled."""
    root = tree.find("html")
    is_judged = root is not None and root.attr(JUDGED_MARK) is not None
    hidden = set(tree.select(f"[{HIDDEN_MARK}]")) if is_judged else _hidden_by_inline_style(tree)
    if not hidden:
        return set(), set()
    visible = [link for link in tree.iter_elements(_LINKS) if link not in hidden]
    return _hrefs(hidden), _hrefs(visible)


def _hidden_by_inline_style(tree: Document) -> set[Element]:
    looks = _InheritedStyles()
    suspects: set[Element] = set()
    for element in tree.select(_MAY_HIDE):
        if element.tag in ("font", "span") and (link := parent_of(element)) and link.tag == "a":
            suspects.add(link)
        if element.tag in _LINKS or _may_hide_its_content(element):
            suspects.update(element.iter_elements(_LINKS, include_self=True))
    return {link for link in suspects if _is_hidden(link, looks.of(link))}


class _InheritedStyles:
    """Works out the inherited style of elements, and caches it."""

    def __init__(self) -> None:
        self._known: dict[Element, _InheritedStyle] = {}

    def of(self, element: Element | None) -> _InheritedStyle:
        if element is None or (styled := element.closest(_STYLED)) is None:
            return _InheritedStyle()
        if styled not in self._known:
            self._known[styled] = _look(self.of(parent_of(styled)), styled)
        return self._known[styled]


def _may_hide_its_content(element: Element) -> bool:
    return element.attr("hidden") is not None or bool(_HIDING.search(element.attr("style") or ""))


def _is_hidden(link: Element, look: _InheritedStyle) -> bool:
    return look.gone or look.invisible or _blends_in(link, look)


def _hrefs(links: Iterable[Element]) -> set[str]:
    return {href for link in links if (href := link.attr("href"))}


def _declarations(element: Element) -> dict[str, str]:
    if not (style := element.attr("style")):
        return {}
    pairs = (text.partition(":") for text in style.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def _look(outer: _InheritedStyle, element: Element) -> _InheritedStyle:
    style = _declarations(element)

    def is_nothing(name: str) -> bool:
        return _NOTHING.fullmatch(style.get(name, "")) is not None

    gone = (
        element.attr("hidden") is not None
        or style.get("display") == "none"
        or is_nothing("opacity")
        or (style.get("overflow") == "hidden" and (is_nothing("width") or is_nothing("height")))
        or any(_OFF_SCREEN.match(style.get(side, "")) for side in ("left", "top"))
    )
    visibility = style.get("visibility")
    stated = style.get("background-color") or style.get("background") or element.attr("bgcolor")
    background = outer.background if stated in (None, "transparent", "none") else _colour(stated)
    return _InheritedStyle(
        outer.gone or gone,
        visibility in ("hidden", "collapse") if visibility else outer.invisible,
        "" if "background-image" in style else background,
    )


def _blends_in(link: Element, look: _InheritedStyle) -> bool:
    """A link does not inherit its colour, so only its own counts, or that of all that is in it."""
    style = _declarations(link)
    if len(link) == 1 and isinstance(inner := link[0], Element) and inner.tag in ("font", "span"):
        style |= {"color": colour} if (colour := inner.attr("color")) else {}
        style |= _declarations(inner)
    if not style:
        return False
    colour = _colour(style.get("color"))
    unreadable = colour in ("transparent", look.background or None) or _NOTHING.fullmatch(
        style.get("font-size", "")
    )
    return bool(unreadable) and link.select_one("img, svg") is None


def _colour(value: str | None) -> str:
    value = (value or "").strip().lower()
    value = _COLOUR_NAMES.get(value, value)
    if rgb := _RGB.fullmatch(value):
        return "#" + "".join(f"{int(part):02x}" for part in rgb.groups())
    if len(value) == 4 and value.startswith("#"):
        return "#" + "".join(2 * digit for digit in value[1:])
    return value
