"""Turns feeds into links."""

from bolts.listing import ListingBolt
from crawlkit.discovery.feeds import Feeds
from crawlkit.discovery.settings import FeedSettings


class FeedBolt(ListingBolt):
    """Reads RSS and Atom. Other pages pass through."""

    settings: FeedSettings

    def listings(self) -> Feeds:
        return Feeds(self.settings)
