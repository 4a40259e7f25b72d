"""Marks the elements that a page hides, unless a click on a tab or a question shows them.

Only the markup and inline styles count: style sheets are not read.
"""

import functools
import re

from turbohtml import Element

from crawlkit.parsing.tree import parent_of

TAG = "x-unseen"
"""The element that is put around each hidden one."""

_HIDING_STYLE = re.compile(r"(?:^|[;\s])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_PANEL_NAME = re.compile(
    r"\btabs?(?![a-z])|tab(?:bed|item|content|pane|group)|accordion|collaps|toggle|expand|spoiler"
    r"|faq|answer|(?:read|show|see)[-_]?more|slide|carousel"
)
_ANIMATION_NAME = re.compile(r"\bwow\b|animat|fade|reveal|appear")
_OVERLAY_NAME = re.compile(r"dialog|modal|popup|cookie|consent|menu|tooltip")
# A part that React streams is hidden only until a script puts it in its place.
_MAY_HIDE = '[hidden]:not([id*="S:"]), [style*=none i], [style*=hidden i], dialog'
_PROSE = "p, h1, h2, li, td, br"
_MIN_WHOLE_PAGE = 200
_MAX_SIZE_CHECKS = 100


def mark(root: Element, candidates: list[Element]) -> None:
    page = Visibility(root)
    for element in candidates:
        if _is_hidden(element) and not (element.closest(TAG) or page.will_show(element)):
            element.wrap(Element(TAG))


def _is_hidden(element: Element) -> bool:
    if element.attr("hidden") not in (None, "until-found"):
        return True
    if element.tag == "dialog" and element.attr("open") is None:
        return True
    return _HIDING_STYLE.search(element.attr("style") or "") is not None


class Visibility:
    """Judges hidden elements. What it must know of the whole page is found when first needed."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self._size_checks = 0
        self._verdicts: dict[Element, bool] = {}

    def hides(self, element: Element) -> bool:
        """Whether it is hidden or lies in what is, in a tree that has not been marked."""
        holder = element.closest(_MAY_HIDE)
        while holder is not None:
            if holder not in self._verdicts:
                self._verdicts[holder] = _is_hidden(holder) and not self.will_show(holder)
            if self._verdicts[holder]:
                return True
            parent = parent_of(holder)
            holder = None if parent is None else parent.closest(_MAY_HIDE)
        return False

    def will_show(self, element: Element) -> bool:
        if len(element) == 0:
            return False
        if element.tag == "body" or element.attr("role") in ("tabpanel", "region"):
            return True
        names = _names(element)
        if _OVERLAY_NAME.search(names) or element.closest("dialog, nav, header, footer"):
            return False
        if "visibility" in (element.attr("style") or "") and (
            _ANIMATION_NAME.search(names)
            or element.select_one("[style*=':visible'], [style*=': visible']")
        ):
            return True
        parent = parent_of(element)
        return (
            _PANEL_NAME.search(f"{names} {_names(parent) if parent else ''}") is not None
            or ((name := element.attr("id")) is not None and name in self._controlled_ids)
            or element.tag in ("pre", "dd")
            or self._is_content(element)
        )

    def _is_content(self, element: Element) -> bool:
        """Code in another language, or most of a page that waits for its scripts and fonts."""
        if element.find("pre"):
            return True
        if self._size_checks > _MAX_SIZE_CHECKS or not element.select_one(_PROSE):
            return False
        self._size_checks += 1
        length = _length(element)
        return length == self._length or (length >= _MIN_WHOLE_PAGE and 2 * length > self._length)

    @functools.cached_property
    def _length(self) -> int:
        return _length(self._root.find("body") or self._root)

    @functools.cached_property
    def _controlled_ids(self) -> set[str]:
        """The ids that some tab, button or link of the page names."""
        attributes = ("aria-controls", "data-target", "data-bs-target", "onclick", "href")
        controls = self._root.select(
            '[aria-controls], [data-target], [data-bs-target], [onclick], a[href^="#"], '
            'a[href^="javascript:"]'
        )
        values = (control.attr(name) or "" for control in controls for name in attributes)
        return set(re.findall(r"[\w:.-]+", " ".join(value[:500] for value in values)))


def _names(element: Element) -> str:
    names = f"{element.attr('class', '')} {element.attr('id', '')} {element.attr('role', '')}"
    return names[:500].lower().replace("_", "-")


def _length(element: Element) -> int:
    return sum(map(len, element.stripped_strings))
