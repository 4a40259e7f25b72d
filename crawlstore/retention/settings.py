"""How long, and up to what size, WARC files and old visits are kept."""

import math
from typing import NamedTuple

from topology.settings import Settings, setting

DAY_S = 86400


class Limit(NamedTuple):
    """The greatest age and size. Either may be infinite."""

    age_s: float
    size: float

    @property
    def is_set(self) -> bool:
        return min(self) < math.inf


class RetentionSettings(Settings):
    warc_days: float | None = setting(
        "retention.warc.days",
        None,
        "Delete a WARC file this many days after its last record. Unset, age deletes none.",
        minimum=0.001,
    )
    warc_bytes: int | None = setting(
        "retention.warc.bytes",
        None,
        "Delete the oldest WARC files while a folder's, or a service node's, are larger than this.",
        minimum=10_000,
    )
    visits_days: float | None = setting(
        "retention.visits.days",
        None,
        "Delete visits after this many days. A URL's latest state and content always stay.",
        minimum=0.001,
    )
    visits_bytes: int | None = setting(
        "retention.visits.bytes",
        None,
        "Delete the oldest visits likewise, while the page store holds more than this.",
        minimum=10_000,
    )

    @property
    def archives(self) -> Limit:
        return Limit((self.warc_days or math.inf) * DAY_S, self.warc_bytes or math.inf)

    @property
    def visits(self) -> Limit:
        return Limit((self.visits_days or math.inf) * DAY_S, self.visits_bytes or math.inf)
