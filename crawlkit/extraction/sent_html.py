"""Selectors see the HTML as it was sent, and the page's tree is the one that a browser builds.

A browser adds `tbody` and `colgroup`, keeps the content of a `noscript` as text, and sets that of
a `template` apart. Few selectors can tell on any one page. Those get a copy with all this undone.
The copy also has the parts that React streams in their places.
"""

import copy
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import turbohtml
from turbohtml import Document, Element

from crawlkit.extraction.xpath_syntax import LocationStep, Path, XPathExpression
from crawlkit.parsing.visible import hidden, streaming

_TABLE_PARTS = "tbody, colgroup"
_TABLE_PART_TESTS = "tbody", "colgroup", "*", "node()"
_ROW_TESTS = "tr", "col", "*", "node()"
_DOWNWARD_AXES = "child", "descendant", "descendant-or-self"
_FORMS_IN_TABLES = "form:is(table > *, thead > *, tbody > *, tfoot > *, tr > *)"
_NAMES_STREAMED_PART = re.compile(r"@hidden|[BPS]:[0-9a-f]*['\"]")
_ANY = LocationStep("self", "*")
_compiled = functools.lru_cache(maxsize=1000)(turbohtml.XPath)


class SentHtml:
    """Where one page's tree differs from its HTML. Each part is found when it is first needed."""

    def __init__(self, tree: Document) -> None:
        self.tree = tree
        self._copies: dict[tuple[bool, bool], Document] = {}

    @cached_property
    def implied_elements(self) -> list[Element]:
        """The table parts, such as `tbody`, that the parser added without a tag in the source."""
        return [part for part in self.tree.select(_TABLE_PARTS) if part.source_line is None]

    @cached_property
    def emptied(self) -> list[Element]:
        """In the source these hold rows or cells. A browser closes them, or moves them out."""
        tables = self.tree.select("table")
        moved = [element for table in tables for element in _moved_out_of(table)]
        return moved + self.tree.select(_FORMS_IN_TABLES) if tables else []

    @cached_property
    def is_streamed(self) -> bool:
        return self.tree.select_one(streaming.PLACEHOLDERS) is not None

    @cached_property
    def noscripts(self) -> list[Element]:
        return self.tree.select("noscript")

    @cached_property
    def templates(self) -> list[Element]:
        return self.tree.select("template")

    @cached_property
    def noscript_content(self) -> list[Element]:
        """One element that holds each `noscript` with its content parsed, if there is any."""
        html = "".join(f"<noscript>{noscript.text}</noscript>" for noscript in self.noscripts)
        return [turbohtml.parse_fragment(html, positions=False)] if html else []

    def undone(self, keep_added: bool, assemble: bool = False) -> Document:
        if (keep_added, assemble) not in self._copies:
            tree = self._copies[keep_added, assemble] = copy.copy(self.tree)
            added = set() if keep_added else set(self.implied_elements)
            parts = zip(self.tree.select(_TABLE_PARTS), tree.select(_TABLE_PARTS), strict=True)
            for original, part in parts:
                if original in added:
                    part.unwrap()
            if assemble and (root := tree.root):
                streaming.assemble(root, root.select(streaming.PLACEHOLDERS))
                root.remove(hidden.TAG)
            _open_noscripts_and_templates(tree)
        return self._copies[keep_added, assemble]


def _open_noscripts_and_templates(tree: Document) -> None:
    for noscript in tree.select("noscript:not(svg *, math *)"):
        content = turbohtml.parse_fragment(noscript.text, positions=False)
        noscript.clear()
        noscript.extend(list(content))
    for template in tree.select("template"):
        if len(template) and isinstance(template[0], turbohtml.DocumentFragment):
            template.extend(list(template[0]))
            template[0].extract()


def _moved_out_of(table: Element) -> Iterator[Element]:
    """They stand before the table in the tree, but after its start tag in the source."""
    for node in table.previous_siblings:
        if isinstance(node, Element):
            if not (node.position and table.position and node.position > table.position):
                return
            yield node


