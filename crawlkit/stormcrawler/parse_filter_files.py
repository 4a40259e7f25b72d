"""StormCrawler's `parsefilters.json` and `jsoupfilters.json`."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from crawlkit.mistakes import keyed, suggestion, within
from crawlkit.stormcrawler.parse_filters import JSOUP_FILTERS, PARSE_FILTERS, Factory, ParseFilter
from crawlkit.user_files import read_json
from topology.settings import ConfigError

MAX_FILTERS = 100
_PACKAGE = re.compile(r"^(org\.apache|com\.digitalpebble)\.stormcrawler\.")
_KEYS = "class", "name", "params"
_KINDS = {"JSoupFilters": JSOUP_FILTERS, "ParseFilters": PARSE_FILTERS}


def load_filters(kind: str, name: str, folders: Sequence[Path]) -> list[ParseFilter]:
    path, content = read_json(name, folders)
    keys = content if isinstance(content, dict) else {}
    entries = next((keys[key] for key in keys if _PACKAGE.sub("", key) == f"parse.{kind}"), None)
    if not isinstance(entries, list):
        raise ConfigError(f'{path} must hold {{"org.apache.stormcrawler.parse.{kind}": [...]}}.')
    if len(entries) > MAX_FILTERS:
        raise ConfigError(f"{path} has more entries than the limit of {MAX_FILTERS}.")
    filters = []
    for number, entry in enumerate(entries, start=1):
        label = entry.get("name") if isinstance(entry, dict) else None
        with within(f"{path}: entry {number}" + (f" ({label!s:.80})" if label else "")):
            filters.append(_filter(entry, _KINDS[kind], folders))
    return filters


def _filter(entry: Any, classes: dict[str, Factory], folders: Sequence[Path]) -> ParseFilter:
    if isinstance(entry, dict):  # JSON has no comments, so people add keys of their own.
        entry = {key: value for key, value in entry.items() if _is_meant(key)}
    entry = keyed(entry, _KEYS, '{"class": "...", "params": {}}')
    if "class" not in entry:
        raise ConfigError('it has no "class". Add one, or remove the entry.')
    name, params = _PACKAGE.sub("", str(entry["class"]).strip()), entry.get("params", {})
    if name not in classes:
        raise ConfigError(
            f"{entry['class']!r:.200} is not a stock filter. {suggestion(name, classes)}"
        )
    if not isinstance(params, dict):
        raise ConfigError('"params" must be a JSON object.')
    return classes[name](params, folders)


def _is_meant(key: str) -> bool:
    """Whether a key is a known one, or a misspelling of one that must be reported."""
    return bool(get_close_matches(key[:100].lower(), _KEYS, cutoff=0.75))
