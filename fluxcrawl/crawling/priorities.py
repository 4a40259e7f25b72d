"""Turns ranks into the frontier's priorities, so that well-linked URLs are fetched first."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from crawlstore.graph.pagerank import Ranking
from frontier_server.sqlite.store import SqliteFrontierStore

AVERAGE_PRIORITY = 1000
"""The priority of a URL with the score of an average page."""
_AT_ONCE = 2000  # A running crawl waits for each transaction.


def prioritize(frontier: Path, rankings: Mapping[str, Ranking]) -> int:
    """Give waiting URLs priorities, and count them. Those that no page links to keep theirs."""
    count = 0
    with (
        SqliteFrontierStore(frontier) as writer,
        SqliteFrontierStore(frontier, read_only=True) as reader,
    ):
        for crawl_id, ranking in rankings.items():
            estimate, scale = ranking.estimator(), AVERAGE_PRIORITY * len(ranking)
            waiting = (
                known.info for known in reader.scheduled() if known.info.crawl_id == crawl_id
            )
            while batch := list(itertools.islice(waiting, _AT_ONCE)):
                scores = estimate([url.url for url in batch]).tolist()
                count += writer.set_url_priorities(
                    (url.url, url.key, crawl_id, max(round(score * scale), 1))
                    for url, score in zip(batch, scores, strict=True)
                    if score
                )
    return count
