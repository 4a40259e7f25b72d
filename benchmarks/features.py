"""What fluxcrawl can be asked to do with each page, and how to tell that it was done."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

EXTRACTOR = "pages"
# Every crawler gets the same: no delay, and 8 connections a host.
FULL_SPEED = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 8}


# A few pages of either workload are all script or all navigation.
MOST_PAGES = 0.9


@dataclass(frozen=True)
class Feature:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Columns of the export, each with the least share of pages that must have a value in it.
    columns: Mapping[str, float] = field(default_factory=dict)

    @property
    def has_records(self) -> bool:
        return "extractors" in self.settings


def combined(name: str, *features: Feature) -> Feature:
    return Feature(
        name,
        {key: value for feature in features for key, value in feature.settings.items()},
        {key: value for feature in features for key, value in feature.columns.items()},
    )


FIELDS = {
    "title": "title",
    "heading": "h1",
    "sections": {"css": "h2", "many": True},
    "description": "meta[name=description]::attr(content)",
}

PLAIN = Feature("plain")
ONE_EXTRACTOR = Feature("extractor", {"extractors": {EXTRACTOR: {"fields": FIELDS}}})
MAIN_TEXT = Feature("main-text", {"content.main.text": True}, {"main_text": MOST_PAGES})
MARKDOWN = Feature("markdown", {"content.markdown": True}, {"markdown": MOST_PAGES})
MARKDOWN_AND_EXTRACTOR = combined("markdown-extractor", MARKDOWN, ONE_EXTRACTOR)
LANGUAGE = Feature("language", {"content.language": True}, {"language": MOST_PAGES})
STRUCTURED_DATA = Feature("structured-data", {"content.structured.data": True})
DUPLICATES = Feature("duplicates", {"content.duplicates": "near"}, {"main_text": MOST_PAGES})
HIDDEN_LINKS = Feature("hidden-links", {"content.skip.hidden.links": True})
JSON_LD = Feature("json-ld", {"content.json.ld": True})
ALL = combined("all", MAIN_TEXT, MARKDOWN, STRUCTURED_DATA, LANGUAGE, DUPLICATES, HIDDEN_LINKS)
ALL_OF_0_1_0 = combined("all", MAIN_TEXT, MARKDOWN, JSON_LD, LANGUAGE, DUPLICATES, HIDDEN_LINKS)
# What is exported and indexed.
EVERYTHING = combined("everything", ALL, ONE_EXTRACTOR)

# Those with the language model come last, since a service that has loaded it keeps it.
FEATURES = {
    feature.name: feature
    for feature in [
        PLAIN,
        ONE_EXTRACTOR,
        MAIN_TEXT,
        MARKDOWN,
        MARKDOWN_AND_EXTRACTOR,
        STRUCTURED_DATA,
        DUPLICATES,
        LANGUAGE,
        ALL,
    ]
}


def as_options(settings: Mapping[str, Any]) -> list[str]:
    """Settings as the `key=value` that `-c` takes."""
    return [f"{key}={json.dumps(value)}" for key, value in settings.items()]
