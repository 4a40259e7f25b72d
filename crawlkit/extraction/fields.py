"""One field of a record: where its text comes from, and which part of that is kept."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.conversion import Conversion
from crawlkit.extraction.costs import Size, regex_cost
from crawlkit.extraction.selectors import (
    LANGUAGES,
    RecordSource,
    XPathSelector,
    language_of,
    selector,
)
from crawlkit.extraction.values import text_of, written
from crawlkit.extraction.xpaths import XPath
from crawlkit.mistakes import Mistakes, expression, flag, keyed
from crawlkit.patterns import user_regex

SOURCES = (*LANGUAGES, "header", "from")
_KEYS = (*SOURCES, "regex", "many", "type", "language")
_ATTRIBUTE = re.compile(r"(::attr\(.*|@[\w:-]+)\)*\s*$")


def spelt_out(spec: Any, each: str) -> dict[str, Any]:
    """A field as a map, even if it is written as a bare selector."""
    if isinstance(spec, dict):
        return spec
    return {"json" if each == "json" else language_of(expression(spec)): spec}


class Field:
    """One entry of an extractor's `fields`, compiled."""

    def __init__(self, spec: Any, each: str) -> None:
        """`each` is the language of the extractor's `each`, if it has one."""
        with Mistakes() as mistakes:
            spec = keyed(spelt_out(spec, each), _KEYS, "{css: h1}", mistakes)
            self._from = str(spec.get("from", "body")).lower()
            if self._from == "body":
                spec.pop("from", None)
            elif self._from != "url":
                mistakes.add(
                    "`from` must be body or url. For a header, write {header: NAME}.", "from"
                )
            sources = [key for key in SOURCES if key in spec]
            if len(sources) > 1:
                mistakes.add(f"it has both `{sources[0]}` and `{sources[1]}`. Keep one.")
            if not (sources or "regex" in spec or mistakes):
                mistakes.add(f"it selects nothing. Give it one of {', '.join(SOURCES)} or regex.")

            language = next((key for key in LANGUAGES if key in spec), "")
            with mistakes.within("", language):
                self.selector = selector(language, spec[language], bool(each)) if language else None
            with mistakes.within("", "many"):
                self.many = flag(spec, "many")
            with mistakes.within("header", "header"):
                self._header = (
                    expression(spec["header"]).strip().lower() if "header" in spec else ""
                )
            with mistakes.within("regex", "regex"):
                self._regex = user_regex(expression(spec["regex"])) if "regex" in spec else None
            is_attribute = bool(language and _ATTRIBUTE.search(str(spec[language])))
            self.conversion = Conversion(spec, is_for_machines=is_attribute or language == "json")
        self._is_shared = self._is_same_for_all_items(each)
        syntax = self.selector.xpath.syntax if isinstance(self.selector, XPathSelector) else None
        self._way_up = XPathSelector(XPath(syntax.way_up)) if syntax and syntax.way_up else None

    def origin(self, item: RecordSource) -> tuple[Any, ...] | None:
        """Items with the same origin have the same values, as rows have for `../caption`.

        It is None if the values are the item's own.
        """
        if self._is_shared:
            return ()
        return tuple(self._way_up.find(item)) if self._way_up else None

    def values(self, item: RecordSource) -> Iterator[str]:
        """Lazily, none of them blank, and only the first unless the field has `many`."""
        texts = self._texts(item)
        if regex := self._regex:
            matches = (match for text in texts for match in regex.finditer(text))
            texts = (
                next(filter(None, match.groups() or [match[0]]), "").strip() for match in matches
            )
        return itertools.islice(filter(None, texts), None if self.many else 1)

    def cost(self, size: Size) -> int:
        """Of its slowest call into a library."""
        selecting = self.selector.cost(size) if self.selector else 0
        return max(selecting, regex_cost(self._regex, size) if self._regex else 0)

    def _is_same_for_all_items(self, each: str) -> bool:
        if isinstance(self.selector, XPathSelector):
            syntax = self.selector.xpath.syntax
            return each == "json" or bool(syntax and not syntax.uses_context)
        return each != "json" if self.selector else bool(self._header) or self._from == "url"

    def _text_of(self, found: Any, body: PageBody) -> str:
        text = text_of(found, body)
        return text if self.conversion.is_needed else str(text)

    def _texts(self, item: RecordSource) -> Iterable[str]:
        body = item.body
        if self.selector:
            return (self._text_of(found, body) for found in self.selector.find(item))
        if self._header:
            headers = body.page.headers
            return [written(value) for name, value in headers if name.lower() == self._header]
        if self._from == "url":
            return [body.page.url]
        if item.element is not None:
            return [body.markup(item.element)]
        return [body.source] if item.data is None else map(written, item.data)
