"""Turns a page into its document, the links to follow, and any verdict on it."""

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from crawlkit import metadata as keys
from crawlkit.discovery.focus import Focus
from crawlkit.extraction.stage import Extraction
from crawlkit.fetching.outcomes import redirection
from crawlkit.links.canonical import Canonicalizer
from crawlkit.links.filters.content import ContentFilter
from crawlkit.links.traps.content_summary import summary_of
from crawlkit.metadata import PARSED_BY
from crawlkit.mistakes import Mistakes
from crawlkit.parsing import time_limit
from crawlkit.parsing.charsets import DecodedText, decoded
from crawlkit.parsing.directives import directives
from crawlkit.parsing.html import ParsedHtml, canonical_url, parse_html
from crawlkit.parsing.language import language_of
from crawlkit.parsing.links import Targets, in_charset, resolve_all
from crawlkit.parsing.media import HTML_TYPES, is_css, is_text, is_xml
from crawlkit.parsing.parse_cost import LARGE_BYTES, may_be_slow, may_be_slow_selector
from crawlkit.parsing.parsers import HTML, TEXT, XML, Parsers
from crawlkit.parsing.relations import header_links
from crawlkit.parsing.settings import ParserSettings
from crawlkit.parsing.time_limit import NeedsChildError
from crawlkit.parsing.truncation import TRUNCATED, TRUNCATED_EXTRACTORS, with_cuts, without_cuts
from crawlkit.records import Document, Outlinks, Page, Status, StatusUpdate, digest_of
from crawlkit.urls import normalize
from topology.settings import ConfigError, Problem, SettingsError

if TYPE_CHECKING:
    from crawlkit.callbacks.stage import Callbacks
    from crawlkit.parsing.requisites import RequisiteFinder
    from crawlkit.stormcrawler.url_filters import FilterChain

PARSER_FAILED, FUNCTION_FAILED = "parser failed", "function failed"
PARSER_TIMED_OUT, PARSER_CRASHED = "parser timed out", "parser crashed"
MAX_REDIRECT_DELAY_S = 5
"""A page that waits longer before its meta refresh is meant to be read."""


class ParseResult(msgspec.Struct):
    """The outcome of parsing: a `document`, or else an `update` that says why there is none."""

    document: Document | None = None
    outlinks: Outlinks | None = None
    update: StatusUpdate | None = None
    withheld: dict[str, str] = {}
    """The links that are not in `outlinks`, each with the rule that kept it out."""
    surplus: int = 0
    """How many more links were beyond the limits for one page, and not even looked at."""
    for_callback: tuple[Any, ...] | None = None
    """The source, tree and base URL of a page that a user's function has yet to see."""


def without_document(page: Page, status: Status, reason: str, detail: str) -> ParseResult:
    """The result for a page that ends with a status, and has no document."""
    update = StatusUpdate(page.url, page.metadata, status, reason, detail[:300], page.http_status)
    return ParseResult(update=update)


