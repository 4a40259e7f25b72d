"""What is read from a page, and which of its links are offered to the crawl."""

from collections.abc import Iterator
from typing import Literal

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.discovery.focus import FocusSettings
from crawlkit.extraction.stage import ExtractionSettings
from crawlkit.fetching.outcomes import RedirectSettings
from crawlkit.links.canonical import CanonicalSettings
from crawlkit.links.filters.content import ContentFilterSettings
from crawlkit.links.policy import AnchorSettings, UrlFilterSettings
from crawlkit.links.requisites import RequisiteSettings
from crawlkit.parsing.tree import is_selector
from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.protocols.http.settings import AgentSettings
from topology.settings import Problem, Settings, group, setting


class ContentSettings(Settings):
    main_text: bool = setting(
        "content.main.text", False, "Keep each page's text without its navigation, as `main_text`."
    )
    markdown: bool = setting(
        "content.markdown", False, "Keep each page without its navigation, as `markdown`."
    )
    language: bool = setting("content.language", False, "Detect each page's `language`.")
    json_ld: bool = setting("content.json.ld", False, "Keep each page's JSON-LD, as `json_ld`.")
    structured_data: bool = setting(
        "content.structured.data",
        False,
        "Keep `json_ld`, `microdata` and `open_graph`, and the `author`, `date` and `description`.",
    )
    duplicates: Literal["none", "exact", "near"] = setting(
        "content.duplicates",
        "none",
        "Mark pages that repeat another's bytes, or also most of its main text.",
    )
    skip_hidden_links: bool = setting(
        "content.skip.hidden.links",
        False,
        "Do not follow links that style hides, or colours like their background.",
    )
    included: tuple[str, ...] = setting(
        "textextractor.include.pattern",
        (),
        "CSS selectors. Text comes from the first that matches, or else from the whole body.",
    )
    excluded_tags: tuple[str, ...] = setting(
        "textextractor.exclude.tags", (), "Elements whose text is left out."
    )
    no_text: bool = setting("textextractor.no.text", False, "Keep no `text`.")
    max_text: int = setting(
        "textextractor.skip.after", -1, "Characters of `text` to keep; -1 keeps all.", minimum=-1
    )

    @property
    def wants_main_text(self) -> bool:
        return self.main_text or self.duplicates == "near"

    @property
    def narrows_text(self) -> bool:
        never_text = {"script", "style", "noscript", "template"}
        return bool(self.included or {tag.lower() for tag in self.excluded_tags} - never_text)

    @property
    def selectors(self) -> tuple[str, ...]:
        return self.included + self.excluded_tags

    @property
    def wants_structured_data(self) -> bool:
        return self.json_ld or self.structured_data

    @property
    def needs_body(self) -> bool:
        return self.wants_main_text or self.markdown or self.narrows_text

    def problems(self) -> Iterator[Problem]:
        for key, selectors in (
            ("textextractor.include.pattern", self.included),
            ("textextractor.exclude.tags", self.excluded_tags),
        ):
            for selector in selectors:
                if not is_selector(selector):
                    yield Problem(f"{key}: {selector!r:.200} is not a CSS selector.", key=key)


class TypeSettings(Settings):
    parsers: dict[str, str] = setting(
        "content.parsers", {}, "Your own parsers: a map from content type to class name."
    )
    sniff: bool = setting(
        "detect.mimetype", True, "Tell the type from the content where the server names none."
    )
    html_only: bool = setting(
        "jsoup.treat.non.html.as.error", False, "A page that is not HTML ends as ERROR."
    )
    whitelist: tuple[str, ...] = setting(
        "parser.mimetype.whitelist",
        (),
        "Regular expressions. A type that is not HTML, and matches none of them, ends as ERROR.",
    )


class SandboxSettings(Settings):
    timeout_s: float = setting(
        "parser.timeout.secs",
        15.0,
        "A page that takes longer to parse ends as ERROR. One over 1 MiB gets this for each MiB. "
        "At most half of `topology.message.timeout.secs` is used.",
        minimum=0.1,
        maximum=86_400,
    )
    memory_mb: int = setting(
        "parser.memory.mb",
        1024,
        "A page that takes more memory to parse ends as ERROR.",
        minimum=128,
        maximum=1 << 20,
    )

    def limit_s(self, page_bytes: int, tree_timeout_s: float) -> float:
        return min(self.timeout_s * max(1, page_bytes / (1 << 20)), tree_timeout_s / 2)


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
    ignore_refresh: bool = setting(
        "jsoup.ignore.meta.redirections",
        False,
        "Keep a page that a meta refresh leaves at once, and take its target for a link.",
    )
    content: ContentSettings = group(ContentSettings)
    types: TypeSettings = group(TypeSettings)
    sandbox: SandboxSettings = group(SandboxSettings)
    redirects: RedirectSettings = group(RedirectSettings)
    anchors: AnchorSettings = group(AnchorSettings)
    credentials: CredentialSettings = group(CredentialSettings)
    agent: AgentSettings = group(AgentSettings)
    chain: UrlFilterSettings = group(UrlFilterSettings)
    canonical: CanonicalSettings = group(CanonicalSettings)
    filters: ContentFilterSettings = group(ContentFilterSettings)
    extraction: ExtractionSettings = group(ExtractionSettings)
    requisites: RequisiteSettings = group(RequisiteSettings)
    focus: FocusSettings = group(FocusSettings)
    callbacks: CallbackSettings = group(CallbackSettings)
