"""One field of a record: where its text comes from, and which part of that is kept."""

from collections.abc import Iterable, Iterator
from typing import Any

from crawlkit.extraction.body import markup
from crawlkit.extraction.mistakes import Mistake, expression, flag, keyed, within
from crawlkit.extraction.selectors import LANGUAGES, Item, language_of, selector, text_of, written
from crawlkit.patterns import user_regex

_SOURCES = (*LANGUAGES, "header", "from")


class Field:
    def __init__(self, spec: Any, in_json: bool) -> None:
        if not isinstance(spec, dict):
            spec = {"json" if in_json else language_of(expression(spec)): spec}
        spec = keyed(spec, (*_SOURCES, "regex", "many"), "{css: h1}")
        self.many = flag(spec, "many")
        self._from = str(spec.get("from", "body")).lower()
        if self._from not in ("body", "url"):
            raise Mistake("`from` must be body or url. For a header, write {header: NAME}.")
        if self._from == "body":
            spec.pop("from", None)
        sources = [key for key in _SOURCES if key in spec]
        if len(sources) > 1:
            raise Mistake(f"it has both `{sources[0]}` and `{sources[1]}`. Keep one.")
        if not sources and "regex" not in spec:
            raise Mistake(f"it selects nothing. Give it one of {', '.join(_SOURCES)} or regex.")

        language = next((key for key in LANGUAGES if key in spec), None)
        self._selector = selector(language, spec[language]) if language else None
        with within("header"):
            self._header = expression(spec["header"]).strip().lower() if "header" in spec else ""
        with within("regex"):
            self._regex = user_regex(expression(spec["regex"])) if "regex" in spec else None

    def values(self, item: Item) -> Iterator[str]:
        """Lazily, and none of them blank."""
        texts = self._texts(item)
        if regex := self._regex:
            matches = (match for text in texts for match in regex.finditer(text))
            texts = (next(filter(None, it.groups() or [it[0]]), "").strip() for it in matches)
        return filter(None, texts)

    def _texts(self, item: Item) -> Iterable[str]:
        body = item.body
        if self._selector:
            return (text_of(found, body) for found in self._selector.find(item))
        if self._header:
            return [written(it) for name, it in body.page.headers if name.lower() == self._header]
        if self._from == "url":
            return [body.page.url]
        if item.element is not None:
            return [markup(item.element, body.kind)]
        return [body.source] if item.data is None else map(written, item.data)
