"""How a link differs from the page that it is on, where the difference could go on for ever."""

import re
from typing import NamedTuple

NEAR = 100
"""A number this close to the page's own is a step. One further off is a reference to something."""
CROWDED = 5

_YEAR, _GAP = r"(?:1[89]|2[01])\d\d", r"(?:[-/_.]|%2F)"
_MONTH = (
    r"(?:1[0-2]|0?[1-9]|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    rf"(?<![\d%])(?:{_YEAR}{_GAP}{_MONTH}(?:{_GAP}[0-3]?\d)?|{_YEAR}[01]\d[0-3]\d"
    rf"|[0-3]?\d-[0-3]?\d-{_YEAR})(?!\d)"
    r"|(?:(?<=/calendar/)|(?<=/cal/)|(?<=/year/))-?\d+(?:[-/]\d+)*"
    r"|(?:(?<=year=)|(?<=month=)|(?<=week=)|(?<=day=)|(?<=date=))-?\d[\d-]*",
    re.IGNORECASE,
)
_PAGE_IN_PATH = re.compile(r"(?<=/page[/-])\d+(?=/?$|\.\w+$)")
_PAGING = re.compile(r"page|paged|offset|start|skip", re.IGNORECASE)
_SESSION = re.compile(r"s|sid|.*sess.*|.*token", re.IGNORECASE)
_TOKEN = re.compile(r"(?=.*\d)[\w.%=-]{8,}|[a-z]{16,}", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,18}")


class Variation(NamedTuple):
    template: str
    """The link without what it takes over from the page, or steps on from it."""
    kind: str = ""
    """What moves on: a `date`, `parameter`, `session`, `facet` or `loop` of directories. A `day`
    within the page's date, or a directory `below` a loop, would end by itself."""


class Origin:
    """A page that links are compared with. All URLs are in normal form."""

    def __init__(self, url: str) -> None:
        self._head, _, query = url.partition("?")
        self._pairs = set(_pairs(query))
        self._values = dict(self._pairs)
        self._date = _date(url)
        self._heads = (self._head, _without_date(self._head)) if self._date else (self._head,)
        self._directory = self._head[: self._head.rindex("/") + 1]
        names = [it for it in self._directory.split("/")[3:-1] if not it.isdigit()]
        self._looping = set(names) if len(set(names)) < len(names) else set()
        self._is_paged = bool(_PAGE_IN_PATH.search(self._head))
        self.can_vary = bool(query or self._date or self._looping or self._is_paged)

    def variation(self, link: str) -> Variation:
        if self._date and (date := _date(link)):
            shared = min(len(date), len(self._date))
            kind = "day" if date[:shared] == self._date[:shared] else "date"
            varied = self._in_query(_without_date(link))
            return Variation(varied.template, kind if kind == "date" else varied.kind or kind)
        if self._looping and link.startswith(self._directory):
            below = link[len(self._directory) :]
            return Variation(
                below, "below" if self._looping.isdisjoint(below.split("/")) else "loop"
            )
        if self._is_paged and _PAGE_IN_PATH.search(head := link.partition("?")[0]):
            return Variation(_PAGE_IN_PATH.sub("*", head) + link[len(head) :], "parameter")
        return self._in_query(link)

    def _in_query(self, link: str) -> Variation:
        head, _, query = link.partition("?")
        if not (query and self._pairs):
            return Variation(link)
        pairs, is_here = _pairs(query), head in self._heads
        if session := next((it for it in pairs if self._is_new_session(*it)), None):
            return Variation(f"{head}?{_joined([it for it in pairs if it != session])}", "session")
        if is_here and len(pairs) >= CROWDED and self._is_refinement(pairs):
            return Variation(head, "facet")
        steps = {it for it in pairs if is_here and self._is_step(*it)}
        masked = [(it[0], "*") if it in steps or it in self._pairs else it for it in pairs]
        return Variation(f"{head}?{_joined(masked)}", "parameter" if steps else "")

    def _is_new_session(self, name: str, value: str) -> bool:
        own = self._values.get(name, value)
        return own != value and bool(_SESSION.fullmatch(name) and _is_token(own, value))

    def _is_step(self, name: str, value: str) -> bool:
        own = self._values.get(name, value)
        if own == value or value == "*":
            return False
        if _NUMBER.fullmatch(own) and _NUMBER.fullmatch(value):
            if _PAGING.fullmatch(name) or abs(int(value) - int(own)) <= NEAR:
                return True
        elif own and value.startswith(own):
            return True
        return not name.lower().endswith("id") and _is_token(own, value)

    def _is_refinement(self, pairs: list[tuple[str, str]]) -> bool:
        """One choice more or one choice changed, rather than a page or an item's number."""
        new = [it for it in pairs if it not in self._pairs]
        return len(new) <= 1 and not any(
            _PAGING.fullmatch(name)
            or (value.isdigit() and (len(value) > 1 or name in self._values))
            for name, value in new
        )


def year_of(link: str) -> int:
    """The year of the link's date, or 0."""
    return next((int(it[:4]) for it in _date(link) if len(it) in (4, 8) and it.isdigit()), 0)


def _date(url: str) -> list[str]:
    dates = _DATE.findall(url, url.index("/", url.index(":") + 3))
    return [part.lstrip("0") for date in dates for part in re.split(_GAP, date)]


def _without_date(url: str) -> str:
    return _DATE.sub("*", url)


def _is_token(*values: str) -> bool:
    return all(len(it) <= 256 and _TOKEN.fullmatch(it) for it in values)


def _pairs(query: str) -> list[tuple[str, str]]:
    return [(pair.partition("=")[0], pair.partition("=")[2]) for pair in query.split("&") if pair]


def _joined(pairs: list[tuple[str, str]]) -> str:
    return "&".join(map("=".join, pairs))
