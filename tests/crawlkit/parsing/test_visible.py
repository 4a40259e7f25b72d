"""Text and Markdown say what a reader of the page sees."""

import pytest

from tests.crawlkit.parsing.conftest import pdf, read

ALL = {"content.markdown": True, "content.main.text": True}
POST = "The gate was painted green in spring, and nobody has opened it since. " * 3


def document(html):
    return read(html, ALL).document


def assert_says(html, text, markdown=None):
    found = document(html)
    assert (found.text, found.main_text) == (text, text)
    assert found.markdown == (text if markdown is None else markdown)
    assert read(html).document.text == text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>3</sup> m<sup> 2 </sup>", "10^3 m^2"),
        ("2<sup>64</sup>-1, 10<sup>&minus;9</sup>", "2^64-1, 10^\u22129"),
        ("2<sup>n+1</sup> and 2<sup>2<sup>n</sup></sup>", "2^(n+1) and 2^(2^n)"),
        ("x<sup>2</sup>y", "x^2 y"),
        ("the 21<sup>st</sup>, le 2<sup>e</sup>, M<sup>me</sup>", "the 21st, le 2e, Mme"),
        ("Acme<sup>®</sup> <sup>$</sup>5", "Acme® $5"),
        ("H<sub>2</sub>O, x<sub>i</sub>, 101<sub>2</sub>", "H2O, x_i, 101_2"),
        ("<ruby>東<rt>とう</rt></ruby><ruby>京<rp>(</rp><rt>きょう</rt><rp>)</rp></ruby>", "東京"),
        ("Schiff&shy;fahrt, a&#x200b;b, c<wbr>d, e&nbsp;f", "Schifffahrt, ab, cd, e f"),
        ("€19,<sup>99</sup> 49<sup>.95</sup> <sup>$</sup>19<sup>99</sup>", "€19,99 49.95 $19.99"),
        ("Now 19<sup>99</sup> € and 10<sup>12</sup> m", "Now 19.99 € and 10^12 m"),
        ("1<sup>1</sup>/<sub>2</sub> cups of Acme<sup>TM</sup>", "1 1/2 cups of Acme™"),
        ("log<sub>2</sub>n", "log_2 n"),
        ("<q>Hello</q>", "\u201cHello\u201d"),
        ("a<video src=v>Your browser is too old</video><canvas>No canvas</canvas>", "a"),
    ],
)
def test_notation_keeps_its_meaning(html, text):
    assert_says(f"<p>{html}", text)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p style=display:flex><span>2025</span><b>2026</b>", "2025 2026"),
        ("<p>a<span style='display: block'>b</span>c", "a b c"),
        (
            "<label>pip</label><label>conda</label> <del>$20</del><ins>$15</ins>",
            "pip conda $20 $15",
        ),
        ("<p><a href=/a>Home</a><a href=/b>About</a>", "Home About"),
        (
            "<p><a href=/a>P</a><a href=/a>acking</a> <span>cu</span><span>bes</span>",
            "Packing cubes",
        ),
    ],
)
def test_boxes_part_words(html, text):
    assert read(html).document.text == text


@pytest.mark.parametrize(
    "mark",
    ["<sup><a href=#n>1</a></sup>", "<a href=#n><sup>1</sup></a>", "<sup><a href=#n>[1]</a></sup>"],
)
def test_a_footnote_mark_stays_apart_from_its_number(mark):
    assert read(f"<p>In 1969{mark} it landed.").document.text == "In 1969[1] it landed."


MATHML = "<msup><mi>x</mi><mn>2</mn></msup>"


