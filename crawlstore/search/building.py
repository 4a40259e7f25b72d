"""Brings a folder's index up to date with its pages."""

import contextlib
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crawlkit.records import Document
from crawlstore.folder import CrawlFolder
from crawlstore.processing.blacklist import BlacklistFile
from crawlstore.processing.links import Links
from crawlstore.processing.runs import process_folder
from crawlstore.processing.stored import document_of, latest_outcomes
from crawlstore.search.indexer import Indexer, IndexOutcome
from crawlstore.search.layout import IndexLayout, plan, publish, read_layout
from crawlstore.search.scorers import STOCK_SCORERS, Scorer
from crawlstore.search.settings import SearchSettings
from crawlstore.search.shards import ShardWriter, locked, page_id

COMMIT_PAGES = 20_000


class IndexingCounts(NamedTuple):
    """What an update of the index did."""

    pages: int
    """How many pages the index has now."""
    removed: int
    outcomes: Counter[IndexOutcome]


def update_index(
    folder: CrawlFolder,
    settings: SearchSettings | None = None,
    scorers: Sequence[Scorer] | None = None,
) -> IndexingCounts:
    """Write what has changed. This may be stopped at any moment, and searches can go on."""
    scorers = [cls() for cls in STOCK_SCORERS.values()] if scorers is None else scorers
    with locked(folder):
        return build(folder, plan(folder, settings or SearchSettings(), scorers), scorers)


def build(folder: CrawlFolder, layout: IndexLayout, scorers: Sequence[Scorer]) -> IndexingCounts:
    """As `update_index`, for a caller that has `locked` the index."""
    outcomes: Counter[IndexOutcome] = Counter()
    process_folder(folder, [Links()])
    with contextlib.closing(Indexer(folder, layout, scorers, whole=True)) as indexer:
        for outcome in _judge_all(folder, indexer):
            outcomes[outcome] += 1
            if indexer.shards.uncommitted >= COMMIT_PAGES:
                indexer.shards.commit()
        indexer.shards.commit()
        pages = len(indexer.shards)
    publish(folder, layout)
    return IndexingCounts(pages, indexer.removed, outcomes)


def remove_blacklisted(folder: CrawlFolder) -> int:
    """Leaves the rest of the index as it is, and counts the pages that it removed."""
    with locked(folder), contextlib.ExitStack() as stack:
        if (layout := read_layout(folder)) is None:
            return 0
        shards = stack.enter_context(contextlib.closing(ShardWriter(folder, layout)))
        blacklist = stack.enter_context(contextlib.closing(BlacklistFile(folder.blacklist)))
        before = len(shards)
        for visit in latest_outcomes(folder):
            if blacklist.judge(document_of(visit)):
                shards.delete(page_id(visit.url, visit.crawl_id))
            if shards.uncommitted >= COMMIT_PAGES:
                shards.commit()
        shards.commit()
        return before - len(shards)


def _judge_all(folder: CrawlFolder, indexer: Indexer) -> Iterator[IndexOutcome]:
    """Index every page. Duplicates come last, so that each finds its original's group."""
    for document in _documents(folder) if indexer.blacklist.has_entries() else ():
        indexer.blacklist.judge(document)  # A copy may come before the page that is listed.
    with tempfile.TemporaryFile() as postponed:
        for visit in latest_outcomes(folder):
            if not visit.is_page:
                yield indexer.remove(visit.url, visit.crawl_id)
            elif indexer.original_of(document := document_of(visit)):
                pickle.dump(visit, postponed)
            else:
                yield indexer.add(document)
        end = postponed.tell()
        postponed.seek(0)
        while postponed.tell() < end:
            yield indexer.add(document_of(pickle.load(postponed)))


def _documents(folder: CrawlFolder) -> Iterator[Document]:
    return (document_of(visit) for visit in latest_outcomes(folder) if visit.is_page)
