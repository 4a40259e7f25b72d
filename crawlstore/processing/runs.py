"""Runs processors over a crawl folder."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from crawlkit.records import Document, Status
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, Visit
from crawlstore.processing.plugins import plugin_errors
from crawlstore.processing.processor import Processor
from crawlstore.processing.stored import amend, document_of, latest_outcomes

_BATCH_URLS, _BATCH_BYTES = 500, 4 << 20


class ProcessingCounts(NamedTuple):
    """How many pages were processed, and how many of them were changed."""

    pages: int
    changed: int


class ProcessorChain:
    """Processors in a row. Each sees what those before it have changed."""

    def __init__(self, processors: Sequence[Processor], folder: CrawlFolder) -> None:
        self._processors = processors
        with contextlib.ExitStack() as opened:
            for processor in processors:
                with plugin_errors(processor):
                    processor.open(folder)
                opened.callback(_close, processor)
            self.close = opened.pop_all().close

    @property
    def previews(self) -> bool:
        return any(
            type(processor).preview is not Processor.preview for processor in self._processors
        )

    def preview(self, document: Document) -> None:
        for processor in self._processors:
            with plugin_errors(processor, document.url):
                processor.preview(document)

    def process(self, document: Document) -> Document:
        for processor in self._processors:
            with plugin_errors(processor, document.url):
                if (changed := processor.process(document)) not in (None, document):
                    document = _checked(changed)
        return document

    def remove(self, url: str, crawl_id: str, status: str, detail: str) -> None:
        for processor in self._processors:
            with plugin_errors(processor, url):
                processor.remove(url, crawl_id, detail if status == Status.REDIRECTION else "")

    def commit(self) -> None:
        for processor in self._processors:
            with plugin_errors(processor):
                processor.commit()


def _close(processor: Processor) -> None:
    with plugin_errors(processor):
        processor.close()


def _checked(returned: object) -> Document:
    if not isinstance(returned, Document):
        raise TypeError(f"process must return a Document or None, not {type(returned).__name__}")
    # A value of the wrong type would be stored, and the page could not be read again.
    msgspec.msgpack.decode(msgspec.msgpack.encode(Content.of(returned)), type=Content)
    return returned


def process_folder(folder: CrawlFolder, processors: Sequence[Processor]) -> ProcessingCounts:
    """Run the processors over every URL in its latest state, and store what they change."""
    pages = changed = 0
    with contextlib.closing(ProcessorChain(processors, folder)) as chain:
        for visit in latest_outcomes(folder) if chain.previews else ():
            if visit.is_page:
                chain.preview(document_of(visit))
        for batch in _batches(latest_outcomes(folder)):
            changes = []
            for visit in batch:
                if not visit.is_page:
                    chain.remove(visit.url, visit.crawl_id, visit.status, visit.detail)
                    continue
                pages += 1
                document = document_of(visit)
                if (processed := chain.process(document)) is not document:
                    changes.append((visit, Content.of(processed)))
            chain.commit()
            amend(folder, changes)
            changed += len(changes)
    return ProcessingCounts(pages, changed)


def _batches(visits: Iterator[Visit]) -> Iterator[list[Visit]]:
    batch, size = [], 0
    for visit in visits:
        batch.append(visit)
        size += len(visit.packed or b"")
        if len(batch) >= _BATCH_URLS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