class TreeChoice:
    """Picks the tree for a set of selectors that run together.

    Their steps become tests of the places where a page's tree differs. A test may say yes in vain,
    which only costs the copy.
    """

    def __init__(self, expressions: Iterable[XPathExpression], *, keep_added: bool = False) -> None:
        """With `keep_added`, the selectors expect the `tbody` that a browser adds."""
        self._keep_added = keep_added
        self._conditions: defaultdict[str, set[str]] = defaultdict(set)
        self._assembles = True
        for expression in expressions:
            self._note_expression(expression, _ANY)
            self._assembles &= not _NAMES_STREAMED_PART.search(expression.text)
        if keep_added:
            self._conditions.pop("implied_elements", None)
            self._conditions.pop("emptied", None)
        self._tests = {
            places: f"boolean($places[{' or '.join(sorted(conditions))}])"
            for places, conditions in self._conditions.items()
            if conditions
        }

    def needs_lxml(self, page: SentHtml) -> bool:
        """No copy can refill an emptied element, because the tree does not say where it ended."""
        return self._can_tell(page, "emptied")

    def tree_in(self, page: SentHtml) -> Document:
        assemble = self._assembles and page.is_streamed
        if assemble or any(self._can_tell(page, name) for name in self._tests if name != "emptied"):
            return page.undone(self._keep_added, assemble)
        return page.tree

    def _can_tell(self, page: SentHtml, difference: str) -> bool:
        places: list[Element] = getattr(page, difference) if difference in self._tests else []
        return bool(places) and _passes(self._tests[difference], places)

    def _note_expression(self, expression: XPathExpression, context: LocationStep) -> None:
        for path in expression.paths:
            for inner in path.inner:
                self._note_expression(inner, context)
            steps = _without_abbreviations(path)
            before = (
                LocationStep("self", "html")
                if path.is_absolute
                else _ANY
                if path.inner
                else context
            )
            for step, after in zip(steps, [*steps[1:], None], strict=False):
                is_same_node = step.axis == "self" and step.test == "node()"
                if not is_same_node:
                    self._note_step(before, step, after)
                    before = step if step.finds_elements else _ANY
                for predicate in step.predicates:
                    self._note_expression(predicate, before)

    def _note_step(
        self, before: LocationStep, step: LocationStep, after: LocationStep | None
    ) -> None:
        if step.axis in ("attribute", "namespace"):
            return
        origin = _filter(before)
        self._note_templates(origin, step)
        self._note_noscripts(origin, step, after)
        if step.finds_elements:
            self._note_tables(origin, step)

    def _note_templates(self, origin: str, step: LocationStep) -> None:
        """A fragment stands between a template and its content."""
        if step.axis == "child":
            self._conditions["templates"].add(f"self::{origin}")
        elif step.axis == "parent":
            self._conditions["templates"].add(f"node()/{origin}")

    def _note_noscripts(self, origin: str, step: LocationStep, after: LocationStep | None) -> None:
        """A step may find the raw text of a `noscript`, or miss an element in it."""
        if step.axis == "parent":
            return
        if step.test.endswith(")") and step.axis != "child":
            goes_down = step.axis in _DOWNWARD_AXES
            self._conditions["noscripts"].add(f"ancestor::{origin}" if goes_down else "true()")
        # If the next step goes down, it would miss an element too, and its own test covers that.
        next_goes_down = after and after.finds_elements and after.axis in _DOWNWARD_AXES
        if step.finds_elements and not next_goes_down and not step.axis.startswith("ancestor"):
            self._conditions["noscript_content"].add(f"descendant::{_filter(step)}")

    def _note_tables(self, origin: str, step: LocationStep) -> None:
        added, target = self._conditions["implied_elements"], _filter(step)
        if step.axis == "parent":
            added.add(origin)
            return
        if step.test != "node()":
            self._conditions["emptied"].add(f"self::{target}")
        if step.test in _TABLE_PART_TESTS:
            added.add(f"self::{target}" + f"/parent::{origin}" * (step.axis == "child"))
        if step.test in _ROW_TESTS:
            # Rows get another parent, and lose the caption or head among their siblings.
            added.add(f"(../*[2] and {target})")
            if step.axis == "child":
                added.add(f"(parent::{origin} and {target})")


def _passes(test: str, places: list[Element]) -> bool:
    try:
        return bool(_compiled(test)(places[0], places=places))
    except (ValueError, TypeError):  # It nests too deeply, or calls a function of the selector's.
        return True


def _without_abbreviations(path: Path) -> list[LocationStep]:
    """With `//a` as the one step `descendant::a`, which finds the same but for positions."""
    steps: list[LocationStep] = []
    for step in path.steps:
        last = steps[-1] if steps else None
        is_any = last and last.test in ("node()", "*") and not last.predicates
        if last and is_any and last.axis == "descendant-or-self" and step.axis == "child":
            steps[-1] = replace(step, axis="descendant")
        else:
            steps.append(step)
    return steps


def _filter(step: LocationStep) -> str:
    """A node test that every element passes which the step may find."""
    tests = (predicate.text for predicate in step.predicates if predicate.is_about_attributes)
    name = "*" if step.test.endswith(")") else step.test
    return name + "".join(f"[boolean({test})]" for test in tests)
