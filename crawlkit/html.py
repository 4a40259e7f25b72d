"""Title, text, links and robots directives of an HTML page, in one streaming pass."""

import re
from collections import Counter
from typing import NamedTuple

import frostwork
from frostwork.encoding import decode, detect_encoding
from w3lib.encoding import http_content_type_encoding

from crawlkit.urls import normalize, parse, resolve

MAX_TITLE = 1000
MAX_ANCHOR = 200

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_UNTYPED = ("", "application/unknown", "unknown/unknown", "*/*")
_LOOKS_LIKE_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|!--|[a-z][a-z0-9]*[\s>])", re.I)

# Text nodes are joined as they are, so that <b>W</b>ord stays a word. These tags part words.
_BLOCKS = (
    "p|div|td|th|li|dd|dt|br|h[1-6]|pre|ul|ol|dl|hr|table|caption|section|article|aside|nav|main|"
    "header|footer|address|blockquote|figure|figcaption|form|fieldset|legend|option|button|"
    "textarea|details|summary|center"
)
_BLOCK_TAG = re.compile(rf"<(?=/?(?:{_BLOCKS})[\s>/])".encode(), re.I)

_SCHEMA = (
    frostwork.Page()
    .field("title", "title::text")
    .field("base", "base::attr(href)")
    # A selector that starts with `body *` takes quadratic time on a deeply nested page.
    .field_all("text", ":not(script):not(style):not(title)::text")
    .field_all("nofollow", "a[rel~=nofollow i]::attr(href), area[rel~=nofollow i]::attr(href)")
    .field_all("areas", "area::attr(href)")
    .many("metas", "meta[name]", {"name": "./@name", "content": "./@content"})
    .many("anchors", "a[href]", {"href": "./@href", "text": (".//text()", "join", "")})
)


class ParsedHtml(NamedTuple):
    title: str
    text: str
    charset: str
    links: dict[str, str]
    """Normalised targets with their first anchor text, without the page itself."""
    nofollow: set[str]
    """The targets that only `rel=nofollow` links point to."""
    unusable: int
    """How many links were malformed, or neither http nor https."""
    robots: list[str]
    """The content of the robots meta tags that address us."""


def is_html(content_type: str, content: bytes) -> bool:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in _UNTYPED:
        return _LOOKS_LIKE_HTML.match(content[:512]) is not None
    return media_type in _HTML_TYPES


def parse_html(url: str, content: bytes, content_type: str, agent: str) -> ParsedHtml:
    charset = detect_encoding(content, http_content_type_encoding(content_type), url=url)
    if charset != "UTF-8":
        content = decode(content, charset).encode()
    item = _SCHEMA.extract(_BLOCK_TAG.sub(b" <", content), "utf-8")

    anchors = [(row["href"], row["text"]) for row in item.get_all("anchors")]
    anchors += [(href, "") for href in item.get_all("areas")]
    # Most links repeat but for their fragment, so merge them before the costly resolving.
    references: dict[str, str] = {}
    for href, text in anchors:
        reference = href.partition("#")[0]
        if not references.get(reference):
            references[reference] = text

    base = parse(url)
    if base and (declared := item.get("base")) and (absolute := resolve(base, declared)):
        base = parse(absolute)
    targets = {it: resolve(base, it) if base else None for it in references}
    links: dict[str, str] = {}
    for reference, target in targets.items():
        if target and not links.get(target):
            links[target] = _tidy(references[reference])[:MAX_ANCHOR]
    links.pop(normalize(url) or url, None)

    addressed = ("robots", agent.lower())
    metas = (row for row in item.get_all("metas") if row["name"].strip().lower() in addressed)
    return ParsedHtml(
        title=_tidy(item.get("title") or "")[:MAX_TITLE],
        text=_tidy("".join(item.get_all("text"))),
        charset=charset,
        links=links,
        nofollow=_only_nofollow(item.get_all("nofollow"), anchors, targets),
        unusable=sum(target is None for target in targets.values()),
        robots=[row["content"] or "" for row in metas],
    )


def _only_nofollow(
    marked: list[str], anchors: list[tuple[str, str]], targets: dict[str, str | None]
) -> set[str]:
    if not marked:
        return set()
    plain = Counter(targets[href.partition("#")[0]] for href, _ in anchors)
    plain.subtract(targets.get(href.partition("#")[0]) for href in marked)
    return {target for target, count in plain.items() if target and count <= 0}


def _tidy(text: str) -> str:
    return " ".join(text.split())
