"""Decides which pages belong in the index, and writes them, during a crawl or after it."""

import contextlib
import enum
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from crawlkit.metadata import first
from crawlkit.parsing.fingerprints import fingerprint
from crawlkit.parsing.language import language_of
from crawlkit.records import Document
from crawlkit.urls import host_of, ip_literal, normalize
from crawlstore import duplicates
from crawlstore.database import explained
from crawlstore.folder import CrawlFolder
from crawlstore.graph.links import LinkDatabase
from crawlstore.graph.ranks import Ranks
from crawlstore.processing.blacklist import LISTED, BlacklistFile, text_digest
from crawlstore.processing.stored import crawl_of, document_of, latest_outcomes
from crawlstore.search import schema
from crawlstore.search.layout import IndexLayout
from crawlstore.search.queries import primary_language
from crawlstore.search.scorers import Scorer, Standing
from crawlstore.search.scoring import score
from crawlstore.search.settings import TEXT
from crawlstore.search.shards import ShardWriter, page_id

MAX_ANCHORS = 50


class IndexOutcome(enum.StrEnum):
    """What the indexer did with a page."""

    WRITTEN = "written"
    UNCHANGED = "unchanged"
    # Why a page is left out, or removed.
    GONE = "not a page"
    NOINDEX = "noindex"
    BLACKLISTED = "blacklisted"
    NO_TEXT = "no text"


class DuplicateGroup(NamedTuple):
    """The group of duplicates that a page belongs to. Search results show one page of each."""

    number: int
    """A page shares it with its duplicates."""
    is_original: bool
    fingerprint: bytes
    """Empty unless the page had to be compared with others."""


