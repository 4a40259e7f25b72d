"""Reads the Markdown that a crawl has stored, to drop its link targets or add front matter.

It is the parser's own output, so all code is fenced, all text is escaped, and no link has a title
or a bracket in its address.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crawlkit.urls import address_of
from crawlstore.pages import Content

NO_MARKDOWN = "no page has Markdown. Crawl with -c content.markdown=true."
_CONTAINERS = r"(?:[ >]|[-+*] |\d{1,9}[.)] )*+"
_FENCED = re.compile(rf"^{_CONTAINERS}(`{{3,}})[^`\n]*\n(?s:.*?)(?:^[ >]*+\1$|\Z)\n?", re.MULTILINE)
CODE_SPAN = r"(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`)"
_INLINE = re.compile(rf"\\.|{CODE_SPAN}|(?P<open>!?\[)|(?P<close>\](?P<target>\([^()\s]*\))?)")
_LONGEST_MARKERS = 100
_MARKERS = re.compile(_CONTAINERS)
# Inside a link's brackets these needed no escape.
_BLOCK_START = re.compile(r"\d{1,9}(?=[.)](?: |$))|(?=[-+#>=])")


class MarkdownStyle(NamedTuple):
    """How a page's Markdown is written to its file."""

    has_front_matter: bool = False
    link_targets: bool = True

    def text(self, url: str, content: Content) -> str:
        body = content.markdown if self.link_targets else without_link_targets(content.markdown)
        head = front_matter(url, content) if self.has_front_matter else ""
        return head + body.rstrip("\n") + "\n"


class Span(NamedTuple):
    """One whole code block, or all the lines between two."""

    text: str
    is_code: bool


def spans(markdown: str) -> Iterator[Span]:
    start = 0
    for block in _FENCED.finditer(markdown) if "```" in markdown else ():
        yield Span(markdown[start : block.start()], is_code=False)
        yield Span(block[0], is_code=True)
        start = block.end()
    yield Span(markdown[start:], is_code=False)


def without_link_targets(markdown: str) -> str:
    """A link becomes its text, and an image its `alt` text."""
    return "".join(text if is_code else _unlinked(text) for text, is_code in spans(markdown))


def front_matter(url: str, content: Content) -> str:
    """It has no time of the visit, so that a file changes only when its page does."""
    import yaml

    names = "title", "description", "author", "date", "language"
    fields = {"url": address_of(url)} | {
        name: value for name in names if (value := getattr(content, name))
    }
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump(fields, Dumper=dumper, allow_unicode=True, sort_keys=False, width=2**30)
    return f"---\n{text}---\n\n"


def _unlinked(text: str) -> str:
    if "](" not in text:
        return text
    pieces: list[str] = []
    opened: list[tuple[int, int]] = []  # The place of each open bracket, in `pieces` and `text`.
    end = 0
    for token in _INLINE.finditer(text):
        pieces += text[end : token.start()], token[0]
        end = token.end()
        if token["open"]:
            opened.append((len(pieces) - 1, token.start()))
        elif token["close"] and opened:
            piece, position = opened.pop()
            if token["target"]:
                pieces[piece] = pieces[-1] = ""
                if (start := _BLOCK_START.match(label := pieces[piece + 1])) and _starts_line(
                    text, position
                ):
                    pieces[piece + 1] = f"{start[0]}\\{label[start.end() :]}"
    return "".join(pieces) + text[end:]


def _starts_line(text: str, position: int) -> bool:
    """Whether only the markers of lists and quotes, or an outer link's bracket, come before."""
    before = text[max(position - _LONGEST_MARKERS, 0) : position].rpartition("\n")[2]
    return bool(_MARKERS.fullmatch(before.rstrip("[")))
