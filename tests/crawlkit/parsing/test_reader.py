import logging
import subprocess
import sys

import pytest

from crawlkit.parsing import parsers
from crawlkit.parsing.language import language_of
from crawlkit.records import Document, Page, Status, digest_of
from tests.crawlkit.parsing.conftest import URL, pdf, read, reader, served
from topology.settings import SettingsError

DOCS = "http://example.test/docs/"


def test_headings_and_text_leave_out_what_no_browser_shows():
    document = read(
        "<H1>One <b>big</b> title<a href=#t>¶</a></H1>a<noscript><h2>No</h2>script</noscript>b "
        "<template>x<template>y</template>z</template><script>'<h3>no</h3><noscript>'</script>"
        "<!-- <h4>no</h4> --><a href='/q?<h2>'><h2 id=x>Two</h2></a>c<h3> </h3>"
    ).document

    assert document.headings == [(1, "One big title"), (2, "Two")]
    assert document.text == "One big title¶ ab Two c"
    assert document.links == {"http://example.test/q?%3Ch2%3E": "Two"}


@pytest.mark.parametrize(("config", "is_loaded"), [({}, False), ({"content.markdown": True}, True)])
def test_content_features_are_loaded_before_the_first_page_and_only_if_wanted(config, is_loaded):
    script = (
        "import sys, bolts.parser as bolt;"
        f"bolt.PageParser(bolt.ParserSettings.read({config}), (), None);"
        "print('crawlkit.parsing.main_content' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{is_loaded}\n"


def test_frames_are_links():
    reading = read("<frameset><frame src=left><frame src=right#top></frameset>")
    inline = read("<iframe src=inner></iframe><iframe src=about:blank></iframe>")

    assert reading.outlinks.links == [DOCS + "left", DOCS + "right"]
    assert inline.outlinks.links == [DOCS + "inner"]


def test_pages_of_one_directory_share_only_the_links_that_mean_the_same():
    html, one_reader = "<a href=x>.</a><a href='?p=2'>.</a><a href='http:?p=3'>.</a>", reader()

    for page in ("a/one", "a/two", "b/two", "b/two?to=c/"):
        bare = DOCS + page.partition("?")[0]
        links = one_reader.read(served(html, url=DOCS + page)).outlinks.links
        assert links == [f"{DOCS}{page[0]}/x", f"{bare}?p=2", f"{bare}?p=3"]


@pytest.mark.parametrize(
    ("href", "canonical"),
    [
        ("other#part", DOCS + "other"),
        ("https://www.example.test/", "https://www.example.test/"),
        ("page", ""),
        ("http://elsewhere.test/", ""),
        ("file:///etc/hosts", ""),
    ],
)
def test_a_canonical_counts_only_within_the_site(href, canonical):
    reading = read(f"<link rel=Canonical href={href}>")

    assert reading.document.canonical == canonical
    assert list(reading.document.links) == ([canonical] if canonical else [])


def test_a_prompt_meta_refresh_is_a_redirect():
    reading = read("<meta http-equiv=Refresh content=\"0; URL='new'\">Moved")

    assert reading.document is None
    assert (reading.update.status, reading.update.detail) == (Status.REDIRECTION, DOCS + "new")
    assert (reading.outlinks.links, reading.outlinks.redirect) == ([DOCS + "new"], True)


@pytest.mark.parametrize(
    ("content", "config", "metadata", "links"),
    [
        ("600;url=new", {}, {}, [DOCS + "new"]),
        ("0;url=new", {"jsoup.ignore.meta.redirections": True}, {}, [DOCS + "new"]),
        ("0;url=new", {}, {"redirect.chain": [DOCS + "new"]}, [DOCS + "new"]),
        ("0", {}, {}, []),
    ],
    ids=["late", "ignored", "loop", "reload"],
)
def test_any_other_meta_refresh_keeps_its_page(content, config, metadata, links):
    reading = read(f"<meta http-equiv=refresh content='{content}'>Text", config, metadata=metadata)

    assert (reading.document.text, list(reading.document.links)) == ("Text", links)


def test_each_withheld_link_has_its_reason():
    html = "<a href=a rel=nofollow>.</a><a href=b>B</a><a href=c>.</a><a href=mailto:x>.</a>"

    reading = read(html, {"parser.emitOutlinks.max.per.page": 1, "track.anchors": True})

    assert reading.outlinks.links == [DOCS + "b"]
    assert reading.outlinks.anchors[DOCS + "b"] == "B"
    assert reading.withheld == {
        DOCS + "a": "nofollow",
        DOCS + "c": "links per page",
        "mailto:x": "unusable",
    }


def test_fragments_stay_when_their_rule_is_off():
    html = "<a href=a#1>.</a><a href=a#2 rel=nofollow>.</a>"

    assert read(html, {"canonical.strip.fragment": False}).outlinks.links == [DOCS + "a#1"]


def test_hidden_links():
    html = """
        <div style="DISPLAY : none !important"><p><a href=h1>.</a><a href=both>.</a></div>
        <a href=h2 hidden>.</a> <a href=h3 style="opacity:0.0">.</a>
        <p style="visibility:hidden"><a href=h4>.</a><a href=v1 style="visibility:visible">.</a></p>
        <div style="background:#FFF"><a href=h5 style="color:rgb(255, 255, 255)">.</a>
          <a href=h6><font color=white>.</font></a> <a href=v2 style="color:#fff"><img></a>
          <p style="background:navy"><a href=v3 style="color:#fff">.</a></p></div>
        <a href=h7 style="position:absolute;left:-9999px">.</a>
        <a href=v4 style="color:#fff;opacity:0.5">.</a> <a href=both>.</a>"""

    reading = read(html, {"content.skip.hidden.links": True})

    assert reading.withheld == {f"{DOCS}h{number}": "hidden" for number in range(1, 8)}
    assert not read(html).withheld


def test_json_ld_survives_its_broken_neighbours():
    scripts = ['{"a": "x\ny"}', "{oops", '<!-- [{"b": 1}, 2] -->', '{"c":' * 99 + "1" + "}" * 99]
    scripts.append('{"d": 1' + "0" * 30 + "}")
    html = "".join(f"<script type='application/LD+JSON'>{script}</script>" for script in scripts)

    assert read(html, {"content.json.ld": True}).document.json_ld == [{"a": "x y"}, {"b": 1}]


def test_language():
    german = "<p>Der Zug fährt heute wegen des schlechten Wetters erst am Abend ab."

    assert read(german, {"content.language": True}).document.language == "de"
    assert language_of("Home | Login " + "Il pleut depuis ce matin sur la ville. " * 200) == "fr"
    assert language_of("404") == ""


def test_textextractor_keys():
    html = "Menu<div id=main>Body <b>bold<b>er</b></b> end</div><article>Teaser</article>"
    config = {
        "textextractor.include.pattern": ["MAIN", 'DIV[id="main"]', "ARTICLE"],
        "textextractor.exclude.tags": ["STYLE", "B"],
    }

    assert read(html, config).document.text == "Body end"
    assert read(html, {"textextractor.skip.after": 4}).document.text == "Menu"
    assert read(html, {"textextractor.no.text": True}).document.text == ""


def test_plain_text_is_not_markup():
    body = "<meta charset=koi8-r>\n<a href=x>Grüße"

    document = read(body, content_type="text/plain").document

    assert (document.text, document.links) == (body.replace("\n", " "), {})


def test_xml_expands_no_entity(tmp_path):
    (secret := tmp_path / "secret").write_text("classified")
    xml = (
        '<?xml version="1.0" encoding="latin1"?><!DOCTYPE r [<!ENTITY a "boom">'
        f'<!ENTITY f SYSTEM "{secret.as_uri()}">]><r at="a>b"><!-- no --><t>é &amp; &a; &f;</t>'
        "<t><![CDATA[<i>&lt;]]></t>"
    )

    document = read(xml.encode("latin1"), content_type="application/atom+xml").document

    assert document.text == "é & &a; &f; <i>&lt;"


def test_a_pdf_is_known_by_its_content_too():
    body = pdf("Annual figures", "Report")

    document = read(body, content_type="application/octet-stream").document

    assert (document.title, document.text) == ("Report", "Annual figures")
    assert read(body, {"detect.mimetype": False}, "").document.text == ""
    assert read(body[:20], content_type="application/pdf").update.reason == "parser failed"


def test_without_its_extra_a_pdf_passes_and_the_log_says_so_once(monkeypatch, caplog, request):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    parsers._can_read_pdf.cache_clear()
    request.addfinalizer(parsers._can_read_pdf.cache_clear)

    with caplog.at_level(logging.WARNING):
        readings = [read(pdf("a", "b"), content_type="application/pdf") for _ in range(2)]

    assert [reading.document.text for reading in readings] == ["", ""]
    assert caplog.text.count("-m pip install 'pypdfium2") == 1


@pytest.mark.parametrize(
    "config", [{"jsoup.treat.non.html.as.error": True}, {"parser.mimetype.whitelist": ".*/pdf"}]
)
def test_unwanted_types(config):
    assert read("x", config, "text/plain").update.reason == "unwanted content type"
    assert read("x", config).document.text == "x"


def test_a_second_parser_reads_only_what_the_first_could_not():
    second = reader({"content.parsers": {"Text/*": "tests.crawlkit.parsing.parsers.Obedient"}})
    parsed, unread = read("<a href=a>.</a>").document, read("go b", None, "text/csv").document

    assert second.read(parsed).document is parsed
    assert second.read(parsed).outlinks is None
    assert "parsed.by" not in unread.metadata
    assert second.read(unread).outlinks.links == [DOCS + "b"]


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        (
            "content.parsers",
            {"csv": "tests.crawlkit.parsing.parsers.Obedient"},
            "not a content type",
        ),
        ("content.parsers", {"text/csv": "pathlib.Path"}, "needs a method parse"),
        ("textextractor.include.pattern", "div[", "not a CSS selector"),
        ("parser.mimetype.whitelist", "(", "not a regular expression"),
    ],
)
def test_mistakes_are_refused(key, value, complaint):
    with pytest.raises(SettingsError, match=complaint) as refusal:
        reader({key: value})

    assert refusal.value.problems[0].key == key


