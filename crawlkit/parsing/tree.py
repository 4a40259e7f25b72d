"""What needs a walk through a page's whole tree, which can take any time: see `quarantine`."""

from typing import Any

import msgspec
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from crawlkit.parsing.cuts import Part, with_cuts
from crawlkit.parsing.hidden_links import hidden_and_visible
from crawlkit.parsing.html import ParsedHtml
from crawlkit.parsing.main_content import main_content
from crawlkit.parsing.markdown import to_markdown
from crawlkit.parsing.outline import Outline
from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.text import tidy
from crawlkit.records import Document

MARKUP_PER_MB = 2000
"""Tags and attributes for each MB that the parser may use. Each takes up to 400 bytes in a tree."""
MAX_JSON_LD_DEPTH = 50
_TOP = 20_000
_AS_HTML = {"text", "main_text"}


def enrich(
    document: Document, html: ParsedHtml, settings: ContentSettings, memory_mb: int
) -> Document:
    """Fills in the fields that `settings` ask for."""
    cuts: list[Part] = []
    tree, whole = _tree(html.source.utf8, memory_mb)
    found = _fields(tree, html, settings, cuts)
    del tree  # So that two trees are never in memory together.
    found |= {name: Outline(found[name]).text for name in found.keys() & _AS_HTML}
    return with_cuts(document.replace(**found), cuts if whole else map(Part, found))


def _fields(
    tree: LexborHTMLParser, html: ParsedHtml, settings: ContentSettings, cuts: list[Part]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if settings.json_ld:
        found["json_ld"] = _json_ld(tree, cuts)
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
            found["markdown"] = to_markdown(main, html.base, html.title if is_lost else "", cuts)
    return found


def hidden_targets(html: ParsedHtml, memory_mb: int) -> set[str]:
    """The pages that only hidden links point to."""
    tree, whole = _tree(html.source.utf8, memory_mb)
    hidden, visible = hidden_and_visible(tree.root) if tree.root and whole else ((), ())
    targets = set(map(html.targets.of, hidden)).difference(map(html.targets.of, visible))
    return {target for target in targets if target and target in html.links}


def is_selector(selector: str) -> bool:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        return False
    return True


def _tree(html: bytes, memory_mb: int) -> tuple[LexborHTMLParser, bool]:
    """The tree of as much as the limit allows, and whether that is all."""
    room, step = MARKUP_PER_MB * memory_mb, 1 << 16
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


def _json_ld(tree: LexborHTMLParser, cuts: list[Part]) -> list[Any]:
    """The objects of all scripts that can be read. A broken script spoils no other."""
    objects: list[Any] = []
    for script in tree.css('script[type^="application/ld+json" i]'):
        # Sites leave raw line breaks in strings, and wrap the whole for browsers of long ago.
        text = script.text().translate({9: " ", 10: " ", 13: " "}).strip()
        for opening, closing in ("<!--", "-->"), ("//<![CDATA[", "//]]>"), ("<![CDATA[", "]]>"):
            text = text.removeprefix(opening).removesuffix(closing).strip()
        try:
            value = msgspec.json.decode(text.removesuffix(";"))
            msgspec.msgpack.encode(value)  # A store cannot hold a number beyond 64 bits.
            fits = _is_shallow(value, MAX_JSON_LD_DEPTH)
        except (msgspec.ValidationError, OverflowError, RecursionError):
            fits = False
        except ValueError:
            continue
        if fits:
            objects += (
                it for it in (value if type(value) is list else [value]) if type(it) is dict
            )
        else:
            cuts.append(Part.JSON_LD)
    return objects


def _is_shallow(value: Any, depth: int) -> bool:
    inner = value.values() if type(value) is dict else value if type(value) is list else ()
    return depth > 0 and all(_is_shallow(it, depth - 1) for it in inner)
