"""Applies the extractors, and StormCrawler's parse filters, to a document."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlkit.extraction.budget import ExtractionBudget
from crawlkit.extraction.costs import CostLimit, Size
from crawlkit.mistakes import Mistakes
from crawlkit.parsing.truncation import TRUNCATED_EXTRACTORS, Part, with_cuts
from crawlkit.records import Document, ExtractionNotes, Page
from topology.metrics import Counter
from topology.settings import ConfigError, Settings, setting

if TYPE_CHECKING:  # Most crawls never need these.
    import turbohtml

    from crawlkit.extraction.extractors import Extracted, Extractor
    from crawlkit.stormcrawler.parse_filters import ParseFilter

MAX_EXTRACTORS = 100
TRUNCATED = TRUNCATED_EXTRACTORS
UNCONVERTED = Counter(
    "fluxcrawl_unconverted_values_total",
    "Extracted values that are null as they do not fit their type.",
)

_EXTRACTORS = "extractors"
_JSOUP_FILE, _PARSE_FILE = "jsoup.filters.config.file", "parsefilters.config.file"


class ExtractionSettings(Settings):
    extractors: dict[Any, Any] = setting(
        _EXTRACTORS, {}, "Records to take from pages: a map from name to extractor."
    )
    jsoup_file: str | None = setting(
        _JSOUP_FILE, None, "StormCrawler's `jsoupfilters.json`. Its filters run first."
    )
    parse_file: str | None = setting(_PARSE_FILE, None, "StormCrawler's `parsefilters.json`.")


class Extraction:
    """All extractors and parse filters of a crawl, compiled."""

    def __init__(self, settings: ExtractionSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a bad selector, filter or file."""
        self._filters: list[ParseFilter] = []
        self._extractors: dict[str, Extractor] = {}
        self._carried_from: dict[str, list[str]] = {}
        with Mistakes() as mistakes:
            for key, kind, name in (
                (_JSOUP_FILE, "JSoupFilters", settings.jsoup_file),
                (_PARSE_FILE, "ParseFilters", settings.parse_file),
            ):
                if name:
                    from crawlkit.stormcrawler.parse_filter_files import load_filters

                    with mistakes.within(key, setting=key):
                        self._filters += load_filters(kind, name, folders)
            if settings.extractors:
                with mistakes.within(setting=_EXTRACTORS):
                    self._add_extractors(settings.extractors, folders)
        self.names = tuple(self._extractors)
        self.follows_links = any(extractor.follow for extractor in self._extractors.values())
        self.enabled = bool(self._extractors or self._filters)
        self._limit = CostLimit(self._cost)

    def may_be_slow(self, page_bytes: int, tags: int = 0) -> bool:
        """Whether, on a page of this size, one selector might keep the worker for over a second.

        The tags need not be counted for this: in the worker, `apply` counts the nodes of the tree.
        """
        return self._limit.is_exceeded(page_bytes, tags)

    def matching(self, page: Page) -> list[str]:
        """The names of the extractors whose filter accepts the page."""
        extractors = self._extractors.items()
        return [
            name for name, extractor in extractors if extractor.applies(page.url, page.metadata)
        ]

    def apply(
        self,
        document: Document,
        source: str,
        tree: "turbohtml.Document | None",
        *,
        base: str = "",
        in_worker: bool = False,
    ) -> tuple[Document, list[str]]:
        """The document with its records and metadata, and any further hrefs to follow.

        The links in the document's `extraction` are hrefs too, which the caller resolves.
        `source` is the decoded body, or empty if that is not text. `tree`, which is not changed,
        and the `base` URL are the HTML parser's, if that has read the page. `in_worker` raises
        `NeedsChildError` rather than take long.
        """
        if not self.enabled:
            return document, []
        from crawlkit.extraction.body import PageBody
        from crawlkit.stormcrawler.parse_filters import FilteredPage

        body = PageBody(document, source, tree, base, in_worker)
        found = FilteredPage(
            body, document.text, dict(document.metadata), allowance=ExtractionBudget(len(source))
        )
        for stock_filter in self._filters:
            stock_filter.apply(found)
        filters_cut = found.allowance.exceeded or (bool(self._filters) and body.is_cut)

        by_name, cut = {}, []
        for name in self.matching(document.replace(metadata=found.metadata)):
            allowance = ExtractionBudget(len(source))
            by_name[name] = self._extractors[name].extract(body, allowance)
            if allowance.exceeded or body.is_cut:
                cut.append(name)
        names = ["parse filters"] * filters_cut + cut
        metadata = found.metadata | ({TRUNCATED: names} if names else {})
        parts = [Part.METADATA] * filters_cut + [Part.RECORDS] * bool(cut)
        records = {name: result.records for name, result in by_name.items() if result.records}
        hrefs = found.hrefs + [href for result in by_name.values() for href in result.hrefs]
        document = document.replace(
            records=records, metadata=metadata, extraction=self._notes(by_name)
        )
        return with_cuts(document, parts), hrefs

    def _notes(self, by_name: dict[str, "Extracted"]) -> ExtractionNotes | None:
        notes = ExtractionNotes()
        for name, found in by_name.items():
            notes.links.extend((name, index, href) for index, href in found.links)
            if found.records and name in self._carried_from:
                notes.carried_from[name] = self._carried_from[name]
            for field, texts in found.unconverted.items():
                notes.unconverted.append((name, field, len(texts), str(texts[0][:100])))
        return notes if notes.links or notes.carried_from or notes.unconverted else None

    def _cost(self, size: Size) -> int:
        parts: list[ParseFilter | Extractor] = [*self._filters, *self._extractors.values()]
        return max((part.cost(size) for part in parts), default=0)

    def _add_extractors(self, specs: dict[Any, Any], folders: Sequence[Path]) -> None:
        from crawlkit.extraction.extractors import Extractor
        from crawlkit.extraction.following import receivers

        if len(specs) > MAX_EXTRACTORS:
            raise ConfigError(
                f"there are {len(specs):,} extractors, and the limit is {MAX_EXTRACTORS}."
            )
        with Mistakes() as mistakes:
            for name, spec in specs.items():
                with mistakes.within(f"extractor {name!r:.80}", str(name)):
                    self._extractors[name] = Extractor(name, spec, folders)
            # One that has a mistake of its own is still a name that `then` may give.
            follows = dict.fromkeys(map(str, specs)) | {
                name: extractor.follow for name, extractor in self._extractors.items()
            }
            for name, extractor in self._extractors.items():
                with mistakes.within(f"extractor {name!r:.80}", name):
                    for receiver in receivers(name, follows) if extractor.fields else ():
                        self._carried_from.setdefault(receiver, []).append(name)
