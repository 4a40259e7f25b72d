"""What an indexer takes from a document, by StormCrawler's `indexer.*` keys."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from crawlkit.extraction.record_values import exportable
from crawlkit.metadata import Metadata, first
from crawlkit.records import Document
from crawlkit.urls import address_of, domain_of, host_of, normalize, parse, resolve
from topology.settings import Problem, Settings, setting

_MAPPING = re.compile(
    r"(?P<prefix>[^=\[*]*)\*"
    r"|(?P<key>[^=\[*]+?)(?:\[(?P<index>\d{1,9})\])?\s*(?:=\s*(?P<field>.+))?"
)


class IndexerSettings(Settings):
    url_field: str = setting(
        "indexer.url.fieldname", "url", "The field for a page's URL; empty leaves it out."
    )
    text_field: str = setting(
        "indexer.text.fieldname", "content", "The field for a page's text; empty leaves it out."
    )
    max_text: int = setting(
        "indexer.text.maxlength", -1, "Characters of text to index; -1 is all.", minimum=-1
    )
    canonical_key: str = setting(
        "indexer.canonical.name",
        "canonical",
        "A metadata key whose URL is indexed in place of the page's, if it is in the same domain.",
    )
    mapping: tuple[str, ...] = setting(
        "indexer.md.mapping",
        ("parse.title=title", "parse.keywords=keywords", "parse.description=description"),
        "The metadata to index, each as `key`, `key=field`, `key[0]=field` or `prefix*`.",
    )
    condition: str = setting(
        "indexer.md.filter", "", "Index only the pages whose metadata has this `key=value`."
    )
    id_key: str = setting(
        "indexer.md.docid", "", "A metadata key whose value replaces the URL in a page's id."
    )
    records_field: str = setting(
        "indexer.records.fieldname",
        "records",
        "The field for extractors' records in OpenSearch and Solr; empty leaves them out.",
    )
    skip_empty: bool = setting("indexer.ignore.empty.fields", False, "Leave out empty fields.")

    def problems(self) -> Iterator[Problem]:
        for entry in self.mapping:
            if not _MAPPING.fullmatch(entry.strip()):
                yield Problem(
                    f"indexer.md.mapping cannot use {entry!r:.80}. "
                    "Write key, key=field, key[0]=field or prefix*.",
                    key="indexer.md.mapping",
                )
        if self.condition and "=" not in self.condition[1:]:
            yield Problem("indexer.md.filter must be key=value.", key="indexer.md.filter")


class IndexEntry(NamedTuple):
    id: str
    fields: dict[str, str | list[str]]
    """A field with one value holds text, and one with several a list."""
    records: dict[str, list[dict[str, str | list[str]]]]
    """Each extractor's records, as text and under names that any server takes."""


class IndexMapping:
    """Turns a document into the fields of an index."""

    def __init__(self, settings: IndexerSettings) -> None:
        self._settings = settings
        self._rules = [
            rule for entry in settings.mapping if (rule := _MAPPING.fullmatch(entry.strip()))
        ]

    def id_of(self, url: str, metadata: Metadata | None = None) -> str:
        name = first(metadata or {}, self._settings.id_key.lower()) or url
        return hashlib.sha256(name.encode(errors="replace")).hexdigest()

    def entry(self, document: Document) -> IndexEntry | None:
        """None for a page that is not to be indexed."""
        settings, metadata = self._settings, document.metadata
        if not self._admits(metadata):
            return None
        if document.title and not metadata.get("parse.title"):
            metadata = metadata | {"parse.title": [document.title]}
        url, text = self._url_of(document), document.text.strip()
        values = dict(self._mapped(metadata))
        values[settings.url_field] = [url]
        values[settings.text_field] = [text if settings.max_text < 0 else text[: settings.max_text]]
        if url != (own := address_of(document.url)) and settings.url_field:
            values[f"page_{settings.url_field}"] = [own]
        fields: dict[str, str | list[str]] = {}
        for name, given in values.items():
            kept = [value for value in given if value.strip()] if settings.skip_empty else given
            if name and kept:
                fields[name] = kept[0] if len(kept) == 1 else kept
        found = document.records if settings.records_field else {}
        records = {_name(name): list(map(_record, rows)) for name, rows in found.items() if rows}
        # By its own URL, or pages that name one canonical URL would overwrite each other.
        return IndexEntry(self.id_of(document.url, metadata), fields, records)

    def _admits(self, metadata: Metadata) -> bool:
        if first(metadata, "robots.noindex").lower() == "true":
            return False
        key, _, value = self._settings.condition.partition("=")
        return not key or value.strip() in metadata.get(key.strip().lower(), ())

    def _url_of(self, document: Document) -> str:
        """A page may not put itself in the place of another site's."""
        named = first(document.metadata, self._settings.canonical_key.lower())
        if named and (own := normalize(document.url)) and (base := parse(own)):
            canonical = resolve(base, named)
            if canonical and domain_of(host_of(canonical)) == domain_of(host_of(own)):
                return canonical
        return address_of(document.url)

    def _mapped(self, metadata: Metadata) -> Iterator[tuple[str, list[str]]]:
        for rule in self._rules:
            if rule["prefix"] is not None:
                prefix = rule["prefix"].lower()
                # Keys with `_` in front are the crawler's own notes.
                keys = (
                    key for key in metadata if key.startswith(prefix) and (prefix or key[:1] != "_")
                )
                yield from ((key, metadata[key]) for key in keys)
                continue
            values = metadata.get(rule["key"].lower(), [])
            if rule["index"]:
                values = values[int(rule["index"]) :][:1]
            if values:
                yield rule["field"] or rule["key"], values


def _record(record: dict[str, Any]) -> dict[str, str | list[str]]:
    """Every value as text. A record may hold anything, and a server would refuse a mix."""
    return {
        _name(name): list(map(_text, value)) if isinstance(value, list) else _text(value)
        for name, value in msgspec.to_builtins(exportable(record)).items()
        if value is not None
    }


def _name(name: str) -> str:
    return re.sub(r"\W", "_", name) or "_"  # To OpenSearch, a dot would start an object.


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
