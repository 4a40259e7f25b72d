"""Selectors see the HTML as it was sent, and the page's tree is the one that a browser builds.

A browser adds `tbody` and `colgroup`, keeps the content of a `noscript` as text, and sets that of
a `template` apart. Few selectors can tell on any one page. Those get a copy with all this undone.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import turbohtml
from turbohtml import Document, Element

from crawlkit.extraction.xpath_syntax import Expression, Path, Step

_TABLE_PARTS = "tbody, colgroup"
_TABLE_PART_TESTS = "tbody", "colgroup", "*", "node()"
_ROW_TESTS = "tr", "col", "*", "node()"
_ANY = Step("self", "*")
_compiled = functools.lru_cache(maxsize=1000)(turbohtml.XPath)


class SentHtml:
    """Where one page's tree differs from its HTML. Each part is found when it is first needed."""

    def __init__(self, tree: Document) -> None:
        self.tree = tree
        self._copies: dict[bool, Document] = {}

    @cached_property
    def added(self) -> list[Element]:
        """No tag of the source stands for these."""
        return [part for part in self.tree.select(_TABLE_PARTS) if part.source_line is None]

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

    def undone(self, keep_added: bool) -> Document:
        if keep_added not in self._copies:
            tree = self._copies[keep_added] = copy.copy(self.tree)
            if self.added and not keep_added:
                added = set(self.added)
                parts = zip(self.tree.select(_TABLE_PARTS), tree.select(_TABLE_PARTS), strict=True)
                for original, part in parts:
                    if original in added:
                        part.unwrap()
            for noscript in tree.select("noscript:not(svg *, math *)"):
                content = turbohtml.parse_fragment(noscript.text, positions=False)
                noscript.clear()
                noscript.extend(list(content))
            for template in tree.select("template"):
                if len(template) and isinstance(template[0], turbohtml.DocumentFragment):
                    template.extend(list(template[0]))
                    template[0].extract()
        return self._copies[keep_added]


class TreeChoice:
    """Picks the tree for a set of selectors that run together.

    Their steps become tests of the places where a page's tree differs. A test may say yes in vain,
    which only costs the copy.
    """

    def __init__(self, expressions: Iterable[Expression], *, keep_added: bool = False) -> None:
        """With `keep_added`, the selectors expect the `tbody` that a browser adds."""
        self._keep_added = keep_added
        self._conditions: defaultdict[str, set[str]] = defaultdict(set)
        for expression in expressions:
            self._note_expression(expression, _ANY)
        if keep_added:
            self._conditions.pop("added", None)
        self._tests = {
            places: f"boolean($places[{' or '.join(sorted(conditions))}])"
            for places, conditions in self._conditions.items()
        }

    def tree_in(self, page: SentHtml) -> Document:
        for name, test in self._tests.items():
            places: list[Element] = getattr(page, name)
            if places and _passes(test, places):
                return page.undone(self._keep_added)
        return page.tree

    def _note_expression(self, expression: Expression, context: Step) -> None:
        for path in expression.paths:
            for inner in path.inner:
                self._note_expression(inner, context)
            steps = _without_abbreviations(path)
            before = Step("self", "html") if path.is_absolute else _ANY if path.inner else context
            for step, after in zip(steps, [*steps[1:], None], strict=False):
                is_same_node = step.axis == "self" and step.test == "node()"
                if not is_same_node:
                    self._note_step(before, step, after)
                    before = step if step.finds_elements else _ANY
                for predicate in step.predicates:
                    self._note_expression(predicate, before)

    def _note_step(self, before: Step, step: Step, after: Step | None) -> None:
        origin, target, conditions = _filter(before), _filter(step), self._conditions
        if step.axis in ("attribute", "namespace"):
            return
        if step.axis == "child":
            conditions["templates"].add(f"self::{origin}")
        if step.axis != "child" and step.test.endswith(")") and step.axis != "parent":
            conditions["noscripts"].add(f"ancestor::{origin}" if "desc" in step.axis else "true()")
        if not step.finds_elements:
            return
        if step.axis == "parent":
            conditions["added"].add(origin)
            conditions["templates"].add(f"node()/{origin}")
            return
        leads_further_down = after and after.finds_elements and after.axis.startswith(("ch", "de"))
        if not leads_further_down and not step.axis.startswith("ancestor"):
            conditions["noscript_content"].add(f"descendant::{target}")
        if step.test in _TABLE_PART_TESTS:
            conditions["added"].add(
                f"self::{target}" + f"/parent::{origin}" * (step.axis == "child")
            )
        if step.test in _ROW_TESTS:
            # Rows get another parent, and lose the caption or head among their siblings.
            conditions["added"].add(f"(../*[2] and {target})")
            if step.axis == "child":
                conditions["added"].add(f"(parent::{origin} and {target})")


def _passes(test: str, places: list[Element]) -> bool:
    try:
        return bool(_compiled(test)(places[0], places=places))
    except (ValueError, TypeError):  # It nests too deeply, or calls a function of the selector's.
        return True


def _without_abbreviations(path: Path) -> list[Step]:
    """With `//a` as the one step `descendant::a`, which finds the same but for positions."""
    steps: list[Step] = []
    for step in path.steps:
        last = steps[-1] if steps else None
        is_any = last and last.test in ("node()", "*") and not last.predicates
        if last and is_any and last.axis == "descendant-or-self" and step.axis == "child":
            steps[-1] = replace(step, axis="descendant")
        else:
            steps.append(step)
    return steps


def _filter(step: Step) -> str:
    """A node test that every element passes which the step may find."""
    tests = (predicate.text for predicate in step.predicates if predicate.is_about_attributes)
    name = "*" if step.test.endswith(")") else step.test
    return name + "".join(f"[boolean({test})]" for test in tests)
