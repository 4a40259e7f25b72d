"""How an index is built."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from crawlstore.processing.plugins import find_classes
from crawlstore.search.scorers import STOCK_SCORERS, Scorer
from topology.settings import ConfigError, Problem, Settings, setting

MAX_SHARDS = 32
TEXT = "text"
FILTERS = {"host": "host", "site": "host", "lang": "language", "language": "language"}
"""What a query may call each filter."""


class SearchSettings(Settings):
    scorers: tuple[str, ...] = setting(
        "search.scorers",
        ("html", "rank"),
        "What gives a page its fields and its boost: `html`, `rank`, or your own `module.Class`.",
    )
    weights: dict[str, float] = setting(
        "search.weights", {}, "What a match is worth in each field, instead of its scorer's figure."
    )
    shards: int | None = setting(
        "search.shards",
        None,
        "How many parts the index has. Unset, as many as before, or 1.",
        minimum=1,
        maximum=MAX_SHARDS,
    )

    def problems(self) -> Iterator[Problem]:
        if not all(0 <= weight <= 1000 for weight in self.weights.values()):
            yield Problem("search.weights must be between 0 and 1000.", key="search.weights")

    def scorer_classes(self, load: Callable[[str], type]) -> list[type[Scorer]]:
        return find_classes(self.scorers, Scorer, STOCK_SCORERS, load)

    def field_weights(self, scorers: Sequence[Scorer]) -> Mapping[str, float]:
        weights = {TEXT: 1.0}
        for scorer in scorers:
            for name in scorer.weights:
                if name in FILTERS or not re.fullmatch(r"[a-z][a-z0-9_]*", str(name)):
                    raise ConfigError(
                        f"{type(scorer).__name__} cannot have a field {name!r}. Use lower-case "
                        f"letters, digits and _, and none of {', '.join(FILTERS)}."
                    )
            weights |= scorer.weights
        given = {name.lower(): weight for name, weight in self.weights.items()}
        if unknown := given.keys() - weights.keys():
            raise ConfigError(
                f"search.weights names {min(unknown)!r}, but the fields are {', '.join(weights)}."
            )
        return weights | given
