"""Answers a query from a crawl folder's index."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import tantivy

from crawlkit.urls import address_of
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder
from crawlstore.search import schema
from crawlstore.search.layout import read_layout
from crawlstore.search.queries import ShardQuery
from crawlstore.search.settings import TEXT
from crawlstore.search.syntax import QueryError, parse

MAX_RESULTS = 10_000
MAX_SIMILAR = 10
SNIPPET_BYTES = 200


class NoIndexError(StoreError):
    """The folder has not been indexed yet."""


class SearchHit(msgspec.Struct, frozen=True):
    """One search result."""

    url: str
    title: str
    score: float
    snippet: str
    highlights: list[tuple[int, int]]
    """Where the query's words start and end in `snippet`, in characters."""
    language: str
    crawl_id: str
    similar: list[str] = []
    """The first URLs of the matching duplicates that are folded into this result."""
    similar_count: int = 0


class SearchResults(NamedTuple):
    """One page of results."""

    total: int
    """How many results there are in all. Duplicates that are folded together count once."""
    hits: list[SearchHit]


class _Match(NamedTuple):
    """A matching page, by its place in a shard."""

    score: float
    shard: int
    address: tantivy.DocAddress


def search(
    folder: CrawlFolder,
    query: str,
    *,
    limit: int = 10,
    offset: int = 0,
    crawl_id: str | None = None,
    fold: bool = True,
) -> SearchResults:
    """The best matches first. Raises `QueryError`, or a `StoreError` such as `NoIndexError`."""
    if limit < 1 or offset < 0 or limit + offset > MAX_RESULTS:
        raise QueryError(f"the limit and offset must stay within results 1 to {MAX_RESULTS:,}.")
    layout = read_layout(folder)
    if layout is None:
        raise NoIndexError(f"{folder.path} has no index yet. Run: fluxcrawl index {folder.path}")
    parsed = parse(query, layout.weights, schema.words)
    shards = schema.open_shards(folder, layout, create=False)
    with schema.explained(folder):
        searchers = [shard.searcher() for shard in shards]
    builders = [
        ShardQuery(shard, searcher, searchers, layout.weights)
        for shard, searcher in zip(shards, searchers, strict=True)
    ]
    crawl_id = crawl_id and crawl_id.encode(errors="replace").decode()
    queries = [builder.matching(parsed, crawl_id) for builder in builders]

    fold = fold and layout.has_groups
    # A result's duplicates may stand anywhere behind it.
    wanted = MAX_RESULTS if fold else limit + offset
    total, matches, hits = 0, [], []
    with schema.explained(folder):
        for number, searcher in enumerate(searchers):
            result = searcher.search(queries[number], wanted, weight_by_field=schema.BOOST)
            total += result.count  # type: ignore[attr-defined]
            matches += [_Match(score, number, address) for score, address in result.hits]
        matches = sorted(matches, key=lambda match: -match.score)[:wanted]
        groups = _folded(matches, searchers) if fold else [[match] for match in matches]
        total -= len(matches) - len(groups)
        for group in groups[offset : offset + limit]:
            (_, number, address), *others = group
            searcher, marked = searchers[number], builders[number].highlighting(parsed)
            snippets = tantivy.SnippetGenerator.create(
                searcher, marked, shards[number].schema, TEXT
            )
            score = max(match.score for match in group) * schema.MIN_BOOST
            similar = [
                address_of(searchers[other.shard].doc(other.address)[schema.URL][0])
                for other in others[:MAX_SIMILAR]
            ]
            hit = _hit(searcher.doc(address), score, snippets, shards[number].schema)
            hits.append(msgspec.structs.replace(hit, similar=similar, similar_count=len(others)))
    if not total and parsed.unknown_fields:
        raise QueryError(
            f"nothing matches, and there is no field {parsed.unknown_fields[0]!r}. "
            f"Choose from {', '.join(layout.weights)}, host and lang."
        )
    return SearchResults(total, hits)


def _hit(
    page: tantivy.Document, score: float, snippets: tantivy.SnippetGenerator, fields: tantivy.Schema
) -> SearchHit:
    snippets.set_max_num_chars(SNIPPET_BYTES)
    texts = [bytes(text).decode() for text in page[schema.SHOWN_TEXT]] or page[TEXT] or [""]
    best = snippets.snippet_from_doc(tantivy.Document.from_dict({TEXT: texts}, fields))
    snippet = best.fragment() or texts[0][:SNIPPET_BYTES]
    encoded = snippet.encode()

    def characters(byte: int) -> int:
        return len(encoded[:byte].decode())

    return SearchHit(
        url=address_of(page[schema.URL][0]),
        title=bytes(page[schema.TITLE][0]).decode(),
        score=round(score, 4),
        snippet=snippet,
        highlights=[(characters(span.start), characters(span.end)) for span in best.highlighted()],
        language=page[schema.LANGUAGE][0],
        crawl_id=page[schema.CRAWL_ID][0],
    )


def _folded(matches: Sequence[_Match], searchers: Sequence[tantivy.Searcher]) -> list[list[_Match]]:
    """Group duplicates. A group ranks as its best match, and is led by its original if present."""
    groups: dict[object, list[_Match]] = {}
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
