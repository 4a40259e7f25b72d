"""The text of whatever a selector finds."""

import json
import math
from typing import Any

import turbohtml
from turbohtml import Element, Node

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.xpaths import URL_ATTRIBUTES
from crawlkit.parsing.text import tidy
from crawlkit.parsing.visible import selected_text


class WrittenNumber(str):
    """The text of a number from JSON or XPath. It has a decimal point in any language."""


def text_of(found: Any, body: PageBody) -> str:
    """An element's visible text, a link made absolute, or any other value as it is written."""
    if node := as_node(found):
        return node_text(node)
    if getattr(found, "attrname", None) in URL_ATTRIBUTES and found.strip():
        return body.absolute(found.strip())
    text = written(found).strip()
    return WrittenNumber(text) if type(found) in (int, float) else text


def node_text(node: Node) -> str:
    return selected_text(node) if isinstance(node, Element) else tidy(getattr(node, "data", ""))


def as_node(found: Any) -> Node | None:
    """A node of either kind of tree as turbohtml's, or None for any other value."""
    if isinstance(found, turbohtml.Node):
        return found
    if not hasattr(found, "tag"):
        return None
    from crawlkit.extraction import lxml_trees

    return lxml_trees.converted(found)


def is_element(found: Any) -> bool:
    """In either kind of tree, only an element has a name for its tag."""
    return isinstance(getattr(found, "tag", None), str)


def written(value: Any) -> str:
    if isinstance(value, float) and (value.is_integer() or not math.isfinite(value)):
        return str(int(value)) if value.is_integer() else ""  # XPath counts in floats.
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate.
