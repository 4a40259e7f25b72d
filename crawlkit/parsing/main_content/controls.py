"""Removes a page's controls, apart from labels of panels, words of sentences, and pictures."""

from itertools import islice

from turbohtml import Element, Node

from crawlkit.parsing.main_content.kinds import BOILERPLATE, kinds_of
from crawlkit.parsing.main_content.nodes import is_in_sentence, nearest, remove_unless_all

_HEADINGS = "h2, h3, h4, h5, h6, dt"
_QUESTION_MARKS = "?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}"
_LONGEST_COMMAND = 15
"""A button that expands something and says no more than this is like "Show more"."""
_OPENERS = "[aria-expanded]:not([aria-haspopup]), [data-toggle=collapse], [data-bs-toggle=collapse]"
_MAYBE_LABELS = (
    f"{_OPENERS}, [role=tab], [class*=tab i], [class*=accordion i], [class*=collaps i], "
    "[class*=faq i], [role=tablist] > *, [class*=tab i] > *"
)
_ZOOMS = "figure *, [class*=zoom i], [class*=lightbox i]"
_LEVELS = 4
_MAX_LABELS = 300


def remove_controls(root: Element) -> None:
    controls = []
    for control in list(root.iter_elements(("button", "select", "textarea"))):
        if control.tag != "button" or control.find("button"):
            controls.append(control)
        elif not (text := control.text.strip()):
            if not _enlarges_picture(control):
                controls.append(control)
        elif is_in_sentence(control) and not control.closest("pre"):
            control.tag = "span"
        elif not (_is_question(control, text) or _is_label(control)):
            controls.append(control)
    remove_unless_all(root, controls)


def labelled_panels(root: Element, buttons: list[Element], with_code: set[Node]) -> set[Node]:
    """The elements that join a label to its panel, once the other controls are gone."""
    units = {
        _with_answer(button)
        for button in buttons[:_MAX_LABELS]
        if _is_question(button, button.text.strip())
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


def _is_label(button: Element) -> bool:
    """Whether the button is a tab, or opens the panel that follows it."""
    if not button.matches(_MAYBE_LABELS):  # Much quicker than reading its names.
        return False
    kinds = kinds_of(button, "button")
    if "contents" in kinds:  # It opens a table of contents.
        return False
    if "tabs" in kinds or _is_tabs(button.parent):
        return True
    if "accordion" not in kinds and not button.matches(_OPENERS):
        return False
    panel = nearest(button.next_siblings)
    if panel is None and button.parent:
        panel = nearest(button.parent.next_siblings)
    if not isinstance(panel, Element) or not kinds_of(panel, panel.tag).isdisjoint(BOILERPLATE):
        return False
    if target := button.attr("aria-controls"):
        return target == panel.attr("id")
    return "accordion" in kinds or panel.tag != "p"


def _enlarges_picture(button: Element) -> bool:
    return bool(button.select_one("img")) and button.matches(_ZOOMS)


def _is_tabs(node: Node | None) -> bool:
    return isinstance(node, Element) and "tabs" in kinds_of(node, node.tag)


def _with_answer(question: Element) -> Node | None:
    texts = len(list(question.stripped_strings))
    for ancestor in islice(question.ancestors, _LEVELS):
        if any(islice(ancestor.stripped_strings, texts, None)):
            return ancestor
    return None
