"""Tells what a site puts on every page from content that only has such a name.

A tag or a role is believed. A class or an id may as well name a subject, like a restaurant's
`menu` or a recipe's `cookies`, so the element must also look like what it is called.
"""

import functools
from collections.abc import Callable

from turbohtml import Element, Node

from crawlkit.parsing.main_content.kinds import (
    BOILERPLATE,
    NO_KINDS,
    HeadlineWords,
    Kinds,
    declared_kinds,
    is_named_as_box,
    kinds_of,
)
from crawlkit.parsing.main_content.nodes import (
    MAIN,
    has_few_links,
    nearest,
    remove_unless_all,
    size_of,
)

_CONTAINERS = "div section article main aside header footer nav form center ul ol table dialog"
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_STRUCTURE = f"{_HEADINGS}, td + td, li + li, p + p, dt"
_CAPTION = 100
_PARAGRAPH = 200
_LONGEST_BOILERPLATE = 1000
"""What is longer and holds most of the page is a wrapper, whatever it is declared to be."""
_MAX_WRAPPERS = 10
"""Names that mislead more often than this are not trusted further."""
_CHARACTERS_TO_READ = 20_000_000
"""Nested elements share their text, so a page could have it read very often."""


class Names:
    """Checks the names of one page's elements against what they hold."""

    def __init__(self, headline: str) -> None:
        self._subject = HeadlineWords(headline)
        self.doubtful = BOILERPLATE | self._subject.kinds
        """Only elements of these kinds need a check."""
        self._room = _CHARACTERS_TO_READ
        self._misnamed: dict[Node, Kinds] = {}

    def checked(self, element: Element, kinds: Kinds) -> Kinds:
        """The kinds without those that the element does not bear out."""
        if not declared_kinds(element).isdisjoint(BOILERPLATE) or self._room < 0:
            return kinds
        if "tabs" in kinds and _is_table_of_contents(element):
            return kinds - {"navigation"}
        if is_named_as_box(element):
            return kinds
        self._room -= len(text := element.text)
        size = size_of(text)
        if "popup" in kinds and size < _CAPTION and element.select_one("a img"):
            return kinds - {"popup"} | {"picture"}
        if not has_few_links(element, size):
            return kinds
        subject = self._subject.named_by(element) if size > _CAPTION else NO_KINDS
        named = kinds & BOILERPLATE
        if named and (self._is_in_misnamed(element, named) or _is_content(element, named, size)):
            self._misnamed[element] = named
            return kinds - subject - named
        return kinds - subject

    def _is_in_misnamed(self, element: Element, named: Kinds) -> bool:
        """If a `menu` is content, so is each `menu-item` in it."""
        return named in map(self._misnamed.get, element.ancestors)


def _is_content(element: Element, named: Kinds, size: int) -> bool:
    """Whether an element with few links is content, though it is named as boilerplate."""
    if named == {"navigation"} and size > _PARAGRAPH:
        return True
    if size <= _PARAGRAPH and not element.select_one(_STRUCTURE):
        return False
    before = nearest(element.previous_siblings)
    return bool(element.closest(MAIN) or (before and before.matches(f"p, {_HEADINGS}")))


def remove_boilerplate(root: Element, names: Names, is_content: bool) -> None:
    """Cleans an element that is not scored.

    Inside the content, a header has its title and an aside its footnotes, so these stay.
    """
    half_page = functools.cache(lambda: size_of(root.text) // 2)
    containers = _CONTAINERS.split()
    found: list[Element] = []
    inside_found: set[Element] = set()
    wrappers = 0
    for element in root.iter_elements(containers):
        if element in inside_found or not (kinds := kinds_of(element, element.tag)):
            continue
        if not kinds.isdisjoint(BOILERPLATE):
            kinds = names.checked(element, kinds)
        if kinds.isdisjoint(BOILERPLATE) and (is_content or not _is_margin(element, kinds)):
            continue
        if is_content and element.select_one("li a") and _is_table_of_contents(element):
            continue
        if not _is_wrapper(element, kinds, half_page):
            found.append(element)
            inside_found.update(element.iter_elements(containers))
        elif (wrappers := wrappers + 1) > _MAX_WRAPPERS:
            break
    remove_unless_all(root, found)


def _is_wrapper(element: Element, kinds: Kinds, half_page: Callable[[], int]) -> bool:
    """Whether the element holds the page's headline or most of its text."""
    size = size_of(element.text)
    if size > _LONGEST_BOILERPLATE and size > half_page():
        return True
    if declared_kinds(element) - {"list"} or not has_few_links(element, size):
        return False
    if element.select_one("h1"):
        return True
    is_notice = "consent" in kinds and is_named_as_box(element)
    return not is_notice and size > _CAPTION and size > half_page()


def _is_table_of_contents(element: Element) -> bool:
    """Whether the element leads to places on its own page alone, as tabs do too."""
    return not element.select_one('a[href]:not([href^="#"])')


def _is_margin(element: Element, kinds: Kinds) -> bool:
    if ("sidebar" not in kinds and element.tag != "header") or element.closest("article, section"):
        return False
    return not element.select_one("h1") or bool(element.select_one("nav, ul"))
