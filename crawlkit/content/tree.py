"""What needs a walk through a page's whole tree, which can take any time: see `quarantine`."""

from typing import Any

import msgspec
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from crawlkit.content.hidden_links import hidden_and_visible
from crawlkit.content.html import ParsedHtml
from crawlkit.content.main_content import main_content
from crawlkit.content.markdown import to_markdown
from crawlkit.content.outline import Outline
from crawlkit.content.settings import ContentSettings
from crawlkit.content.text import tidy
from crawlkit.records import Document

MAX_MARKUP = 300_000
"""Tags and attributes. Each takes up to 400 bytes in a tree."""
MAX_JSON_LD_BYTES, MAX_JSON_LD_DEPTH = 1 << 20, 50
TRUNCATED = "parse.truncated"
_TOP = 20_000
_AS_HTML = {"text", "main_text"}


def enrich(document: Document, html: ParsedHtml, settings: ContentSettings) -> Document:
    """Fills in the fields that `settings` ask for."""
    found = _fields(document, html, settings)
    # Only now, so that two trees are never in memory together.
    found |= {name: Outline(found[name]).text for name in found.keys() & _AS_HTML}
    return document.replace(**found)


def _fields(document: Document, html: ParsedHtml, settings: ContentSettings) -> dict[str, Any]:
    tree, whole = _tree(html.source.utf8)
    found: dict[str, Any] = {} if whole else {"metadata": document.metadata | {TRUNCATED: ["true"]}}
    if settings.json_ld:
        found["json_ld"] = _json_ld(tree)
    if (body := tree.body) is None:  # A frameset.
        return found
    for tag in settings.excluded_tags:
        for node in reversed(body.css(tag)):  # Inner ones first.
            if node != body:
                node.decompose()
    included = next(filter(None, map(body.css_first, settings.included)), None)
    if settings.narrows_text:
        found["text"] = _html(included or body)
    if settings.wants_main_text or settings.markdown:
        shows_title = settings.markdown and not included and _shows(body, html.title)
        main = main_content(body, included)
        if settings.wants_main_text:
            found["main_text"] = _html(main)
        if settings.markdown:
            is_lost = shows_title and not _opens_with(main, html.title)
            found["markdown"] = to_markdown(main, html.base, html.title if is_lost else "")
    return found


def hidden_targets(html: ParsedHtml) -> set[str]:
    """The pages that only hidden links point to."""
    root = _tree(html.source.utf8)[0].root
    hidden, visible = hidden_and_visible(root) if root else ((), ())
    targets = set(map(html.targets.of, hidden)).difference(map(html.targets.of, visible))
    return {target for target in targets if target and target in html.links}


def is_selector(selector: str) -> bool:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        return False
    return True


def _tree(html: bytes) -> tuple[LexborHTMLParser, bool]:
    """The tree of as much as the limit allows, and whether that is all."""
    room, step = MAX_MARKUP, 1 << 16
    for end in range(0, len(html), step):
        piece = html[end : end + step]
        room -= piece.count(b"<") + piece.count(b"=") - piece.count(b"</") // 2
        if room < 0:
            return LexborHTMLParser(html[:end].decode(errors="replace")), False
    return LexborHTMLParser(html.decode(errors="replace")), True


def _html(node: LexborNode) -> str:
    """Outside a table, the tags of its parts would be ignored, and cells would run together."""
    return "<table>" * (node.tag in ("thead", "tbody", "tfoot", "tr")) + (node.html or "")


def _shows(body: LexborNode, title: str) -> bool:
    """Whether the title stands by itself near the top, where it may be taken for navigation."""
    return bool(title) and title in map(tidy, body.text(separator="\0")[:_TOP].split("\0"))


def _opens_with(main: LexborNode, title: str) -> bool:
    heading = main.css_first("h1, h2, h3, h4, h5, h6")
    if heading and title in tidy(heading.text()[:_TOP]):
        return True
    return tidy(main.text()[:_TOP]).startswith(title)


def _json_ld(tree: LexborHTMLParser) -> list[Any]:
    """The objects of all scripts that can be read. A broken script spoils no other."""
    objects: list[Any] = []
    room = MAX_JSON_LD_BYTES
    for script in tree.css('script[type^="application/ld+json" i]'):
        # Sites leave raw line breaks in strings, and wrap the whole for browsers of long ago.
        text = script.text().translate({9: " ", 10: " ", 13: " "}).strip()
        for opening, closing in ("<!--", "-->"), ("//<![CDATA[", "//]]>"), ("<![CDATA[", "]]>"):
            text = text.removeprefix(opening).removesuffix(closing).strip()
        if (size := len(text.encode())) > room:
            continue
        try:
            value = msgspec.json.decode(text.removesuffix(";"))
            msgspec.msgpack.encode(value)  # A store cannot hold a number beyond 64 bits.
        except (ValueError, OverflowError, RecursionError):
            continue
        if _is_shallow(value, MAX_JSON_LD_DEPTH):
            room -= size
            objects += (
                it for it in (value if type(value) is list else [value]) if type(it) is dict
            )
    return objects


def _is_shallow(value: Any, depth: int) -> bool:
    inner = value.values() if type(value) is dict else value if type(value) is list else ()
    return depth > 0 and all(_is_shallow(it, depth - 1) for it in inner)
