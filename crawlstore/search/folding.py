"""Folds the matches that repeat one another into one result. The indexer decides which do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tantivy

from crawlstore.search import schema


class Match(NamedTuple):
    """A matching page, by its place in a shard."""

    score: float
    shard: int
    address: tantivy.DocAddress


def folded(matches: Sequence[Match], searchers: Sequence[tantivy.Searcher]) -> list[list[Match]]:
    """Group duplicates. A group ranks as its best match, and is led by its original if present."""
    groups: dict[object, list[Match]] = {}
    marks = [
        _marks(searcher, [match.address for match in matches if match.shard == shard])
        for shard, searcher in enumerate(searchers)
    ]
    for match in matches:
        group, is_original = next(marks[match.shard])
        members = groups.setdefault(group, [])
        members.insert(0 if is_original else len(members), match)
    return list(groups.values())


def _marks(
    searcher: tantivy.Searcher, addresses: list[tantivy.DocAddress]
) -> Iterator[tuple[object, object]]:
    groups = searcher.fast_field_values(schema.GROUP, addresses)
    return zip(groups, searcher.fast_field_values(schema.IS_ORIGINAL, addresses), strict=True)
