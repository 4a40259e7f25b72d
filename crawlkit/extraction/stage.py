"""Applies the extractors, and StormCrawler's parse filters, to a document."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlkit.extraction.allowance import Allowance
from crawlkit.extraction.mistakes import Mistake, within
from crawlkit.records import Document, Page
from topology.settings import Problem, Settings, SettingsError, setting

if TYPE_CHECKING:  # They load lxml and parsel, which most crawls never need.
    from crawlkit.extraction.extractors import Extractor

MAX_EXTRACTORS = 100
TRUNCATED = "extraction.truncated"
"""The metadata key that names each extractor or filter that met a limit on the page."""


class ExtractionSettings(Settings):
    extractors: dict[Any, Any] = setting(
        "extractors", {}, "Records to take from pages: a map from name to extractor."
    )


class Extraction:
    def __init__(self, settings: ExtractionSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a bad selector, filter or file."""
        problems: list[Problem] = []
        self._extractors = _extractors(settings.extractors, problems)
        if problems:
            raise SettingsError(problems)
        self.names = tuple(self._extractors)
        self.enabled = bool(self._extractors)

    def matching(self, page: Page) -> list[str]:
        """The names of the extractors whose filter accepts the page."""
        return [
            name for name, it in self._extractors.items() if it.applies(page.url, page.metadata)
        ]

    def apply(self, document: Document, source: str) -> tuple[Document, list[str]]:
        """The document with its records and metadata, and any further hrefs to follow.

        `source` is the decoded body, or empty if that is not text. It may take long on a hostile
        page, so call it where it can be stopped.
        """
        names = self.matching(document)
        if not names:
            return document, []
        from crawlkit.extraction.body import Body

        body, records, truncated = Body(document, source), dict(document.records), []
        for name in names:
            if found := self._extractors[name].records(body, allowance := Allowance()):
                records[name] = found
            if allowance.exceeded:
                truncated.append(name)
        metadata = document.metadata | {TRUNCATED: truncated} if truncated else document.metadata
        return document.replace(records=records, metadata=metadata), []


def _extractors(specs: dict[Any, Any], problems: list[Problem]) -> dict[str, "Extractor"]:
    if len(specs) > MAX_EXTRACTORS:
        message = f"there are {len(specs):,} extractors, and the limit is {MAX_EXTRACTORS}."
        problems.append(Problem(message, key="extractors"))
    if not 0 < len(specs) <= MAX_EXTRACTORS:
        return {}
    from crawlkit.extraction.extractors import Extractor

    extractors = {}
    for name, spec in specs.items():
        try:
            with within(f"extractor {name!r:.80}"):
                extractors[name] = Extractor(name, spec)
        except Mistake as mistake:
            problems.append(Problem(str(mistake), key="extractors"))
    return extractors
