"""Finds the headline that shows a page's title, and puts it back if it was pruned."""

from itertools import islice

from turbohtml import Element, Text

from crawlkit.parsing.headings import heading_label
from crawlkit.parsing.main_content.permalinks import remove_permalinks
from crawlkit.parsing.text import label

_LONGEST = 300
_TOP_TEXTS = 300


class Headline:
    """The heading that shows a page's title."""

    def __init__(self, body: Element, title: str) -> None:
        self.element: Element | None = None
        """The heading that is most like the title, or else the first `h1`."""
        self.text = ""
        """The title as the page shows it, or nothing if it does not."""
        self._shown_in: Element | None = None
        best, lowered = 0.0, title[:_LONGEST].lower()
        for tag in "h1", "h2":
            for heading in islice(body.iter_elements(tag), 5):
                remove_permalinks(heading)
                text = heading_label(heading.text, _LONGEST)
                if (likeness := _likeness(text.lower(), lowered)) > max(best, 0.35):
                    best, self.element, self.text = likeness, heading, text
                elif text and tag == "h1" and not self.element:
                    self.element = heading
            if best:
                self._shown_in = self.element
                return
        if title and _stands_alone(title, body):
            self.text = title

    @property
    def subject(self) -> str:
        return self.text or (label(self.element.text, _LONGEST) if self.element else "")

    def restore(self, content: Element) -> None:
        if self._shown_in and content in self._shown_in.ancestors:
            return
        heading = content.select_one("h1, h2, h3, h4, h5, h6")
        text = self.text
        # An `h1` that is unlike the title is better than no heading, unless it is a linked logo.
        if not text and not heading and self.element and not self.element.select_one("a"):
            text = self.subject
        if not text:
            return
        if heading and text in label(heading.text, 2 * _LONGEST):
            return
        opening = " ".join(islice(content.stripped_strings, 20))
        if not label(opening, len(text) + 1).startswith(text):
            content.insert(0, Element("h1", children=[Text(text)]))


def _likeness(heading: str, title: str) -> float:
    """The share of the title that the heading has too. A title often adds the site's name."""
    if not heading or not title:
        return 0
    if heading in title:
        return len(heading) / len(title)
    words = set(title.split())
    return len(words.intersection(heading.split())) / max(len(words), heading.count(" ") + 1)


def _stands_alone(title: str, body: Element) -> bool:
    """Whether the title is a text of its own near the top, where it may pass for navigation."""
    start = title.partition(" ")[0]
    return any(
        label(text, len(title) + 1) == title
        for text in islice(body.stripped_strings, _TOP_TEXTS)
        if text.startswith(start)
    )
