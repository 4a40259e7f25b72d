"""Makes a step such as `following-sibling::tr[1]` stop at the sibling that it finds.

turbohtml lists all the siblings first, so that taking the step from each row of a table would take
quadratic time.
"""

import re
from typing import Any

import turbohtml
from turbohtml import Element, Node

_STEP = re.compile(r"(?:^|(?<=[^/])/)(following|preceding)-sibling::([a-z][a-z0-9]*|\*)\[1\]")
# A function is given a text node as a string, which has no siblings.
_MAY_FIND_TEXT = re.compile(r"\b(?:text|node|comment|instruction)\s*\(|//\s*\.")
_MOST_NODES = 50
"""Further siblings are left to turbohtml, which passes each one far sooner."""


def with_direct_step(path: str, bare: str) -> str:
    """The path with its first such step as a call. `bare` is the path without its literals."""
    for step in _STEP.finditer(bare):
        start, rest = bare[: step.start()], path[step.end() :]
        is_outermost = start.count("[") == start.count("]") and start.count("(") == start.count(")")
        if is_outermost and not _MAY_FIND_TEXT.search(start) and not rest.lstrip().startswith("["):
            origins = path[: step.start()] or "."
            # The step after the call puts its result in the order of the page.
            return f"nearest-sibling({origins}, '{step[1]}', '{step[2]}')/self::*{rest}"
    return path


def _nearest_siblings(_context: Any, origins: list[Any], direction: str, name: str) -> list[Any]:
    nodes = (origin for origin in origins if isinstance(origin, Node))
    found = (sibling for node in nodes for sibling in _nearest(node, direction, name))
    return list(dict.fromkeys(found))


def _nearest(node: Node, direction: str, name: str) -> Any:
    siblings = node.next_siblings if direction == "following" else node.previous_siblings
    for passed, sibling in enumerate(siblings):
        if isinstance(sibling, Element) and name in ("*", sibling.tag):
            return [sibling]
        if passed == _MOST_NODES:
            return turbohtml.XPath(f"{direction}-sibling::{name}[1]")(node)
    return []


FUNCTIONS = {(None, "nearest-sibling"): _nearest_siblings}
