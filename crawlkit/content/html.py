"""Title, text, headings, links and robots directives of an HTML page, in one streaming pass."""

import functools
import re
from collections import Counter
from typing import NamedTuple

import frostwork

from crawlkit import urls
from crawlkit.content.charsets import Source, decoded
from crawlkit.content.links import MAX_ANCHOR, Resolve, Targets, in_charset, resolve_all
from crawlkit.content.text import label, tidy_utf8

MAX_TITLE = 1000
MAX_HEADINGS, MAX_HEADING = 1000, 300
_PIECE_BYTES = 1 << 20

# Text nodes are joined as they are, so that <b>W</b>ord stays a word. These tags part words.
_BLOCKS = (
    "p|div|td|th|li|dd|dt|br|pre|ul|ol|dl|hr|table|caption|section|article|aside|nav|main|"
    "header|footer|address|blockquote|figure|figcaption|form|fieldset|legend|option|button|"
    "textarea|details|summary|center"
)

# Asking the parser which element a text is in would double the cost of a page. So these tags
# leave a mark in the text before them: two control characters, which `tidy` makes a space.
_MARK = b"\x01"
_END_OF_HEADING, _UNSEEN, _END_OF_UNSEEN = b"\x10", b"\x11", b"\x12"
_LEVELS = {bytes([1 + level]): level for level in range(1, 7)}
_MARKS = {
    **{f"h{level}": mark for mark, level in _LEVELS.items()},
    **{f"/h{level}": _END_OF_HEADING for level in _LEVELS.values()},
    **dict.fromkeys(["noscript", "template"], _UNSEEN),
    **dict.fromkeys(["/noscript", "/template"], _END_OF_UNSEEN),
}
_ANY_MARK = re.compile("\x01[\x02-\x12]")

_COMMON = "(?:div|p|td|tr|li|dd|dt|dl|ul)"
# Ruling out the commonest tags first, and sparing most IGNORECASE, makes this 3 times as fast.
_TAG = re.compile(
    rf"""<(?!sp|/sp|a\ |/a>|cod|/cod|e|/e
        # A break is needless before a space or another block, and costs a text node.
        | /?+{_COMMON}(?:\ [^<>]*+)?+>(?:\s|</?+{_COMMON}[\ >])
    )(?:
        (/?+(?:[hH][1-6]|noscript|template|NOSCRIPT|TEMPLATE))(?=[\s>])
        | (?<!\s<)(?=/?+(?:{_BLOCKS}|(?=[A-Z])(?i:{_BLOCKS}))[\s>/])
    )""".encode(),
    re.VERBOSE,
)
_REPLACEMENTS: dict[bytes | None, bytes] = {
    None: b"\n<",  # A line break, because a URL that happens to hold such a tag will drop it again.
    **{
        spelling.encode(): _MARK + mark + f"<{tag}".encode()
        for tag, mark in _MARKS.items()
        for spelling in (tag, tag.upper())
    },
}

_TEXT = ":not(script, style, title)::text"  # `body *` is quadratic in the depth.


@functools.cache
def _schema(agent: str) -> frostwork.Page:
    """Flat columns only: grouping fields by element would double the cost of a page."""
    meta = "meta[name={} i]::attr(content)"
    return (
        frostwork.Page()
        .field("title", ":not(svg) > title::text")
        .field("canonical", "link[rel~=canonical i]::attr(href)")
        .field_all("text", _TEXT)
        .field_all("hrefs", "a::attr(href)")
        .field_all("hrefs and anchors", "a::attr(href), a[href] ::text")
        .field_all("others", "area::attr(href), frame::attr(src), iframe::attr(src)")
        .field_all("nofollow", "a[rel~=nofollow i]::attr(href), area[rel~=nofollow i]::attr(href)")
        .field_all("robots", f"{meta.format('robots')}, {meta.format(repr(agent))}")
    )


class ParsedHtml(NamedTuple):
    source: Source
    base: str
    title: str
    text: str
    headings: list[tuple[int, str]]
    targets: Targets
    """Of links, frames, a meta refresh and the canonical URL."""
    nofollow: set[str]
    """The targets that only `rel=nofollow` links point to."""
    robots: list[str]
    """The content of the robots meta tags that address us."""
    canonical: str
    """Empty unless it is another page of the same site."""
    refresh: tuple[float, str] | None
    """The delay and target of a meta refresh to another page."""

    @property
    def links(self) -> dict[str, str]:
        return self.targets.links


