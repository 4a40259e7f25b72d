"""Compiles XPath 1.0, and finds at once the mistakes that an engine would find only on a page."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import turbohtml

from crawlkit.extraction import siblings, xpath_syntax
from crawlkit.parsing.structured_data.json_ld import as_list
from topology.settings import ConfigError

if TYPE_CHECKING:
    from crawlkit.extraction.lxml_trees import LxmlXPath

URL_ATTRIBUTES = frozenset({"href", "src"})

_LITERAL = re.compile(r"""'[^']*'|"[^"]*\"""")
_CALL = re.compile(r"(?<![\w.-])(?!(?:and|or|div|mod)\s*\()([A-Za-z][\w.-]*)\s*\(")
_PREFIX = re.compile(r"(?<![\w.-])([\w.-]+):(?=[\w*])")
_HAS_CLASS = re.compile(r"(?<![\w.-])has-class\s*\(\s*'[^']*'(?:\s*,\s*'[^']*')*\s*\)")
# turbohtml knows more than these, but a selector must also run on XML, in libxml2.
_XPATH_1_CALLS = frozenset(
    re.findall(
        r"\S+",
        """boolean ceiling comment concat contains count false floor id lang last local-name name
        namespace-uri node normalize-space not number position processing-instruction round
        starts-with string string-length substring substring-after substring-before sum text
        translate true""",
    )
)


class UrlAttribute(str):
    """The value of an attribute that holds a URL. lxml marks such a string in the same way."""

    attrname = "href"


class XPath:
    """Runs on a turbohtml tree if `is_native`, and always on an lxml tree."""

    def __init__(self, expression: str, functions: dict[str, Callable[..., Any]] | None = None):
        bare = without_literals(expression)
        if prefix := _PREFIX.search(bare):
            fix = "Use `regex`" if prefix[1] == "re" else "Write names without their prefix"
            raise ConfigError(f"{prefix[0]} is not supported in a selector. {fix} instead.")
        if "$" in bare:
            raise ConfigError("a selector has no variables. Write the value, in quotes.")
        self._expression = expression
        self.functions: Any = {(None, name): call for name, call in (functions or {}).items()}
        self.syntax = self._native_syntax(_without_has_class(expression))
        """None unless turbohtml can run it."""
        if self.syntax is None:
            self._check_with_lxml()
            return
        endings = {_ends_in_url(path) for path in self.syntax.paths}
        self._finds_only_urls = endings == {True} and set(self.syntax.operators) <= {"|"}
        # Strings that know their attribute are slow to make.
        may_find_urls = endings != {False} and not self._finds_only_urls
        text, extensions = self.syntax.text, self.functions
        if not self.syntax.operators:
            text = siblings.with_direct_step(text, without_literals(text))
        if text != self.syntax.text:
            extensions = extensions | siblings.FUNCTIONS
        self._native = turbohtml.XPath(
            text, smart_strings=may_find_urls, extensions=extensions or None
        )

    def __call__(self, context: Any) -> Iterable[Any]:
        """Nodes and strings, or one number or truth value. `ValueError` means a limit was met."""
        if not isinstance(context, turbohtml.Node):
            return as_list(self._in_lxml(context))
        found = as_list(self._native(context))
        return map(UrlAttribute, found) if self._finds_only_urls else found

    def _native_syntax(self, expression: str) -> xpath_syntax.XPathExpression | None:
        calls = list(_calls(expression))
        if any(
            name not in _XPATH_1_CALLS and (None, name) not in self.functions for name, _ in calls
        ):
            return None
        try:
            # A call inside a predicate is only looked at once a node gets that far.
            for trial in expression, *(f"self::*[{call}]" for _, call in calls):
                turbohtml.XPath(trial, extensions=self.functions or None)(turbohtml.Element("html"))
        except (ValueError, TypeError):
            return None
        syntax = xpath_syntax.parse(expression)
        names = {step.test for path in syntax.all_paths() for step in path.steps}
        return None if any(map(_has_capitals_in_svg, names)) else syntax

    def _check_with_lxml(self) -> None:
        from crawlkit.extraction.lxml_trees import LxmlXPath

        whole = self._in_lxml
        for name, call in _calls(self._expression):
            fix = f"Check that XPath 1.0 has {name}(), and its arguments"
            LxmlXPath(f"self::*[{call}]", self.functions, fix).try_out(call, fix)
        whole.try_out(self._expression, "Check what its operators are applied to")

    @cached_property
    def _in_lxml(self) -> "LxmlXPath":
        from crawlkit.extraction.lxml_trees import LxmlXPath

        return LxmlXPath(self._expression, self.functions, "Check its brackets and quotes")


def without_literals(expression: str) -> str:
    """With the inside of each quoted string blanked, and every position unchanged."""
    return _LITERAL.sub(lambda literal: f"'{' ' * (len(literal[0]) - 2)}'", expression)


def _without_has_class(expression: str) -> str:
    """parsel's function, written out in XPath 1.0."""
    for call in reversed(list(_HAS_CLASS.finditer(without_literals(expression)))):
        tests = " and ".join(
            f"contains(concat(' ', normalize-space(@class), ' '), {name[0]} {name[1:-1]} {name[0]})"
            for name in _LITERAL.findall(expression, call.start(), call.end())
        )
        expression = f"{expression[: call.start()]}({tests}){expression[call.end() :]}"
    return expression


def _ends_in_url(path: xpath_syntax.Path) -> bool | None:
    """Whether it finds attributes that hold URLs, or None if that depends on the page."""
    if not path.steps and path.function:
        return False
    if path.inner and all(step.axis == "self" for step in path.steps):
        return None
    last = path.steps[-1] if path.steps else None
    if last is None or last.axis != "attribute":
        return False
    return None if last.test in ("*", "node()") else last.test in URL_ATTRIBUTES


def _has_capitals_in_svg(name: str) -> bool:
    """A browser spells `viewbox` as `viewBox`. In parsel's dialect all names are in lower case."""
    if not (name.isascii() and name.isalpha() and name.islower()):
        return False
    return not turbohtml.parse(f"<svg><{name} {name}>").html.islower()


def _calls(expression: str) -> Iterator[tuple[str, str]]:
    """The name and whole text of each function call, inner ones first."""
    bare = without_literals(expression)
    for call in reversed(list(_CALL.finditer(bare))):
        depth = 0
        for end in range(call.end() - 1, len(bare)):
            depth += (bare[end] == "(") - (bare[end] == ")")
            if not depth:
                yield call[1], expression[call.start() : end + 1]
                break
