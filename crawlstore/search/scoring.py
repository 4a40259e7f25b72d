"""Combines what the scorers say about a page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from crawlkit.records import Document
from crawlstore.processing.plugins import plugin_errors
from crawlstore.search import schema
from crawlstore.search.scorers import Scorer, Standing
from crawlstore.search.settings import TEXT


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