def parse_html(
    url: str,
    content: bytes,
    content_type: str,
    agent: str,
    resolve: Resolve = urls.resolve,
    *,
    fragments: bool = False,
) -> ParsedHtml:
    """Its time is bounded by the size of the page only where `soup.may_be_slow` is false."""
    source = decoded(url, content, content_type)
    resolve = in_charset(resolve, source.charset)
    item, navigation = _schema(agent).extract_with_navigation(_marked(source.utf8), url, "utf-8")
    base = navigation.base_url or url
    text, headings = _text_and_headings(item.get_all("text"))

    hrefs = item.get_all("hrefs")
    references = _references(hrefs, fragments)
    anchors = _anchors(hrefs, references, item.get_all("hrefs and anchors"))
    canonical = _canonical(url, base, item.get("canonical"), resolve)
    delay, refresh = navigation.meta_refresh or (0, "")
    if others := [*item.get_all("others"), *filter(None, (canonical, refresh))]:
        references += (others := _references(others, fragments))
        anchors |= {reference: "" for reference in others if reference not in anchors}
    targets = resolve_all(url, base, anchors, resolve)
    refresh = (refresh and targets.of(refresh)) or ""

    return ParsedHtml(
        source=source,
        base=base,
        title=label(item.get("title") or "", MAX_TITLE),
        text=text,
        headings=headings,
        targets=targets,
        nofollow=_only_nofollow(
            _references(item.get_all("nofollow"), fragments), references, targets
        ),
        robots=item.get_all("robots"),
        canonical=canonical if canonical in targets.links else "",
        refresh=(delay, refresh) if refresh in targets.links else None,
    )


def text_of(html: bytes) -> str:
    """The text of a piece of UTF-8 HTML, by the same rules as a page's."""
    return _text_and_headings(frostwork.extract(_marked(html), [_TEXT], "utf-8")[0])[0]


def _marked(html: bytes) -> bytes:
    if len(html) > _PIECE_BYTES and (cut := html.find(b"<", len(html) // 2)) > 0:
        return _marked(html[:cut]) + _marked(html[cut:])  # Joining takes 80 bytes an item.
    pieces = _TAG.split(html)
    pieces[1::2] = map(_REPLACEMENTS.__getitem__, pieces[1::2])
    return b"".join(pieces)


def _text_and_headings(nodes: list[str]) -> tuple[str, list[tuple[int, str]]]:
    seen: list[bytes] = []
    headings: list[tuple[int, str]] = []
    unseen_depth = 0
    for piece in "".join(nodes).encode().split(_MARK):
        mark = piece[:1]
        if mark == _UNSEEN:
            unseen_depth += 1
        elif mark == _END_OF_UNSEEN and unseen_depth:
            unseen_depth -= 1
        if unseen_depth:
            continue
        seen.append(piece)
        if mark in _LEVELS and len(headings) < MAX_HEADINGS:
            start = piece[1 : 8 * MAX_HEADING].decode(errors="ignore")
            if heading := label(start, MAX_HEADING).rstrip("¶ "):  # That sign links to it.
                headings.append((_LEVELS[mark], heading))
    return tidy_utf8(b"".join(seen)), headings


def _anchors(hrefs: list[str], references: list[str], with_text: list[str]) -> dict[str, str]:
    """Each reference with its first anchor text. `with_text` has each href and then its texts."""
    anchors = dict.fromkeys(references, "")
    upcoming = zip(hrefs, references, strict=True)
    (expected, reference), wants_text = next(upcoming, (None, "")), None
    for value in with_text:
        if value == expected:  # A text that spells out the next href can only shift an anchor.
            wants_text = None if anchors[reference].strip() else reference
            expected, reference = next(upcoming, (None, ""))
        elif wants_text is not None and len(anchors[wants_text]) < 4 * MAX_ANCHOR:
            anchors[wants_text] += value
    return anchors


def _references(hrefs: list[str], fragments: bool) -> list[str]:
    """Most links differ only in their fragment, and merging them first spares the resolving."""
    references = list(hrefs) if fragments else [href.partition("#")[0] for href in hrefs]
    if "\x01" in "".join(references):
        return [_ANY_MARK.sub("", reference) for reference in references]
    return references


def _canonical(url: str, base: str, href: str | None, resolve: Resolve) -> str:
    parsed_base = urls.parse(base) if href else None
    target = resolve(parsed_base, href) if parsed_base and href else None
    if not (target and (own := urls.normalize(url))):
        return ""
    ours, theirs = urls.host_of(own), urls.host_of(target)
    if ours != theirs and urls.FILE_HOST in (ours, theirs):
        return ""
    return target if ours == theirs or urls.domain_of(ours) == urls.domain_of(theirs) else ""


def _only_nofollow(marked: list[str], references: list[str], targets: Targets) -> set[str]:
    if not marked:
        return set()
    copies = Counter(map(targets.by_reference.get, references))
    refused = Counter(map(targets.by_reference.get, marked))
    return {it for it in refused if it and it in targets.links and refused[it] == copies[it]}
