"""Chooses among the paths that lead to one URL, whatever the order in which they are found.

A seed's own line wins. Among links, the one that leaves most room under the depth limit wins, then
the one with the widest prefix scope, and then the one that is fewest links from its seed. Being a
requisite comes after every link.
"""

import msgspec

from crawlkit import metadata as keys
from crawlkit.metadata import KeySet, Metadata, first, number

SEED = 0
"""The distance of a seed, and of a URL whose depth is not tracked."""
_FAR = (1 << 15) - 1
UNKNOWN_DEPTH = _FAR - 1000
"""Longer than any real path, which therefore replaces it."""
_PATH_KEYS = (
    keys.DEPTH,
    keys.MAX_DEPTH,
    keys.SCOPE_PREFIX,
    keys.URL_PATH,
    *keys.REQUISITE_KEYS,
    *keys.CALLBACK_KEYS,
)
_AS_REQUISITE = 1 << 46


def is_seed(metadata: Metadata) -> bool:
    return number(metadata, keys.DEPTH) <= 0 and keys.REDIRECTS not in metadata


def distance(metadata: Metadata, max_depth: int, further: int = 0) -> int:
    """Orders the paths to one URL, the best first. `further` gives that of the URL's links."""
    if keys.REQUISITE in metadata:
        # A frame is first among them, since only a frame's own requisites are fetched.
        rank = (first(metadata, keys.REQUISITE) != "frame") << 15
        return _AS_REQUISITE + rank + min(max(number(metadata, keys.REQUISITE_LEVEL), 0), _FAR)
    if not further and is_seed(metadata):
        return SEED
    depth = max(number(metadata, keys.DEPTH) + further, 0)
    limit = number(metadata, keys.MAX_DEPTH, max_depth)
    room = _FAR if limit < 0 else min(max(limit - depth, 0), _FAR - 1)
    narrowness = min(len(first(metadata, keys.SCOPE_PREFIX)), _FAR)
    return 1 + ((_FAR - room) << 30) + (narrowness << 15) + min(depth, _FAR)


class LinkPath(msgspec.Struct, frozen=True, array_like=True):
    """Another path to a URL that the frontier already has, and the metadata that it brings."""

    metadata: Metadata
    transferred: tuple[str, ...] = ()
    """The keys that links inherit, and that the other path may therefore have brought."""
    max_depth: int = -1
    overrides: bool = False
    """It holds even if it is no shorter: it is a seed's line, or comes from new settings."""

    @property
    def distance(self) -> int:
        return distance(self.metadata, self.max_depth)

    def applied_to(self, metadata: Metadata) -> Metadata:
        """The metadata that the URL would have had if this path had been found first."""
        own, ours = distance(metadata, self.max_depth), self.distance
        if ours >= own and not (self.overrides and (own != SEED or ours == SEED)):
            return metadata
        stale = KeySet([*_PATH_KEYS, *self.transferred]).select(metadata).keys()
        if ours == SEED and keys.BOUNCED not in metadata:
            return _without(metadata, {*stale, keys.REDIRECTS}) | self.metadata
        return _without(metadata, set(stale)) | self.metadata


def _without(metadata: Metadata, unwanted: set[str]) -> Metadata:
    return {key: values for key, values in metadata.items() if key not in unwanted}
