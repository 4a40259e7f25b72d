import pkgutil
import re

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from crawlkit import urls
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.links.policy import LinkPolicy, LinkSettings
from crawlkit.parsing.html import MAX_TITLE, parse_html
from crawlkit.parsing.links import MAX_ANCHOR
from crawlkit.parsing.markdown import to_markdown
from crawlkit.parsing.parsers import xml_text
from crawlkit.parsing.text import text_of
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Outlinks
from tests.crawlkit.parsing.conftest import reader, served
from tests.fuzz import target

URL = "http://example.test/docs/page"
PAGES = (
    b"<title>T</title><base href=/b/><h1>A<a href=x#y rel=nofollow>b<p>c</a></h1><noscript>d",
    b"<meta http-equiv=refresh content='0;url=/r'><link rel=canonical href=/c><area href='?<h2>'>",
    b"<meta charset=koi8-r><ol start=2><li><b>a</b>*<code>`</code><pre>x</pre><img src=i alt=[>",
    b"<table><tr><th colspan=2>|<tr><td><a href=//h/(>!&lt;i></a><br>1. b</table><blockquote>#",
)
RICH_PAGES = (
    b"<!--$?--><template id=B:0></template>Wait<!--/$--><div hidden id=S:0>10<sup>3</sup>H<sub>2",
    b"<span class=katex><math><msup><mi>x</mi><mn>2</mn></msup></math></span><ruby>a<rt>b</ruby>",
    b"<table><td><pre>1\n2</pre><td><pre class=lang-c><span class=lineno>1</span><div>a</table>",
    b"<noscript><p>Post</noscript><p style=display:none role=tabpanel><b>a.</b>b<br><br>&shy;_",
    b"<a href=/c><h2>T</h2><p>d</a><code><a href=x>y</a></code><img src=data:, data-src=g><tt>`",
)
_TAGS = "p div b i s code pre ul ol li table tr td th caption h2 blockquote sup q span svg button"
MARKUP = [
    *(f"<{slash}{tag}>" for tag in _TAGS.split() for slash in ("", "/")),
    *("<a href=/x>", "</a>", "<br>", "<hr>", "<img src=i alt=']'>", "<td colspan=2 rowspan=2>"),
    *("word", "é", "1", " ", "\n", "&nbsp;", "&shy;", "&lt;b>", "&amp;", "amp;", "<p hidden>"),
    *("<template class=line>", "<template shadowrootmode=open>", "<slot>", "</template>", "<math>"),
    *"*_`\\|[]()!#-+.=~>:",
]
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EVERYTHING = reader(
    dict.fromkeys(
        (
            *("content.markdown", "content.main.text"),
            *("content.structured.data", "content.skip.hidden.links"),
        ),
        True,
    )
)
# Markup on which our parser and another must agree, however it is put together.
PIECES = [
    *("word", "é", " ", "\n", "&amp;", "&nbsp;", "<br>", "<HR/>", "<!-- <a href=no><p> -->"),
    *("<b>b</b>", "<p>p</p>", "<DIV id='>'>d</DIV>", "<ul><li>1<li>2</ul>", "<h2>h</h2>"),
    *("<script>'<a href=no><h1><noscript>'</script>", "<style>p{}</style>", "<img alt='<h1>'>"),
    *("<a href=one>1.</a>", "<A HREF='/two?a&amp;b#c'><i>2</i>.</A>", "<a name=n>n.</a>"),
    *('<a href="?<3">3.</a>', "<a href=' //other.test '>4.</a>", "<area href=../map>"),
    *("<iframe src=frame></iframe>", "<table><tr><td>a<td>b</table>"),
    *("<noscript>unseen</noscript>", "<NoScript>unseen</NoScript>", "<template>unseen</template>"),
    *("<dl><dt>t</dt><dd>d</dd></dl>", "<Section\n>s</Section>", "<p\tid=x>p</p>"),
]


def _assert_tidy(text):
    assert not re.search(r"[\0-\x1f\xa0]|  |^ | $", text), text


@target(*PAGES)
def html_page(data):
    page = parse_html(URL, data, "text/html", "ourbot")
    for text in (
        page.text,
        page.title,
        *page.links.values(),
        *(heading for _, heading in page.headings),
    ):
        _assert_tidy(text)
    assert len(page.title) <= MAX_TITLE
    for link, anchor in page.links.items():
        assert urls.normalize(link) == link != URL
        assert len(anchor) <= MAX_ANCHOR
    assert page.nofollow <= page.links.keys()


