"""What a report says. Every string in it is plain text."""

from typing import Literal, NamedTuple

Tone = Literal["good", "bad", "warn", "plain"]


class Line(NamedTuple):
    """A line of a cell: a URL, a remark, or both."""

    url: str = ""
    remark: str = ""


Cell = str | list[Line]


class Section(NamedTuple):
    """One check, with its first rows."""

    title: str
    advice: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    total: int
    tone: Tone
    """How much a finding matters. A `plain` section only informs."""
    unknown: str = ""
    """What the check cannot know of this crawl."""
    more: str = ""
    """Where the rows that are left out can be had."""


class Chart(NamedTuple):
    title: str
    bars: list[tuple[str, int, Tone]]


class Report(NamedTuple):
    origin: str
    """That of most pages. Its URLs are shown without it."""
    summary: str
    notes: list[str]
    charts: list[Chart]
    sections: list[Section]