def test_only_what_might_hang_is_risky(manual):
    risky = reader().is_risky
    too_deep = "<div>" * 600 + "x<br>" * 100_000  # It takes half a minute.

    assert not any(risky(served(path.read_bytes())) for path in manual.rglob("*.html"))
    assert not risky(served(b"x" * 5_000_000, "image/png"))
    assert risky(served(too_deep))
    assert risky(served(too_deep.encode("utf-16")))
    assert risky(served("<p>", metadata={"processing.failure.count": ["1"]}))
    assert risky(served("%PDF-", "application/pdf"))
    everything = {"content.markdown": True, "content.skip.hidden.links": True}
    assert not reader(everything | {"textextractor.exclude.tags": ["main .ad"]}).is_risky(
        served("<p>")
    )
    for selector in "p:has(a)", "h2 ~ p", "div div div p":
        assert reader({"textextractor.exclude.tags": [selector]}).is_risky(served("<p>"))


@pytest.mark.parametrize(
    ("content_type", "body", "parser"),
    [
        ("text/plain, text/html; charset=utf-8", "Words", ["html"]),
        ("text/html, charset=utf-8", "Words", ["html"]),
        ("", "Words", ["text"]),
        ("", b"\x89PNG\r\n\x1a\n\0", None),
    ],
)
def test_a_type_that_is_garbled_or_missing(content_type, body, parser):
    assert read(body, content_type=content_type).document.metadata.get("parsed.by") == parser


