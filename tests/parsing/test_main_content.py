import pytest

from crawlkit.parsing.main_content.kinds import KINDS
from crawlkit.parsing.main_content.weights import WEIGHTS
from tests.parsing.conftest import read
from tests.parsing.test_markdown import BOTH, markdown

SENTENCES = {
    "en": "The ferry left the harbour at dawn, and the crew counted the crates once more. ",
    "de": "Die Fähre verließ den Hafen im Morgengrauen, und die Besatzung zählte die Kisten. ",
    "ru": "Паром вышел из гавани на рассвете, и команда ещё раз пересчитала ящики. ",
    "ar": "غادرت العبارة الميناء عند الفجر، وأحصى الطاقم الصناديق مرة أخرى قبل الرحيل. ",
    "zh": "渡轮在黎明时分离开港口。船员们又清点了一遍货箱。",
    "ja": "フェリーは夜明けに港を出た。乗組員は木箱をもう一度数えた。",
}


def prose(mark, sentences=3, language="en"):
    return f"{mark} {SENTENCES[language] * sentences}"


def paragraphs(mark, count=6, language="en"):
    return "".join(f"<p>{prose(f'{mark}{number}.', 3, language)}</p>" for number in range(count))


def links(mark, count=8):
    items = (f"<li><a href=/{number}>{mark} page {number}</a></li>" for number in range(count))
    return f"<ul>{''.join(items)}</ul>"


def site(content, title="Ferry news"):
    """A page whose margins have no telling names or tags."""
    return (
        f"<title>{title}</title><div class=a>{links('JUNK')}</div><div class=b>{content}</div>"
        f"<div class=c>{links('JUNK')}<p>JUNK Harbour Press</p></div>"
    )


def story(inside="", after=""):
    text = f"<div>{paragraphs('start', 4)}{inside}{paragraphs('end', 4)}</div>"
    return site(f"<h1>Ferry news</h1>{text}{after}")


def main_text(html, config=None):
    return read(html, BOTH | (config or {})).document.main_text


def test_navigation_is_left_out_of_a_page_that_declares_no_main():
    document = read(
        "<header>Logo</header><ul class='wide navbar'><li>Home</ul><div id=sidebar>Tags</div>"
        "<section><header>Title</header><p id=menu>Soup</p><aside>Note</aside></section>"
        "<div role=contentinfo>Legal</div><footer>Contact</footer>",
        BOTH,
    ).document

    assert (document.main_text, document.markdown) == ("Title Soup Note", "Title\n\nSoup\n\nNote")
    assert document.text.startswith("Logo Home")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<div class=nosearch><div>\nA *\n</div>Contents</div><h1>1. B", "# A \\*\n\n# 1. B"),
        ("<header>A *</header><main>On A * and more", "# A \\*\n\nOn A \\* and more"),
        ("<nav>A *</nav>Home<h2>1. A *</h2>", "Home\n\n## 1. A \\*"),
        ("<div>A *</div>B", "A \\*\n\nB"),
        ("<h1>B</h1>", "# B"),
    ],
)
def test_a_title_that_goes_with_the_navigation_is_put_back(body, expected):
    assert markdown(f"<title>A *</title>{body}") == expected


def test_a_misnamed_wrapper_keeps_its_content():
    assert markdown("<div class=menu>" + "word " * 500).count("word") == 500


@pytest.mark.parametrize("language", SENTENCES)
def test_an_article_is_found_without_names_in_any_language(language):
    teasers = f"<div><a href=/more>{prose('JUNK', 1, language)}</a></div>" * 5
    text = paragraphs("part", 6, language)

    found = main_text(site(f"<div><h1>Ferry news</h1><div>{text}</div></div><div>{teasers}</div>"))

    parts = (prose(f"part{number}.", 3, language).strip() for number in range(6))
    assert found == " ".join(["Ferry news", *parts])


def test_an_article_is_found_in_a_table_that_lays_the_page_out():
    text = "<br><br>".join(prose(f"part{number}.") for number in range(6))

    found = main_text(
        f"<table><tr><td colspan=2><a href=/>JUNK Home</a><tr><td>{links('JUNK')}"
        f"<td><font>{text}</font><tr><td colspan=2>JUNK 2003</table>"
    )

    assert (found.count("part"), found.count("JUNK")) == (6, 0)


