"""Reads microdata (HTML standard, section 5) into objects of the same shape as JSON-LD's.

turbohtml's own reader keeps scripts in a value, runs its paragraphs together, and ignores the
`content` attribute that schema.org allows on any element.
"""

from functools import cached_property
from typing import Any

import turbohtml
from turbohtml import Element

from crawlkit import urls
from crawlkit.parsing.truncation import Part
from crawlkit.parsing.visible import selected_text

MAX_DEPTH = 24
# Only properties that repeat each other's text, by nesting or by `itemref`, get this far.
BASE_CHARACTERS, PAGE_MULTIPLE = 1_000_000, 8
_OVERHEAD = 16  # So that a great many empty values run out too.

_URL_ATTRIBUTES = {
    **dict.fromkeys(["a", "area", "link"], "href"),
    **dict.fromkeys(["audio", "embed", "iframe", "img", "source", "track", "video"], "src"),
    "object": "data",
}
_VALUE_ATTRIBUTES = {"data": "value", "meter": "value", "time": "datetime"}


def microdata_of(
    tree: turbohtml.Document, base: str, page_bytes: int, cuts: list[Part]
) -> list[dict[str, Any]]:
    """The items that are no property of another."""
    if not (scopes := tree.select("[itemscope]:not(template *)")):
        return []
    reader = _Reader(tree, base, BASE_CHARACTERS + PAGE_MULTIPLE * page_bytes)
    items = [reader.item(scope, ()) for scope in scopes if reader.is_top_level(scope)]
    if reader.is_cut:
        cuts.append(Part.MICRODATA)
    return [item for item in items if item]


class _Reader:
    """Builds the items of one page, within a number of characters for all of them."""

    def __init__(self, tree: turbohtml.Document, base: str, characters: int) -> None:
        self.is_cut = False
        self._tree, self._base, self._characters_left = tree, base, characters
        self._properties: dict[Element | None, list[Element]] = {}
        for element in tree.select("[itemprop]:not(template *)"):
            self._properties.setdefault(_scope_around(element), []).append(element)

    def is_top_level(self, scope: Element) -> bool:
        """Sites also put `itemprop` on an item that nothing holds, where it would be lost."""
        if scope.attr("itemprop") is None:
            return True
        return _scope_around(scope) is None and scope not in self._referred

    def item(self, scope: Element, holders: tuple[Element, ...]) -> dict[str, Any]:
        values: dict[str, list[Any]] = {}
        if types := (scope.attr("itemtype") or "").split():
            values["@type"] = list(types)
        if identifier := scope.attr("itemid"):
            values["@id"] = [urls.absolute(self._base, identifier)]
        self._characters_left -= sum(map(len, types)) + len(identifier or "")
        elements = self._properties.get(scope, [])
        if references := scope.attr("itemref"):
            elements = list(dict.fromkeys(elements + self._referred_by(references)))
        for element in elements:
            for name in dict.fromkeys((element.attr("itemprop") or "").split()):
                self._characters_left -= len(name) + _OVERHEAD
                if self._characters_left < 0:
                    self.is_cut = True
                    return _unwrapped(values)
                if value := self._value(element, (*holders, scope)):
                    values.setdefault(name, []).append(value)
        return _unwrapped(values)

    def _value(self, element: Element, holders: tuple[Element, ...]) -> str | dict[str, Any]:
        if element.attr("itemscope") is None:
            text = self._text(element)
            self._characters_left -= len(text)
            return text
        if element in holders:  # `itemref` has led in a circle.
            return {}
        if len(holders) >= MAX_DEPTH:
            self.is_cut = True
            return {}
        return self.item(element, holders)

    def _text(self, element: Element) -> str:
        tag = element.tag
        if tag in _URL_ATTRIBUTES and (url := element.attr(_URL_ATTRIBUTES[tag])):
            return urls.absolute(self._base, url)
        stated = element.attr("content") or element.attr(_VALUE_ATTRIBUTES.get(tag, "content"))
        if stated:
            return stated.strip()
        self._characters_left -= len(element.select("*"))  # Markup costs, even without text.
        return selected_text(element)

    @cached_property
    def _referred(self) -> set[Element]:
        holders = self._tree.select("[itemref]")
        references = " ".join(holder.attr("itemref") or "" for holder in holders)
        return set(self._referred_by(references))

    def _referred_by(self, references: str) -> list[Element]:
        """The properties at or in the elements with these ids, apart from those of inner items."""
        found: list[Element] = []
        for identifier in dict.fromkeys(references.split()):
            target = self._by_id.get(identifier)
            if target is None or self._characters_left < 0:
                continue
            inner = list(target.iter_elements(include_self=True))
            self._characters_left -= _OVERHEAD * len(inner)
            scope = _scope_around(target)
            properties = (element for element in inner if element.attr("itemprop"))
            found += [element for element in properties if _scope_around(element) == scope]
        self.is_cut |= self._characters_left < 0
        return found

    @cached_property
    def _by_id(self) -> dict[str | None, Element]:
        elements = self._tree.select("[id]:not(template *)")
        return {element.attr("id"): element for element in reversed(elements)}


def _scope_around(element: Element) -> Element | None:
    parent = element.parent
    return parent.closest("[itemscope]") if isinstance(parent, Element) else None


def _unwrapped(values: dict[str, list[Any]]) -> dict[str, Any]:
    return {name: found if len(found) > 1 else found[0] for name, found in values.items()}
