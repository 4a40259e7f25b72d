"""Chunks, front matter, Markdown without link targets, and what has changed in each."""

import random
import re

import pytest
import turbohtml
import yaml
from markdown_it import MarkdownIt

from crawlkit.parsing.markdown import to_markdown
from fluxcrawl.export.chunks import split
from fluxcrawl.export.markdown import without_link_targets
from tests.fluxcrawl.export.conftest import SITE, failed, stored

COMMONMARK = MarkdownIt().enable("table")
SINCE = "--since", "2001-01-01"
LATER = 2e9


def markdown_of(html):
    return to_markdown(turbohtml.parse(html).select("body")[0], "http://h/")[0]


def random_page(dice):
    def words(most):
        pool = ["word", "end.", "#", "1.", "-", "|", "`", "[x]", "*", "&gt;", "句。", "x" * 30]
        return " ".join(dice.choices(pool, k=dice.randint(1, most)))

    def block(depth):
        inner = (lambda: block(depth + 1)) if depth < 2 else (lambda: words(3))
        level = dice.randint(1, 4)
        return dice.choice(
            [
                lambda: f"<h{level}>{words(4)}</h{level}>",
                lambda: f"<p><a href=/a>{words(3)}</a> {words(80)} <code>[a](b)</code></p>",
                lambda: (
                    "<pre>"
                    + "\n\n# no heading [a](b)\n```\n".join(words(9) for _ in "abc")
                    + "</pre>"
                ),
                lambda: "<table><tr><th>a<th>b" + f"<tr><td>{words(9)}<td>c" * 9 + "</table>",
                lambda: f"<ul><li>{inner()}<li>{inner()}</ul>",
                lambda: f"<blockquote>{inner()}</blockquote>",
            ]
        )()

    return "".join(block(0) for _ in range(12))


@pytest.mark.parametrize("seed", range(40))
def test_chunks_keep_every_word_and_split_no_code_or_row(seed):
    dice = random.Random(seed)
    markdown, size = markdown_of(random_page(dice)), dice.choice([100, 250, 1000])
    chunks = [chunk.markdown for chunk in split(markdown, size)]

    def letters(text):
        return re.sub(r"\s|.*\| a \| b \|\n.*---.*", "", text)

    assert "".join(map(letters, chunks)) == letters(markdown)
    lines = markdown.split("\n")
    tokens = [token for token in COMMONMARK.parse(markdown) if token.type in ("fence", "tr_open")]
    whole = ["\n".join(lines[slice(*token.map)]).strip() for token in tokens]
    assert all(any(part in chunk for chunk in chunks) for part in whole)
    for chunk in (chunk for chunk in chunks if len(chunk) > size):
        assert any(chunk.endswith(part) and len(part) > size - 12 for part in whole)


@pytest.mark.parametrize("seed", range(40))
def test_dropping_link_targets_changes_nothing_else(seed):
    markdown = markdown_of(random_page(random.Random(seed)))

    rendered = COMMONMARK.render(without_link_targets(markdown))

    assert rendered == re.sub("</?a[^>]*>", "", COMMONMARK.render(markdown))


def test_an_image_leaves_its_alt_text():
    markdown = markdown_of("<p><a href=/i><img alt='1. a]b' src=/i.png></a> c<img src=/n.png></p>")

    assert without_link_targets(markdown) == r"1\. a\]b c"


def test_chunks_have_their_heading_path_and_a_table_its_head():
    rows = "".join(f"| {number} | {'x' * 30} |\n" for number in range(3))
    head = "| a | b |\n| --- | --- |\n"
    markdown = (
        f"Intro\n\n# The [**big**](u) `a*b`\n\n## Two \\#\n\nText\n\n## Three\n\n{head}{rows}"
    )

    assert list(split(markdown, 115)) == [
        ((), "Intro"),
        (("The big a*b", "Two #"), "# The [**big**](u) `a*b`\n\n## Two \\#\n\nText"),
        (("The big a*b", "Three"), f"## Three\n\n{head}{rows[:77]}"),
        (("The big a*b", "Three"), head + rows[78:-1]),
    ]


def test_a_long_paragraph_is_split_between_sentences_and_outside_links():
    sentence = "See [one. two three](http://h/x) and go on for a while."

    assert [chunk.markdown for chunk in split(f"{sentence} " * 3, 100)] == [sentence] * 3


