"""CSS, XPath and JMESPath selectors, and the text of what they find."""

import contextlib
import json
import math
import re
from dataclasses import dataclass
from typing import Any, Protocol

import cssselect
import jmespath
from jmespath.exceptions import JMESPathTypeError
from lxml import etree
from parsel.csstranslator import GenericTranslator, HTMLTranslator

from crawlkit.extraction.body import Body, Element, as_list, visible_text
from crawlkit.extraction.mistakes import Mistake, expression
from crawlkit.extraction.xpaths import XPath, without_literals

LANGUAGES = ("css", "xpath", "json")

_XPATH_START = re.compile(r"\s*([/@(]|\.\.?(/|\s*$)|[a-z-]+\()")
_URL_ATTRIBUTES = frozenset({"href", "src"})


@dataclass(frozen=True, slots=True)
class Item:
    """What one record is taken from: the page, or one of its repeated elements or JSON values."""

    body: Body
    element: Element | None = None
    data: list[Any] | None = None


class Selector(Protocol):
    def find(self, item: Item) -> list[Any]: ...

    def items(self, body: Body) -> list[Item]: ...


def language_of(text: str) -> str:
    """Of a selector that is written without one."""
    return "xpath" if _XPATH_START.match(text) else "css"


def selector(language: str, text: Any) -> Selector:
    text = expression(text).strip()
    if language == "json":
        return _JsonSelector(text)
    if language == "xpath":
        return _TreeSelector(path := XPath(text), path)
    if "\xa0" in without_literals(text):  # CSS would take it for a letter, and match nothing.
        raise Mistake("the selector has a no-break space. Use a plain one.")
    try:
        paths = [it().css_to_xpath(text) for it in (HTMLTranslator, GenericTranslator)]
    except (cssselect.SelectorError, RecursionError) as error:
        fix = "Write it as in `h2.name` or `a::attr(href)`; XPath starts with / or ./"
        raise Mistake(f"{text!r:.200} is not a CSS selector: {error}. {fix} here.") from None
    return _TreeSelector(*map(XPath, paths))


@dataclass(frozen=True)
class _TreeSelector:
    in_html: XPath
    in_xml: XPath  # Where the letter case of names counts.

    def find(self, item: Item) -> list[Any]:
        context = item.body.root if item.element is None else item.element
        if context is None:
            return []
        return (self.in_xml if item.body.kind == "xml" else self.in_html)(context)

    def items(self, body: Body) -> list[Item]:
        found = filter(etree.iselement, self.find(Item(body)))
        return [Item(body, element) for element in found if isinstance(element.tag, str)]


class _JsonSelector:
    def __init__(self, text: str) -> None:
        try:
            self._path = jmespath.compile(text)
            self._check_calls(self._path.parsed)
        except (ValueError, RecursionError) as error:
            cause = str(error).partition("\n")[0].rstrip(":.").removesuffix(", for expression")
            fix = "Write it as in `offers[0].price`"
            raise Mistake(f"{text!r:.200} is not JMESPath: {cause}. {fix}.") from None

    def _check_calls(self, node: Any) -> None:
        if not isinstance(node, dict):
            return
        if node["type"] == "function_expression":
            with contextlib.suppress(JMESPathTypeError):  # Leaves a wrong name or argument count.
                jmespath.search(f"{node['value']}({','.join('@' * len(node['children']))})", None)
        for child in node["children"]:
            self._check_calls(child)

    def find(self, item: Item) -> list[Any]:
        found: list[Any] = []
        for value in item.body.data if item.data is None else item.data:
            try:
                found += as_list(self._path.search(value))
            except (ValueError, TypeError, ArithmeticError, RecursionError):
                continue  # The data is not of the shape that the expression expects.
        return [it for it in found if it is not None]

    def items(self, body: Body) -> list[Item]:
        return [Item(body, data=[value]) for value in self.find(Item(body))]


def text_of(found: Any, body: Body) -> str:
    """An element's visible text, a link made absolute, or any other value as it is written."""
    if etree.iselement(found):
        return visible_text(found)
    if getattr(found, "attrname", None) in _URL_ATTRIBUTES and found.strip():
        return body.absolute(found.strip())
    return written(found).strip()


def written(value: Any) -> str:
    if isinstance(value, float) and (value.is_integer() or not math.isfinite(value)):
        return str(int(value)) if value.is_integer() else ""  # XPath counts in floats.
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate.
