"""Fills in a document's structured data, author, date and description."""

import copy
import re

import turbohtml

from crawlkit.parsing.settings import ContentSettings
from crawlkit.parsing.structured_data.authors import author_of
from crawlkit.parsing.structured_data.bylines import Bylines
from crawlkit.parsing.structured_data.dates import date_of
from crawlkit.parsing.structured_data.json_ld import json_ld_of
from crawlkit.parsing.structured_data.microdata import microdata_of
from crawlkit.parsing.structured_data.statements import Statements, meta_tags_of, open_graph_of
from crawlkit.parsing.truncation import Part, with_cuts
from crawlkit.parsing.visible import show_noscript
from crawlkit.records import Document

_DESCRIPTIONS = "description", "og:description", "twitter:description", "dc.description"
_CONTENT_MARKUP = re.compile(r"itemscope|ld\+json|<(?:h1|time|article)\b|author|byline")


def with_structured_data(
    document: Document, tree: turbohtml.Document, base: str, settings: ContentSettings
) -> Document:
    """Fills in the fields that `settings` ask for, and leaves the tree as it is."""
    if not (settings.json_ld or settings.structured_data):
        return document
    cuts: list[Part] = []
    tree = _with_noscript_content(tree)
    document = document.replace(json_ld=json_ld_of(tree, cuts))
    if settings.structured_data:
        microdata = microdata_of(tree, base, len(document.content), cuts)
        meta_tags = meta_tags_of(tree)
        statements = Statements(document.json_ld + microdata, meta_tags)
        bylines = Bylines(tree.root or turbohtml.Element("html"))
        descriptions = statements.texts(_DESCRIPTIONS, ["description"])
        document = document.replace(
            microdata=microdata,
            open_graph=open_graph_of(meta_tags, base),
            author=author_of(statements, bylines),
            date=date_of(statements, bylines, document.url),
            description=next(descriptions, ""),
        )
    return with_cuts(document, cuts)


def _with_noscript_content(tree: turbohtml.Document) -> turbohtml.Document:
    """A copy with its content parsed, if the page keeps that in a `noscript`."""
    if not any(_CONTENT_MARKUP.search(noscript.text) for noscript in tree.select("noscript")):
        return tree
    shown = copy.copy(tree)
    return shown if shown.root and show_noscript(shown.root) else tree