@target(bytes(range(len(PIECES))), bytes(range(len(PIECES)))[::-1])
def html_like_a_browser(data):
    opening = "<body>" + "<span>" * (600 if data[:1] == b"\0" else 0)
    html = opening + "".join(PIECES[byte % len(PIECES)] for byte in data[:200])
    page, tree = parse_html(URL, html.encode(), "text/html", "ourbot"), LexborHTMLParser(html)
    hrefs = [link.attrs.get("href") or link.attrs["src"] for link in tree.css("[href], [src]")]
    assert page.links.keys() == {urls.resolve(urls.parse(URL), link) for link in hrefs}
    tree.strip_tags(["script", "style", "noscript", "template"])
    for block in tree.css("p, div, ul, li, h2, br, hr, table, td, dl, dt, dd, section"):
        block.insert_before(" ")
        block.insert_after(" ")
    assert page.text.split() == tree.root.text().split()


@target(*PAGES, *RICH_PAGES)
def markdown(data):
    """It holds no HTML, and says the words of its source, with no further link or image."""
    page = parse_html(URL, data, "text/html", "ourbot", keep_body=True)
    if not (body := page.body):
        return
    has = {tag for tag in ("a", "img") if body.find(tag)}
    words, has_formula = text_of(body), body.find("x-formula")
    written, _ = to_markdown(body, URL)
    for block in COMMONMARK.parse(written):
        for token in (block, *(block.children or ())):
            assert not token.type.startswith("html"), written
            assert token.type != "link_open" or "a" in has
            assert token.type != "image" or "img" in has
    if not has_formula:
        rendered = parse_tree(COMMONMARK.render(written)).root
        assert _letters(text_of(rendered)) == _letters(words), written


@target(bytes(range(len(MARKUP))), bytes(range(len(MARKUP)))[::-1])
def markdown_of_mixed_markup(data):
    html = "".join(MARKUP[byte % len(MARKUP)] for byte in data[:100]).encode()
    markdown(html)
    all_content(html)


def _letters(text):
    """In any order, since a caption goes before its table."""
    return sorted(filter(str.isalnum, text))


@target(*PAGES, *RICH_PAGES)
def all_content(data):
    reading = EVERYTHING.read(served(data))
    assert reading.document or reading.update.status == "REDIRECTION", reading.update
    if document := reading.document:
        _assert_tidy(document.main_text)


@target(b"<?xml?><!DOCTYPE a [<!ENTITY b 'c'>]><a b='>'>&b;&#65;<![CDATA[<d>]]><!-- e --></a>")
def xml_document(data):
    _assert_tidy(xml_text(data.decode(errors="replace")))


_RULES = [
    {},
    {f"canonical.strip.{rule}": True for rule in ("www", "extra.slashes", "index.page")},
    {"canonical.sort.parameters": True, "canonical.drop.parameters": ["utm_*"]},
    {
        f"canonical.{rule}": False
        for rule in ("lowercase", "clean.dot.segments", "normalize.escapes")
    },
    {f"canonical.strip.{rule}": False for rule in ("userinfo", "default.port", "fragment")},
]
_CANONICALIZERS = [Canonicalizer(CanonicalSettings.read(rule)) for rule in _RULES]


@target(
    b"HTTP://u:p@WWW.Example.test:80/a/./%7e//(S(abcdefghijklmnopqrstuvwx))/index.html?#f",
    b"../b;jsessionid=1?utm_a=1&z=%2f&PHPSESSID=2&a",
    b"ftp://[::1]/%2e%2e/x",
    b"file:///a/b",
    b"gemini://H:1/a",
)
def canonical_url(data):
    for rules in _CANONICALIZERS:
        if url := rules.resolve(urls.parse(URL), data.decode(errors="replace")):
            assert rules.canonical(url) == url
            normal = rules.normal(url)
            assert urls.normalize(normal) == normal
            assert urls.host_of(url) == urls.host_of(normal)


class _RoomyLedger:
    def remember(self, values):
        return values

    def admit(self, _key, members, _limit, *, whole):
        return set(members)


_POLICY = LinkPolicy(
    LinkSettings.read({"traps.max.files.per.directory": 9, "traps.max.directories.per.host": 9}),
    (),
    pkgutil.resolve_name,
    _RoomyLedger(),
)


@target(
    b"/cal/2020-01/page/2?sid=abcdefg1&n=1 /cal/2020-02/page/3 ?sid=abcdefg2&n=2 //other.test/",
    b"/a/a/0123456789abcdef/x?a=1&b=2 a/ ?a=1&b=2&c=3 /login?next=/a/a/",
)
def link_policy(data):
    base = urls.parse(URL)
    source, *references = data.decode(errors="replace").split(" ")
    if source := urls.resolve(base, source):
        links = list(
            filter(None, (urls.resolve(urls.parse(source), reference) for reference in references))
        )
        verdicts = _POLICY.decide(Outlinks(source, {}, links))
        assert [verdict.link for verdict in verdicts] == links
        for followed in filter(None, (verdict.url for verdict in verdicts)):
            assert urls.host_of(followed) == urls.host_of(source)
            assert _POLICY.canonicalizer.canonical(followed) == followed
