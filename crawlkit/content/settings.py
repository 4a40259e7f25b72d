"""What is read from a page, and which of its links are offered to the crawl."""

from crawlkit.discovery.focus import FocusSettings
from crawlkit.extraction.stage import ExtractionSettings
from crawlkit.filters.content import ContentFilterSettings
from crawlkit.http.settings import AgentSettings
from crawlkit.links.canonical import CanonicalSettings
from topology.settings import Settings, group, setting


class ParserSettings(Settings):
    emit_links: bool = setting("parser.emitOutlinks", True, "Follow links.")
    max_links: int = setting(
        "parser.emitOutlinks.max.per.page",
        -1,
        "Follow only this many of a page's distinct links; -1 follows all.",
        minimum=-1,
    )
    strict_nofollow: bool = setting(
        "robots.noFollow.strict", True, "Do not follow links that are marked nofollow."
    )
    skip_meta: bool = setting("http.robots.meta.skip", False, "Ignore robots meta tags.")
    skip_headers: bool = setting("http.robots.headers.skip", False, "Ignore X-Robots-Tag.")
    agent: AgentSettings = group(AgentSettings)
    canonical: CanonicalSettings = group(CanonicalSettings)
    filters: ContentFilterSettings = group(ContentFilterSettings)
    extraction: ExtractionSettings = group(ExtractionSettings)
    focus: FocusSettings = group(FocusSettings)
