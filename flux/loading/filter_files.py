"""The filter files that a document's settings name, and those that they name in turn."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crawlkit import user_files
from flux.loading.document import FluxDocument
from topology.settings import ConfigError, Problem

_URL_FILTERS = "urlfilters.config.file"
# Keys and certificates are files too, and must not travel unasked.
_SETTINGS = ("filters.", "urlfilters.", "parsefilters.", "jsoup.filters.", "focus.")
# What StormCrawler's filters read when their parameters name no file.
_DEFAULTS = {
    "RegexURLFilter": "default-regex-filters.txt",
    "RegexURLNormalizer": "default-regex-normalizers.xml",
    "FastURLFilter": "fast.urlfilter.json",
    "CollectionTagger": "collections.json",
}


def filter_files(document: FluxDocument) -> dict[str, Path]:
    """The files, by the name that was given. Any text value that names a file counts as one."""
    found: dict[str, Path] = {}
    values = [entry.value for entry in document.entries if entry.key.lower().startswith(_SETTINGS)]
    for definition in (member.definition for member in document.members.values()):
        if definition.class_name.lower().endswith("urlfilterbolt"):
            values.append(definition.args)
    while values:
        for text in _texts(values.pop()):
            name = _DEFAULTS.get(text.rpartition(".")[2], text)
            with contextlib.suppress(ValueError, OSError):
                if name not in found:
                    found[name] = path = user_files.find(name, document.folders)
                    if path.suffix.lower() == ".json":
                        values.append(user_files.read_json(name, document.folders)[1])
    return found


def url_filter_warnings(document: FluxDocument) -> Iterator[Problem]:
    """Warn of the parts of urlfilters.json that have no effect. The bolts report its errors."""
    entry = next((entry for entry in document.entries if entry.key.lower() == _URL_FILTERS), None)
    if entry and entry.value:
        from crawlkit.stormcrawler.url_filters import FilterChain

        with contextlib.suppress(ConfigError):
            for notice in FilterChain(str(entry.value), document.folders).notices:
                yield Problem(notice, key=entry.key, warning=True)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
