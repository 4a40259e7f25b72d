"""Finds what a browser loads for a page: its images, style sheets, scripts, frames and media."""

import re
from collections.abc import Callable, Iterable, Iterator

import turbohtml

from crawlkit.parsing.css import css_urls, decoded_css
from crawlkit.parsing.links import Resolve, resolve_all
from crawlkit.parsing.truncation import with_cuts
from crawlkit.records import Document, Page

_BACKGROUND = {"background": "image"}
_KINDS = {
    "img": {"src": "image", "srcset": "image", "lowsrc": "image"},
    "script": {"src": "script", "href": "script", "xlink:href": "script"},
    "source": {"src": "media", "srcset": "image"},
    "video": {"src": "media", "poster": "image"},
    "object": {"data": "frame"},
    **{tag: {"src": "media"} for tag in ("audio", "track", "bgsound")},
    **{tag: {"src": "frame"} for tag in ("iframe", "frame", "embed")},
    **{tag: {"href": "image", "xlink:href": "image"} for tag in ("image", "use", "feimage")},
    **dict.fromkeys(("body", "table", "td", "th"), _BACKGROUND),
}
_RELS = {
    "stylesheet": "style",
    "modulepreload": "script",
    "manifest": "other",
    **dict.fromkeys(
        ("icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon"), "icon"
    ),
}
_PRELOADS = {
    **{kind: kind for kind in ("style", "script", "font", "image")},
    **dict.fromkeys(("audio", "video", "track"), "media"),
}
# Where the common lazy loaders keep an address until the element comes into view.
LAZY = (
    *("data-src", "data-srcset", "data-lazy", "data-lazy-src", "data-lazy-srcset"),
    *("data-original", "data-original-src", "data-poster", "data-bg", "data-bgset"),
    *("data-background", "data-background-image"),
)
# Tables have too many cells to look at each.
_USUAL_TAGS = [
    *(tag for tag, kinds in _KINDS.items() if kinds is not _BACKGROUND),
    *("body", "link", "input", "style", "feImage"),
]
_CANDIDATE = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+(?=\s|$)|(?:[^,(]++|\([^)]*+\)?)*+)")
_NO_FILE = re.compile(r"\s*(?:$|#|data:|blob:|about:|javascript:)|.*(?:\{\{|\$\{|<%)", re.I)
_LOOKS_LIKE_URL = re.compile(r"/|\.[a-z]", re.IGNORECASE)


def loading_attributes(
    tag: str, attribute: Callable[[str], str | None], lazy: Iterable[str] = LAZY
) -> Iterator[tuple[str, str, str]]:
    """The name, value and kind of requisite of each attribute by which an element loads one."""
    kinds = _KINDS.get(tag, {})
    if tag == "link":
        kind = _kind_of_link(attribute)
        kinds = {"href": kind, "imagesrcset": kind} if kind else {}
    elif tag == "input" and (attribute("type") or "").lower() == "image":
        kinds = {"src": "image"}
    for name, kind in kinds.items():
        if value := attribute(name):
            yield name, value, kind
    for name in lazy:
        # Scripts also keep colours, ids and flags under these names.
        if (value := attribute(name)) and _LOOKS_LIKE_URL.search(value):
            yield name, value, kinds.get(name.rpartition("-")[2], "image")
    if (style := attribute("style")) and "(" in style:
        yield "style", style, "image"


def holds_css(name: str, value: str) -> bool:
    """Whether an attribute's URLs are written as in a style sheet."""
    return name == "style" or value.startswith("url(")


def url_spans(name: str, value: str) -> list[tuple[int, int]]:
    """Where the URLs are in an attribute that is not CSS."""
    if name.endswith("set"):
        return [candidate.span(1) for candidate in _CANDIDATE.finditer(value.rstrip(", \t\r\n\f"))]
    return [(0, len(value))]


def names_a_file(reference: str) -> bool:
    """False for inline data, and for a placeholder in a script's template."""
    return not _NO_FILE.match(reference)


class RequisiteFinder:
    """Collects the requisites of one page or style sheet, still as it spells them."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}

    def read_tree(self, tree: turbohtml.Document, html: str) -> None:
        """`html` is the tree's source. It tells which slow selectors can be left out."""
        lazy = [name for name in LAZY if name in html] if "data-" in html else []
        selectors = [f"[{name}]" for name in lazy]
        if "url(" in html or "URL(" in html or "image-set(" in html:
            selectors.append("[style*='(']")
        if "background=" in html or "BACKGROUND=" in html:
            selectors.append("[background]")
        elements = list(tree.iter_elements(_USUAL_TAGS))
        for element in elements + (tree.select(", ".join(selectors)) if selectors else []):
            if (tag := element.tag.lower()) == "style":
                self.read_css(element.text)
            for name, value, kind in loading_attributes(tag, element.attr, lazy):
                if holds_css(name, value):
                    self.read_css(value)
                else:
                    for start, end in url_spans(name, value):
                        self._add(value[start:end], kind)

    def read_css(self, css: str) -> None:
        for url in css_urls(css):
            self._add(url.reference, url.kind)

    def read_style_sheet(self, page: Page) -> None:
        self.read_css(decoded_css(page.url, page.content, page.header("content-type")))

    def added_to(self, document: Document, base: str, resolve: Resolve) -> Document:
        targets = resolve_all(document.url, base, self._kinds, resolve)
        return with_cuts(document.replace(requisites=targets.links), targets.cuts)

    def _add(self, reference: str, kind: str) -> None:
        if names_a_file(reference):
            self._kinds.setdefault(reference, kind)


def _kind_of_link(attribute: Callable[[str], str | None]) -> str:
    for rel in (attribute("rel") or "").lower().split():
        if rel == "preload":
            return _PRELOADS.get((attribute("as") or "").lower(), "other")
        if rel == "search" and "opensearch" in (attribute("type") or ""):
            return "other"
        if rel in _RELS:
            return _RELS[rel]
    return ""
