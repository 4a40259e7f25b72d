"""Applies the extractors, and StormCrawler's parse filters, to a document."""

from collections.abc import Sequence
from pathlib import Path

from crawlkit.records import Document
from topology.settings import Settings


class ExtractionSettings(Settings):
    pass


class Extraction:
    def __init__(self, settings: ExtractionSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a bad selector, filter or file."""
        self.enabled = False

    def apply(self, document: Document, source: str) -> tuple[Document, list[str]]:
        """The document with its records and metadata, and any further hrefs to follow.

        `source` is the decoded body, or empty if that is not text. It may take long on a hostile
        page, so call it where it can be stopped.
        """
        return document, []
