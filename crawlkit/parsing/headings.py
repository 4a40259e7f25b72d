"""The headings of a page, within that page's limits."""

from turbohtml import Element

from crawlkit.parsing.text import exceeds, label

MAX_HEADINGS, MAX_HEADING = 250_000, 2000
LEVELS = {f"h{level}": level for level in range(1, 7)}

PERMALINK_MARKS = "#§¶🔗\u200b\uf0c1"
"""What the link to a heading shows. The last is a chain in the font of Read the Docs."""

_NEVER_WORDS = PERMALINK_MARKS.lstrip("#§") + " "  # A heading may well end in "C#".
_CHARACTERS_TO_COPY = 64_000_000  # Nested headings share one text.


def heading_label(text: str, length: int) -> str:
    return label(text, length).rstrip(_NEVER_WORDS)


class Headings:
    """Collects the headings from each tree of a page."""

    def __init__(self) -> None:
        self.found: list[tuple[int, str]] = []
        """The level and the text of each."""
        self.is_cut = False
        self._room = _CHARACTERS_TO_COPY

    def read(self, root: Element) -> None:
        """`root` must have no inline tags left in it."""
        for element in root.iter_elements(LEVELS):
            if len(self.found) == MAX_HEADINGS or self._room < 0:
                self.is_cut = True
                return
            self._room -= len(text := " ".join(element.stripped_strings))
            self.is_cut |= exceeds(text, MAX_HEADING)
            if heading := heading_label(text, MAX_HEADING):
                self.found.append((LEVELS[element.tag], heading))
