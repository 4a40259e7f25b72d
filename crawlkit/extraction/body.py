"""A page's body as a tree or as JSON, each built only if a selector asks for it."""

import contextlib
import json
import re
import warnings
from functools import cached_property
from typing import Any, Literal

from lxml import etree
from parsel import Selector

from crawlkit import urls
from crawlkit.records import Page

Element = etree._Element
Kind = Literal["html", "xml", "json", "other"]

_UNSEEN = frozenset({"script", "style", "template"})
_SET_APART = frozenset(
    re.findall(
        r"\w+",
        """address article aside blockquote br caption dd details div dl dt fieldset figcaption
        figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary
        table td th title tr ul""",
    )
)
# To a browser, what these hold is text or a pattern, and no part of the page.
_IN_PAGE = "[not(ancestor::template | ancestor::iframe | ancestor::noembed | ancestor::noframes)]"
_LD_SCRIPTS = etree.XPath(
    f"//script[starts-with(normalize-space(@type), 'application/ld+json')]{_IN_PAGE}"
)
_BASES = etree.XPath(f"//base[@href][not(ancestor::noscript)]{_IN_PAGE}/@href")
_LIMIT_MET = re.compile("excessive depth|resource limit|too (long|big)", re.IGNORECASE)
_HTML_START = re.compile(r"<(!doctype\s+html|html)\b", re.IGNORECASE)


class Body:
    def __init__(self, page: Page, source: str) -> None:
        self.page, self.source = page, source.removeprefix("\ufeff")
        self.kind = _kind(page.header("content-type"), self.source)
        self.is_cut = False
        """Whether a tree was needed, and ends before the body does."""

    @cached_property
    def root(self) -> Element | None:
        """None unless the body is HTML or XML. Names have no namespace prefix."""
        if self.kind not in ("html", "xml"):
            return None
        try:
            # Deep HTML needs `huge_tree`, but in XML it would lift libxml2's guards too.
            with warnings.catch_warnings(action="ignore"):
                tree = Selector(self.source, type=self.kind, huge_tree=self.kind == "html")
            if self.kind == "xml":
                tree.remove_namespaces()
        except (etree.LxmlError, ValueError):
            return None
        return self._checked(tree.root)

    @cached_property
    def browser_root(self) -> Element | None:
        """HTML with the elements that a browser adds, such as `tbody`, and jsoup too."""
        if self.kind != "html":
            return None
        from selectolax.lexbor import LexborHTMLParser

        return self._checked(Selector(LexborHTMLParser(self.source).html or "", type="html").root)

    def _checked(self, root: Any) -> Element:
        """libxml2 stops where elements nest too deeply, and only logs that."""
        errors = root.getroottree().parser.error_log
        self.is_cut |= any(_LIMIT_MET.search(error.message) for error in errors)
        checked: Element = root
        return checked

    @cached_property
    def data(self) -> list[Any]:
        """The value of a JSON body, or the things that the JSON-LD of an HTML page describes."""
        if self.kind == "json":
            return parsed_json(self.source)
        blocks = [block for script in ld_scripts(self.root) for block in parsed_json(script)]
        things = [it for block in blocks for it in as_list(block) if isinstance(it, dict)]
        return [it for thing in things for it in as_list(thing.get("@graph", thing))]

    def absolute(self, reference: str) -> str:
        with contextlib.suppress(ValueError, TypeError):
            return str((self._base + reference).href)
        return reference

    @cached_property
    def _base(self) -> Any:
        here: Any = urls.parse(self.page.url)
        bases: Any = [] if self.root is None else _BASES(self.root)
        with contextlib.suppress(ValueError, TypeError):
            return here + str(bases[0]) if bases else here
        return here


def _kind(content_type: str, source: str) -> Kind:
    start = source.lstrip()[:1024]
    media_type = content_type.partition(";")[0].strip().lower()
    if not start:
        return "other"
    if media_type.endswith(("xml", "json")) and "html" not in media_type:
        return "xml" if media_type.endswith("xml") else "json"
    # Many APIs call their JSON text/html or text/plain.
    if start.startswith(("{", "[")) and source.rstrip().endswith(("}", "]")):
        return "json"
    if start.startswith("<?xml") and not _HTML_START.search(start):
        return "xml"
    return "html" if "html" in media_type or start.startswith("<") else "other"


def ld_scripts(root: Element | None) -> list[str]:
    scripts: Any = [] if root is None else _LD_SCRIPTS(root)
    return [script.text or "" for script in scripts]


def parsed_json(text: str) -> list[Any]:
    """A list of the one value, or an empty one if `text` is not JSON."""
    try:
        return [json.loads(text, strict=False)]
    except (ValueError, RecursionError):
        return []


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def visible_text(element: Element) -> str:
    """What a reader sees of an element, on one line."""
    if not len(element):
        return " ".join((element.text or "").split())
    parts: list[str] = []
    walk: Any = etree.iterwalk(element, events=("start", "end", "comment", "pi"))
    for event, node in walk:
        if node.tag in _SET_APART:
            parts.append(" ")
        if event != "start":
            parts.append("" if node is element else node.tail or "")
        elif node.tag in _UNSEEN and node is not element:
            walk.skip_subtree()
        else:
            parts.append(node.text or "")
    return " ".join("".join(parts).split())


def markup(element: Element, kind: Kind = "html") -> str:
    method = "xml" if kind == "xml" else "html"
    return etree.tostring(element, method=method, encoding="unicode", with_tail=False)
