"""Which fetched pages a crawl keeps."""

from collections.abc import Sequence
from pathlib import Path

from crawlkit.records import Page
from topology.settings import Settings


class ContentFilterSettings(Settings):
    pass


class ContentFilter:
    def __init__(self, settings: ContentFilterSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a bad filter or file."""
        self._settings = settings

    def refusal(self, page: Page) -> str | None:
        """The name of the filter that refuses this page, if one does."""
        return None
