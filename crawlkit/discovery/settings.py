"""The settings of sitemaps and feeds."""

from crawlkit.callbacks.settings import CallbackSettings
from topology.settings import Settings, group, setting


class SitemapSettings(Settings):
    discovery: bool = setting(
        "sitemap.discovery",
        False,
        "Read the sitemaps that robots.txt names. A URL's own `sitemap.discovery` wins.",
    )
    guess: bool = setting(
        "sitemap.guess",
        False,
        "With discovery, try `/sitemap.xml` on a seed's host if robots.txt names no sitemap. "
        "For `crawl` it is true.",
    )
    sniff: bool = setting(
        "sitemap.sniffContent", True, "Recognise a sitemap that is not marked `isSitemap`."
    )
    window: int = setting(
        "sitemap.offset.guess",
        4096,
        "Bytes in which such a sitemap must show its root element.",
        minimum=16,
        maximum=1 << 20,
    )
    limit_bytes: int = setting(
        "sitemap.content.limit",
        50 << 20,  # The most that sitemaps.org allows.
        "Bytes read of a sitemap, before and after unpacking. It replaces `http.content.limit`.",
        minimum=1,
        maximum=1 << 30,
    )
    strict: bool = setting(
        "sitemap.strict", False, "Follow only the entries under the sitemap's own directory."
    )
    max_age_h: float = setting(
        "sitemap.filter.hours.since.modified",
        -1.0,
        "Skip the entries whose `lastmod` is older; -1 skips none.",
        minimum=-1,
    )
    callbacks: CallbackSettings = group(CallbackSettings)


class FeedSettings(Settings):
    sniff: bool = setting(
        "feed.sniffContent", True, "Recognise a feed that is not marked `isFeed`."
    )
    max_age_h: float = setting(
        "feed.filter.hours.since.published",
        -1.0,
        "Skip the entries that are older; -1 skips none.",
        minimum=-1,
    )