@pytest.mark.parametrize(
    ("html", "tex"),
    [
        (
            f"<span class=katex><span class=katex-mathml><math><semantics>{MATHML}<annotation "
            "encoding=application/x-tex>x_1^2</annotation></semantics></math></span>"
            "<span class=katex-html aria-hidden=true>x12</span></span>",
            "$x_1^2$",
        ),
        (
            "<span class=mwe-math-element><span style='display:none'><math alttext='a*b'></math>"
            "</span><img src=/f.svg alt='a*b'></span>",
            "$a*b$",
        ),
        ("<span class=MathJax_Preview>x2</span><script type=math/tex>x^2</script>", "$x^2$"),
        (f"<mjx-container><mjx-math>x2</mjx-math><math>{MATHML}</math></mjx-container>", "$x^{2}$"),
        (
            f"<math><mfrac><mn>1</mn><msqrt>{MATHML}</msqrt></mfrac></math>",
            r"$\frac{1}{\sqrt{x^{2}}}$",
        ),
    ],
    ids=["KaTeX", "MediaWiki", "MathJax 2", "MathJax 3", "MathML"],
)
def test_a_formula_is_written_once(html, tex):
    assert_says(f"<p>So {html} holds.", f"So {tex} holds.")


def test_a_formula_cannot_become_markup():
    found = document("<p><math alttext='<script>[a](b)|'></math>")
    in_table = document("<table><tr><td><math alttext='|a'></math><td>b</table>")

    assert found.markdown == r"$\lt script>[a] (b)|$"
    assert in_table.markdown.endswith(r"| $\vert a$ | b |")


def test_tex_that_a_script_would_draw_is_not_escaped():
    assert document(r"<p>So <span class=math>\(a_{i} * b\)</span>").markdown == "So $a_{i} * b$"


@pytest.mark.parametrize(
    "html",
    [
        "<pre><code class=language-py><div>1 + a</div><div>b = 2</div></code></pre>",
        "<pre data-language=py><span class=line>1 + a</span><span class=line>b = 2</span></pre>",
        "<div class=highlight-py><div class=highlight><pre><span class=linenos>1</span>"
        "<span class=number>1</span> + a\n<span class=linenos>2</span>b = 2\n</pre></div></div>",
        "<div class=highlight-py><table class=highlighttable><tr><td class=linenos><div><pre>9\n10"
        "</pre></div><td class=code><div><pre>1 + a\nb = 2</pre></div></table></div>",
        "<pre class='brush: py;'>1 + a<br>b = 2</pre>",
        "<pre><code class=language-py style=white-space:pre><span style=display:flex><span style="
        "user-select:none>1</span>1 + a\n</span><span style=display:flex>b = 2\n</span></pre>",
        "<div class=lang-py><table><tr><td class=blob-num><td class=blob-code>1 + a"
        "<tr><td class=blob-num><td class=blob-code>b = 2</table></div>",
    ],
    ids=["divs", "spans", "inline numbers", "numbers in a cell", "breaks", "Hugo", "Gist"],
)
def test_code_comes_alone_with_its_lines_and_language(html):
    assert_says(html, "1 + a b = 2", "```py\n1 + a\nb = 2\n```")


def test_numbers_that_are_the_content_stay():
    assert read("<pre>1\n2</pre><table><td><pre>7\n3</pre><td><pre>a").document.text == "1 2 7 3 a"


def test_a_post_that_only_a_client_without_scripts_shows():
    reading = read(
        "<div id=app></div><noscript><h1>Gate</h1><script>no</script>"
        f"<p>{POST}<a href=/next>Next</a></noscript><noscript>Best with JavaScript on</noscript>",
        ALL,
    )

    assert reading.document.text == f"Gate {POST}Next"
    assert reading.document.markdown.startswith(f"# Gate\n\n{POST.strip()}")
    assert reading.outlinks.links == ["http://example.test/next"]


def test_a_noscript_beside_content_or_with_a_notice_is_not_shown():
    assert_says(f"<p>{POST}<noscript>See our comments</noscript>", POST.strip())
    assert_says("<div id=app></div><noscript>You need to enable JavaScript.</noscript>", "")
    assert_says("<p>Hi<noscript>Please enable scripts to use this site.</noscript>", "Hi")
    assert_says("<body><noscript>Put it in app.js.</noscript>", "Put it in app.js.")


def test_a_streamed_page_is_put_together():
    assert_says(
        "<main><!--$?--><template id=B:0></template><!--$-->Loading<!--/$-->...<!--/$--></main>"
        f"<div hidden id=S:0><p>{POST}<template id=P:1></template>End.</div>"
        "<div hidden id=S:1>Late. </div><script>$RS('S:1','P:1');$RC('B:0','S:0')</script>",
        f"{POST}Late. End.",
    )


