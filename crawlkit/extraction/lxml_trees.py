"""parsel and lxml, for XML and for what turbohtml cannot run. Nothing else imports them."""

import contextlib
import re
import warnings
from collections.abc import Callable
from typing import Any, Literal

from lxml import etree
from parsel import Selector
from parsel.csstranslator import GenericTranslator, HTMLTranslator
from turbohtml import Element, Text

from crawlkit.parsing.tree import BLOCKS
from topology.settings import ConfigError

LxmlElement = etree._Element
Kind = Literal["html", "xml"]

_PART_WORDS = {"title", *BLOCKS.split(", ")}
_LIMIT_MET = re.compile("excessive depth|resource limit|too (long|big)", re.IGNORECASE)


def parse(source: str, kind: Kind) -> tuple[LxmlElement | None, bool]:
    """The root, with names that have no prefix, and whether the tree ends before the source."""
    try:
        # Deep HTML needs `huge_tree`, but in XML it would lift libxml2's guards too.
        with warnings.catch_warnings(action="ignore"):
            tree = Selector(source, type=kind, huge_tree=kind == "html")
        if kind == "xml":
            tree.remove_namespaces()
    except (etree.LxmlError, ValueError):
        return None, False
    # libxml2 stops where elements nest too deeply, and only logs that.
    errors = tree.root.getroottree().parser.error_log
    return tree.root, any(_LIMIT_MET.search(error.message) for error in errors)


def css_to_xpath(css: str, kind: Kind) -> str:
    """In XML, the letter case of names counts."""
    return (HTMLTranslator() if kind == "html" else GenericTranslator()).css_to_xpath(css)


class LxmlXPath:
    def __init__(self, expression: str, functions: dict[Any, Callable[..., Any]], fix: str) -> None:
        try:
            self._compiled = etree.XPath(expression, regexp=False, extensions=functions)
        except (etree.XPathError, ValueError):
            raise ConfigError(f"{expression!r:.200} is not XPath. {fix}.") from None

    def try_out(self, shown: str, fix: str) -> None:
        try:
            self._compiled(etree.Element("html"))
        except (etree.XPathError, ValueError, TypeError) as error:
            raise ConfigError(f"{shown!r:.200} fails: {str(error).lower()}. {fix}.") from None

    def __call__(self, context: LxmlElement) -> Any:
        try:
            return self._compiled(context)
        except etree.XPathError as error:  # Such as a page with more nodes than libxml2 will hold.
            raise ValueError(str(error)) from None


def is_element(found: Any) -> bool:
    """lxml takes comments and processing instructions for elements too."""
    return etree.iselement(found) and isinstance(found.tag, str)


def markup(element: LxmlElement, kind: Kind) -> str:
    return etree.tostring(element, method=kind, encoding="unicode", with_tail=False)


def converted(found: LxmlElement) -> Element | Text:
    """A turbohtml copy, so that text is read from every tree by the same code."""
    if not is_element(found):
        return Text(found.text or "")
    is_html = isinstance(found.getroottree().parser, etree.HTMLParser)
    copies: list[Element] = []
    walk: Any = etree.iterwalk(found, events=("start", "end", "comment", "pi"))
    for event, node in walk:
        if event == "start":
            copies.append(_shallow_copy(node, is_html))
            continue
        if event == "end":
            finished = copies.pop()
            if node is found:
                break
            copies[-1].append(finished)
        if node.tail:
            copies[-1].append(Text(node.tail))
    return finished


def _shallow_copy(node: LxmlElement, is_html: bool) -> Element:
    """In XML, a name such as `title` or `video` hides nothing, and at most parts words."""
    children = [Text(node.text)] if node.text else []
    if is_html or node.tag in ("script", "style"):
        with contextlib.suppress(ValueError):  # libxml2 accepts names that turbohtml refuses.
            attributes = {str(name): str(value) for name, value in node.items()}
            return Element(node.tag, attributes, children)
    return Element("div" if node.tag in _PART_WORDS else "span", None, children)
