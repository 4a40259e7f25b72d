"""Which fetched pages a crawl keeps."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit.links.filters.conditions import (
    URL_TESTS,
    Builder,
    FilterClauses,
    Test,
    entries,
    in_range,
)
from crawlkit.mistakes import within
from crawlkit.patterns import user_regex
from crawlkit.records import Page
from crawlkit.urls import normalize
from topology.settings import ConfigError, Settings, setting

_UNITS = {"": 1, "b": 1, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}
_WORDS_PER_PATTERN = 500


class ContentFilterSettings(Settings):
    spec: Any = setting(
        "filters.content",
        None,
        "What a fetched page must satisfy to be parsed: `size`, `type`, `blacklist` and the tests "
        "of `filters.links`.",
    )


class ContentFilter:
    def __init__(self, settings: ContentFilterSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a bad filter or file."""
        with within("filters.content", setting="filters.content"):
            self._filter = FilterClauses(settings.spec, _TESTS, folders)

    def refusal(self, page: Page) -> str | None:
        """The name of the filter that refuses this page, if one does."""
        if not self._filter:
            return None
        return self._filter.refusal(page.replace(url=normalize(page.url) or page.url))


def _bytes(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmg]?b|)", str(value).lower().replace("ib", "b"))
    if not match:
        raise ConfigError(f"{value!r:.80} is not a size. Write bytes, or one like 500KB or 2MB.")
    return int(float(match[1]) * _UNITS[match[2]])


def _size(argument: Any, _folders: Sequence[Path]) -> Test[Page]:
    allowed = in_range(argument, _bytes)
    # A body that was cut at the fetcher's limit is longer than what we hold.
    return lambda page: allowed(len(page.content) + (page.truncated == "length"))


def _media_type(text: str) -> str:
    if not re.fullmatch(r"[\w.+*-]+/[\w.+*-]+", text.strip()):
        raise ConfigError(f"{text!r:.80} is not a media type. Write one like text/html or image/*.")
    return text.strip().lower()


def _type(argument: Any, folders: Sequence[Path]) -> Test[Page]:
    types = entries(argument, folders, _media_type)

    def holds(page: Page) -> bool:
        declared = page.header("content-type").partition(";")[0].strip().lower()
        return any(fnmatch.fnmatchcase(declared, pattern) for pattern in types)

    return holds


def _phrase(text: str) -> str:
    """As whole words, in the scripts for which RE2 knows where a word ends."""
    before, after = (
        r"\b" if edge.isascii() and edge.isalnum() else "" for edge in (text[0], text[-1])
    )
    return before + r"\s+".join(map(re.escape, text.split())) + after


def _blacklist(argument: Any, folders: Sequence[Path]) -> Test[Page]:
    from crawlkit.parsing.charsets import decoded

    phrases = entries(argument, folders, _phrase)
    patterns = [
        user_regex("|".join(phrases[start : start + _WORDS_PER_PATTERN]), ignore_case=True)
        for start in range(0, len(phrases), _WORDS_PER_PATTERN)
    ]

    def holds(page: Page) -> bool:
        source = decoded(page.url, page.content, page.header("content-type")).text
        return not any(pattern.search(source) for pattern in patterns)

    return holds


_TESTS: dict[str, Builder[Page]] = {
    "size": _size,
    "type": _type,
    "blacklist": _blacklist,
    **URL_TESTS,
}