def test_a_part_that_holds_its_own_place_is_kept():
    assert_says("<div hidden id=S:0>a<template id=B:0></template></div>", "a")


def test_a_declarative_shadow_root_is_shown():
    assert_says("<x-a><template shadowrootmode=open><p>Shown</template></x-a>", "Shown")
    assert_says("<p><template shadowrootmode=open>Hi <slot>you</slot>!</template>Al</p>", "Hi Al!")


@pytest.mark.parametrize(
    "hidden",
    [
        "<div hidden>{}</div>",
        "<span style='color:red; DISPLAY : NONE'>{}</span>",
        "<p style=visibility:hidden>{}</p>",
        "<dialog>{}</dialog>",
        "<div class=modal id=sign-in style=display:none>{}</div><a href=#sign-in></a>",
    ],
)
def test_what_is_hidden_gives_links_and_no_text(hidden):
    html = f"<p>{POST}</p>" + hidden.format("<a href=/menu>Unseen</a>")

    assert_says(html, POST.strip())
    assert document(html).links["http://example.test/menu"] == "Unseen"


@pytest.mark.parametrize(
    "html",
    [
        "<h3><button aria-expanded=false aria-controls=x>Label</button></h3><p hidden id=x>Body",
        "<button role=tab>Label</button><div role=tabpanel hidden>Body</div>",
        "<p>Label</p><div class=tabs><div style='display: none'>Body</div></div>",
        "<p onclick=\"show('x')\">Label</p><p id=x style=display:none>Body",
        "<p>Label</p><div hidden><pre>Body</pre></div>",
        "<p>Label</p><div hidden=until-found>Body</div>",
        "<details><summary>Label</summary>Body</details>",
    ],
)
def test_what_a_click_shows_is_kept_with_its_label(html):
    found = document(f"<main><p>{POST}</p>{html}")

    assert found.text == found.main_text == f"{POST}Label Body"
    assert found.markdown.index("Label") < found.markdown.index("Body")


def test_a_page_that_hides_until_it_has_loaded_is_read():
    assert_says(f"<div style=visibility:hidden><p>{POST}</div>", POST.strip())
    assert_says("<title>Shop</title><div style=display:none><p>Open</div>", "Open")
    assert_says(
        f"<p>{POST}<b class='wow fadeIn' style=visibility:hidden>End</b>",
        f"{POST}End",
        f"{POST}**End**",
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "src='data:image/gif;base64,R0' data-src=/gate.jpg",
        "src=/spinner.gif data-lazy-src=/gate.jpg",
        "data-srcset='/gate.jpg 1x, /gate2.jpg 2x'",
        "srcset='/gate.jpg 400w'",
        "src=/blank.gif data-srcset='/gate.jpg 1x'",
        "data-src='/gate_{width}.jpg' src=/gate.jpg",
    ],
)
def test_an_image_that_loads_late_has_its_address(attributes):
    markdown = document(f"<p>{POST}<img alt=Gate {attributes}>").markdown

    assert markdown.endswith("![Gate](http://example.test/gate.jpg)")


@pytest.mark.parametrize("content_type", ["text/html; charset=utf-8", "text/plain", "image/png"])
def test_a_pdf_is_read_as_one_whatever_its_type(content_type):
    found = read(b"\r\n" + pdf("Minutes", "May"), content_type=content_type).document

    assert (found.title, found.text, found.metadata["parsed.by"]) == ("May", "Minutes", ["pdf"])


def test_headings_come_from_the_main_content_when_that_is_on():
    html = f"<nav><h2>Menu</h2></nav><main><h1>Gate</h1><p>{POST}</main>"

    assert read(html).document.headings == [(2, "Menu"), (1, "Gate")]
    assert document(html).headings == [(1, "Gate")]


def test_a_selected_formula_is_written_once():
    html = f"<span class=katex><math>{MATHML}</math><span class=katex-html>x2</span></span>"
    config = {"extractors": {"e": {"fields": {"tex": ".katex"}}}}

    assert read(html, config).document.records == {"e": [{"tex": "$x^{2}$"}]}
