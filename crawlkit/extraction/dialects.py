"""The two kinds of XPath in StormCrawler's filter files, rewritten for libxml2."""

import functools
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lxml import etree

from crawlkit.extraction.body import Body, Element, markup, visible_text
from crawlkit.extraction.selectors import written
from crawlkit.extraction.xpaths import XPath, without_literals
from crawlkit.patterns import user_regex

Expression = Callable[[Body], Iterator[str]]
"""Yields no blank value."""
_Reading = Callable[[Body, Any], str]

_NAME = re.compile(r"(?<![\w.-])[A-Za-z][\w.-]*(?![\w.-]|\s*\()")
_VALUE = r"""('[^']*'|"[^"]*"|[^\s\]&|)]+)"""
_COMPARISON = re.compile(rf"@([\w-]+)\s*([~^$*]?=)\s*{_VALUE}")
_LAST_STEP = re.compile(
    r"(?:^|/)(?:@abs:([\w-]+)|(text|allText|tidyText|html|outerHtml|regex)\((.*)\))\s*$"
)
_REGEX_ARGUMENTS = re.compile(r"\s*(?:@([\w-]+)\s*,)?\s*(.*?)\s*(?:,\s*([0-9]{1,2})\s*)?", re.S)
_regex = functools.lru_cache(maxsize=1000)(user_regex)


def dom_xpath(text: str) -> Expression:
    """XPath 1.0 on upper-case element names, which may be wrapped in `serialize(...)`."""
    if text.startswith("serialize(") and text.endswith(")"):
        return _expression([(XPath(_lower_names(text[len("serialize(") : -1])), _outer_html)])
    return _expression([(XPath(_lower_names(text)), _text_content)])


def xsoup(text: str) -> Expression:
    """jsoup's dialect: each branch of a union may end in a function that reads the element."""
    return _expression([_branch(it.strip()) for it in _branches(text)])


def _expression(branches: list[tuple[XPath, _Reading]]) -> Expression:
    def values(body: Body) -> Iterator[str]:
        if (root := body.browser_root) is not None:
            for path, read in branches:
                yield from filter(None, (read(body, found).strip() for found in path(root)))

    return values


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


def _branch(text: str) -> tuple[XPath, _Reading]:
    read: _Reading = _outer_html
    if step := _LAST_STEP.search(without_literals(text)):
        if step[1]:
            text, read = f"{text[: step.start()]}/@{step[1]}", Body.absolute
        else:
            function = _function(step[2], text[step.start(3) : step.end(3)])
            path = text[: step.start()]
            text = f"{path}/*" if not path or path.endswith("/") else path
            read = functools.partial(_of_element, function)
    if not text.startswith(("/", "(", ".")) and not re.match(r"[\w-]+\(", text):
        text = f"//{text}"
    path = _lower_names(_COMPARISON.sub(_comparison, text))
    return XPath(path, {"matches": _matches} if "matches(" in path else None), read


def _comparison(match: re.Match[str]) -> str:
    """jsoup ignores the letter case of values, and takes `@class=a` for one class of several."""
    name, operator, value = match[1].lower(), match[2], _unquoted(match[3])
    quote = '"' if "'" in value else "'"
    if operator == "~=":
        _regex(value)
        return f"(@{name} and matches(string(@{name}), {quote}{value}{quote}))"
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


def _function(name: str, arguments: str) -> Callable[[Element], str]:
    if name == "text":
        return functools.partial(_own_text, int(arguments) if arguments.isdecimal() else 0)
    if name == "regex":
        parts: Any = _REGEX_ARGUMENTS.fullmatch(arguments)
        pattern = _regex(_unquoted(parts[2]))
        return functools.partial(_first_match, parts[1], pattern, int(parts[3] or 0))
    if name == "html":
        return lambda element: markup(element).partition(">")[2].rpartition("</")[0]
    return markup if name == "outerHtml" else visible_text


def _of_element(function: Callable[[Element], str], _body: Body, found: Any) -> str:
    return function(found) if etree.iselement(found) else written(found)


def _own_text(position: int, element: Element) -> str:
    """All the text nodes directly in the element, or the one at `position`, counted from 1."""
    texts = [it for it in (element.text, *(child.tail for child in element)) if it]
    return " ".join("".join(texts[position - 1 : position] if position else texts).split())


def _first_match(attribute: str | None, pattern: re.Pattern[str], group: int, it: Element) -> str:
    match = pattern.search(it.get(attribute, "") if attribute else markup(it))
    return (match[group] or "") if match and group <= pattern.groups else ""


def _outer_html(_body: Body, found: Any) -> str:
    return markup(found) if etree.iselement(found) else written(found)


def _text_content(_body: Body, found: Any) -> str:
    if not etree.iselement(found):
        return written(found)
    return str(found.xpath("string()")) if isinstance(found.tag, str) else found.text or ""
