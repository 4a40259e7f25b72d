"""Renders our Markdown with a CommonMark library, and compares the result with its source."""

from collections import Counter, defaultdict
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from turbohtml import Element

from benchmarks.fidelity.pages import CONTENT_TYPE, URL, pages, words
from crawlkit import urls
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.markdown import to_markdown
from crawlkit.parsing.text import text_of
from crawlkit.parsing.tree import parse_tree

COMMONMARK = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
# A table cell and a heading hold one line, and a table around blocks only lays a page out.
NOT_IN_A_LINE = ":not(:is(td, th, h1, h2, h3, h4, h5, h6) *)"
STRUCTURES = {
    "headings": f":is(h1, h2, h3, h4, h5, h6){NOT_IN_A_LINE}",
    "list items": f":is(ul, ol) li{NOT_IN_A_LINE}",
    "quotes": f"blockquote{NOT_IN_A_LINE}",
    "code blocks": "pre",
    "bold": ":is(b, strong):not(:is(pre, code, b, strong) *):not(:has(p, div))",
    "header cells": "table:not(:has(table, pre, h1, h2, h3, h4)) thead th:not(:only-child)",
}


def report(wcxb: Path, worst: int) -> None:
    """The source is the whole visible body, which is harder than its main content."""
    totals: Counter[str] = Counter()
    losses: defaultdict[str, dict[str, Counter[str]]] = defaultdict(dict)
    count = with_html = 0
    for name, html in pages(wcxb):
        if not (body := parse_html(URL, html, CONTENT_TYPE, "fluxcrawl", keep_body=True).body):
            continue
        source = _features(body)
        markdown, _ = to_markdown(body, URL)
        rendered = parse_tree(f"<body>{COMMONMARK.render(markdown)}").find("body")
        assert rendered
        result = _features(rendered)
        count, with_html = count + 1, with_html + _has_html(markdown)
        source["words of the result"], result["words of the result"] = (
            result["words"],
            source["words"],
        )
        for kind, expected in source.items():
            totals[kind] += expected.total()
            if lost := expected - result[kind]:
                losses[kind][name] = lost
    print(f"Pages whose Markdown holds HTML: {with_html:,} of {count:,}")
    for kind, total in totals.items():
        by_page = losses[kind]
        lost_count = sum(lost.total() for lost in by_page.values())
        print(
            f"{kind}: {1 - lost_count / total:.3%} of {total:,} agree; {len(by_page)} pages differ"
        )
        for name in sorted(by_page, key=lambda name: -by_page[name].total())[:worst]:
            print(f"  {name}: {by_page[name].total()}", [text[:40] for text in by_page[name]][:6])


def _features(body: Element) -> dict[str, Counter[str]]:
    """The words, and each structure by the letters in it."""
    found = {"words": words(text_of(body))}
    for kind, selector in STRUCTURES.items():
        letters = ("".join(filter(str.isalnum, part.text)) for part in body.select(selector))
        found[kind] = Counter(filter(None, letters))
    links = (link for link in body.select("a[href]:not(pre *)") if text_of(link))
    targets = (urls.resolve(urls.parse(URL), link.attr("href")) for link in links)
    found["links"] = Counter(unquote(url) for url in targets if url and url.startswith("http"))
    return found


def _has_html(markdown: str) -> bool:
    blocks = COMMONMARK.parse(markdown)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    return any(token.type.startswith("html") for token in tokens)