@pytest.mark.parametrize(
    ("charset", "query"),
    [
        ("utf-8", "%E4%B8%AD"),
        ("gb2312", "%D6%D0"),
        ("shift_jis", "%92%86"),
        ("utf-16", "%E4%B8%AD"),
        ("iso-8859-1", "%26%2320013%3B"),
    ],
)
def test_a_query_is_sent_in_the_charset_of_its_page(charset, query):
    body = '<a href="/中?q=中&a=b#中">'.encode(charset, "xmlcharrefreplace")

    (link,) = read(body, content_type=f"text/html; charset={charset}").outlinks.links

    assert link == f"http://example.test/%E4%B8%AD?q={query}&a=b"


def test_the_cells_of_an_included_row_stay_apart():
    page = read("x<table><tr><td>a<td>b</table>", {"textextractor.include.pattern": ["tr"]})

    assert page.document.text == "a b"


def test_a_digest_does_not_outlive_the_content_that_it_is_of():
    page = Page("http://example.test/", b"old", digest=digest_of(b"old"))

    assert page.replace(http_status=203).digest == digest_of(b"old")
    assert page.replace(content=b"new").digest == ""


def test_a_document_that_a_bolt_made_of_a_fetched_page_is_still_read():
    page = Page(URL, b"\x89PNG", headers=[("Content-Type", "image/png"), ("X-Robots-Tag", "none")])

    document = reader().read(Document.of(page.replace(digest=digest_of(page.content)))).document

    assert "robots.noindex" in document.metadata
    assert document.digest == digest_of(page.content)


def test_a_page_that_turns_out_slow_leaves_the_worker(monkeypatch):
    monkeypatch.setattr("crawlkit.parsing.time_limit.WORKER_S", 0.05)
    markdown = reader({"content.markdown": True, "content.skip.hidden.links": True})
    repeated_link = served(f"<p><a href={'a' * 900_000}>" + "<p>x" * 15_000)

    assert not markdown.is_risky(served(repeated_link.content[:900_100]))
    assert markdown.parse_in_worker(repeated_link) is None
    assert markdown.parse_in_worker(served("<p>x")).document.markdown == "x"
