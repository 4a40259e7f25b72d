"""The directives of robots meta tags and X-Robots-Tag headers."""

import re
from collections.abc import Iterable

# These take a value after a colon. Any other word before a colon names a crawler.
_WITH_VALUES = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")


def directives(sources: Iterable[str], agent: str) -> set[str]:
    """Which of `noindex` and `nofollow` these tags or headers ask of `agent`."""
    words: set[str] = set()
    for source in sources:
        for_us = True
        for part in source.lower().split(","):
            name, colon, rest = (piece.strip() for piece in part.partition(":"))
            if colon and name in _WITH_VALUES:
                continue
            if colon and (name == agent.lower() or re.fullmatch(r"[\w-]+", name)):
                for_us, name = name == agent.lower(), rest
            if for_us:
                words.update(name.split())
    both = {"noindex", "nofollow"}
    return both if "none" in words else words & both
