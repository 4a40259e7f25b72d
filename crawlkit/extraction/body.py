"""A page's body as a tree or as JSON, each built only if a selector asks for it."""

import json
import re
from functools import cached_property
from typing import Any, Literal

import turbohtml

from crawlkit import urls
from crawlkit.extraction.numbers import marks_of_prices
from crawlkit.extraction.sent_html import SentHtml
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.structured_data.json_ld import json_ld_of, things_in
from crawlkit.parsing.time_limit import NeedsChildError
from crawlkit.parsing.tree import is_flattened, parse_tree
from crawlkit.parsing.truncation import Part
from crawlkit.records import Document, Page

Kind = Literal["html", "xml", "json", "other"]

_SEARCHED_FOR_PRICES = 200_000
_UTF8_HTML = "text/html; charset=utf-8"
AS_SENT = turbohtml.Html(formatter=turbohtml.Formatter.MINIMAL)
_START = re.compile(r"\s*+(.{0,1024})", re.DOTALL)
_HTML_START = re.compile(r"<(!doctype\s+html|html)\b", re.IGNORECASE)


class PageBody:
    """The body that selectors run on. Its trees and its JSON value are built when first needed."""

    def __init__(
        self, page: Page, source: str, tree: turbohtml.Document | None, base: str, in_worker: bool
    ) -> None:
        self.page, self.source = page, source.removeprefix("\ufeff")
        self.kind = _kind(page.header("content-type"), self.source)
        self.is_cut = False
        """Whether a selector met a limit, and so did not see all of the body."""
        self._tree, self._parsers_base, self.in_worker = tree, base, in_worker

    @cached_property
    def html(self) -> SentHtml | None:
        if self.kind != "html":
            return None
        if self._tree is None:  # It was read in parts, or its type did not say that it is HTML.
            self._leave_worker()
            self._tree = parse_tree(self.source)
        return SentHtml(self._tree)

    @cached_property
    def needs_lxml(self) -> bool:
        """True of XML, and of HTML that nests too deeply for turbohtml."""
        return self.kind == "xml" or bool(self.html and is_flattened(self.html.tree))

    @cached_property
    def lxml_root(self) -> Any:
        """None unless the body is HTML or XML."""
        if self.kind not in ("html", "xml"):
            return None
        self._leave_worker()
        from crawlkit.extraction import lxml_trees

        root, is_cut = lxml_trees.parse(self.source, self.kind)
        self.is_cut |= is_cut
        return root

    @cached_property
    def data(self) -> list[Any]:
        """The value of a JSON body, or the things that the JSON-LD of an HTML page describes."""
        if self.html:
            cuts: list[Part] = []
            things = things_in(json_ld_of(self.html.tree, cuts))
            self.is_cut |= bool(cuts)
            return things
        try:
            return [json.loads(self.source, strict=False)] if self.kind == "json" else []
        except (ValueError, RecursionError):
            return []

    @cached_property
    def language(self) -> str:
        """The one language that the page or its response declares, as a lower-case tag."""
        declared = self.html and self.html.tree.root and self.html.tree.root.attr("lang")
        tag = (declared or self.page.header("content-language")).strip().lower()
        return "" if "," in tag else tag.replace("_", "-")

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those that the page's prices are written with."""
        text = self.page.text if isinstance(self.page, Document) else ""
        return marks_of_prices((text or self.source)[:_SEARCHED_FOR_PRICES])

    def absolute(self, reference: str) -> str:
        return urls.absolute(self._base, reference)

    def markup(self, element: Any) -> str:
        """The source of an element of either kind of tree."""
        if isinstance(element, turbohtml.Node):
            return element.serialize(AS_SENT)
        from crawlkit.extraction import lxml_trees

        return lxml_trees.markup(element, "xml" if self.kind == "xml" else "html")

    @cached_property
    def _base(self) -> str:
        if self._parsers_base or not self.html:
            return self._parsers_base or self.page.url
        # Its type did not say that it is HTML, so the parser has yet to read it.
        return parse_html(self.page.url, self.source.encode(), _UTF8_HTML, agent="").base

    def _leave_worker(self) -> None:
        """Sends the page to a child process, since the cost of another parse is unknown."""
        if self.in_worker:
            raise NeedsChildError


def _kind(content_type: str, source: str) -> Kind:
    start = match[1] if (match := _START.match(source)) else ""
    media_type = content_type.partition(";")[0].strip().lower()
    if not start:
        return "other"
    if media_type.endswith(("xml", "json")) and "html" not in media_type:
        return "xml" if media_type.endswith("xml") else "json"
    # Many APIs call their JSON text/html or text/plain.
    if start.startswith(("{", "[")) and source.rstrip().endswith(("}", "]")):
        return "json"
    if start.startswith("<?xml") and not _HTML_START.search(start):
        return "xml"
    return "html" if "html" in media_type or start.startswith("<") else "other"