@pytest.mark.parametrize("place", ["inside", "after"])
@pytest.mark.parametrize(
    "extra",
    [
        "<div id=comments>" + f"<div class=comment>{paragraphs('JUNK', 2)}</div>" * 20 + "</div>",
        f"<div class=related-stories><h2>JUNK</h2>{paragraphs('JUNK', 2)}</div>",
        f"<div class=cookieNotice>{paragraphs('JUNK', 12)}</div>",
        "<p class=cookie-notice>JUNK We use cookies to count our visitors, if you let us.</p>",
        f"<div role=dialog>{paragraphs('JUNK', 2)}</div>",
        f"<div class=newsletter-box>{paragraphs('JUNK', 1)}<button>JUNK</button></div>",
        f"<h2>JUNK More like this</h2><nav>{links('JUNK')}</nav><h2>Later</h2>",
        "<div class=share><a href=/mail>JUNK Send by mail</a></div>",
        "<select><option>JUNK</select><button aria-expanded=false>JUNK more</button>",
    ],
    ids=[
        "comments",
        "related",
        "consent",
        "line",
        "dialog",
        "signup",
        "heading",
        "sharing",
        "controls",
    ],
)
def test_an_article_loses_what_is_not_its_own(place, extra):
    found = main_text(story(**{place: extra}))

    assert (found.count("start"), found.count("end"), found.count("JUNK")) == (4, 4, 0)


def test_an_article_keeps_all_its_parts():
    found = markdown(
        story(
            "<h2>Fares</h2><div><table><tr><th>Who<th>Fare<tr><td>Child<td>2</table></div>"
            "<ul><li>Rope<li>Tar</ul><div><pre>go()</pre></div><blockquote>Ahoy</blockquote>"
            "<figure><img src=/a.png alt=Bow><figcaption>At dawn</figcaption></figure>"
            "<div><img src=/b.png alt=Stern></div><section id=cookies><h2>Baking</h2>Oats</section>"
        )
    )

    for part in ["## Fares", "| Child | 2 |", "Tar", "go()", "> Ahoy", "![Bow]", "At dawn"]:
        assert part in found
    assert "![Stern]" in found
    assert "Oats" in found


def test_an_article_that_adverts_divide_stays_whole():
    parts = (f"<div class=x>{paragraphs('part', count)}</div>" for count in (2, 6, 3))

    found = main_text(site("<h1>Ferry news</h1>" + "<div class=ad>JUNK</div>".join(parts)))

    assert (found.count("part"), found.count("JUNK")) == (11, 0)


@pytest.mark.parametrize(
    "name", ["text-and-menu", "sidebar-layout", "has-sidebar", "tag-cookies", "md:modal"]
)
def test_an_article_outlives_a_misleading_name(name):
    found = main_text(site(f"<h1>Ferry news</h1><div class={name}>{paragraphs('part')}</div>"))

    assert (found.count("part"), found.count("JUNK")) == (6, 0)


@pytest.mark.parametrize(
    ("name", "title"),
    [("message", "Ferry"), ("comment", "Ferry"), ("comment", "Ferry | Forum"), ("x", "Ferry")],
)
def test_a_thread_keeps_every_post(name, title):
    posts = "".join(
        f"<div class={name}><div class=author><a href=/u>JUNK</a></div>"
        f"<div>{paragraphs('reply', count)}</div></div>"
        for count in (1, 3, 1, 2, 4, 1)
    )
    opening = paragraphs("question", 8 if "Forum" in title else 3 if name == "comment" else 1)

    found = main_text(site(f"<h1>Ferry</h1><div>{opening}</div><div>{posts}</div>", title))

    assert "question0" in found
    assert (found.count("reply"), found.count("JUNK")) == (12, 0)


def test_a_short_article_is_no_thread_for_its_many_comments():
    comments = f"<div class=comment>{paragraphs('JUNK', 2)}</div>" * 20
    page = site(f"<h1>Ferry news</h1><div>{paragraphs('part', 2)}</div><div>{comments}</div>")

    found = main_text(f"<meta property=og:type content=article>{page}")

    assert (found.count("part"), found.count("JUNK")) == (2, 0)