class PageParser:
    """Parses pages by the settings of one crawl.

    A caller takes three steps: `screen`, then `parse_in_worker` or `parse` in a child process, and
    then `complete`.
    """

    def __init__(
        self, settings: ParserSettings, folders: Sequence[Path], load_class: Callable[[str], type]
    ) -> None:
        """Raises `SettingsError` for a filter, extractor, file or class that cannot be used."""
        self._settings = settings
        self._resolve = Canonicalizer(settings.canonical).resolve
        self._resolve_requisite = Canonicalizer(settings.canonical.for_requisites()).resolve
        self._new_finder: Callable[[], RequisiteFinder] | None = None
        if settings.requisites.enabled:
            from crawlkit.parsing import requisites

            self._new_finder = requisites.RequisiteFinder
        with Mistakes() as mistakes:
            with mistakes.within():
                self._filter = ContentFilter(settings.filters, folders)
            with mistakes.within():
                self._parsers = Parsers(settings.types, load_class)
            self._extraction = Extraction(settings.extraction, folders)
        self._chain: FilterChain | None = None
        if settings.chain.file and settings.extraction.extractors:
            from crawlkit.stormcrawler import url_filters

            with contextlib.suppress(ConfigError):  # The link policy reports it.
                self._chain = url_filters.FilterChain(settings.chain.file, folders)
        self._focus = Focus(settings.focus, folders)
        self._callbacks: Callbacks | None = None
        if settings.callbacks.entry:
            from crawlkit.callbacks import stage

            self._callbacks = stage.Callbacks(settings.callbacks, folders)
            if self._extraction.follows_links:
                message = "with crawl.parse, only your function follows links. Remove `follow`."
                raise SettingsError([Problem(message, key="extractors")])
        self._wants_anchors = settings.anchors.track or settings.credentials.may_log_in
        content = settings.content
        self._has_content_features = content.needs_body or content.wants_structured_data
        self._needs_tree = (
            content.wants_structured_data or content.skip_hidden_links or self._extraction.enabled
        ) or bool(self._callbacks)
        if self._has_content_features or content.skip_hidden_links:
            # It is slow to load. A page's time limit must not interrupt that, so it happens here.
            from crawlkit.parsing import content as features

            self._with_content = features.with_content
            self._hidden_targets = features.hidden_targets
        self._has_slow_selector = any(map(may_be_slow_selector, content.selectors))

    def read(self, page: Page) -> ParseResult:
        """All the steps below, in this process and with no deadline."""
        return self.screen(page) or self.complete(self.parse(page))

    def screen(self, page: Page) -> ParseResult | None:
        """The outcome of a page that is not to be parsed."""
        if isinstance(page, Document) and page.digest:  # Another parser has had it.
            parser = self._parsers.name_for(self._parsers.media_of(page))
            if PARSED_BY in page.metadata or not parser:
                return ParseResult(page)
        # The filters choose among pages.
        if keys.REQUISITE not in page.metadata or self._parsers.media_of(page) in HTML_TYPES:
            if name := self._filter.refusal(page):
                return without_document(page, Status.FETCHED, "filtered", name)
            if (media := self._parsers.unwanted_type(page)) is not None:
                return without_document(page, Status.ERROR, "unwanted content type", media)
        if keys.STREAMED_BYTES in page.metadata and not page.content:
            return ParseResult(Document.of(page, digest=page.digest))
        return None

    def is_risky(self, page: Page) -> bool:
        """Whether `parse` might hang or crash, or take a time that the size does not bound."""
        name = self._parsers.name_for(media := self._parsers.media_of(page))
        if self._new_finder and is_css(media, page.url, page.metadata):
            return len(page.content) > LARGE_BYTES
        if name and keys.FAILURE_COUNT in page.metadata:
            return True
        if self._extraction.enabled and self._extraction.may_be_slow(len(page.content)):
            return True
        if name == HTML:
            return self._has_slow_selector or may_be_slow(page.content)
        return len(page.content) > LARGE_BYTES if name in (TEXT, XML) else bool(name)

    def warm_up(self) -> None:
        """Load now what `parse` would load in the time that a page is given."""
        self._parsers.warm_up()

    def parse_in_worker(self, page: Page) -> ParseResult | None:
        """None if the page must go to the child process, where it can be stopped."""
        if self.is_risky(page):
            return None
        if not time_limit.is_available():
            is_plain = not (self._needs_tree or self._has_content_features)
            return self._parse_or_fail(page, in_worker=True) if is_plain else None
        parsed = time_limit.within_time_limit(lambda: self._parse_or_fail(page, in_worker=True))
        if not (parsed and parsed.for_callback):
            return parsed
        # Outside that limit, since a function that was moved to the child would be called twice.
        limit_s = self._settings.sandbox.limit_s(len(page.content), math.inf)
        try:
            with time_limit.interrupted_after(limit_s):
                return self._called_back(parsed)
        except time_limit.OverdueError as error:  # It came just after the function's end.
            return without_document(page, Status.ERROR, FUNCTION_FAILED, str(error))

    def parse(self, page: Page) -> ParseResult:
        return self._called_back(self._parse_or_fail(page, in_worker=False))

    def _parse_or_fail(self, page: Page, *, in_worker: bool) -> ParseResult:
        try:
            return self._parse(page, in_worker)
        except MemoryError:
            return without_document(page, Status.ERROR, PARSER_FAILED, "out of memory")
        except (KeyboardInterrupt, SystemExit, NeedsChildError):
            raise
        except BaseException as error:  # As is a Rust library's panic. A replay would fail again.
            return without_document(
                page, Status.ERROR, PARSER_FAILED, f"{type(error).__name__}: {error}"
            )

    def complete(self, parsed: ParseResult) -> ParseResult:
        """Adds the language.

        It is a step of its own, so the model is never in memory beside a tree.
        """
        document = parsed.document
        if document and self._settings.content.language and not document.language:
            language = language_of(document.main_text or document.text)
            parsed.document = document.replace(language=language)
        return parsed

    def _parse(self, page: Page, in_worker: bool) -> ParseResult:
        if TRUNCATED in page.metadata or TRUNCATED_EXTRACTORS in page.metadata:
            page = page.replace(metadata=without_cuts(page.metadata))
        media = self._parsers.media_of(page)
        name = self._parsers.name_for(media)
        if name == HTML:
            return self._parse_html(page, in_worker)
        source = None
        if name in (TEXT, XML) or (self._extraction.enabled and is_text(media)):
            markup = is_xml(media) or media in HTML_TYPES
            source = decoded(page.url, page.content, page.header("content-type"), markup=markup)
        document = self._parsers.parse(name, page, source) if name else Document.of(page)
        if self._settings.content.wants_main_text and not document.main_text:
            document = document.replace(main_text=document.text)
        headers = header_links(page)
        canonical = canonical_url(page.url, page.url, headers.canonical, self._resolve)
        named = filter(None, (canonical, headers.refresh and headers.refresh[1], *headers.links))
        references = dict.fromkeys(named, "") | document.links
        targets = resolve_all(page.url, page.url, references, self._resolve)
        document = document.replace(links=targets.links, digest=page.digest)
        if canonical in targets.links:
            document = document.replace(canonical=canonical)
        document = self._described(document, name, source, [])
        document = with_cuts(document, targets.cuts)
        if self._new_finder:
            finder = self._new_finder()
            if is_css(media, page.url, page.metadata):
                finder.read_style_sheet(page)
            document = finder.added_to(document, page.url, self._resolve_requisite)
        document, hrefs = self._extracted(document, source, None, in_worker)
        if self._callbacks:
            return ParseResult(document, for_callback=(source,))
        return self._with_links(document, hrefs, page.url, targets, {})

    def _parse_html(self, page: Page, in_worker: bool) -> ParseResult:
        settings, content_type = self._settings, page.header("content-type")
        finder = self._new_finder() if self._new_finder else None
        html = parse_html(
            page.url,
            page.content,
            content_type,
            settings.agent.name,
            self._resolve,
            headers=header_links(page),
            fragments=not settings.canonical.spelling.strip_fragment,
            keep_tree=self._needs_tree,
            keep_body=settings.content.needs_body,
            read_anchors=not self._callbacks,
            on_tree=finder.read_tree if finder else None,
        )
        if redirect := self._redirect(page, html):
            return redirect
        document = Document.of(
            page,
            text=html.text,
            title=html.title,
            links=html.links,
            headings=html.headings,
            canonical=html.canonical,
            digest=page.digest,
        )
        document = with_cuts(document, html.cuts)
        if finder:
            resolve = in_charset(self._resolve_requisite, html.source.charset)
            document = finder.added_to(document, html.base, resolve)
        withheld = dict.fromkeys(html.nofollow if settings.strict_nofollow else (), "nofollow")
        memory_mb = settings.sandbox.memory_mb
        if settings.content.skip_hidden_links:
            withheld |= dict.fromkeys(self._hidden_targets(html, memory_mb), "hidden")
        if self._has_content_features:
            document = self._with_content(document, html, settings.content, memory_mb)
        document = self._described(document, HTML, html.source, html.robots)
        document = with_cuts(document, html.targets.cuts)
        document, hrefs = self._extracted(document, html.source, html, in_worker)
        if self._callbacks:
            return ParseResult(document, for_callback=(html.source, html.tree, html.base))
        return self._with_links(document, hrefs, html.base, html.targets, withheld)

    def _redirect(self, page: Page, html: ParsedHtml) -> ParseResult | None:
        if html.refresh is None or self._settings.ignore_refresh:
            return None
        (delay_s, target), redirects = html.refresh, self._settings.redirects
        chain = page.metadata.get(keys.REDIRECTS, ())
        if delay_s > MAX_REDIRECT_DELAY_S or target in chain or len(chain) >= redirects.limit:
            return None
        follow = redirects.follow and self._settings.emit_links
        outlinks = Outlinks(page.url, page.metadata, [target], redirect=True) if follow else None
        return ParseResult(None, outlinks, redirection(page, target))

    def _described(
        self, document: Document, parser: str, source: DecodedText | None, meta_tags: list[str]
    ) -> Document:
        settings, text = self._settings, document.text
        tags = [] if settings.skip_meta else list(meta_tags)
        if not settings.skip_headers:
            tags += [value for name, value in document.headers if name.lower() == "x-robots-tag"]
        asked = directives(tags, settings.agent.name) if tags else ()
        metadata = document.metadata | {f"robots.{directive}": ["true"] for directive in asked}
        if parser:
            metadata[PARSED_BY] = [parser]
        if source:
            metadata["parse.content-encoding"] = [source.charset]
            if source.guessed:
                metadata["parse.content-encoding.guessed"] = ["true"]
        if settings.content.no_text or settings.content.max_text >= 0:
            text = "" if settings.content.no_text else text[: settings.content.max_text]
        digest = document.digest or digest_of(document.content)
        return document.replace(metadata=metadata, digest=digest, text=text)

    def _extracted(
        self,
        document: Document,
        source: DecodedText | None,
        html: ParsedHtml | None,
        in_worker: bool,
    ) -> tuple[Document, list[str]]:
        text = source.text if source else ""
        tree, base = (html.tree, html.base) if html else (None, "")
        return self._extraction.apply(document, text, tree, base=base, in_worker=in_worker)

    def _as_queued(self, document: Document, link: str) -> str:
        """StormCrawler's URL filters may rewrite a link, and the result names its page."""
        if not (self._chain and (normal := normalize(link))):
            return link
        url, _ = self._chain.apply(Outlinks(document.url, document.metadata, []), normal)
        return link if url == normal else url

    def _called_back(self, parsed: ParseResult) -> ParseResult:
        """Adds the records of the user's function. Its links are the only ones to follow."""
        if not (self._callbacks and parsed.document and parsed.for_callback):
            return parsed
        document, yielded = self._callbacks.apply(parsed.document, *parsed.for_callback)
        if yielded.failure:
            return without_document(document, Status.ERROR, FUNCTION_FAILED, yielded.failure)
        links, outlinks = yielded.links, None
        # An earlier call's links must not stay in the link log.
        if links or document.requisites or keys.REPARSED in document.metadata:
            details = {link: metadata for link, metadata in links.items() if metadata}
            outlinks = Outlinks(
                document.url,
                document.metadata,
                list(links),
                details=details,
                requisites=document.requisites,
            )
        return ParseResult(document, outlinks, None, dict.fromkeys(yielded.unusable, "unusable"))

    def _with_links(
        self,
        document: Document,
        hrefs: list[str],
        base: str,
        targets: Targets,
        withheld: dict[str, str],
    ) -> ParseResult:
        settings, links = self._settings, targets.links
        if hrefs:
            # The page's own links are resolved already, and in its charset.
            others = {href: "" for href in hrefs if not targets.of(href)}
            further = resolve_all(document.url, base, others, self._resolve)
            document, links = with_cuts(document, further.cuts), links | further.links
            if notes := document.extraction:
                followed = [
                    (name, index, self._as_queued(document, url))
                    for name, index, href in notes.links
                    if (url := targets.of(href) or further.of(href))
                ]
                document = document.replace(extraction=notes.replace(links=followed))
        if not settings.emit_links:
            withheld = dict.fromkeys(links, "parser.emitOutlinks")
        elif settings.strict_nofollow and "robots.nofollow" in document.metadata:
            withheld = dict.fromkeys(links, "nofollow")
        offered = [link for link in links if link not in withheld] if withheld else list(links)
        if settings.max_links >= 0:
            withheld |= dict.fromkeys(offered[settings.max_links :], "links per page")
            del offered[settings.max_links :]
        # By their anchors the trap guard tells a catalogue's `?id=N` from an endless parameter.
        # They also give a logout link away.
        anchors = document.links if self._wants_anchors or "?" in document.url else {}
        found = Outlinks(
            document.url, document.metadata, offered, anchors=anchors, gist=summary_of(document)
        )
        if self._focus.enabled:
            document, found = self._focus.prioritize(document, found)
            withheld |= dict.fromkeys(set(offered).difference(found.links), "focus")
        outlinks = None
        if found.links or withheld or document.requisites:
            outlinks = found.replace(withheld=withheld, requisites=document.requisites)
        withheld = withheld | dict.fromkeys(targets.unusable, "unusable")
        return ParseResult(document, outlinks, None, withheld, targets.surplus)
