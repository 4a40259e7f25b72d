"""Scorers decide what of a page is searched, and how much each part and each page counts."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from crawlkit.records import Document
from crawlkit.urls import address_of
from crawlstore.processing.plugins import Plugin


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
            "url": unquote(address_of(document.url).partition("://")[2]),
        }


class RankScorer(Scorer):
    """Boosts pages by their PageRank."""

    def boost(self, document: Document, standing: Standing) -> float:
        # Ten times the rank is worth a tenth more. It orders good matches, and promotes no bad one.
        return 1.0 if standing.rank is None else 1 + math.log10(standing.rank) / 10


STOCK_SCORERS: Mapping[str, type[Scorer]] = {"html": HtmlScorer, "rank": RankScorer}
