"""How a link differs from the page that it is on, where the difference could go on for ever."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from crawlkit.urls import origin_of

NEAR = 100
"""A number this close to the page's own, or a multiple of this away, is a step. Any other is a
reference to something."""
CROWDED = 5
"""A query with this many parameters counts as a combination of facets, on any page."""
FEW_CHOICES, MANY_FACETS = 3, 4
"""A query with three parameters counts as one too, if its page offers at least four facets."""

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
_TOKEN_DIRECTORY = re.compile(r"(?<=/)(?=[a-z]*\d)[a-z\d]{16,64}(?=/.)", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,18}")
_NUMBER_IN_PATH = re.compile(r"((?:(?<=/)-)?\d{1,18})")


class Variation(NamedTuple):
    """How one link differs from the URL of the page that it is on."""

    template: str
    """The link without what it takes over from the page, or steps on from it."""
    kind: str = ""
    """What moves on: a `date`, `parameter`, `number` in the path, `token`, `session`, `facet`,
    `nest` of URLs in a parameter or `loop` of directories. A `day` within the page's date, or a
    directory `below` a loop, would end by itself."""
    choice: str = ""
    """The parameter and value that a `facet` adds, or the value of a `session`."""


class SourcePage:
    """A page that links are compared with. All URLs are in normal form."""

    def __init__(self, url: str, links: Sequence[str]) -> None:
        self._links, self._site = links, origin_of(url)
        self._address = url[len(self._site) :]
        self._head, _, query = url.partition("?")
        self._pieces = _NUMBER_IN_PATH.split(self._head[len(self._site) :])
        self._pairs = set(_pairs(query))
        self._values = dict(self._pairs)
        self._date = _date(url)
        self._heads = (self._head, _without_date(self._head)) if self._date else (self._head,)
        self._directory = self._head[: self._head.rindex("/") + 1]
        names = [name for name in self._directory.split("/")[3:-1] if not name.isdigit()]
        # A relative link that nests shows at once: `/docs/` links to `/docs/docs/`.
        nested = f"{self._directory}{names[-1]}/" if names else ""
        loops = len(set(names)) < len(names) or (nested and any(nested in link for link in links))
        self._looping = set(names) if loops else set()
        self._is_paged = bool(_PAGE_IN_PATH.search(self._head))
        self._has_token = bool(_TOKEN_DIRECTORY.search(self._address))
        self.can_vary = bool(query or self._looping or len(self._pieces) > 1)

    def variation(self, link: str) -> Variation:
        varied = self._moved_on(link)
        echo = self._echo(link) if varied.kind in ("", "token") else None
        return echo if echo and (echo.kind or not varied.kind) else varied

    def session(self) -> tuple[str, str]:
        """The page's URL without the parameter that may be a session id, and its value."""
        pairs = sorted(self._pairs)
        ids = [pair for pair in pairs if _SESSION.fullmatch(pair[0]) and _is_token(pair[1])]
        others = _joined([pair for pair in pairs if pair not in ids])
        return f"{self._head}?{others}", ids[0][1] if ids else ""

    def _moved_on(self, link: str) -> Variation:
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
        if self._has_token and (template := _TOKEN_DIRECTORY.sub("*", link)) != link:
            return Variation(template, "" if link.startswith(self._directory) else "token")
        return self._in_path(link) or self._in_query(link)

    def _echo(self, link: str) -> Variation | None:
        """Match a link that contains the page's own address, to print, share or return to it."""
        before, found, after = unquote(link).rpartition(self._address)
        if not found or after[:1].isdigit():
            return None
        # A page to come back to that is itself such a link starts an endless nest of them.
        nests = "?" in before and "/" in unquote(self._address.partition("?")[2])
        return Variation(f"{before}*{after}", "nest" if nests else "")

    def _in_path(self, link: str) -> Variation | None:
        if len(self._pieces) == 1 or not link.startswith(self._site + self._pieces[0]):
            return None
        path, _, query = link[len(self._site) :].partition("?")
        pieces = _NUMBER_IN_PATH.split(path)
        if pieces[::2] != self._pieces[::2] or not self._pairs.issuperset(_pairs(query)):
            return None
        changed = [
            (own, piece) for own, piece in zip(self._pieces, pieces, strict=True) if own != piece
        ]
        if len(changed) != 1 or abs(int(changed[0][0]) - int(changed[0][1])) > NEAR:
            return None
        masked = (
            piece if piece == own else "*" for own, piece in zip(self._pieces, pieces, strict=True)
        )
        return Variation("".join(masked), "number")

    def _in_query(self, link: str) -> Variation:
        head, _, query = link.partition("?")
        if not (query and self._pairs):
            return Variation(link)
        pairs, is_here = _pairs(query), head in self._heads
        if session := next((pair for pair in pairs if self._is_new_session(*pair)), None):
            others = _joined([pair for pair in pairs if pair != session])
            return Variation(f"{head}?{others}", "session", session[1])
        is_choice = is_here and len(pairs) >= FEW_CHOICES and self._is_refinement(pairs)
        if is_choice and (len(pairs) >= CROWDED or self._facets >= MANY_FACETS):
            return Variation(
                head, "facet", _joined([pair for pair in pairs if pair not in self._pairs])
            )
        steps = {pair for pair in pairs if is_here and self._is_step(*pair)}
        tokens = {pair for pair in pairs if pair not in steps and self._is_new_token(*pair)}
        moving = self._pairs | steps | tokens
        masked = [(pair[0], "*") if pair in moving else pair for pair in pairs]
        kind = "parameter" if steps else "token" if tokens else ""
        return Variation(f"{head}?{_joined(masked)}", kind)

    @functools.cached_property
    def _facets(self) -> int:
        """By how many parameters the page can be narrowed or changed."""
        script = self._head + "?"
        queries = (_pairs(link[len(script) :]) for link in self._links if link.startswith(script))
        choices = (set(pairs) - self._pairs for pairs in queries if self._is_refinement(pairs))
        return len({name for choice in choices for name, _ in choice})

    def _is_new_session(self, name: str, value: str) -> bool:
        own = self._values.get(name, value)
        return own != value and bool(_SESSION.fullmatch(name) and _is_token(own, value))

    def _is_step(self, name: str, value: str) -> bool:
        own = self._values.get(name, value)
        if own == value or value == "*":
            return False
        if _NUMBER.fullmatch(own) and _NUMBER.fullmatch(value):
            gap = abs(int(value) - int(own))
            return gap <= NEAR or gap % NEAR == 0 or bool(_PAGING.fullmatch(name))
        return bool(own) and value.startswith(own)

    def _is_new_token(self, name: str, value: str) -> bool:
        own = self._values.get(name, value)
        return own != value and not name.lower().endswith("id") and _is_token(own, value)

    def _is_refinement(self, pairs: list[tuple[str, str]]) -> bool:
        """One choice more or one choice changed, rather than a page or an item's number."""
        new = [pair for pair in pairs if pair not in self._pairs]
        return len(new) <= 1 and not any(
            _PAGING.fullmatch(name)
            or (value.isdigit() and (len(value) > 1 or name in self._values))
            for name, value in new
        )


