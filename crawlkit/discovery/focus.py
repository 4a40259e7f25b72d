"""Focused crawling: links from pages on a subject go first, and off-subject branches stop."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from crawlkit import metadata as keys
from crawlkit import user_files
from crawlkit.discovery.subjects import KeywordScorer, SampleScorer, SubjectScorer, words_of
from crawlkit.links.scope import counted
from crawlkit.metadata import FOCUS_MISSES, first, number
from crawlkit.parsing.tree import parse_tree
from crawlkit.parsing.visible import visible_text
from crawlkit.records import Document, Outlinks
from topology.settings import ConfigError, Problem, Settings, SettingsError, setting, split_words

SCORE = "focus.score"

TITLE_WEIGHT = 3


class FocusSettings(Settings):
    keywords: tuple[str, ...] = setting(
        "focus.keywords", (), "Words and phrases of the subject. Links near it are fetched first."
    )
    samples: tuple[str, ...] = setting(
        "focus.samples", (), "HTML or text files about the subject, besides or instead of keywords."
    )
    threshold: float = setting(
        "focus.threshold", 0.2, "A page that scores less is far off.", minimum=0, maximum=1
    )
    max_misses: int = setting(
        "focus.max.misses",
        3,
        "A branch stops at this many far-off pages in a row; 0 stops none.",
        minimum=0,
    )

    def problems(self) -> Iterator[Problem]:
        for keyword in split_words(self.keywords):
            if not words_of(keyword):
                message = f"focus.keywords: {keyword!r} has no letter or digit. Remove it."
                yield Problem(message, key="focus.keywords")


class Focus:
    """Gives links a priority by how close they and their page are to the crawl's subject."""

    def __init__(self, settings: FocusSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError` for a sample page that cannot be read."""
        self._settings = settings
        self._subjects: list[SubjectScorer] = []
        if keywords := split_words(settings.keywords):
            self._subjects.append(KeywordScorer(keywords))
        if settings.samples:
            self._subjects.append(
                SampleScorer([_sample(name, folders) for name in settings.samples])
            )
        self.enabled = bool(self._subjects)

    def prioritize(self, document: Document, found: Outlinks) -> tuple[Document, Outlinks]:
        """The document with its score, and the links that are still worth following."""
        settings = self._settings
        words = words_of(document.title) * TITLE_WEIGHT
        words += words_of(document.main_text or document.text)
        score = max(subject.of_page(words) for subject in self._subjects)
        misses = 0 if score >= settings.threshold else number(document.metadata, FOCUS_MISSES) + 1
        stopped = 0 < settings.max_misses <= misses
        details = {}
        for link in found.links:
            promise = self._promise(link, document.links.get(link, ""))
            # A promising link gets one page's grace, or a word in every URL would stop nothing.
            if not stopped or (promise >= settings.threshold and misses == settings.max_misses):
                priority = round(50 * (score + promise))
                ours = {keys.PRIORITY: [str(priority)], FOCUS_MISSES: [str(misses)]}
                details[link] = found.details.get(link, {}) | ours
        scored = document.replace(metadata=document.metadata | {SCORE: [f"{score:.3f}"]})
        return scored, found.replace(links=list(details), details=details)

    def filter_listed(self, listed: Outlinks) -> Outlinks:
        """Keep the entries of a sitemap or feed whose URL or title is on the subject.

        Such a list has no subject of its own to pass on to its entries.
        """
        settings, details = self._settings, {}
        if number(listed.metadata, keys.DEPTH) < 0:  # Its entries are seeds.
            return listed
        for link in listed.links:
            own = listed.details.get(link, {})
            promise = self._promise(link, first(own, "feed.title"))
            if keys.IS_SITEMAP in own:
                details[link] = own
            elif promise >= settings.threshold or not settings.max_misses:
                details[link] = own | {keys.PRIORITY: [str(round(50 * promise))]}
        return listed.replace(links=counted("focus", listed.links, list(details)), details=details)

    def _promise(self, link: str, anchor: str) -> float:
        hint = words_of(f"{anchor} {unquote(link.split('/', 3)[-1])}")
        return max(subject.of_link(hint) for subject in self._subjects)


def _sample(name: str, folders: Sequence[Path]) -> list[str]:
    try:
        text = user_files.read_text(user_files.find(name, folders))
    except ConfigError as error:
        raise SettingsError([Problem(f"focus.samples: {error}", key="focus.samples")]) from None
    if text.lstrip().startswith("<"):
        page = parse_tree(text).remove("nav, footer").root
        text = visible_text(page) if page else ""
    words = words_of(text)
    if not SampleScorer.weights(words):
        message = f"focus.samples: {name} has no words to compare. Give a page about the subject."
        raise SettingsError([Problem(message, key="focus.samples")])
    return words
