"""Links that no reader can see, which sites lay out to catch crawlers. Only inline style counts."""

import re
from typing import NamedTuple

from turbohtml import Document, Element

from crawlkit.parsing.tree import parent_of

_NOTHING = re.compile(r"0*\.?0+[a-z%]*")
_OFF_SCREEN = re.compile(r"-\d{4,}.*|-999.*")
_RGB = re.compile(r"rgba?\((\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})(?:[,/ ]+1)?\)")
_COLOUR_NAMES = {
    "black": "#000", "white": "#fff", "red": "#f00", "lime": "#0f0", "blue": "#00f",
    "yellow": "#ff0", "aqua": "#0ff", "fuchsia": "#f0f", "silver": "#c0c0c0", "gray": "#808080",
    "grey": "#808080", "maroon": "#800000", "green": "#008000", "navy": "#000080",
    "olive": "#808000", "purple": "#800080", "teal": "#008080",
}  # fmt: skip
_STYLED = "[style], [hidden], [bgcolor]"


class _Look(NamedTuple):
    """What an element passes on to those in it."""

    gone: bool = False
    invisible: bool = False
    background: str = ""
    """Empty unless the page states it: a style sheet may have set any."""


def hidden_and_visible(tree: Document) -> tuple[set[str], set[str]]:
    """The hrefs of each kind."""
    looks: dict[Element | None, _Look] = {None: _Look()}
    for element in tree.select(_STYLED):  # Outer ones come first.
        parent = parent_of(element)
        looks[element] = _look(looks.get(parent and parent.closest(_STYLED), _Look()), element)
    hidden: set[str] = set()
    visible: set[str] = set()
    for link in tree.iter_elements(("a", "area")):
        if href := link.attr("href"):
            look = looks.get(link.closest(_STYLED), _Look())
            (hidden if look.gone or look.invisible or _blends_in(link, look) else visible).add(href)
    return hidden, visible


def _declarations(element: Element) -> dict[str, str]:
    if not (style := element.attr("style")):
        return {}
    pairs = (text.partition(":") for text in style.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def _look(outer: _Look, element: Element) -> _Look:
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
    return _Look(
        outer.gone or gone,
        visibility in ("hidden", "collapse") if visibility else outer.invisible,
        "" if "background-image" in style else background,
    )


def _blends_in(link: Element, look: _Look) -> bool:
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
