import pytest

from crawlkit.parsing.headings import PERMALINK_MARKS
from crawlkit.parsing.main_content.kinds import KINDS
from crawlkit.parsing.main_content.weights import WEIGHTS
from tests.crawlkit.parsing.conftest import read
from tests.crawlkit.parsing.test_markdown import BOTH, markdown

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


def declared(content, title="Ferry news"):
    return site(f"<main><h1>{title}</h1>{content}</main>", title)


def manual(content):
    text = paragraphs("start", 3)
    return f"<a href=index.html>Up</a><div role=main><h1>Sails</h1>{text}{content}</div>"


@pytest.mark.parametrize("name", ["'site nav-closed'", "menu", "'page footer-fixed'", "cookies"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"<h2>Hi</h2><p>{prose('A', 2)}<p>{prose('B', 2)}", f"Hi {prose('A', 2)}{prose('B', 2)}"),
        ("<h1>T</h1><p>Open 9 to 5.", "T Open 9 to 5."),
    ],
    ids=["prose", "headline"],
)
def test_a_name_does_not_delete_the_page(name, content, expected):
    found = main_text(f"<nav>JUNK</nav><div class={name}>{content}</div>")

    assert found == expected.strip()


@pytest.mark.parametrize(
    "page",
    [
        "<nav><a href=/>Only</a></nav>",
        "<footer>Only</footer><p>\u200b",
        "<main>\u200b</main><div role=dialog>Only</div>",
        "<main><div class=cookie-banner>Only</div></main>",
        "<button>Only</button>",
        "<a class=skip href=#top>Only</a>",
    ],
)
def test_a_page_with_text_has_a_main_text(page):
    assert main_text(page) == "Only"


@pytest.mark.parametrize("page", [story, declared, manual])
@pytest.mark.parametrize(
    "part",
    [
        f"<div class=cookie-policy><p>{prose('')}Kept</div>",
        "<div class=section id=cookies><h2>Cookies</h2>Kept</div>",
        f"<div id=pagination><h2>Pagination</h2><p>{prose('Kept')}</div>",
        "<div id=copyright><h2>Copyright</h2>Kept</div>",
        "<section class=menu><div class=menu-item><h3>Kept</h3><p>With herbs</div></section>",
        "<table class=menu><tr><th>Dish<th>Price<tr><td>Kept<td>5</table>",
        "<div class='recipe oat-cookies'><ul><li>200 g oats<li>Kept</ul></div>",
        "<div class='admonition error'><p class=admonition-title>Error<p>Kept</div>",
        "<h2 class='anchor anchorWithStickyNavbar_LWe7' id=login>Kept</h2>",
        "<h2 class=menu-title>Kept</h2>",
    ],
    ids=range(10),
)
def test_content_outlives_a_name_that_is_its_subject(page, part):
    found = main_text(page(f"{paragraphs('before', 2)}{part}{paragraphs('after', 2)}"))

    assert (found.count("Kept"), found.count("JUNK")) == (1, 0)


@pytest.mark.parametrize("intro", ["", paragraphs("intro", 1)], ids=["alone", "introduced"])
@pytest.mark.parametrize("subject", ["Cookie", "Privacy", "Newsletter"])
def test_a_page_keeps_what_is_named_after_its_headline(subject, intro):
    policy = f"<div class={subject.lower()}-policy>{paragraphs('part', 2)}</div>"
    banner = f"<div class=cookie-banner>{paragraphs('JUNK', 1)}</div>"

    found = main_text(declared(intro + policy + banner, f"{subject} policy"))

    assert (found.count("part"), found.count("JUNK")) == (2, 0)


@pytest.mark.parametrize(
    "post",
    [
        "<div class='topic-body crawler-post'><div class=crawler-post-meta><a href=/u>ann</a></div>"
        "<div class=post>{}</div></div>",
        f"<article class=message><div class=author>{links('JUNK')}</div><div class=x>{{}}</div>"
        "</article>",
    ],
    ids=["small", "divided"],
)
def test_a_thread_keeps_its_short_answers(post):
    texts = paragraphs("ask", 2), "<p>Set timeout=5.", paragraphs("reply", 1), "<p>Thanks!"

    found = main_text(site(f"<h1>Ferry news</h1>{''.join(map(post.format, texts))}"))

    assert all(part in found for part in ("ask1", "Set timeout=5.", "reply0", "Thanks!"))
    assert "JUNK" not in found