async def test_ids_survive_an_edit_and_since_lists_what_to_replace(crawl):
    before = "# A\n\nOne\n\n# B\n\nTwo\n\n# C\n\nThree"
    await crawl.store(*(stored(path, markdown=before, title="T") for path in ("/a", "/b", "/c")))
    first = crawl.rows("--chunks")
    after = "# New\n\nZero\n\n# A\n\nOne\n\n# B\n\nEdited"
    await crawl.store(
        stored("/a", LATER, markdown=after, title="T"),
        failed("/b", time=LATER),
        failed("/c", 503, LATER, "FETCH_ERROR"),
    )

    changes = crawl.rows("--chunks", *SINCE)

    assert len({row["id"] for row in first}) == 9
    assert [(row["change"], row["id"]) for row in changes if row["change"] != "new"] == [
        ("gone", first[2]["id"]),
        ("changed", first[1]["id"]),
        *(("gone", row["id"]) for row in first[3:6]),
    ]
    assert [row["headings"] for row in changes if row["change"] == "new"] == [["New"]]


async def test_since_lists_the_records_that_came_and_went(crawl):
    def shop(path, time, *prices):
        return stored(path, time, records={"r": [{"change": price} for price in prices]})

    await crawl.store(shop("/a", 1, 1, 1, 2), shop("/b", 1, 5), shop("/same", 1, 9))
    assert crawl.rows("--records", "r", *SINCE) == []
    await crawl.store(shop("/a", LATER, 3, 1, 2), failed("/b", time=LATER), shop("/c", LATER, 7))

    assert [tuple(row.values()) for row in crawl.rows("--records", "r", *SINCE)] == [
        ("gone", f"{SITE}/a", 1),
        ("new", f"{SITE}/a", 3),
        ("gone", f"{SITE}/b", 5),
        ("new", f"{SITE}/c", 7),
    ]


async def test_a_page_whose_old_version_is_not_kept_is_replaced_whole(crawl):
    for version in range(7):
        visit = stored("/a", version and LATER + version, markdown="A", records={"r": [{"v": "1"}]})
        await crawl.store(visit._replace(signature=str(version)))

    chunks, records = crawl.rows("--chunks", *SINCE), crawl.rows("--records", "r", *SINCE)

    assert [(row["change"], bool(row["id"])) for row in chunks] == [("gone", False), ("new", True)]
    assert [(row["change"], row["v"]) for row in records] == [("gone", None), ("new", "1")]


async def test_since_brings_a_tree_up_to_date_though_a_name_changes_hands(crawl, tmp_path):
    def files(root):
        return {path.relative_to(root): path.read_text() for path in root.rglob("*.md")}

    kept, fresh = tmp_path / "kept", tmp_path / "fresh"
    await crawl.store(*(stored(path, markdown=path) for path in ("/A", "/a", "/b", "/same")))
    crawl.export("--markdown", kept)
    (kept / "a.test/same.md").write_text("untouched")
    await crawl.store(failed("/A", time=LATER), stored("/b", LATER, markdown="edited"))

    for gone in crawl.export("--markdown", kept, *SINCE).decode().splitlines():
        (tmp_path / gone).unlink()

    crawl.export("--markdown", fresh)
    (fresh / "a.test/same.md").write_text("untouched")
    assert files(kept) == files(fresh)


async def test_front_matter_keeps_a_title_as_text(crawl, tmp_path):
    title = "---\n---\nx: !!python/none é"
    await crawl.store(stored("/a", markdown="[See](http://h/)", title=title, date="2026-01-02"))

    crawl.export("--markdown", tmp_path / "tree", "--front-matter", "--no-link-targets")

    _, head, body = re.split("(?m)^---\n", (tmp_path / "tree/a.test/a.md").read_text())
    assert yaml.safe_load(head) == {"url": f"{SITE}/a", "title": title, "date": "2026-01-02"}
    assert body == "\nSee\n"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--chunks"], "content.markdown=true"),
        (["--chunks", *SINCE], "content.markdown=true"),
        (["--links", *SINCE], "--since goes with"),
        (["--chunks", "--front-matter"], "goes with --markdown"),
        (["--chunk-size", 500], "goes with --chunks"),
    ],
)
async def test_what_cannot_work_is_refused(crawl, options, complaint):
    await crawl.store(stored("/a", text="No Markdown"))

    assert complaint in crawl.export(*options, expect=2)


def test_a_long_line_of_code_spans_that_touch_is_split():
    line = "`a``a``a`b " * 30

    assert " ".join(chunk.markdown for chunk in split(line, 100)) == line.strip()
