"""Links that no reader can see, which sites lay out to catch crawlers. Only inline style counts."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborNode

_NOTHING = re.compile(r"0*\.?0+[a-z%]*")
_OFF_SCREEN = re.compile(r"-\d{4,}.*|-999.*")
_RGB = re.compile(r"rgba?\((\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})(?:[,/ ]+1)?\)")
_COLOUR_NAMES = dict(
    pair.split(":")
    for pair in [
        "black:#000",
        "white:#fff",
        "red:#f00",
        "lime:#0f0",
        "blue:#00f",
        "yellow:#ff0",
        "aqua:#0ff",
        "fuchsia:#f0f",
        "silver:#c0c0c0",
        "gray:#808080",
        "grey:#808080",
        "maroon:#800000",
        "green:#008000",
        "navy:#000080",
        "olive:#808000",
        "purple:#800080",
        "teal:#008080",
    ]
)


class _Look(NamedTuple):
    """What an element passes on to those in it."""

    gone: bool = False
    invisible: bool = False
    background: str = ""
    """Empty unless the page states it: a style sheet may have set any."""


def hidden_and_visible(root: LexborNode) -> tuple[set[str], set[str]]:
    """The hrefs of each kind."""
    hidden: set[str] = set()
    visible: set[str] = set()
    stack = [(root, _Look())]
    while stack:
        node, look = stack.pop()
        attributes = node.attributes
        style = _declarations(attributes.get("style") or "")
        if attributes:
            look = _look(look, attributes, style)
        if node.tag in ("a", "area") and (href := attributes.get("href")):
            unseen = look.gone or look.invisible or _blends_in(node, style, look)
            (hidden if unseen else visible).add(href)
        stack += ((child, look) for child in node.iter() if child.is_element_node)
    return hidden, visible


def _declarations(style: str) -> dict[str, str]:
    pairs = (it.partition(":") for it in style.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def _look(outer: _Look, attributes: dict[str, str | None], style: dict[str, str]) -> _Look:
    def is_nothing(name: str) -> bool:
        return _NOTHING.fullmatch(style.get(name, "")) is not None

    gone = (
        "hidden" in attributes
        or style.get("display") == "none"
        or is_nothing("opacity")
        or (style.get("overflow") == "hidden" and (is_nothing("width") or is_nothing("height")))
        or any(_OFF_SCREEN.match(style.get(side, "")) for side in ("left", "top"))
    )
    visibility = style.get("visibility")
    stated = style.get("background-color") or style.get("background") or attributes.get("bgcolor")
    background = outer.background if stated in (None, "transparent", "none") else _colour(stated)
    return _Look(
        outer.gone or gone,
        visibility in ("hidden", "collapse") if visibility else outer.invisible,
        "" if "background-image" in style else background,
    )


def _blends_in(link: LexborNode, style: dict[str, str], look: _Look) -> bool:
    """A link does not inherit its colour, so only its own counts, or that of all that is in it."""
    children = link.iter(include_text=True)
    inner = next(children, None)
    if inner is not None and inner.tag in ("font", "span") and next(children, None) is None:
        attributes = inner.attributes
        style = style | _declarations(
            f"color:{attributes['color']}" if "color" in attributes else ""
        )
        style |= _declarations(attributes.get("style") or "")
    colour = _colour(style.get("color"))
    unreadable = colour in ("transparent", look.background or None) or _NOTHING.fullmatch(
        style.get("font-size", "")
    )
    return bool(unreadable) and link.css_first("img, svg") is None


def _colour(value: str | None) -> str:
    value = (value or "").strip().lower()
    value = _COLOUR_NAMES.get(value, value)
    if rgb := _RGB.fullmatch(value):
        return "#" + "".join(f"{int(part):02x}" for part in rgb.groups())
    if len(value) == 4 and value.startswith("#"):
        return "#" + "".join(2 * digit for digit in value[1:])
    return value
