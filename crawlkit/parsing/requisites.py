"""Finds what a browser loads for a page: its images, style sheets, scripts, frames and media."""

import re
from collections.abc import Callable, Iterable, Iterator

import turbohtml

from crawlkit.parsing.css import css_urls, decoded_css
from crawlkit.parsing.links import Resolve, resolve_all
from crawlkit.parsing.truncation import with_cuts
from crawlkit.records import Document, Page
from topology.lru import LruCache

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
_WITH_IMAGES = "[style*='url(' i], [style*='image-set(' i], [background]"
# It starts at the hyphen, which is rare and so quick to look for.
_LAZY_NAME = re.compile("-(?<=data-)(?:" + "|".join(name[5:] for name in LAZY) + r")(?![\w-])")
_found_in_tag = LruCache[str, list[tuple[str, str]]](2000)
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
        """`html` is the tree's source. It tells which lazy attributes are worth a selector."""
        lazy = set(_LAZY_NAME.findall(html))
        selector = _WITH_IMAGES + "".join(f", [data{name}]" for name in sorted(lazy))
        for element in [*tree.iter_elements(_USUAL_TAGS), *tree.select(selector)]:
            # A site's pages mostly have the same tags. One without children is quick to write out.
            markup = "" if len(element) else element.html
            if (found := _found_in_tag.get(markup)) is None:
                found = list(_references(element))
                if 0 < len(markup) < 500:
                    _found_in_tag.put(markup, found)
            for reference, kind in found:
                self._kinds.setdefault(reference, kind)

    def read_style_sheet(self, page: Page) -> None:
        css = decoded_css(page.url, page.content, page.header("content-type"))
        for reference, kind in _css_references(css):
            self._kinds.setdefault(reference, kind)

    def added_to(self, document: Document, base: str, resolve: Resolve) -> Document:
        targets = resolve_all(document.url, base, self._kinds, resolve)
        return with_cuts(document.replace(requisites=targets.links), targets.cuts)


def _references(element: turbohtml.Element) -> Iterator[tuple[str, str]]:
    if (tag := element.tag.lower()) == "style":
        yield from _css_references(element.text)
    lazy = [name for name in element.attrs if name in LAZY]
    for name, value, kind in loading_attributes(tag, element.attr, lazy):
        if holds_css(name, value):
            yield from _css_references(value)
        else:
            written = (value[start:end] for start, end in url_spans(name, value))
            yield from ((reference, kind) for reference in written if names_a_file(reference))


def _css_references(css: str) -> Iterator[tuple[str, str]]:
    return ((url.reference, url.kind) for url in css_urls(css) if names_a_file(url.reference))


def _kind_of_link(attribute: Callable[[str], str | None]) -> str:
    for rel in (attribute("rel") or "").lower().split():
        if rel == "preload":
            return _PRELOADS.get((attribute("as") or "").lower(), "other")
        if rel == "search" and "opensearch" in (attribute("type") or ""):
            return "other"
        if rel in _RELS:
            return _RELS[rel]
    return ""
