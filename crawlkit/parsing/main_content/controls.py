"""Removes a page's controls, apart from those that label an accordion's answer or a tab."""

import functools
from itertools import islice

from turbohtml import Element, Node

from crawlkit.parsing.main_content.kinds import kinds_of

_HEADINGS = "h2, h3, h4, h5, h6, dt"
_QUESTION_MARKS = "?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}"
_LONGEST_COMMAND = 15
"""A button that expands something and says no more than this is like "Show more"."""
_LEVELS = 4
_MAX_LABELS = 300


def remove_controls(root: Element) -> None:
    is_tabs = functools.cache(_is_tabs)  # Many buttons may have one parent.
    # Classes take long to read, so they are trusted to name a tab only on a page with code.
    has_code = root.find("pre") is not None
    for control in list(root.iter_elements(("button", "select", "textarea"))):
        text = control.tag == "button" and not control.find("button") and control.text.strip()
        is_label = text and (
            _is_question(control, text)
            or control.attr("role") == "tab"
            or (has_code and (is_tabs(control) or is_tabs(control.parent)))
        )
        if not is_label:
            control.extract()


def labelled_panels(root: Element, with_code: set[Node]) -> set[Node]:
    """The elements that join a label to its panel, once the other controls are gone."""
    buttons = islice(root.iter_elements("button"), _MAX_LABELS)
    units = {
        _with_answer(button) for button in buttons if _is_question(button, button.text.strip())
    }
    if with_code:
        for tabs in filter(_is_tabs, root.select("[role=tablist], [class*=tab]")):
            near = tabs, *islice(tabs.ancestors, 2)
            units.add(next(filter(with_code.__contains__, near), None))
    return {unit for unit in units if unit}


def _is_question(button: Element, text: str) -> bool:
    if text.endswith(_QUESTION_MARKS) or button.select_one(_HEADINGS):
        return True
    if len(text) > _LONGEST_COMMAND and button.attr("aria-expanded") is not None:
        return True
    return button.parent is not None and button.parent.matches(_HEADINGS)


def _is_tabs(node: Node | None) -> bool:
    return isinstance(node, Element) and "tabs" in kinds_of(node, node.tag)


def _with_answer(question: Element) -> Node | None:
    texts = len(list(question.stripped_strings))
    for ancestor in islice(question.ancestors, _LEVELS):
        if any(islice(ancestor.stripped_strings, texts, None)):
            return ancestor
    return None
