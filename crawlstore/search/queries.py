"""Turns a parsed query into one that a shard can run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import tantivy
from tantivy import Occur, Query

from crawlkit.urls import host_of, normalize
from crawlstore.search import schema
from crawlstore.search.settings import FILTERS, TEXT
from crawlstore.search.syntax import ParsedQuery, QueryError, Term

_OWN_URL_SCORE = 1000.0  # Someone who types a URL wants that page before those that mention it.
_LOOSE_CHARACTERS = range(4, 33)  # Fewer are most likely one word, and more a quotation.
_PIECES_WEIGHT = 0.25  # A character counts twice in each of two pairs.


class ShardQuery:
    """Builds tantivy queries for one shard, with scores that compare between shards."""

    def __init__(
        self,
        index: tantivy.Index,
        own: tantivy.Searcher,
        everywhere: Sequence[tantivy.Searcher],
        weights: Mapping[str, float],
    ) -> None:
        self._schema = index.schema
        self._own, self._everywhere = own, everywhere
        self._weights = weights

    def matching(self, parsed: ParsedQuery, crawl_id: str | None) -> Query:
        clauses = [(Occur.Must, _any(map(self._term, group))) for group in parsed.wanted]
        clauses += [(Occur.MustNot, self._term(term)) for term in parsed.unwanted]
        if crawl_id is not None:
            clauses.append((Occur.Must, self._exactly(schema.CRAWL_ID, crawl_id)))
        # Words count again where they stand together, as they were typed.
        plain = [group[0].text for group in parsed.wanted if not group[0].field]
        if len(plain) > 1:
            clauses.append((Occur.Should, self._term(Term(" ".join(plain)))))
        return Query.boolean_query(clauses)

    def highlighting(self, parsed: ParsedQuery) -> Query:
        terms = (term for group in parsed.wanted for term in group if term.field not in FILTERS)
        words = (word for term in terms for word in _words(term))
        return _any(Query.term_query(self._schema, TEXT, word) for word in words)

    def _term(self, term: Term) -> Query:
        if term.field == "host":
            return self._exactly(schema.HOST, _host(term.text))
        if term.field == "language":
            return self._exactly(schema.LANGUAGE, primary_language(term.text))
        words, fields = _words(term), [term.field] if term.field else list(self._weights)
        options = [self._in(field, words) for field in fields]
        if term.loose and len(words) in _LOOSE_CHARACTERS and any(map(schema.is_unspaced, words)):
            options.append(self._in_pieces(fields, words))
        if "://" in term.text and (url := normalize(term.text)):
            options.append(self._exactly(schema.URL, url, _OWN_URL_SCORE))
        return _any(options)

    def _in_pieces(self, fields: list[str], words: list[str]) -> Query:
        """Match text without spaces, where each character must be next to one of its neighbours."""
        clauses = []
        for at, word in enumerate(words):
            pairs = (
                words[start : start + 2] for start in (at - 1, at) if 0 <= start < len(words) - 1
            )
            pieces = pairs if schema.is_unspaced(word) else [[word]]
            found = _any(self._in(field, piece) for piece in pieces for field in fields)
            clauses.append((Occur.Must, found))
        return Query.boost_query(Query.boolean_query(clauses), _PIECES_WEIGHT)

    def _in(self, field: str, words: list[str]) -> Query:
        if len(words) == 1:
            query = Query.term_query(self._schema, field, words[0])
        else:
            query = Query.phrase_query(self._schema, field, [*words])
        # A shard knows only how rare the words are in its own pages.
        correction = _rarity(self._everywhere, field, words) / _rarity([self._own], field, words)
        return Query.boost_query(query, self._weights[field] * correction)

    def _exactly(self, field: str, value: str, score: float = 0.0) -> Query:
        return Query.const_score_query(Query.term_query(self._schema, field, value, "basic"), score)


def primary_language(tag: str) -> str:
    return re.split("[-_]", tag.lower())[0]


def _words(term: Term) -> list[str]:
    """The term's words without a final 's, so that "Ada's" also matches "Ada"."""
    return schema.words(re.sub(r"(?<=\w)['\u2019]s$", "", term.text)) or schema.words(term.text)


def _host(text: str) -> str:
    url = normalize(text if "://" in text else f"http://{text.lstrip('*.')}")
    if url is None:
        raise QueryError(f"{text!r} is not a host. Write one such as host:example.com.")
    return host_of(url)


def _any(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _rarity(searchers: Sequence[tantivy.Searcher], field: str, words: list[str]) -> float:
    """BM25's inverse document frequency, as tantivy adds it up for a phrase."""
    total = sum(searcher.num_docs for searcher in searchers)
    # Replaced pages are counted here until their segment is merged.
    counts = (
        min(sum(searcher.doc_freq(field, word) for searcher in searchers), total) for word in words
    )
    return sum(math.log(1 + (total - count + 0.5) / (count + 0.5)) for count in counts)