@pytest.mark.parametrize(
    "picture",
    [
        "<div id=comic><img src=/c.png alt=Bow></div>",
        "<img src=/c.png alt=Bow>",
        "<button class=zoom><img src=/c.png alt=Bow></button>",
        "<div class=lightbox-wrapper><a class=lightbox href=/big.png><img src=/c.png alt=Bow>"
        "<div class=meta>800x600</div></a></div>",
    ],
)
@pytest.mark.parametrize(
    "page", ["<main><h1>Comic</h1>{}<div>{}</div></main>", "<h1>Comic</h1>{}<div>{}</div>"]
)
def test_a_picture_stays_without_text_beside_it(page, picture):
    logo = "<div><img src=/logo.png alt=JUNK></div>"

    found = markdown(logo + site(page.format(picture, paragraphs("part", 3)), "Comic"))

    assert (found.count("![Bow]"), found.count("JUNK")) == (1, 0)
    assert found.startswith("# Comic")


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("See <a href=/x>the full installation guide</a>.", "See the full installation guide."),
        ("See <a class=skiplist href=#s>skip lists</a>.", "See skip lists."),
        ("Use <a href=#op>#</a> here.", "Use # here."),
        ("The sign is <a href=#op>#</a>", "The sign is #"),
        ("The <button>interest rate</button> rose.", "The interest rate rose."),
        ("Click <button>Save</button>.", "Click Save."),
        ("It rose. <button>Read more</button>", "It rose."),
    ],
)
def test_a_sentence_stays_whole(sentence, expected):
    assert f"more. {expected} end0." in main_text(story(f"<p>{sentence}</p>"))


def test_a_placeholder_does_not_pass_for_the_main_element():
    assert main_text("<main>Loading</main><main>Open 9 to 5 today.</main>") == "Open 9 to 5 today."


def test_a_contact_page_keeps_its_address():
    address = "<div class=contact-info><p>1 High St<p><a href=mailto:a@b.test>a@b.test</a></div>"

    assert main_text(declared(paragraphs("part", 1) + address)).endswith("1 High St a@b.test")


def test_a_product_keeps_its_stock_and_number():
    found = main_text(
        site(
            "<div class=summary><h1>Bell</h1><p class=price>49 EUR</p>"
            f"<div class=description>{paragraphs('about', 1)}</div><p class=stock>In stock</p>"
            "<div class=share>JUNK</div><div class=product_meta>SKU: K-17</div></div>",
            "Bell",
        )
    )

    assert found.endswith("In stock SKU: K-17")


@pytest.mark.parametrize("main", ["Call us.", paragraphs("part")], ids=["short", "long"])
def test_a_headline_outside_main_is_a_heading(main):
    page = f"<title>Acme</title><section><h1>Fast boats</h1></section><main>{main}</main>"

    assert read(page, BOTH).document.headings == [(1, "Fast boats")]


@pytest.mark.parametrize("mark", PERMALINK_MARKS)
def test_a_heading_loses_its_permalink(mark):
    page = f"<a class=skip-link href=#m>JUNK</a><h1>C#<a href=#c>{mark}</a></h1><p>Text"

    document = read(page, BOTH).document

    assert (document.main_text, document.headings) == ("C# Text", [(1, "C#")])


def test_headings_lose_their_marks_without_main_content_too():
    page = "<h1>Sails<a href=#s>\uf0c1</a></h1><h2>C#</h2>"

    assert read(page, {}).document.headings == [(1, "Sails"), (2, "C#")]


@pytest.mark.parametrize("page", [story, declared, manual])
@pytest.mark.parametrize(
    "label",
    [
        "<button aria-expanded=false aria-controls=p>Shipping</button>",
        "<button class=accordion>Shipping</button>",
        "<div><button data-bs-toggle=collapse>Shipping</button></div>",
        "<ul class='nav nav-tabs'><li><a href=#p>Shipping</a></ul>",
        "<div class=tab><button>Shipping</button></div>",
    ],
)
def test_a_label_stays_with_its_panel(page, label):
    menu = (
        f"<button aria-expanded=false aria-controls=m>JUNK</button><nav id=m>{links('JUNK')}</nav>"
    )

    found = main_text(page(f"{menu}{label}<div id=p>{paragraphs('panel', 2)}</div>"))

    assert "Shipping panel0." in found
    assert "JUNK" not in found


def test_a_story_with_relative_links_is_no_manual():
    around = (
        f"<div class=comments>{paragraphs('JUNK', 1)}</div><div class=related>{links('JUNK')}</div>"
        "<div class=newsletter>JUNK Subscribe</div>"
    )

    found = main_text(story(after=around).replace("href=/", "href=page"))

    assert (found.count("start"), found.count("JUNK")) == (4, 0)