class Indexer:
    """Adds and removes pages. Open it only while the index is `locked`, and use one thread."""

    def __init__(
        self, folder: CrawlFolder, layout: IndexLayout, scorers: Sequence[Scorer], *, whole: bool
    ) -> None:
        """With `whole`, it will be shown every page of the folder."""
        self._folder, self._scorers, self._whole = folder, scorers, whole
        self.removed = 0
        # The crawl's own duplicate index will not do, since it ignores titles.
        repeats = folder.index / duplicates.FILE_NAME
        with explained(repeats):
            for stale in sorted(folder.index.glob(f"{repeats.name}*")) if whole else ():
                stale.unlink()
        with contextlib.ExitStack() as stack:
            self.shards = stack.enter_context(contextlib.closing(ShardWriter(folder, layout)))
            self._links = stack.enter_context(contextlib.closing(LinkDatabase(folder.links)))
            self._ranks = stack.enter_context(contextlib.closing(Ranks(folder.ranks)))
            self.blacklist = BlacklistFile(folder.blacklist)
            stack.callback(self.blacklist.close)
            self._duplicates = duplicates.DuplicateIndex(repeats)
            stack.callback(self._duplicates.close)
            if whole:
                stack.enter_context(self._duplicates.transaction())
            self.close = stack.pop_all().close

    def original_of(self, document: Document) -> str:
        """The page that this one duplicates, by its canonical URL or its content; or ""."""
        url, crawl_id = document.url, crawl_of(document.metadata)
        for claim in filter(None, (document.canonical and url, document.duplicate_of)):
            if (original := self._links.page_for(claim, crawl_id)) != url:
                return original
        return ""

    def add(self, document: Document) -> IndexOutcome:
        crawl_id, digest = crawl_of(document.metadata), text_digest(document)
        if refusal := self._refusal(document, digest):
            return self.remove(document.url, crawl_id, refusal)
        return self._write(document, crawl_id, digest)

    def remove(
        self, url: str, crawl_id: str, why: IndexOutcome = IndexOutcome.GONE
    ) -> IndexOutcome:
        if self.shards.version_hash_of(page := page_id(url, crawl_id)) is not None:
            self.shards.delete(page)
            self.removed += 1
        return why

    def _refusal(self, document: Document, digest: str) -> IndexOutcome | None:
        if verdict := self.blacklist.judge(document):
            if verdict == LISTED and digest:
                self.shards.delete_copies(digest)
            return IndexOutcome.BLACKLISTED
        if first(document.metadata, "robots.noindex") == "true":
            return IndexOutcome.NOINDEX
        if not (digest or document.title):
            return IndexOutcome.NO_TEXT
        return None

    def _group(self, document: Document, crawl_id: str, exact: bytes) -> DuplicateGroup:
        """Find the page's duplicates.

        Pages with different titles are never duplicates: a long menu makes any two texts alike,
        and some sites name their home page as the canonical URL of all.
        """
        url, same_title = document.url, f"{crawl_id} {_number(document.title)}"
        claimed = self.original_of(document)
        original, near = claimed and self._duplicates.original(claimed, same_title), b""
        if not original:
            same_titled = self._duplicates.some_pages(same_title, limit=2)
            if len(same_titled) == 1 and not same_titled[0].fingerprint:
                self._add_missing_fingerprint(same_titled[0], crawl_id, same_title)
            # Most pages have a title of their own, and need no fingerprint. One from a running
            # crawl gets it anyway, since it may not be in the folder when it is needed.
            if same_titled or not self._whole:
                near = self._fingerprint(document, crawl_id, exact)
            repeat = self._duplicates.mark(url, exact.hex(), near, same_title)
            original = self._duplicates.original(url, same_title) if repeat.url else url
        return DuplicateGroup(_number([same_title, original]), original == url, near)

    def _add_missing_fingerprint(
        self, page: duplicates.SeenPage, crawl_id: str, same_title: str
    ) -> None:
        """Fingerprint a page that had its title to itself until now."""
        for visit in latest_outcomes(self._folder, page.url):
            if visit.crawl_id == crawl_id and visit.is_page:
                near = fingerprint(_compared_text(document_of(visit)))
                self._duplicates.mark(page.url, page.digest, near, same_title)

    def _fingerprint(self, document: Document, crawl_id: str, exact: bytes) -> bytes:
        """The page's fingerprint. It is costly to compute, so the one in the index is reused."""
        kept = self.shards.stored_bytes(page_id(document.url, crawl_id), schema.FINGERPRINT)
        near = kept.removeprefix(exact) if kept.startswith(exact) else b""
        return near or fingerprint(_compared_text(document))

    def _standing(self, url: str, crawl_id: str) -> Standing:
        """The page's anchor texts and rank. A page whose canonical URL is another page has none."""
        if self._links.page_for(url, crawl_id) != url:
            return Standing({}, None)
        rank = self._ranks.of(url, crawl_id)
        anchors = self._links.anchors(url, crawl_id, MAX_ANCHORS)
        return Standing(anchors, rank.relative if rank else None)

    def _write(self, document: Document, crawl_id: str, digest: str) -> IndexOutcome:
        url, page = document.url, page_id(document.url, crawl_id)
        exact = hashlib.sha256(_compared_text(document).encode()).digest()
        group, is_original, near = self._group(document, crawl_id, exact)
        scored = score(self._scorers, document, self._standing(url, crawl_id))
        version_hash = _number([scored, document.language, digest, exact, group, is_original])
        if self.shards.version_hash_of(page) == version_hash:
            return IndexOutcome.UNCHANGED
        language = document.language or language_of(document.main_text or document.text)
        ours = {
            schema.URL: url,
            schema.CRAWL_ID: crawl_id,
            schema.TITLE: document.title.encode(),
            schema.SHOWN_TEXT: [text.encode() for text in scored.fields[TEXT]],
            schema.HOST: _hosts(url),
            schema.LANGUAGE: primary_language(language),
            schema.TEXT_DIGEST: digest,
            schema.FINGERPRINT: exact + near,
            schema.GROUP: group,
            schema.IS_ORIGINAL: is_original,
            schema.BOOST: schema.stored_boost(scored.boost),
        }
        searched = {name: list(map(schema.spaced, texts)) for name, texts in scored.fields.items()}
        self.shards.put(page, version_hash, searched | ours)
        return IndexOutcome.WRITTEN


def _compared_text(document: Document) -> str:
    return f"{document.title} {document.main_text or document.text}"


def _number(value: object) -> int:
    """A hash that fits one of tantivy's numbers."""
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(value), digest_size=7).digest())


def _hosts(url: str) -> list[str]:
    """The host, and the domains that it lies in."""
    host = host_of(normal) if (normal := normalize(url)) else ""
    labels = [host] if ip_literal(host) else host.split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]
