"""What a complete crawl must find, worked out from the files and not from any crawler."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import can_ada

from benchmarks.prerequisites import require_modules
from benchmarks.site import Site

# Crawlers may fairly differ on whether these hold text, so none is held to them.
NOT_PROSE = ["script", "style", "noscript", "template", "svg", "iframe", "select", "textarea"]
HIDDEN = '[hidden], [aria-hidden=true], [style*="none"], [style*="hidden"], dialog:not([open])'


@dataclass(frozen=True)
class Page:
    title: str  # Empty if the file has none.
    text_length: int  # Without white space, on which crawlers differ too.
    has_json_ld: bool = False


def without_spaces(text: str) -> str:
    return "".join(text.split())


def expected_pages(site: Site) -> dict[str, Page]:
    """Every HTML page that `a` and `area` links lead to from the seeds, by URL."""
    # Each manual is walked once, since its copies differ only in their host.
    first = {folder: base for base, folder in reversed(list(site.folders.items()))}
    pages = _walk(replace(site, folders={base: folder for folder, base in first.items()}))
    return {
        base + url.removeprefix(first[folder]): page
        for base, folder in site.folders.items()
        for url, page in pages.items()
        if url.startswith(first[folder])
    }


def _walk(site: Site) -> dict[str, Page]:
    require_modules("selectolax")
    from selectolax.lexbor import LexborHTMLParser  # Late, so that its absence gets a message.

    pages = {}
    seen = set(site.seeds)
    waiting = site.seeds
    while waiting:
        url = waiting.pop()
        if (html := site.html(url)) is None:
            continue
        tree = LexborHTMLParser(html)
        base = tree.css_first("base[href]")
        hrefs = (node.attrs["href"] or "" for node in tree.css("a[href], area[href]"))
        found = _resolve(base.attrs["href"] if base else url, hrefs) - seen
        seen |= found
        waiting.extend(found)

        title = tree.css_first("head > title, body > title")
        has_json_ld = tree.css_matches('script[type="application/ld+json"]')
        tree.strip_tags(NOT_PROSE)
        for node in reversed(tree.css(f"body :is({HIDDEN})")):
            node.decompose()
        pages[url] = Page(
            title=title.text().strip() if title else "",
            text_length=len(without_spaces(tree.body.text())) if tree.body else 0,
            has_json_ld=has_json_ld,
        )
    return pages


def _resolve(url: str, hrefs: Iterable[str]) -> set[str]:
    base = can_ada.parse(url)
    links = set()
    for href in hrefs:
        try:
            links.add((base + href).href.partition("#")[0])
        except ValueError:
            continue
    return links
