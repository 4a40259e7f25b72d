"""Where a URL lives in the frontier. It travels in the metadata, so every bolt passes it on."""

from typing import NamedTuple, Self

from crawlkit.metadata import Metadata

_KEY = "_frontier"


class Home(NamedTuple):
    """Where a URL is stored in the frontier: its queue key, its crawl and the frontier node.

    It travels in the URL's metadata, so that every bolt passes it on.
    """

    key: str
    crawl_id: str
    node: int = 0

    @classmethod
    def of(cls, metadata: Metadata) -> Self | None:
        if values := metadata.get(_KEY):
            return cls(values[0], values[1], int(values[2]))
        return None

    def stamp(self, metadata: Metadata) -> Metadata:
        return metadata | {_KEY: [self.key, self.crawl_id, str(self.node)]}


def unstamped(metadata: Metadata) -> Metadata:
    copy = metadata.copy()
    copy.pop(_KEY, None)
    return copy
