"""Which requisites are fetched: the files that a page needs, wherever they are.

A requisite is marked in its metadata, and that mark is part of its path (`shortest_paths`). Any
path by links is shorter, so a URL that is also a page in scope ends as a page in any order.
"""

from typing import Any

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first, number
from topology.settings import Settings, setting

MAX_LEVEL, MAX_FRAME_LEVEL = 10, 3
"""How many style sheets, or frames, may load one another."""
USUAL_LEVEL = 3
"""That of an image in an imported style sheet. Deeper requisites draw on a trap budget."""
OF_A_REQUISITE = "link of a requisite"
_NESTED = "requisite of a requisite"


class RequisiteSettings(Settings):
    enabled: bool = setting(
        "crawl.requisites",
        False,
        "Also fetch the images, style sheets, scripts, fonts, frames and media that pages need, "
        "from any host.",
    )


class RequisiteFilterSettings(Settings):
    filters: Any = setting(
        "filters.requisites", None, "What a requisite must satisfy, written as `filters.links` is."
    )


def nesting_refusal(source: Metadata, kind: str) -> str | None:
    """The rule that drops a requisite because of what asks for it."""
    if keys.REQUISITE not in source:
        return None
    # An error page that stands in for a missing image would ask for more of them, without end.
    if first(source, keys.PARSED_BY) == "html" and first(source, keys.REQUISITE) != "frame":
        return _NESTED
    most = MAX_FRAME_LEVEL if kind == "frame" else MAX_LEVEL
    return _NESTED if number(source, keys.REQUISITE_LEVEL) >= most else None


def marked(inherited: Metadata, source: Metadata, kind: str, *, redirect: bool) -> Metadata:
    """The metadata of a requisite that `source` asks for, or redirects to."""
    level = max(number(source, keys.REQUISITE_LEVEL) + (not redirect), 1)
    return inherited | {keys.REQUISITE: [kind], keys.REQUISITE_LEVEL: [str(level)]}
