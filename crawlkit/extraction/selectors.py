"""CSS, XPath and JMESPath selectors."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import turbohtml

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.costs import (
    MAX_DEPTH,
    MAX_WORKER_VISITS,
    CostLimit,
    Size,
    json_cost,
    xpath_cost,
)
from crawlkit.extraction.css import Css
from crawlkit.extraction.sent_html import TreeChoice
from crawlkit.extraction.values import is_element
from crawlkit.extraction.xpaths import XPath
from crawlkit.mistakes import expression
from crawlkit.parsing.structured_data.json_ld import as_list
from crawlkit.parsing.time_limit import NeedsChildError
from topology.settings import ConfigError

LANGUAGES = ("css", "xpath", "json")

_MOST_NODES_PER_CHARACTER = 4  # A short tag can reopen all the formatting that was left unclosed.
_COUNT_NODES = turbohtml.XPath("count(descendant::node())")
_XPATH_START = re.compile(r"\s*([/@(]|\.\.?(/|\s*$)|[a-z-]+\()")


@dataclass(slots=True)
class RecordSource:
    """What one record is taken from: the page, or one of its repeated elements or JSON values."""

    body: PageBody
    root: Any
    """The root element of the tree that the selectors run on, if there is one."""
    element: Any = None
    data: list[Any] | None = None


class Selector(Protocol):
    """A compiled selector in any of the three languages."""

    def find(self, item: RecordSource) -> Iterable[Any]: ...

    def items(self, page: RecordSource) -> list[RecordSource]: ...

    def cost(self, size: Size) -> int:
        """Of one call of `find`, at worst."""


def language_of(text: str) -> str:
    """Of a selector that is written without one."""
    return "xpath" if _XPATH_START.match(text) else "css"


def selector(language: str, text: Any, under_each: bool = False) -> Selector:
    text = expression(text).strip()
    if language == "json":
        return _JsonSelector(text)
    return XPathSelector(XPath(text)) if language == "xpath" else _CssSelector(text, under_each)


class Roots:
    """Finds the root of the one tree that a set of selectors runs on."""

    def __init__(self, selectors: Sequence[Selector | None], *, keep_added: bool = False) -> None:
        self._selectors = [member for member in selectors if isinstance(member, XPathSelector)]
        syntax = [member.xpath.syntax for member in self._selectors]
        self._needs_lxml = None in syntax
        self._choice = TreeChoice(filter(None, syntax), keep_added=keep_added)
        self._limit = CostLimit(lambda size: max(member.cost(size) for member in self._selectors))

    def of(self, body: PageBody) -> Any:
        """In the worker, it raises `NeedsChildError` for a tree that is too large for them."""
        if not self._selectors:
            return None
        if self._needs_lxml or body.needs_lxml:
            return body.lxml_root
        if body.html is None:
            return None
        if self._choice.needs_lxml(body.html):
            return body.lxml_root
        tree = self._choice.tree_in(body.html)
        if body.in_worker and self._is_too_large(tree, len(body.source)):
            raise NeedsChildError
        return tree.root

    def _is_too_large(self, tree: turbohtml.Document, characters: int) -> bool:
        """The simplest selectors are spared the count."""
        if not self._limit.is_exceeded(characters, characters * _MOST_NODES_PER_CHARACTER):
            return False
        nodes: Any = _COUNT_NODES(tree)
        return self._limit.is_exceeded(characters, int(nodes))


class XPathSelector:
    def __init__(self, xpath: XPath) -> None:
        self.xpath = xpath

    def find(self, item: RecordSource) -> Iterable[Any]:
        context = item.root if item.element is None else item.element
        try:
            return () if context is None else self._search(context, item)
        except (ValueError, TypeError):  # TypeError is a mistake that only some nodes lead to.
            item.body.is_cut = True
            return ()

    def items(self, page: RecordSource) -> list[RecordSource]:
        return [
            RecordSource(page.body, page.root, found)
            for found in self.find(page)
            if is_element(found)
        ]

    def cost(self, size: Size) -> int:
        return xpath_cost(self.xpath.syntax, size) if self.xpath.syntax else MAX_WORKER_VISITS + 1

    def _search(self, context: Any, _item: RecordSource) -> Iterable[Any]:
        return self.xpath(context)


class _CssSelector(XPathSelector):
    def __init__(self, text: str, under_each: bool) -> None:
        css = Css(text)
        super().__init__(XPath(css.xpath))
        # From an element, turbohtml's CSS leaves that out and looks at its ancestors.
        self._text, self._native = text, None if under_each else css.native

    def cost(self, size: Size) -> int:
        if self._native and self.xpath.syntax:
            return size.tags * (len(self._text) + MAX_DEPTH * self._native.combinators)
        return super().cost(size)

    def _search(self, context: Any, item: RecordSource) -> Iterable[Any]:
        if self._native and isinstance(context, turbohtml.Element):
            return self._native(context.parent or context)
        return (self._in_xml if item.body.kind == "xml" else self.xpath)(context)

    @cached_property
    def _in_xml(self) -> XPath:
        from crawlkit.extraction.lxml_trees import css_to_xpath

        return XPath(css_to_xpath(self._text, "xml"))


class _JsonSelector:
    def __init__(self, text: str) -> None:
        import jmespath  # Most extractors have no use for it.

        try:
            self._path = jmespath.compile(text)
            self._check_calls(self._path.parsed)
        except (ValueError, RecursionError) as error:
            cause = str(error).partition("\n")[0].rstrip(":.").removesuffix(", for expression")
            fix = "Write it as in `offers[0].price`"
            raise ConfigError(f"{text!r:.200} is not JMESPath: {cause}. {fix}.") from None

    def _check_calls(self, node: Any) -> None:
        import jmespath
        from jmespath.exceptions import JMESPathTypeError

        if not isinstance(node, dict):
            return
        if node["type"] == "function_expression":
            with contextlib.suppress(JMESPathTypeError):  # Leaves a wrong name or argument count.
                jmespath.search(f"{node['value']}({','.join('@' * len(node['children']))})", None)
        for child in node["children"]:
            self._check_calls(child)

    def find(self, item: RecordSource) -> list[Any]:
        found: list[Any] = []
        for value in item.body.data if item.data is None else item.data:
            try:
                found += as_list(self._path.search(value))
            except (ValueError, TypeError, ArithmeticError, RecursionError):
                continue  # The data is not of the shape that the expression expects.
        return [value for value in found if value is not None]

    def items(self, page: RecordSource) -> list[RecordSource]:
        return [RecordSource(page.body, page.root, data=[value]) for value in self.find(page)]

    def cost(self, size: Size) -> int:
        return json_cost(self._path.parsed, size)