def year_of(link: str) -> int:
    """The year of the link's date, or 0."""
    return next(
        (int(part[:4]) for part in _date(link) if len(part) in (4, 8) and part.isdigit()), 0
    )


def pattern_of(link: str, kind: str) -> str:
    """What links of this kind look like, for people to read. A star stands for any text."""
    site = origin_of(link)
    path, _, query = link[len(site) :].partition("?")
    if kind in ("loop", "below"):
        names = path.split("/")
        end = next((n for n, name in enumerate(names) if name and names.count(name) > 1), 0)
        return f"{site}{'/'.join(names[: end + 1])}/*"
    if kind == "facet":
        return f"{site}{path}?*"
    path = _NUMBER_IN_PATH.sub("*", _TOKEN_DIRECTORY.sub("*", _without_date(path)))
    masked = _joined([(name, "*") for name in dict(_pairs(query))])
    return f"{site}{path}?{masked}" if query else site + path


def _date(url: str) -> list[str]:
    dates = _DATE.findall(url, url.index("/", url.index(":") + 3))
    return [part.lstrip("0") for date in dates for part in re.split(_GAP, date)]


def _without_date(url: str) -> str:
    return _DATE.sub("*", url)


def _is_token(*values: str) -> bool:
    return all(len(value) <= 256 and _TOKEN.fullmatch(value) for value in values)


def _pairs(query: str) -> list[tuple[str, str]]:
    return [(pair.partition("=")[0], pair.partition("=")[2]) for pair in query.split("&") if pair]


def _joined(pairs: list[tuple[str, str]]) -> str:
    return "&".join(map("=".join, pairs))
