"""URLs that must stay out of the index, and the texts that they had."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from crawlkit.links.filters.conditions import URL_TESTS, FilterClauses, entries, url_condition
from crawlkit.metadata import Metadata
from crawlkit.records import Document
from crawlkit.urls import normalize
from crawlstore.database import explained, open_for_writing
from crawlstore.folder import CrawlFolder
from crawlstore.processing.processor import Processor
from topology.settings import ConfigError, Problem, Settings, SettingsError, setting

FORMAT_VERSION = 1
MARK = "blacklisted"
LISTED, COPY = "url", "copy"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS filters (spec TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS urls (url TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY) WITHOUT ROWID
"""


class BlacklistSettings(Settings):
    urls: Any = setting(
        "blacklist.urls", None, "URLs to keep out of the index: one, a list, or `{file: NAME}`."
    )
    spec: Any = setting(
        "blacklist.filter", None, "The same for all URLs that pass a test of `filters.links`."
    )


class BlacklistFile:
    """The stored blacklist. Entries are never removed, and apply to all of a folder's crawl ids."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sql = open_for_writing(path, _SCHEMA, FORMAT_VERSION, sync=True)
        self._filters: list[Callable[[str, Metadata], bool]] = []

    def close(self) -> None:
        self._sql.close()

    def add(self, urls: Iterable[str], spec: Any) -> None:
        with explained(self._path), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.executemany("INSERT OR IGNORE INTO urls VALUES (?)", zip(urls))
            if spec is not None:
                self._run("INSERT OR IGNORE INTO filters VALUES (?)", json.dumps(spec, default=str))

    def has_entries(self) -> bool:
        return bool(self._run("SELECT 1 FROM urls UNION ALL SELECT 1 FROM filters LIMIT 1"))

    def judge(self, document: Document) -> str:
        """Return LISTED, COPY or "". The text of a listed page is blacklisted from then on."""
        # Another process may have added some.
        if not self.has_entries():
            return ""
        added = self._run("SELECT spec FROM filters WHERE rowid > ?", len(self._filters))
        self._filters += [url_condition(json.loads(spec)) for (spec,) in added]
        digest = text_digest(document)
        if self._lists(document.url, document.metadata):
            if digest:
                self._run("INSERT OR IGNORE INTO texts VALUES (?)", digest)
            return LISTED
        # Or a print version, say, would take the place of the page that it repeats.
        originals = filter(None, (document.canonical, document.duplicate_of))
        if any(self._lists(url, document.metadata) for url in originals):
            return COPY
        return COPY if self._run("SELECT 1 FROM texts WHERE digest = ?", digest) else ""

    def _lists(self, url: str, metadata: Metadata) -> bool:
        return bool(self._run("SELECT 1 FROM urls WHERE url = ?", url)) or any(
            holds(url, metadata) for holds in self._filters
        )

    def _run(self, statement: str, *values: object) -> list[Any]:
        with explained(self._path):
            return self._sql.execute(statement, values).fetchall()


class Blacklist(Processor):
    """The processor that marks blacklisted pages, and copies of them."""

    settings: BlacklistSettings
    unseen: set[str]
    """The entries of `blacklist.urls` that have not matched any page yet."""

    def check(self) -> None:
        self._entries()

    def open(self, folder: CrawlFolder) -> None:
        self._file = BlacklistFile(folder.blacklist)
        urls, spec = self._entries()
        self._file.add(urls, spec)
        self.unseen = set(urls)

    def preview(self, document: Document) -> None:
        self._file.judge(document)  # A copy may come before the page that is listed.

    def process(self, document: Document) -> Document:
        self.unseen.discard(document.url)
        metadata = {key: values for key, values in document.metadata.items() if key != MARK}
        if verdict := self._file.judge(document):
            metadata[MARK] = [verdict]
        return document.replace(metadata=metadata)

    def close(self) -> None:
        self._file.close()

    def _entries(self) -> tuple[list[str], Any]:
        urls, spec, key = self.settings.urls, self.settings.spec, "blacklist.urls"
        try:
            urls = entries(urls, self.folders, _url) if urls else []
            key = "blacklist.filter"
            if spec is not None and not FilterClauses(spec, URL_TESTS, self.folders):
                raise ConfigError("this would match every URL. Write one like {prefix: /private/}.")
            spec = _self_contained(spec, self.folders)
        except ValueError as error:
            raise SettingsError([Problem(f"{key}: {error}", key=key)]) from None
        return urls, spec


def text_digest(document: Document) -> str:
    """A hash of the page's text that ignores white space. Empty if there is no text."""
    text = document.text.strip()
    if "  " in text or not text.isprintable():  # No white space but the space is printable.
        text = " ".join(text.split())
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest() if text else ""


def _url(text: str) -> str:
    if url := normalize(text):
        return url
    raise ConfigError(f"{text!r:.80} is not a URL. Write one like https://example.com/page.")


def _self_contained(spec: Any, folders: Sequence[Path]) -> Any:
    """The filter with each file name replaced by the file's lines, so the file may go."""
    if isinstance(spec, list | tuple):
        return [_self_contained(item, folders) for item in spec]
    if not isinstance(spec, dict):
        return spec
    if list(spec) == ["file"]:
        if lines := entries(spec, folders):
            return lines
        raise ConfigError(f"{spec['file']} has no entries. Add some, or remove this test.")
    return {
        name: value if str(name).lower() == "metadata" else _self_contained(value, folders)
        for name, value in spec.items()
    }
