"""The two kinds of XPath in StormCrawler's filter files, rewritten as XPath 1.0."""

import functools
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turbohtml import Element, Text

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.costs import Size, regex_cost
from crawlkit.extraction.selectors import RecordSource, Roots, XPathSelector
from crawlkit.extraction.values import as_node, node_text, written
from crawlkit.extraction.xpaths import XPath, without_literals
from crawlkit.patterns import user_regex

_Reading = Callable[[PageBody, Any], str]
_ElementReading = Callable[[PageBody, Element], str]

_NAME = re.compile(r"(?<![\w.-])[A-Za-z][\w.-]*(?![\w.-]|\s*\()")
_VALUE = r"""('[^']*'|"[^"]*"|[^\s\]&|)]+)"""
_COMPARISON = re.compile(rf"@([\w-]+)\s*([~^$*]?=)\s*{_VALUE}")
_LAST_STEP = re.compile(
    r"(?:^|/)(?:@abs:([\w-]+)|(text|allText|tidyText|html|outerHtml|regex)\((.*)\))\s*$"
)
_REGEX_ARGUMENTS = re.compile(r"\s*(?:@([\w-]+)\s*,)?\s*(.*?)\s*(?:,\s*([0-9]{1,2})\s*)?", re.S)
_regex = functools.lru_cache(maxsize=1000)(user_regex)


class _Branch(NamedTuple):
    """One side of a union, and how to read what it finds."""

    selector: XPathSelector
    read: _Reading
    patterns: Sequence[re.Pattern[str]] = ()


class FilterXPath:
    """A compiled XPath of a filter file.

    As in jsoup, it sees the elements that a browser adds, such as `tbody`.
    """

    def __init__(self, branches: list[_Branch]) -> None:
        self._branches = branches
        self._roots = Roots([branch.selector for branch in branches], keep_added=True)

    def __call__(self, body: PageBody) -> Iterator[str]:
        """Yields no blank value."""
        page = RecordSource(body, self._roots.of(body) if body.kind == "html" else None)
        for selector, read, _ in self._branches:
            for found in selector.find(page):
                if value := read(body, found).strip():
                    yield value

    def cost(self, size: Size) -> int:
        """Estimate the cost of the expression's slowest call into a library."""
        return max(
            branch.selector.cost(size) + sum(regex_cost(regex, size) for regex in branch.patterns)
            for branch in self._branches
        )


def dom_xpath(text: str) -> FilterXPath:
    """XPath 1.0 on upper-case element names, which may be wrapped in `serialize(...)`."""
    read: _Reading = _text_content
    if text.startswith("serialize(") and text.endswith(")"):
        text, read = text[len("serialize(") : -1], _outer_html
    return FilterXPath([_Branch(XPathSelector(XPath(_lower_names(text))), read)])


def xsoup(text: str) -> FilterXPath:
    """jsoup's dialect: each branch of a union may end in a function that reads the element."""
    return FilterXPath([_branch(branch.strip()) for branch in _branches(text)])


def _lower_names(text: str) -> str:
    characters = list(text)
    for name in _NAME.finditer(without_literals(text)):
        characters[name.start() : name.end()] = name[0].lower()
    return "".join(characters)


def _branches(text: str) -> Iterable[str]:
    start = depth = 0
    for at, character in enumerate(without_literals(text)):
        depth += (character in "[(") - (character in "])")
        if character == "|" and not depth:
            yield text[start:at]
            start = at + 1
    yield text[start:]


def _branch(text: str) -> _Branch:
    read: _Reading = _outer_html
    comparisons = _COMPARISON.finditer(text)
    patterns = [_regex(_unquoted(match[3])) for match in comparisons if match[2] == "~="]
    if step := _LAST_STEP.search(without_literals(text)):
        if step[1]:
            text, read = f"{text[: step.start()]}/@{step[1]}", PageBody.absolute
        else:
            function = _function(step[2], text[step.start(3) : step.end(3)], patterns)
            path = text[: step.start()]
            text = f"{path}/*" if not path or path.endswith("/") else path
            read = functools.partial(_of_element, function)
    if not text.startswith(("/", "(", ".")) and not re.match(r"[\w-]+\(", text):
        text = f"//{text}"
    path = _lower_names(_COMPARISON.sub(_comparison, text))
    functions = {"re2-matches": _matches} if patterns else None
    return _Branch(XPathSelector(XPath(path, functions)), read, patterns)


def _comparison(match: re.Match[str]) -> str:
    """jsoup ignores the letter case of values, and takes `@class=a` for one class of several."""
    name, operator, value = match[1].lower(), match[2], _unquoted(match[3])
    quote = '"' if "'" in value else "'"
    if operator == "~=":
        return f"(@{name} and re2-matches(string(@{name}), {quote}{value}{quote}))"
    value = value.strip().encode().lower().decode()
    actual = (
        f"translate(normalize-space(@{name}), "
        f"'{string.ascii_uppercase}', '{string.ascii_lowercase}')"
    )
    wanted = f"{quote}{value}{quote}"
    if (name, operator) == ("class", "=") and " " not in value:
        return f"contains(concat(' ', {actual}, ' '), {quote} {value} {quote})"
    return {
        "=": f"(@{name} and {actual} = {wanted})",
        "^=": f"starts-with({actual}, {wanted})",
        "*=": f"contains({actual}, {wanted})",
        "$=": f"substring({actual}, string-length({actual}) - {len(value) - 1}) = {wanted}",
    }[operator]


def _matches(_context: Any, text: str, pattern: str) -> bool:
    return _regex(pattern).search(text) is not None


def _unquoted(value: str) -> str:
    return value[1:-1] if value.startswith(("'", '"')) else value


def _function(name: str, arguments: str, patterns: list[re.Pattern[str]]) -> _ElementReading:
    """Adds any pattern that the function uses to `patterns`."""
    if name == "text":
        return functools.partial(_own_text, int(arguments) if arguments.isdecimal() else 0)
    if name == "regex":
        parts: Any = _REGEX_ARGUMENTS.fullmatch(arguments)
        patterns.append(_regex(_unquoted(parts[2])))
        return functools.partial(_first_match, parts[1], patterns[-1], int(parts[3] or 0))
    if name == "html":
        return lambda body, element: body.markup(element).partition(">")[2].rpartition("</")[0]
    return PageBody.markup if name == "outerHtml" else lambda _body, element: node_text(element)


def _of_element(function: _ElementReading, body: PageBody, found: Any) -> str:
    node = as_node(found)
    return function(body, node) if isinstance(node, Element) else _text_content(body, found)


def _own_text(position: int, _body: PageBody, element: Element) -> str:
    """All the text nodes directly in the element, or the one at `position`, counted from 1."""
    texts = [child.data for child in element if isinstance(child, Text)]
    return " ".join("".join(texts[position - 1 : position] if position else texts).split())


def _first_match(
    attribute: str | None, pattern: re.Pattern[str], group: int, body: PageBody, element: Element
) -> str:
    match = pattern.search(element.attr(attribute) or "" if attribute else body.markup(element))
    return (match[group] or "") if match and group <= pattern.groups else ""


def _outer_html(body: PageBody, found: Any) -> str:
    return body.markup(found) if as_node(found) else written(found)


def _text_content(_body: PageBody, found: Any) -> str:
    node = as_node(found)
    return written(found) if node is None else getattr(node, "data", None) or node.text
