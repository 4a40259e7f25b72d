"""Turns a page into its document, the links to follow, and any verdict on it."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from frostwork.encoding import decode

from crawlkit import urls
from crawlkit.content.directives import directives
from crawlkit.content.html import TagSoupError, is_html, parse_html
from crawlkit.content.settings import ParserSettings
from crawlkit.discovery.focus import Focus
from crawlkit.extraction.stage import Extraction
from crawlkit.filters.content import ContentFilter
from crawlkit.links.canonical import Canonicalizer
from crawlkit.records import Document, Outlinks, Page, Status, StatusUpdate


class Reading(msgspec.Struct):
    """What a page came to: a `document`, or else an `update` that says why there is none."""

    document: Document | None = None
    outlinks: Outlinks | None = None
    update: StatusUpdate | None = None
    withheld: dict[str, str] = {}
    """The links that are not in `outlinks`, each with the rule that kept it out."""
    surplus: int = 0
    """How many more links were beyond the limits for one page, and not even looked at."""


class Reader:
    def __init__(
        self, settings: ParserSettings, folders: Sequence[Path], load_class: Callable[[str], type]
    ) -> None:
        """Raises `SettingsError` for a filter, extractor, file or class that cannot be used."""
        self._settings = settings
        self._canonicalizer = Canonicalizer(settings.canonical)
        self._filter = ContentFilter(settings.filters, folders)
        self._extraction = Extraction(settings.extraction, folders)
        self._focus = Focus(settings.focus, folders)

    def read(self, page: Page) -> Reading:
        if name := self._filter.refusal(page):
            return _ended(page, Status.FETCHED, "filtered", name)
        settings, content_type = self._settings, page.header("content-type")
        document = Document.of(page, digest=hashlib.sha1(page.content).hexdigest())
        if not is_html(content_type, page.content):
            if self._extraction.enabled:
                document, _ = self._extraction.apply(document, "")
            return Reading(document)
        resolve = self._canonicalizer.resolve
        try:
            html = parse_html(page.url, page.content, content_type, settings.agent.name, resolve)
        except TagSoupError as error:
            return _ended(page, Status.ERROR, "too complex to parse", str(error))
        asked = self._directives(page, html.robots)
        metadata = page.metadata | {f"robots.{directive}": ["true"] for directive in asked}
        metadata["parse.content-encoding"] = [html.charset]
        metadata["parsed.by"] = ["html"]
        document = document.replace(
            metadata=metadata, text=html.text, title=html.title, links=html.links
        )
        links = list(html.links)
        if self._extraction.enabled:
            document, hrefs = self._extraction.apply(document, decode(page.content, html.charset))
            if base := urls.parse(page.url):
                further = filter(None, (resolve(base, href) for href in hrefs))
                links = list(dict.fromkeys([*links, *further]))

        withheld = dict.fromkeys(html.unusable, "unusable")
        if not settings.emit_links:
            withheld |= dict.fromkeys(links, "parser.emitOutlinks")
        elif settings.strict_nofollow:
            withheld |= dict.fromkeys(links if "nofollow" in asked else html.nofollow, "nofollow")
        links = [link for link in links if link not in withheld]
        if settings.max_links >= 0:
            withheld |= dict.fromkeys(links[settings.max_links :], "links per page")
            del links[settings.max_links :]
        found = Outlinks(page.url, document.metadata, links)
        if self._focus.enabled:
            document, found = self._focus.steer(document, found)
            withheld |= dict.fromkeys(set(links).difference(found.links), "focus")
        return Reading(document, found if found.links else None, None, withheld, html.surplus)

    def _directives(self, page: Page, meta_tags: list[str]) -> set[str]:
        sources = [] if self._settings.skip_meta else list(meta_tags)
        if not self._settings.skip_headers:
            sources += (value for name, value in page.headers if name.lower() == "x-robots-tag")
        return directives(sources, self._settings.agent.name)


def _ended(page: Page, status: Status, reason: str, detail: str) -> Reading:
    update = StatusUpdate(page.url, page.metadata, status, reason, detail, page.http_status)
    return Reading(update=update)
