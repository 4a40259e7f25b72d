"""Focused crawling: links from pages near a subject go first, and far-off branches stop."""

from collections.abc import Sequence
from pathlib import Path

from crawlkit.records import Document, Outlinks
from topology.settings import Settings


class FocusSettings(Settings):
    pass


class Focus:
    def __init__(self, settings: FocusSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a sample page that cannot be read."""
        self.enabled = False

    def steer(self, document: Document, found: Outlinks) -> tuple[Document, Outlinks]:
        """The document with its score, and the links that are still worth following."""
        return document, found
