"""Turns feeds into links."""

from bolts.listing import ListingBolt, ListingSettings
from crawlkit.discovery.feeds import FeedParser
from crawlkit.discovery.settings import FeedSettings
from topology.settings import group


class FeedBoltSettings(ListingSettings):
    feeds: FeedSettings = group(FeedSettings)


class FeedBolt(ListingBolt):
    """Reads RSS and Atom. Other pages pass through."""

    settings: FeedBoltSettings

    def listings(self) -> FeedParser:
        return FeedParser(self.settings.feeds)
