"""Keeps runaway selectors out of the worker, which cannot interrupt a call into a library.

The cost of one call is estimated beforehand, for the worst page of a given size. If it is
too high, the page goes to the child process, which can be killed.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # A crawl without extractors need not load it.
    from crawlkit.extraction.xpath_syntax import LocationStep, Path, XPathExpression

MAX_WORKER_VISITS = 100_000_000
"""Costs are counted in visits to a node, of up to 10 ns each, so this is about a second."""
MAX_DEPTH = 512
"""Of a turbohtml tree."""
_BYTES_PER_VISIT = 8
_VISITS_PER_JSON_BYTE = 20  # JMESPath runs in Python.

_SIDEWAYS = "following", "preceding", "following-sibling", "preceding-sibling"
_UPWARDS = "parent", "ancestor", "ancestor-or-self"
_DOWNWARDS = "child", "descendant", "descendant-or-self"
_ONE_LEVEL = "self", "child", "parent", "attribute"
_READ_NO_TEXT = "not", "boolean", "count", "name", "local-name", "position", "last"
_SEARCHES = "contains", "translate", "substring-before", "substring-after"


class Size(NamedTuple):
    """The size of a page, from which the cost of a selector is estimated."""

    page_bytes: int
    tags: int


class CostLimit:
    """Judges a cost by the size of a page, and remembers its verdicts."""

    def __init__(self, cost: Callable[[Size], int]) -> None:
        self._cost = functools.cache(cost)

    def is_exceeded(self, page_bytes: int, tags: int) -> bool:
        return self._cost(Size(_rounded_up(page_bytes), _rounded_up(tags))) > MAX_WORKER_VISITS


def _rounded_up(number: int) -> int:
    """To three binary digits, so that there are few sizes to judge."""
    shift = max(number.bit_length() - 3, 0)
    return ((number >> shift) + 1) << shift


def xpath_cost(expression: "XPathExpression", size: Size) -> int:
    """Of evaluating it from one node."""
    return _cost(expression, size, from_every_node=False, read_as_text=False)


def regex_cost(pattern: Any, size: Size) -> int:
    """Of one search with RE2, which at worst follows every state of the pattern at each byte."""
    return int(pattern.programsize) * size.page_bytes


def json_cost(node: dict[str, Any], size: Size) -> int:
    """Of a parsed JMESPath expression."""
    return _json_copies(node) * size.page_bytes * _VISITS_PER_JSON_BYTE


def _json_copies(node: dict[str, Any]) -> int:
    """How often the data may be gone through. In `[@, @] | [@, @]`, each part doubles it."""
    children = [child for child in node["children"] if isinstance(child, dict)]
    copies = [_json_copies(child) for child in children]
    if node["type"].startswith("multi_select"):
        return sum(copies)
    if node["type"] != "function_expression":
        return math.prod(copies)
    if node["value"] == "join" and children[0]["type"] != "literal":
        return MAX_WORKER_VISITS  # One text of the page is repeated for each member of a list.
    return sum(copies) + 1


def _cost(
    expression: "XPathExpression", size: Size, *, from_every_node: bool, read_as_text: bool
) -> int:
    """A predicate is evaluated from every node, so that many walks cover the same ground."""
    is_logic = set(expression.operators) <= {"and", "or", "|"}
    total = size.tags
    for path in expression.paths:
        as_text = read_as_text or not is_logic
        total += _head_cost(path, size, from_every_node, as_text)
        repeats = _overlap(path, size, as_text) if from_every_node else 1
        for step in path.steps:
            total += repeats * size.tags
            for predicate in step.predicates:
                cost = _cost(predicate, size, from_every_node=True, read_as_text=False)
                total += repeats * _predicate_repeats(step, size) * cost
        if as_text and (path.steps or path.is_absolute):
            reads_all = expression.compares or not from_every_node
            total += _text_repeats(path, repeats, reads_all) * (
                size.tags + size.page_bytes // _BYTES_PER_VISIT
            )
    return total


def _head_cost(path: "Path", size: Size, from_every_node: bool, as_text: bool) -> int:
    """Of the arguments of a call, or of a group."""
    reads = path.function not in _READ_NO_TEXT if path.function else as_text
    costs = (
        _cost(inner, size, from_every_node=from_every_node, read_as_text=reads)
        for inner in path.inner
    )
    # One text of the page is looked for at each position of another.
    is_quadratic = path.function in _SEARCHES and sum(bool(arg.paths) for arg in path.inner) > 1
    sums_all = path.function in ("sum", "id")
    return sum(costs) * (size.page_bytes if is_quadratic else MAX_DEPTH if sums_all else 1)


def _overlap(path: "Path", size: Size, as_text: bool) -> int:
    """From how many nodes a path may reach the same node and work on it."""
    if path.is_absolute or (path.inner and path.steps):
        return size.tags
    overlap, went_up = 1, False
    for step in path.steps:
        if step.axis in _SIDEWAYS or (went_up and step.axis in _DOWNWARDS):
            return size.tags
        went_up |= step.axis in _UPWARDS
        if went_up and (as_text or not all(test.is_about_attributes for test in step.predicates)):
            return size.tags  # All its children work on the one parent.
        if step.axis not in _ONE_LEVEL:
            overlap = MAX_DEPTH
    return overlap


def _predicate_repeats(step: "LocationStep", size: Size) -> int:
    """A step by position is taken from each node in turn, and tests the same nodes again."""
    functions = {path.function for inner in step.predicates for path in inner.all_paths()}
    by_position = bool(functions & {"position", "last"}) or any(
        not predicate.paths for predicate in step.predicates[:-1]
    )
    return size.tags if by_position and step.axis not in _ONE_LEVEL else 1


def _text_repeats(path: "Path", repeats: int, reads_all: bool) -> int:
    """An element's text holds that of all elements inside it."""
    if path.steps and not path.steps[-1].finds_elements:
        return repeats
    nests = any(step.axis not in _ONE_LEVEL for step in path.steps)
    return repeats * MAX_DEPTH if reads_all and nests else max(repeats, MAX_DEPTH)
