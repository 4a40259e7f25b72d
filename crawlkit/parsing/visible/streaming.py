"""Puts together a page that was sent in pieces, as a browser or the page's own scripts do.

React streams a late part as a hidden element with an id such as `S:1`. A script then moves it to
the template `B:1` or `P:1`. What follows a `B`, up to the comment `/$`, is shown until then.
"""

import itertools
import re

from turbohtml import Comment, Element, Node

from crawlkit.parsing.tree import parent_of
from crawlkit.parsing.visible import hidden

PLACEHOLDERS = 'template[id*="B:"], template[id*="P:"]'

_PLACEHOLDER = re.compile(r"(.*)([BP]):([0-9a-f]+)")
_MAX_DEPTH = 200
"""A part whose place lies deeper stays where it is, so that moves cannot deepen a tree for ever."""
_MAX_FALLBACK_NODES = 200


def assemble(root: Element, templates: list[Element]) -> None:
    parts: dict[str | None, Element] | None = None
    for template in templates:
        if template.attr("shadowrootmode") in ("open", "closed"):
            _show_shadow_root(template)
        elif name := _PLACEHOLDER.fullmatch(template.attr("id") or ""):
            if parts is None:
                parts = {part.attr("id"): part for part in root.select('[id*="S:"]')}
            if part := parts.pop(f"{name[1]}S:{name[3]}", None):
                _move(part, template, replaces_fallback=name[2] == "B")


def _show_shadow_root(template: Element) -> None:
    if template.parent is not None:
        if _ancestors(template):
            _fill_slots(template)
        template.insert_before(*(node for content in template for node in content))


def _fill_slots(shadow_root: Element) -> None:
    """A shadow root shows its host's own children in its slots, in place of their defaults."""
    slots = {slot.attr("name") or "": slot for slot in reversed(shadow_root.select("slot"))}
    host, emptied = parent_of(shadow_root), set[str]()
    for child in list(host) if host and slots else ():
        name = child.attr("slot") or "" if isinstance(child, Element) else ""
        is_content = isinstance(child, Element) or name in emptied or child.text.strip()
        if child != shadow_root and is_content and (slot := slots.get(name)):
            if name not in emptied:
                emptied.add(name)
                slot.clear()
            slot.append(child)


def _move(part: Element, placeholder: Element, *, replaces_fallback: bool) -> None:
    part.attrs.pop("hidden", None)
    ancestors = _ancestors(placeholder)
    if not ancestors or part == placeholder or part in ancestors:
        return
    placeholder.insert_before(*part.children)
    if replaces_fallback:
        _hide_fallback(placeholder)


def _ancestors(element: Element) -> list[Node]:
    """Empty for an element that lies too deep."""
    ancestors: list[Node] = list(itertools.islice(element.ancestors, _MAX_DEPTH))
    return ancestors if len(ancestors) < _MAX_DEPTH else []


def _hide_fallback(placeholder: Element) -> None:
    """Fallbacks nest: the comments `$`, `$?` and `$!` each open one."""
    depth = 1
    for node in itertools.islice(placeholder.next_siblings, _MAX_FALLBACK_NODES):
        if isinstance(node, Comment):
            depth += node.data.startswith("$") - (node.data == "/$")
        if depth == 0:
            placeholder.wrap_siblings(Element(hidden.TAG), until=node)
            return
