"""Scorers decide what of a page is searched, and how much each part and each page counts."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from crawlkit.records import Document
from crawlstore.processing.plugins import Plugin, plugin_errors
from crawlstore.search import schema
from crawlstore.search.settings import TEXT


class Standing(NamedTuple):
    """What the rest of the crawl says about a page."""

    anchors: Mapping[str, int] = {}
    """The commonest texts of the links to it, and how many links have each."""
    rank: float | None = None
    """Its PageRank as a multiple of the average, if it has been ranked."""


class Scorer(Plugin):
    """The base class of scorers. Override `fields`, `boost` or both."""

    weights: Mapping[str, float] = {}
    """The fields that it fills, and what a match in each is worth. One in the text is worth 1."""

    def fields(self, document: Document, standing: Standing) -> Mapping[str, str | list[str]]:
        return {}

    def boost(self, document: Document, standing: Standing) -> float:
        """Multiplies the page's score for every query."""
        return 1.0


class HtmlScorer(Scorer):
    """Makes the title, headings, URL and the texts of incoming links searchable."""

    weights = {"title": 3.0, "headings": 1.0, "anchors": 2.0, "url": 1.0}

    def fields(self, document: Document, standing: Standing) -> Mapping[str, str | list[str]]:
        return {
            "title": document.title,
            "headings": [text for _, text in document.headings],
            # By the logarithm, or a menu that is on every page would drown all other links.
            "anchors": [
                text for text, count in standing.anchors.items() for _ in range(count.bit_length())
            ],
            "url": unquote(document.url.partition("://")[2]),
        }


class RankScorer(Scorer):
    """Boosts pages by their PageRank."""

    def boost(self, document: Document, standing: Standing) -> float:
        # Ten times the rank is worth a tenth more. It orders good matches, and promotes no bad one.
        return 1.0 if standing.rank is None else 1 + math.log10(standing.rank) / 10


STOCK_SCORERS: Mapping[str, type[Scorer]] = {"html": HtmlScorer, "rank": RankScorer}


class ScoredPage(NamedTuple):
    """The texts to index, by field, and the page's boost."""

    fields: dict[str, list[str]]
    boost: float


def score(scorers: Sequence[Scorer], document: Document, standing: Standing) -> ScoredPage:
    """Boosts are multiplied. Of scorers that fill one field, the last wins."""
    fields, boost = {TEXT: _texts(document.text)}, 1.0
    for scorer in scorers:
        with plugin_errors(scorer, document.url):
            for name, value in scorer.fields(document, standing).items():
                if name != TEXT and name not in scorer.weights:
                    raise ValueError(f"the field {name!r} is missing from its weights")
                fields[name] = _texts(value)
            factor = scorer.boost(document, standing)
            if not (math.isfinite(factor) and factor >= 0):
                raise ValueError(f"a boost must be a number of 0 or more, not {factor}")
            boost *= factor
    # Rounded, so that the small shifts of a new ranking rewrite few pages.
    return ScoredPage(fields, round(min(max(boost, schema.MIN_BOOST), schema.MAX_BOOST), 2))


def _texts(value: str | list[str]) -> list[str]:
    return [schema.normal(text) for text in ([value] if isinstance(value, str) else value)]
