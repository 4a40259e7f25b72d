"""The one spelling of each page's URL: WHATWG parsing, then named rules."""

import can_ada

from crawlkit import urls
from topology.settings import Settings


class CanonicalSettings(Settings):
    pass


class Canonicalizer:
    def __init__(self, settings: CanonicalSettings) -> None:
        self._settings = settings

    def canonical(self, url: str) -> str | None:
        """None unless `url` is an absolute `scheme://` URL."""
        return urls.normalize(url)

    def resolve(self, base: can_ada.URL, reference: str) -> str | None:
        """Like `canonical`, for a link on the page `base`."""
        return urls.resolve(base, reference)
