"""Turns pages into documents, and reports their links."""

from collections.abc import Iterator

from crawlkit.directives import directives
from crawlkit.html import TagSoupError, is_html, parse_html
from crawlkit.http.settings import AgentSettings
from crawlkit.records import Document, Outlinks, Page, Status, StatusUpdate
from crawlkit.scope import DROPPED, counted
from topology import Bolt, Settings, setting
from topology.settings import group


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


class ParserBolt(Bolt):
    """Anything but HTML passes through as a document without text."""

    outputs = {"default": Document, "status": Outlinks | StatusUpdate}
    settings: ParserSettings

    def process(self, page: Page) -> Iterator[Document | Outlinks | StatusUpdate]:
        response = page.http_status, page.headers, page.truncated, page.fetched_at, page.wire_bytes
        content_type = page.header("content-type")
        if not is_html(content_type, page.content):
            yield Document(page.url, page.content, page.metadata, *response)
            return
        try:
            html = parse_html(page.url, page.content, content_type, self.settings.agent.name)
        except TagSoupError as error:
            why = "too complex to parse", str(error), page.http_status
            yield StatusUpdate(page.url, page.metadata, Status.ERROR, *why)
            return
        asked = self._directives(page, html.robots)
        metadata = page.metadata | {f"robots.{directive}": ["true"] for directive in asked}
        metadata["parse.content-encoding"] = [html.charset]

        links = list(html.links) if self.settings.emit_links else []
        if self.settings.strict_nofollow and (html.nofollow or "nofollow" in asked):
            unwanted = html.links if "nofollow" in asked else html.nofollow
            links = counted("nofollow", links, [link for link in links if link not in unwanted])
        if self.settings.max_links >= 0:
            links = counted("links per page", links, links[: self.settings.max_links])
        if html.unusable:
            DROPPED.inc("unusable", by=html.unusable)
        if html.surplus:
            DROPPED.inc("links per page", by=html.surplus)
        if links:
            yield Outlinks(page.url, metadata, links)
        yield Document(
            page.url, page.content, metadata, *response, html.text, html.title, html.links
        )

    def _directives(self, page: Page, meta_tags: list[str]) -> set[str]:
        sources = [] if self.settings.skip_meta else list(meta_tags)
        if not self.settings.skip_headers:
            sources += (value for name, value in page.headers if name.lower() == "x-robots-tag")
        return directives(sources, self.settings.agent.name)
