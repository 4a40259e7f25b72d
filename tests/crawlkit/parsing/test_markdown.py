import re

import pytest

from tests.crawlkit.parsing.conftest import read

BOTH = {"content.markdown": True, "content.main.text": True}


def markdown(html):
    return read(html, BOTH).document.markdown


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h2>C#</h2>a <b> b </b><i>c</i><br>d<hr>", "## C#\n\na **b** *c*\\\nd\n\n---"),
        ("<a href='../x (1)#f'><code>f</code></a>", "[`f`](http://example.test/x%20%281%29#f)"),
        ("<base href=/b/><img src=i alt=[i]>", "![\\[i\\]](http://example.test/b/i)"),
        ("<ol start=9><li>a<li>b<ul><li>c</ul></ol>", "9. a\n10. b\n    - c"),
        ("<blockquote><p>a<p>b</blockquote>", "> a\n>\n> b"),
        ("<pre><code class=language-sh>a<br>  ```</code></pre>", "````sh\na\n  ```\n````"),
        (
            "<table><tr><th>a<th colspan=2>b<tr><td rowspan=2>|<td><code>|</code><tr><td>c</table>",
            "| a | b |  |\n| --- | --- | --- |\n| \\| | `\\|` |  |\n|  | c |  |",
        ),
        ("<table><tr><td><h1>Laid out</h1><td>text</table>", "# Laid out\n\ntext"),
        ("<ul><li><span><input><div>a</div></span><li><i></i><p>b</ul>", "- a\n- b"),
        ("<p><br>a<br><br>b<br></p><p>&nbsp;<h2></h2><ul><li></ul>", "a\n\nb"),
        ("<a href=/c><h2>T</h2><p>d</p></a>", "## [T](http://example.test/c)\n\nd"),
        ("<code><a href=/c title=t>f</a></code>", "[`f`](http://example.test/c)"),
        ("<b>a.</b>b <code>c</code><code>d</code>", "**a**.b `c`d"),
        ("<p>à <b>é</b>, <i><b>b</b></i><p><b>1. (</b>c", "à **é**, ***b***\n\n1\\. (c"),
        ("<p style='white-space: pre-wrap'>a</p><ol reversed><li value=4>b</ol>", "a\n\n4. b"),
        (
            "<table><caption>c</caption><thead><td>a<td>b<tfoot><td><ul><li>d</ul>e</table>",
            "c\n\n| a | b |\n| --- | --- |\n| d e |  |",
        ),
        ("<p><b>a<br></b>b<i><i>c</i><br><br></i>", "**a**\\\nb*c*"),
        ("<table><th><h3>a</h3><th>b<tr><td>c<td>d</table>", "| a | b |\n| --- | --- |\n| c | d |"),
        ("<table><th>Born<td>1900</table>", "|  |  |\n| --- | --- |\n| Born | 1900 |"),
        ("<table><td>Home<td><p>a<p>b</table>", "Home\n\na\n\nb"),
        ("<x-card><p>a</p><p>b</p></x-card>", "a\n\nb"),
    ],
)
def test_structure(html, expected):
    assert markdown(html) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("&lt;script>x&amp;lt; AT&amp;T.", "\\<script>x\\&lt; AT&T."),
        ("[a](b) *c* _d_ e_f `g`", "\\[a\\](b) \\*c\\* \\_d\\_ e_f \\`g\\`"),
        ("<p># a<p>1. b<p>- c<br>===", "\\# a\n\n1\\. b\n\n\\- c\\\n\\==="),
        ("Look!<a href=/x>here</a>", "Look\\![here](http://example.test/x)"),
        ("<a href=javascript:go()>a</a> <a href=file:///etc>b</a>", "a b"),
        ("<code>a` &lt;b></code>", "``a` <b>``"),
    ],
)
def test_text_stays_text(html, expected):
    assert markdown(html) == expected


@pytest.mark.parametrize("tag", ["<div>", "<b>", "<ul><li>", "<blockquote>", "<table><td>"])
def test_deep_nesting_loses_no_text(tag):
    text = markdown(tag * 1000 + "end")

    assert "end" in text
    assert len(text) < 100


def test_the_python_manual(manual):
    html = (manual / "library/struct.html").read_text()

    document = read(html, BOTH, url="http://docs.test/library/struct.html").document

    text = document.markdown
    assert "\n### Byte Order, Size, and Alignment\n" in text
    assert "\n| Character | Byte order | Size | Alignment |\n| --- | --- | --- | --- |\n" in text
    assert "\n| `@` | native | native | native |\n" in text
    assert "[`bytes`](http://docs.test/library/stdtypes.html#bytes)" in text
    assert "\n>>> from struct import *\n" in text
    assert len(re.findall("^ *```", text, re.MULTILINE)) == 2 * html.count("<pre>")
    for boilerplate in ("Previous topic", "Report a Bug", "Copyright", "¶"):
        assert boilerplate in document.text
        assert boilerplate not in text + document.main_text