@pytest.mark.parametrize("summary", ["", f"<p>{prose('About', 1)}</p>"])
def test_a_listing_keeps_its_items(summary):
    items = "".join(
        f"<div><h2><a href=/{number}>Boat number {number} to let</a></h2>{summary}</div>"
        for number in range(12)
    )

    found = main_text(site(f"<main><h1>Boats</h1><div>{items}</div></main>", "Boats"))

    assert (found.count("Boat number"), found.count("JUNK")) == (12, 0)


def test_a_product_keeps_its_details():
    found = main_text(
        site(
            "<main><div class=product><h1>Brass bell</h1><div class=price>49.00 EUR</div>"
            f"<button>JUNK Buy</button><div class=description>{paragraphs('about', 2)}</div>"
            "<table><tr><th>Weight<td>2 kg<tr><th>Height<td>18 cm</table></div>"
            f"<div class=recommendations>{links('JUNK')}</div></main>",
            "Brass bell",
        )
    )

    assert found.startswith("Brass bell 49.00 EUR about0.")
    assert found.endswith("Weight 2 kg Height 18 cm")


@pytest.mark.parametrize("page", [story, str])
@pytest.mark.parametrize(
    "question",
    [
        "<h3><button aria-expanded=false>{}</button></h3>",
        "<div><button aria-expanded=false><span>{}</span></button></div>",
        "<button>{}?</button>",
    ],
)
def test_a_question_in_a_button_stays_with_its_answer(page, question):
    item = f"<div>{question.format('May dogs come aboard')}<div><p>Yes, on a lead.</div></div>"

    found = main_text(page(f"<div>{item * 3}</div>"))

    assert found.replace("?", "").count("May dogs come aboard Yes, on a lead.") == 3


@pytest.mark.parametrize("page", [story, str])
@pytest.mark.parametrize(
    "labels",
    [
        "<div role=tablist><button role=tab>Shell</button><button role=tab>Ruby</button></div>",
        "<ul class='nav nav-tabs'><li><a href=#a>Shell</a><li><a href=#b>Ruby</a></ul>",
        "<div class=tabbed-labels><label>Shell</label> <label>Ruby</label></div>",
    ],
)
def test_code_stays_in_every_tab_with_its_label(page, labels):
    panels = "<div id=a><pre>sail -n</pre></div><div id=b hidden><pre>Boat.sail</pre></div>"

    found = main_text(page(f"<div>{labels}{panels}</div>"))

    assert all(part in found for part in ("Shell", "Ruby", "sail -n", "Boat.sail"))


def test_a_page_of_a_manual_keeps_its_lists_of_links():
    contents = links("Chapter").replace("href=/", "href=chapter")

    found = main_text(
        "<div class=navheader><a href=prev.html>JUNK</a></div><h1>Sails</h1>"
        f"<div>{paragraphs('part')}</div><div class=toc>{contents}</div>"
    )

    assert (found.count("Chapter"), found.count("part"), found.count("JUNK")) == (8, 6, 0)


def test_relative_links_under_a_base_make_no_manual():
    found = main_text("<base href=/>" + story().replace("href=/", "href=page"))

    assert (found.count("start"), found.count("JUNK")) == (4, 0)


def test_a_chosen_element_is_only_cleaned():
    html = story(after=f"<div id=mine><nav>JUNK</nav><div class=comment>Hello</div>{links('A', 1)}")

    found = main_text(html, {"textextractor.include.pattern": ["#mine"]})

    assert found == "Hello A page 0"


@pytest.mark.parametrize(
    ("title", "headline"),
    [("Ferry sails again | Harbour Press", "Ferry sails again"), ("渡轮复航_港报", "渡轮复航")],
)
def test_a_headline_far_from_its_text_opens_it_once(title, headline):
    found = markdown(
        f"<title>{title}</title><header><h1>Press</h1><h2>{headline}</h2>{links('JUNK')}</header>"
        f"<main>{paragraphs('part')}</main>"
    )

    assert found.startswith(f"# {headline}\n\npart0.")


@pytest.mark.parametrize(
    "unit",
    [
        "<div>word ",
        "<div>word</div>",
        "<div class=menu><p>word ",
        "<table><td><p>word ",
        "<h2>word</h2>and<div class=share><a href=/>JUNK</a></div>",
        "<div><button>word?</button></div>",
    ],
)
def test_a_page_of_very_many_elements_keeps_its_text(unit):
    assert main_text(unit * 20_000).count("word") >= 20_000 - 1


def test_every_kind_has_a_weight():
    assert WEIGHTS.keys() >= KINDS
