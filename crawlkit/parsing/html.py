"""Title, text, headings, links and robots directives of an HTML page."""

import re
from typing import NamedTuple

import frostwork

from crawlkit import urls
from crawlkit.parsing.charsets import Source, decoded
from crawlkit.parsing.cuts import Part
from crawlkit.parsing.links import Resolve, Targets, in_charset, resolve_all
from crawlkit.parsing.outline import Outline
from crawlkit.parsing.text import exceeds, label

MAX_TITLE = 2000

# XHTML may close these in their start tag. In HTML they would take the rest of the page for text.
_SELF_CLOSED = re.compile(
    r"<(script|style|title|textarea|template|iframe|noscript|noframes|noembed)\b[^<>]*+(?<=/)>"
)


class ParsedHtml(NamedTuple):
    source: Source
    base: str
    title: str
    text: str
    headings: list[tuple[int, str]]
    targets: Targets
    """Of links, frames, a meta refresh and the canonical URL."""
    nofollow: set[str]
    """The targets that only `rel=nofollow` links point to."""
    robots: list[str]
    """The content of the robots meta tags that address us."""
    canonical: str
    """Empty unless it is another page of the same site."""
    refresh: tuple[float, str] | None
    """The delay and target of a meta refresh to another page."""
    cuts: list[Part]
    """Those of `targets` are not among them."""

    @property
    def links(self) -> dict[str, str]:
        return self.targets.links


def parse_html(
    url: str,
    content: bytes,
    content_type: str,
    agent: str,
    resolve: Resolve = urls.resolve,
    *,
    fragments: bool = False,
) -> ParsedHtml:
    """Its time is bounded by the size of the page only where `parse_cost.may_be_slow` is false."""
    source = decoded(url, content, content_type)
    resolve = in_charset(resolve, source.charset)
    html = source.text
    if "xhtml" in content_type.lower():
        html = _SELF_CLOSED.sub(r"\g<0></\1>", html)
    outline = Outline(html, fragments=fragments)

    base, (delay, refresh) = url, (0.0, "")
    if outline.navigation:
        navigation = frostwork.navigation("".join(outline.navigation), url)
        base, (delay, refresh) = navigation.base_url or url, navigation.meta_refresh or (0.0, "")
    canonical = _canonical(url, base, outline.canonical, resolve)
    for target in filter(None, (canonical, refresh)):
        reference = target if fragments else target.partition("#")[0]
        outline.anchors.setdefault(reference, "")
        outline.followed.add(reference)
    targets = resolve_all(url, base, outline.anchors, resolve)
    refresh = (refresh and targets.of(refresh)) or ""
    title = outline.title or ""

    return ParsedHtml(
        source=source,
        base=base,
        title=label(title, MAX_TITLE),
        text=outline.text,
        headings=outline.headings,
        targets=targets._replace(surplus=targets.surplus + outline.surplus),
        nofollow=_only_nofollow(outline, targets),
        robots=[it for name, it in outline.metas if name in ("robots", agent.lower())],
        canonical=canonical if canonical in targets.links else "",
        refresh=(delay, refresh) if refresh in targets.links else None,
        cuts=[Part.TITLE] * exceeds(title, MAX_TITLE) + [Part.HEADINGS] * outline.has_cut_headings,
    )


def _canonical(url: str, base: str, href: str | None, resolve: Resolve) -> str:
    parsed_base = urls.parse(base) if href else None
    target = resolve(parsed_base, href) if parsed_base and href else None
    if not (target and (own := urls.normalize(url))):
        return ""
    ours, theirs = urls.host_of(own), urls.host_of(target)
    if ours != theirs and urls.FILE_HOST in (ours, theirs):
        return ""
    return target if ours == theirs or urls.domain_of(ours) == urls.domain_of(theirs) else ""


def _only_nofollow(outline: Outline, targets: Targets) -> set[str]:
    if len(outline.followed) == len(outline.anchors):
        return set()
    return set(targets.links).difference(map(targets.by_reference.get, outline.followed))
