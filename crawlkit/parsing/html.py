"""Title, text, headings, links and robots directives of an HTML page."""

import copy
import re
from collections.abc import Callable
from typing import NamedTuple

import turbohtml
from turbohtml import Document, Element
from turbohtml.clean import strip_comments_node

from crawlkit import urls
from crawlkit.parsing.anchors import Anchors
from crawlkit.parsing.charsets import DecodedText, decoded
from crawlkit.parsing.headings import Headings
from crawlkit.parsing.links import Resolve, Targets, in_charset, resolve_all
from crawlkit.parsing.relations import NO_HEADER_LINKS, HeaderLinks, leads_to_a_page
from crawlkit.parsing.text import exceeds, joined, label, without_inline_tags
from crawlkit.parsing.tree import BLOCKS, in_html_namespace, parse_tree, parts
from crawlkit.parsing.truncation import Part
from crawlkit.parsing.visible import UNSEEN, mend, without_unseen

MAX_TITLE = 2000

# XHTML may close these in their start tag. In HTML they would take the rest of the page for text.
_SELF_CLOSED = re.compile(
    r"<(script|style|title|textarea|template|iframe|noscript|noframes|noembed)\b[^<>]*+(?<=/)>"
)
_EMBEDS = {"area": "href", "frame": "src", "iframe": "src"}
_INLINE_BUT_LINKS = f"span, code, :not(a, {BLOCKS}, area, frame, {UNSEEN})"
_TAGS = ("meta", "link", "title", "base", "template")
# Most `<link>` tags have one of these, which lead to no page.
_USUAL_RELS = {"stylesheet", "preload", "modulepreload", "preconnect", "dns-prefetch", "icon"}


class ParsedHtml(NamedTuple):
    """All that one pass over an HTML page finds."""

    source: DecodedText
    base: str
    title: str
    text: str
    headings: list[tuple[int, str]]
    targets: Targets
    """Of links, frames, related pages, a refresh and the canonical URL."""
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
    tree: Document | None
    """The tree as it was parsed, if it was asked for and the page was not read in parts."""
    body: Element | None
    """What a reader sees, on the same terms. It is the caller's to change."""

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
    headers: HeaderLinks = NO_HEADER_LINKS,
    fragments: bool = False,
    keep_tree: bool = False,
    keep_body: bool = False,
    read_anchors: bool = True,
    on_tree: Callable[[Document, str], None] | None = None,
) -> ParsedHtml:
    """Its time is bounded by the size of the page only where `parse_cost.may_be_slow` is false.

    `on_tree` is shown each unchanged tree that a browser would use, and its source.
    """
    source = decoded(url, content, content_type)
    if "xhtml" in content_type.lower():
        source = source._replace(text=_SELF_CLOSED.sub(r"\g<0></\1>", source.text))
    pieces = list(parts(source.text))
    is_whole = len(pieces) == 1
    page = _PageReader(agent, fragments, keep_tree and is_whole, keep_body and is_whole)
    page.on_tree, page.reads_anchors = on_tree, read_anchors
    text = " ".join(filter(None, map(page.read, pieces)))
    head, anchors = page.head, page.anchors

    resolve = in_charset(resolve, source.charset)
    base = _base(url, head.base)
    canonical = canonical_url(url, base, head.canonical or headers.canonical, resolve)
    delay, refresh = headers.refresh or head.refresh or (0.0, "")
    for target in filter(None, (canonical, refresh, *head.related, *headers.links)):
        anchors.add(target)
    targets = resolve_all(url, base, anchors.texts, resolve)
    refresh = (refresh and targets.of(refresh)) or ""
    title = head.title or ""

    return ParsedHtml(
        source=source,
        base=base,
        title=label(title, MAX_TITLE),
        text=text,
        headings=page.headings.found,
        targets=targets._replace(surplus=targets.surplus + anchors.surplus),
        nofollow=_only_nofollow(anchors, targets),
        robots=head.robots,
        canonical=canonical if canonical in targets.links else "",
        refresh=(delay, refresh) if refresh in targets.links else None,
        cuts=[Part.TITLE] * exceeds(title, MAX_TITLE) + [Part.HEADINGS] * page.headings.is_cut,
        tree=page.tree,
        body=page.body,
    )


