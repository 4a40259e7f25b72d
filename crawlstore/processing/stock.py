"""The processors that have short names."""

from collections.abc import Callable, Iterable, Mapping

from crawlkit.parsing.fingerprints import fingerprint
from crawlkit.parsing.language import language_of
from crawlkit.records import Document
from crawlstore import duplicates
from crawlstore.folder import CrawlFolder
from crawlstore.processing.blacklist import Blacklist, text_digest
from crawlstore.processing.links import Links
from crawlstore.processing.plugins import find_classes
from crawlstore.processing.processor import Processor
from crawlstore.processing.stored import crawl_of


class Language(Processor):
    """Detects the language of each page that has none."""

    def process(self, document: Document) -> Document:
        language = document.language or language_of(document.main_text or document.text)
        return document.replace(language=language)


class Duplicates(Processor):
    """Marks each page that is an exact or near duplicate of an earlier one."""

    def open(self, folder: CrawlFolder) -> None:
        self._index = duplicates.DuplicateIndex(folder.path / duplicates.FILE_NAME)

    def process(self, document: Document) -> Document | None:
        digest = document.digest or text_digest(document)
        # As the original, a noindex page would take all its copies out of use.
        if not digest or "robots.noindex" in document.metadata:
            return None
        signature = fingerprint(document.main_text or document.text)
        kind, url = self._index.mark(document.url, digest, signature, crawl_of(document.metadata))
        return document.replace(duplicate=kind, duplicate_of=url)

    def remove(self, url: str, crawl_id: str, redirect: str) -> None:
        self._index.forget(url, crawl_id)

    def close(self) -> None:
        self._index.close()


STOCK_PROCESSORS: Mapping[str, type[Processor]] = {
    "links": Links,
    "blacklist": Blacklist,
    "language": Language,
    "duplicates": Duplicates,
}


def processor_classes(names: Iterable[str], load: Callable[[str], type]) -> list[type[Processor]]:
    return find_classes(names, Processor, STOCK_PROCESSORS, load)
