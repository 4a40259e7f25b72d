"""Title, text, links and robots directives of an HTML page, in one streaming pass."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import can_ada
import frostwork
from frostwork.encoding import decode, detect_encoding
from w3lib.encoding import http_content_type_encoding

from crawlkit.urls import normalize, parse, resolve

MAX_TITLE = 1000
MAX_ANCHOR = 200
MAX_LINKS, MAX_LINK_CHARACTERS = 100_000, 16_000_000
# Each stray end tag is looked for in all open elements. This many look-ups take half a second.
MAX_TAG_LOOKUPS = 100_000_000
# A smaller page cannot take more than a second, and most pages are spared the check.
TAG_SOUP_FROM_BYTES = 100_000

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNTYPED = ("", "application/unknown", "unknown/unknown", "*/*")
_LOOKS_LIKE_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|!--|[a-z][a-z0-9]*[\s>])", re.I)

# Text nodes are joined as they are, so that <b>W</b>ord stays a word. These tags part words.
_BLOCKS = (
    "p|div|td|th|li|dd|dt|br|h[1-6]|pre|ul|ol|dl|hr|table|caption|section|article|aside|nav|main|"
    "header|footer|address|blockquote|figure|figcaption|form|fieldset|legend|option|button|"
    "textarea|details|summary|center"
)
_SPELLINGS = "|".join([_BLOCKS, _BLOCKS.upper(), _BLOCKS.title()])
# Ruling out the commonest tags first, and doing without IGNORECASE, makes this 3 times as fast.
_BLOCK_TAG = re.compile(rf"<(?!span|/span|a |/a>|code|/code)(?=/?+(?:{_SPELLINGS})[\s>/])".encode())

_TAG = re.compile(rb"<(/?[a-z][a-z0-9-]*)")
_SELF_CLOSING = frozenset(
    b"area br col dd dt hr img input li link meta option p td th tr wbr".split()
)


@functools.cache
def _schema(agent: str) -> frostwork.Page:
    """Flat columns only: grouping fields by element would double the cost of a page."""
    meta = "meta[name={} i]::attr(content)"
    return (
        frostwork.Page()
        .field("title", ":not(svg) > title::text")
        .field("base", "base::attr(href)")
        # A selector that starts with `body *` takes quadratic time on a deeply nested page.
        .field_all("text", ":not(script):not(style):not(title)::text")
        .field_all("hrefs", "a::attr(href)")
        .field_all("hrefs and anchors", "a::attr(href), a[href] ::text")
        .field_all("areas", "area::attr(href)")
        .field_all("nofollow", "a[rel~=nofollow i]::attr(href), area[rel~=nofollow i]::attr(href)")
        .field_all("robots", f"{meta.format('robots')}, {meta.format(repr(agent))}")
    )


class TagSoupError(ValueError):
    """Parsing this would hold up every other page."""


class ParsedHtml(NamedTuple):
    title: str
    text: str
    charset: str
    links: dict[str, str]
    """Normalised targets with their first anchor text, without the page itself."""
    nofollow: set[str]
    """The targets that only `rel=nofollow` links point to."""
    unusable: list[str]
    """The hrefs that are malformed, or name no place, as `mailto:` does not."""
    surplus: int
    """How many links were beyond the limits for one page."""
    robots: list[str]
    """The content of the robots meta tags that address us."""


def is_html(content_type: str, content: bytes) -> bool:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in _UNTYPED:
        return _LOOKS_LIKE_HTML.match(content[:512]) is not None
    return media_type in _HTML_TYPES


def parse_html(
    url: str,
    content: bytes,
    content_type: str,
    agent: str,
    resolve: Callable[[can_ada.URL, str], str | None] = resolve,
) -> ParsedHtml:
    charset = detect_encoding(content, http_content_type_encoding(content_type), url=url)
    if charset != "UTF-8":
        content = decode(content, charset).encode()
    _refuse_tag_soup(content)
    # A line break, because a URL that happens to hold such a tag will drop it again.
    item = _schema(agent).extract(_BLOCK_TAG.sub(b"\n<", content), "utf-8")

    hrefs = item.get_all("hrefs")
    references = _references(hrefs, item.get_all("hrefs and anchors"))
    for href in item.get_all("areas"):
        hrefs.append(href)
        references.setdefault(href.partition("#")[0], "")

    base = parse(url)
    if base and (declared := item.get("base")) and (absolute := resolve(base, declared)):
        base = parse(absolute)
    targets: dict[str, str | None] = {}
    room = MAX_LINK_CHARACTERS
    for reference in itertools.islice(references, MAX_LINKS):
        targets[reference] = target = resolve(base, reference) if base else None
        if (room := room - len(target or "")) < 0:
            break
    links: dict[str, str] = {}
    for reference, target in targets.items():
        if target and not links.get(target):
            links[target] = _tidy(references[reference])[:MAX_ANCHOR]
    links.pop(normalize(url) or url, None)

    return ParsedHtml(
        title=_tidy(item.get("title") or "")[:MAX_TITLE],
        text=_tidy("".join(item.get_all("text"))),
        charset=charset,
        links=links,
        nofollow=_only_nofollow(item.get_all("nofollow"), hrefs, targets),
        unusable=[href for href, target in targets.items() if target is None],
        surplus=len(references) - len(targets),
        robots=item.get_all("robots"),
    )


def _refuse_tag_soup(content: bytes) -> None:
    if len(content) < TAG_SOUP_FROM_BYTES:
        return
    # A sixteenth of the page is enough to clear nearly all.
    sample = b" ".join(content[at : at + 2048] for at in range(0, len(content), 16 * 2048))
    if math.prod(_imbalance(sample)) * 16**2 > MAX_TAG_LOOKUPS / 10:
        unclosed, stray = _imbalance(content)
        if unclosed * stray > MAX_TAG_LOOKUPS:
            raise TagSoupError(f"{unclosed:,} unclosed elements and {stray:,} stray end tags")


def _imbalance(content: bytes) -> tuple[int, int]:
    balance: Counter[bytes] = Counter()
    for tag, count in Counter(_TAG.findall(content.lower())).items():
        balance[tag.lstrip(b"/")] += -count if tag.startswith(b"/") else count
    unclosed = sum(count for name, count in (+balance).items() if name not in _SELF_CLOSING)
    return unclosed, (-balance).total()


def _references(hrefs: list[str], hrefs_and_anchors: list[str]) -> dict[str, str]:
    """Each href without its fragment, with its first anchor text.

    Most links differ only in their fragment, and merging them here spares the resolving.
    """
    references: dict[str, str] = {}
    upcoming = iter(hrefs)
    expected, wants_text = next(upcoming, None), None
    for value in hrefs_and_anchors:
        if value == expected:  # A text that spells out the next href can only shift an anchor.
            expected, reference = next(upcoming, None), value.partition("#")[0]
            wants_text = None if references.setdefault(reference, "").strip() else reference
        elif wants_text is not None and len(references[wants_text]) < 4 * MAX_ANCHOR:
            references[wants_text] += value
    return references


def _only_nofollow(marked: list[str], hrefs: list[str], targets: dict[str, str | None]) -> set[str]:
    if not marked:
        return set()
    plain = Counter(targets.get(href.partition("#")[0]) for href in hrefs)
    plain.subtract(targets.get(href.partition("#")[0]) for href in marked)
    return {target for target, count in plain.items() if target and count <= 0}


def _tidy(text: str) -> str:
    return " ".join(text.split())
