"""CSS in parsel's dialect, as XPath and, where that means the same, as turbohtml's own CSS."""

import re
from collections.abc import Iterator
from typing import Any

import cssselect
import turbohtml
from cssselect import parser
from cssselect.xpath import XPathExpr

from crawlkit.extraction.xpaths import URL_ATTRIBUTES, UrlAttribute, without_literals
from crawlkit.parsing.structured_data.json_ld import as_list
from crawlkit.parsing.tree import is_selector
from topology.settings import ConfigError

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_PLAIN_VALUE = re.compile(r'[^"\\\x00-\x1f]+')
_OPERATORS = "=", "~=", "|=", "^=", "$=", "*="
_POSITIONS = re.compile("(?:first|last|only|nth|nth-last)-(?:child|of-type)")
_QUOTED = re.compile('"[^"]*"')
_OWN_TEXT = turbohtml.XPath("$elements/text()")


class Css:
    """A CSS selector, compiled to XPath and, where possible, to a `NativeCss`."""

    def __init__(self, text: str) -> None:
        if "\xa0" in without_literals(text):  # CSS would take it for a letter, and match nothing.
            raise ConfigError("the selector has a no-break space. Use a plain one.")
        try:
            selectors = cssselect.parse(text)
            self.xpath = _to_xpath(text, selectors)
            self.native = _native(selectors)
        except (cssselect.SelectorError, RecursionError) as error:
            fix = "Write it as in `h2.name` or `a::attr(href)`; XPath starts with / or ./"
            raise ConfigError(
                f"{text!r:.200} is not a CSS selector: {error}. {fix} here."
            ) from None


class NativeCss:
    """Searches a whole page by its index of tags, and counts siblings in linear time."""

    def __init__(self, selector: str, ending: str) -> None:
        self._selector, self._ending = selector, ending
        self._attribute = ending.removeprefix("@")
        self.combinators = len(re.findall(" [ >+~] ", _QUOTED.sub("", selector)))

    def __call__(self, tree: turbohtml.Node) -> Iterator[Any]:
        if self._ending == "text()":
            return iter(as_list(_OWN_TEXT(tree, elements=tree.select(self._selector))))
        elements = self._elements(tree)
        if not self._ending:
            return elements
        values = filter(None, (element.attr(self._attribute) for element in elements))
        return map(UrlAttribute, values) if self._attribute in URL_ATTRIBUTES else values

    def all(self, tree: turbohtml.Node) -> list[Any]:
        """Every match, with the empty attributes that a field passes over."""
        if self._ending == "text()":
            return list(self(tree))
        elements = tree.select(self._selector)
        if not self._ending:
            return elements
        values = (element.attr(self._attribute) for element in elements)
        return [value for value in values if value is not None]

    def _elements(self, tree: turbohtml.Node) -> Iterator[turbohtml.Element]:
        """Most fields want only the first, which is found without a walk through the rest."""
        if first := tree.select_one(self._selector):
            yield first
            yield from tree.select(self._selector)[1:]


class _Translator(cssselect.HTMLTranslator):
    def xpath_direct_adjacent_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        """cssselect's own translation tests the position of every later sibling."""
        return left.join("/following-sibling::*[1]/self::", right)


def _to_xpath(text: str, selectors: list[parser.Selector]) -> str:
    paths = []
    for selector in selectors:
        path, ending = _Translator().selector_to_xpath(selector), _ending(selector)
        if ending is None:
            from crawlkit.extraction.lxml_trees import css_to_xpath

            return css_to_xpath(text, "html")
        # To parsel, `p ::text` takes in the text of the `p` itself.
        if ending == "text()" and path.endswith(("descendant-or-self::*", "::*/*")):
            path = path.removesuffix("/*").removesuffix("*") + ending
        elif ending:
            path = f"{path.removesuffix('/*') if path.endswith('::*/*') else path}/{ending}"
        paths.append(path)
    return " | ".join(paths)


def _ending(selector: parser.Selector) -> str | None:
    """The XPath step that stands for its pseudo-element, or None for an unusual one."""
    match selector.pseudo_element:
        case None:
            return ""
        case "text":
            return "text()"
        case parser.FunctionalPseudoElement(name="attr", arguments=[token]):
            is_name = token.type in ("IDENT", "STRING") and _PLAIN_NAME.fullmatch(token.value or "")
            return f"@{token.value}" if is_name else None
    return None


def _native(selectors: list[parser.Selector]) -> NativeCss | None:
    endings = {_ending(selector) for selector in selectors}
    ending = endings.pop()
    if endings or ending is None:
        return None
    try:
        texts = [_written(selector.parsed_tree) for selector in selectors]
    except LookupError:
        return None
    if ending and any(text.endswith("*") for text in texts):
        return None
    return NativeCss(", ".join(texts), ending) if is_selector(", ".join(texts)) else None


def _written(node: Any) -> str:
    """Spelt so that letter case counts as it does for parsel, whatever the page's doctype.

    Raises `LookupError` for anything to which parsel may give a meaning of its own.
    """
    match node:
        case parser.Element(namespace=None, element=name):
            return _name(name) if name else "*"
        case parser.Class(selector=before, class_name=name):
            return _written(before) + _attribute("class", "~=", name)
        case parser.Hash(selector=before, id=name):
            return _written(before) + _attribute("id", "=", name)
        case parser.Attrib(namespace=None, operator="exists"):
            return f"{_written(node.selector)}[{_name(node.attrib)}]"
        case parser.Attrib(namespace=None, value=parser.Token() as value):
            flag = getattr(node, "flag", None) or "s"
            test = _attribute(node.attrib, node.operator, value.value or "", flag)
            return _written(node.selector) + test
        case parser.Pseudo(ident=name) if _POSITIONS.fullmatch(name):
            return f"{_written(node.selector)}:{name}"
        case parser.Function(name=name) if _POSITIONS.fullmatch(name):
            step, offset = parser.parse_series(node.arguments)
            return f"{_written(node.selector)}:{name}({step}n{offset:+})"
        case parser.Negation(subselector=excluded) if not hasattr(excluded, "combinator"):
            return f"{_written(node.selector)}:not({_written(excluded)})"
        case parser.CombinedSelector(combinator=combinator):
            return f"{_written(node.selector)} {combinator} {_written(node.subselector)}"
    raise LookupError


def _attribute(name: str, operator: str, value: str, flag: str = "s") -> str:
    if operator not in _OPERATORS or not _PLAIN_VALUE.fullmatch(value):
        raise LookupError
    return f'[{_name(name)}{operator}"{value}" {flag}]'


def _name(name: str) -> str:
    if not _PLAIN_NAME.fullmatch(name):
        raise LookupError
    return name.lower()