class _PageReader:
    """Reads the trees of one page.

    Reading uses a tree up, so what others need of it is copied first, which costs a fifth of a
    parse.
    """

    def __init__(self, agent: str, fragments: bool, keep_tree: bool, keep_body: bool) -> None:
        self.head, self.headings = HeadTags(agent), Headings()
        self.anchors = Anchors(fragments=fragments)
        self.tree: Document | None = None
        self.body: Element | None = None
        self.on_tree: Callable[[Document, str], None] | None = None
        self.reads_anchors = True
        self._keep_tree, self._keep_body = keep_tree, keep_body

    def read(self, html: str) -> str:
        """Notes what is in a page or a part of one, and returns its text."""
        tree = parse_tree(html)
        self.head.read(tree)
        if self.on_tree:
            self.on_tree(tree, html)
        root = _root(tree)
        if self._keep_tree:
            self.tree, root = tree, copy.copy(root)
        fallbacks = mend(root)
        if self._keep_body:  # With its head, which tells what type of page it is.
            self.body = without_unseen(copy.copy(root)).find("body")
        self._read_links(root)

        # No reader sees their text, but their links count. A noscript also speaks for its page.
        if fallbacks.noscript:
            scriptless = parse_tree(fallbacks.noscript, scripting=False)
            self.head.read(scriptless, in_noscript=True)
            if self.on_tree:
                self.on_tree(scriptless, fallbacks.noscript)
            self._read_links(_without_code(scriptless))
        if fallbacks.unused:
            self._read_links(_without_code(parse_tree(fallbacks.unused, scripting=False)))

        # The unseen goes only now, because an icon's title is the text of its link.
        without_unseen(root).strip_tags("a, area").normalize()
        self.headings.read(root)
        return joined(root)

    def _read_links(self, root: Element) -> None:
        without_inline_tags(root, _INLINE_BUT_LINKS)
        self.anchors.read(root.iter_elements("a") if self.reads_anchors else ())
        for element in root.iter_elements(_EMBEDS):
            element.clear()
            self.anchors.read([element], _EMBEDS[element.tag])


def _root(tree: Document) -> Element:
    return tree.root or Element("html")


def _without_code(tree: Document) -> Element:
    strip_comments_node(tree)
    return _root(tree).remove("script, style")


def _base(url: str, href: str | None) -> str:
    if not href:
        return url
    base = urls.absolute(url, href)
    return base if urls.parse(base) and not base.startswith(("data:", "javascript:")) else url


def canonical_url(url: str, base: str, href: str | None, resolve: Resolve) -> str:
    """Empty unless `href` is on the same site as the page `url`."""
    parsed_base = urls.parse(base) if href else None
    target = resolve(parsed_base, href) if parsed_base and href else None
    if not (target and (own := urls.normalize(url))):
        return ""
    ours, theirs = urls.host_of(own), urls.host_of(target)
    if ours != theirs and urls.FILE_HOST in (ours, theirs):
        return ""
    return target if urls.same_site(ours, theirs) else ""


def _only_nofollow(anchors: Anchors, targets: Targets) -> set[str]:
    if len(anchors.followed) == len(anchors.texts):
        return set()
    return set(targets.links).difference(map(targets.by_reference.get, anchors.followed))


class HeadTags:
    """Collects the tags from each tree of a page. URLs are still as the page spells them."""

    def __init__(self, agent: str) -> None:
        self.title: str | None = None
        self.canonical: str | None = None
        self.base: str | None = None
        self.refresh: tuple[float, str] | None = None
        """The delay and the target of a meta refresh."""
        self.robots: list[str] = []
        """The content of the robots meta tags that address us."""
        self.related: list[str] = []
        """The pages that `<link>` leads on to."""
        self._our_names = ("robots", agent.lower())

    def read(self, tree: Document, *, in_noscript: bool = False) -> None:
        """In a `noscript`, a refresh leads to "Please enable JavaScript", and so does not count."""
        in_templates: set[Element] = set()
        for element in tree.iter_elements(_TAGS):
            if in_templates and element in in_templates:
                continue
            match element.tag:
                case "meta":
                    name = element.attr("name")
                    if name and name.lower() in self._our_names:
                        self.robots += filter(None, [element.attr("content")])
                    elif element.attr("http-equiv") and not (in_noscript or self.refresh):
                        self.refresh = turbohtml.parse(element.html).meta_refresh()
                case "link":
                    self._read_link(element)
                case "title" if self.title is None and in_html_namespace(element):
                    self.title = element.text
                case "base" if self.base is None and not in_noscript and in_html_namespace(element):
                    self.base = element.attr("href")
                case "template":
                    in_templates.update(element.iter_elements(_TAGS))

    def _read_link(self, element: Element) -> None:
        rel = element.attr("rel")
        if not rel or rel in _USUAL_RELS:
            return
        if "canonical" in (rels := rel.lower().split()):
            if self.canonical is None and in_html_namespace(element):
                self.canonical = element.attr("href")
        elif leads_to_a_page(rels, element.attr) and in_html_namespace(element):
            self.related += filter(None, [element.attr("href")])
