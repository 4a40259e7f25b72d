"""PageRank over a crawl's pages, with the links as two arrays of page numbers."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from crawlkit.records import Status
from crawlstore.folder import CrawlFolder
from crawlstore.graph.aliases import resolve
from crawlstore.pages import Content
from crawlstore.processing.stored import latest_outcomes

DAMPING = 0.85
_TOLERANCE = 1e-10  # The change in one round, over all pages together.
_MAX_ROUNDS = 200  # The change shrinks by DAMPING or more in each, so 150 always reach that.
_CHUNK = 1 << 20
_NONE = -1

Numbers = NDArray[np.int32]
Hashes = NDArray[np.int64]
Scores = NDArray[np.float64]


class CrawlGraph:
    """One crawl id's pages and redirects, numbered as they come.

    Links are kept as 64-bit hashes, which take a tenth of the memory of their URLs.
    """

    def __init__(self) -> None:
        self.urls: list[str] = []
        self.is_page = bytearray()
        self.alias_of: dict[int, str] = {}
        self.link_counts = array("i")
        self.link_hashes = array("q")

    def add(self, url: str, alias_of: str, links: Iterable[str] = (), *, is_page: bool) -> None:
        if alias_of and alias_of != url:
            self.alias_of[len(self.urls)] = alias_of
        self.urls.append(url)
        self.is_page.append(is_page)
        before = len(self.link_hashes)
        self.link_hashes.extend(map(hash, links))
        self.link_counts.append(len(self.link_hashes) - before)


def read_crawls(folder: CrawlFolder) -> dict[str, CrawlGraph]:
    crawls: defaultdict[str, CrawlGraph] = defaultdict(CrawlGraph)
    for visit in latest_outcomes(folder):
        if visit.status == Status.REDIRECTION:
            crawls[visit.crawl_id].add(visit.url, visit.detail, is_page=False)
        elif visit.is_page and _is_readable(page := visit.content()):
            crawls[visit.crawl_id].add(visit.url, page.canonical, page.links, is_page=True)
    return {crawl_id: crawl for crawl_id, crawl in crawls.items() if any(crawl.is_page)}


def _is_readable(page: Content) -> bool:
    """Whether to rank a page. An image or a download would only drain rank from other pages."""
    return bool(page.text or page.title or page.links) or "html" in page.content_type.lower()


class Ranking:
    """The PageRank scores of one crawl's pages."""

    def __init__(self, crawl: CrawlGraph) -> None:
        self._crawl = crawl
        self._find = _finder(_hashes(crawl.urls))
        self._pages, self._node_of = self._nodes()
        sources, targets = self._links()
        self.link_count = len(sources)
        self._scores = pagerank(sources, targets, len(self))

    def __len__(self) -> int:
        return len(self._pages)

    def __iter__(self) -> Iterator[tuple[str, float]]:
        """Each page and its score, in the order in which they were added."""
        for page, score in zip(self._pages, self._scores, strict=True):
            yield self._crawl.urls[page], float(score)

    def estimator(self) -> Callable[[Sequence[str]], Scores]:
        """A function that scores URLs.

        An unfetched one gets its share from the pages linking to it.
        """
        counts = np.asarray(self._crawl.link_counts)
        targets, slots = np.unique(self._crawl.link_hashes, return_inverse=True)
        shares = DAMPING * self._scores[self._node_of[:-1]] / np.maximum(counts, 1)
        received = np.append(np.bincount(slots, np.repeat(shares, counts)), 0.0)
        find_target = _finder(targets)

        def estimate(urls: Sequence[str]) -> Scores:
            hashes = _hashes(urls)
            nodes = self._node_of[self._find(hashes)]
            return np.where(nodes == _NONE, received[find_target(hashes)], self._scores[nodes])

        return estimate

    def _nodes(self) -> tuple[NDArray[np.intp], Numbers]:
        """The URLs that are nodes, and each URL's node. One more entry maps _NONE to itself."""
        crawl = self._crawl
        found = self._find(_hashes(list(crawl.alias_of.values()))).tolist()
        alias_of = {
            alias: to for alias, to in zip(crawl.alias_of, found, strict=True) if to != _NONE
        }
        numbers = np.arange(len(crawl.urls))
        stands_for = np.where(np.asarray(crawl.is_page), numbers, _NONE)
        for alias in alias_of:
            page = resolve(alias, alias_of.get, lambda number: bool(crawl.is_page[number]))
            stands_for[alias] = _NONE if page is None else page
        pages = np.flatnonzero(stands_for == numbers)
        node_of = np.full(len(numbers) + 1, _NONE, np.int32)
        node_of[pages] = np.arange(len(pages))
        node_of[:-1] = node_of[stands_for]
        return pages, node_of

    def _links(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        sources = np.repeat(self._node_of[:-1], np.asarray(self._crawl.link_counts))
        targets = self._node_of[self._find(np.asarray(self._crawl.link_hashes))]
        kept = (targets != _NONE) & (targets != sources)
        # Links that resolve to the same two pages count once. In order, they are summed faster.
        pairs = targets[kept].astype(np.int64) * len(self) + sources[kept]
        del sources, targets, kept
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=_NONE) != 0]
        return pairs % len(self), pairs // len(self)


def pagerank(sources: NDArray[np.int64], targets: NDArray[np.int64], count: int) -> Scores:
    """The scores of `count` pages. A page without links shares its score among all."""
    degrees = np.maximum(np.bincount(sources, minlength=count), 1)
    scores: Scores = np.full(count, 1 / count)
    for _ in range(_MAX_ROUNDS):
        passed_on = DAMPING * np.bincount(targets, (scores / degrees)[sources], count)
        before, scores = scores, passed_on + (1 - passed_on.sum()) / count
        if np.abs(scores - before).sum() < _TOLERANCE:
            break
    return scores


def _hashes(urls: Sequence[str]) -> Hashes:
    return np.fromiter(map(hash, urls), np.int64, len(urls))


def _finder(known: Hashes) -> Callable[[Hashes], Numbers]:
    """A function that gives the position of each hash in `known`, or _NONE."""
    order = np.argsort(known)
    ordered = known[order]

    def find(wanted: Hashes) -> Numbers:
        found = np.full(len(wanted), _NONE, np.int32)
        for start in range(0, len(wanted) if len(known) else 0, _CHUNK):
            # In order, the searches stay in the processor's cache however large `known` is.
            places = start + np.argsort(wanted[start : start + _CHUNK])
            hashes = wanted[places]
            slots = np.minimum(np.searchsorted(ordered, hashes), len(known) - 1)
            found[places] = np.where(ordered[slots] == hashes, order[slots], _NONE)
        return found

    return find
