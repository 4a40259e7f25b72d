"""Adds to a document what the `content.*` and `textextractor.*` settings ask for."""

from typing import Any

import turbohtml
from turbohtml import Element

from crawlkit.parsing.headings import LEVELS, Headings
from crawlkit.parsing.hidden_links import hidden_and_visible
from crawlkit.parsing.html import ParsedHtml
from crawlkit.parsing.main_content import main_content
from crawlkit.parsing.markdown import to_markdown
from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.structured_data.document_fields import with_structured_data
from crawlkit.parsing.text import joined, text_of, without_inline_tags
from crawlkit.parsing.tree import parse_tree
from crawlkit.parsing.truncation import Part, with_cuts
from crawlkit.parsing.visible import make_visible
from crawlkit.records import Document

MARKUP_PER_MB = 2000
"""Tags and attributes for each MB that the parser may use. Each takes up to 400 bytes in a tree."""


def with_content(
    document: Document, html: ParsedHtml, settings: ContentSettings, memory_mb: int
) -> Document:
    tree, body, is_whole = html.tree, html.body, True
    was_read_in_parts = tree is None and body is None
    if was_read_in_parts:
        tree, is_whole = _tree_within(html.source.text, memory_mb)
    if tree and settings.wants_structured_data:
        document = with_structured_data(document, tree, html.base, settings)
    if tree and was_read_in_parts and settings.needs_body:
        make_visible(tree)
        body = tree.find("body")
    if body:  # A frameset has none.
        document = _with_body(document, body, html.base, settings)
    return document if is_whole else with_cuts(document, _parts_asked_for(settings))


def hidden_targets(html: ParsedHtml, memory_mb: int) -> set[str]:
    """The pages that only hidden links point to."""
    tree, is_whole = (html.tree, True) if html.tree else _tree_within(html.source.text, memory_mb)
    hidden, visible = hidden_and_visible(tree) if is_whole else ((), ())
    targets = set(map(html.targets.of, hidden)).difference(map(html.targets.of, visible))
    return {target for target in targets if target and target in html.links}


def _with_body(document: Document, body: Element, base: str, settings: ContentSettings) -> Document:
    found: dict[str, Any] = {}
    cuts: list[Part] = []
    for selector in settings.excluded_tags:
        body.remove(selector)
    included = next(filter(None, (_first(body, selector) for selector in settings.included)), None)
    if settings.narrows_text:
        found["text"] = text_of(included or body)
    if settings.wants_main_text or settings.markdown:
        main = main_content(body, document.title, included)
        if settings.markdown:
            found["markdown"], is_whole = to_markdown(main, base)
            cuts += [Part.MARKDOWN] * (not is_whole)
        for element in [main] if settings.wants_main_text else main.select(", ".join(LEVELS)):
            without_inline_tags(element)
        headings = Headings()
        headings.read(main)
        found["headings"] = headings.found
        cuts += [Part.HEADINGS] * headings.is_cut
        if settings.wants_main_text:
            found["main_text"] = joined(main)
    return with_cuts(document.replace(**found), cuts)


def _first(body: Element, selector: str) -> Element | None:
    return body if body.matches(selector) else body.select_one(selector)


def _tree_within(html: str, memory_mb: int) -> tuple[turbohtml.Document, bool]:
    """The tree of as much of a huge page as the limit allows, and whether that is all."""
    room, step = MARKUP_PER_MB * memory_mb, 1 << 16
    for end in range(0, len(html), step):
        piece = html[end : end + step]
        room -= piece.count("<") + piece.count("=") - piece.count("</") // 2
        if room < 0:
            return parse_tree(html[:end]), False
    return parse_tree(html), True


def _parts_asked_for(settings: ContentSettings) -> list[Part]:
    asked = {
        Part.JSON_LD: settings.wants_structured_data,
        Part.TEXT: settings.narrows_text,
        Part.MAIN_TEXT: settings.wants_main_text,
        Part.MARKDOWN: settings.markdown,
    }
    return [part for part, is_asked in asked.items() if is_asked]
