"""Compiles XPath 1.0, and finds at once the mistakes that libxml2 would find only on a page."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from lxml import etree

from crawlkit.extraction.body import Element, as_list
from crawlkit.extraction.mistakes import Mistake

_LITERAL = re.compile(r"""'[^']*'|"[^"]*\"""")
_CALL = re.compile(r"(?<![\w.-])(?!(?:and|or|div|mod)\s*\()([A-Za-z][\w.-]*)\s*\(")
_PREFIX = re.compile(r"(?<![\w.-])([\w.-]+):(?=[\w*])")


class XPath:
    def __init__(self, expression: str, functions: dict[str, Callable[..., Any]] | None = None):
        self._extensions: Any = {(None, name): it for name, it in (functions or {}).items()}
        bare = without_literals(expression)
        if prefix := _PREFIX.search(bare):
            fix = "Use `regex`" if prefix[1] == "re" else "Write names without their prefix"
            raise Mistake(f"{prefix[0]} is not supported in a selector. {fix} instead.")
        if "$" in bare:
            raise Mistake("a selector has no variables. Write the value, in quotes.")
        self._compiled = self._compile(expression, "Check its brackets and quotes")
        # A call inside a predicate is only looked at once a node gets that far.
        for name, call in _calls(expression, bare):
            fix = f"Check that XPath 1.0 has {name}(), and its arguments"
            self._try(self._compile(f"self::*[{call}]", fix), call, fix)
        self._try(self._compiled, expression, "Check what its operators are applied to")

    def __call__(self, context: Element) -> list[Any]:
        """Elements and strings, or one number or truth value."""
        try:
            return as_list(self._compiled(context))
        except etree.XPathError:  # Such as a page with more nodes than libxml2 will hold.
            return []

    def _compile(self, expression: str, fix: str) -> etree.XPath:
        try:
            return etree.XPath(expression, regexp=False, extensions=self._extensions)
        except (etree.XPathError, ValueError):
            raise Mistake(f"{expression!r:.200} is not XPath. {fix}.") from None

    @staticmethod
    def _try(compiled: etree.XPath, shown: str, fix: str) -> None:
        try:
            compiled(etree.Element("html"))
        except (etree.XPathError, ValueError, TypeError) as error:
            raise Mistake(f"{shown!r:.200} fails: {str(error).lower()}. {fix}.") from None


def without_literals(expression: str) -> str:
    """With the inside of each quoted string blanked, and every position unchanged."""
    return _LITERAL.sub(lambda it: f"'{' ' * (len(it[0]) - 2)}'", expression)


def _calls(expression: str, bare: str) -> Iterator[tuple[str, str]]:
    """The name and whole text of each function call, inner ones first."""
    for call in reversed(list(_CALL.finditer(bare))):
        depth = 0
        for end in range(call.end() - 1, len(bare)):
            depth += (bare[end] == "(") - (bare[end] == ")")
            if not depth:
                yield call[1], expression[call.start() : end + 1]
                break
