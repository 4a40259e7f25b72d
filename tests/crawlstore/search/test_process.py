import pytest

from fluxcrawl import results
from tests.crawlstore.search.conftest import at

GERMAN = "Der schnelle braune Fuchs springt über den faulen Hund und läuft in den Wald."


def marks(rows, path):
    return {row["url"]: row["metadata"].get("blacklisted") for row in rows("export", path)}


def test_findings_are_exported_and_are_no_new_visits(stored, command, rows):
    stored.page("a", GERMAN)
    stored.page("b", GERMAN)
    assert "Changed: 2." in command("process", stored.path, "language", "Duplicates").err
    assert [(row["language"], row["duplicate_of"]) for row in rows("export", stored.path)] == [
        ("de", None),
        ("de", at("a")),
    ]
    assert "Changed: 0." in command("process", stored.path, "language,duplicates").err
    assert len(list(results.visits(stored.folder))) == 2

    stored.redirect("a", "b")
    command("process", stored.path, "duplicates")
    assert [row["duplicate_of"] for row in rows("export", stored.path)] == [None, None]


def test_a_blacklist_removes_copies_and_stays_in_force(stored, command, rows, found, tmp_path):
    stored.page("a-copy", "apple  secret", title="Another title")
    stored.page("listed", "apple secret")
    stored.page("private/1", "apple diary")
    stored.page("public", "apple pie")
    command("index", stored.path)
    (prefixes := tmp_path / "prefixes.txt").write_text("# Ours\r\n/private/\r\n", "utf-16")
    listing = "-c", "blacklist.urls=HTTPS://example.com/listed#top"
    listing += "-c", f"blacklist.filter={{prefix: {{file: {prefixes}}}}}"
    assert "from the index: 3." in command("process", stored.path, "blacklist", *listing).err
    assert found("apple") == ["public"]
    assert list(marks(rows, stored.path).values()) == [["copy"], ["url"], ["url"], None]

    prefixes.unlink()
    stored.page("another-copy", "apple letters")
    stored.page("private/2", "apple letters")
    stored.page("listed", "apple rewritten")
    stored.page("print", "apple rewritten, for print", canonical="listed")
    stored.page("similar", "apple rewritten, a bit", duplicate="near", duplicate_of=at("listed"))
    command("index", stored.path, "-c", "search.shards=2")
    assert found("apple") == ["public"]

    stored.folder.blacklist.unlink()
    command("index", stored.path)
    assert "listed" in found("apple")


def test_a_listed_url_that_is_no_page_is_pointed_out(stored, command):
    stored.page("leak/", "apple")
    stored.redirect("leak", "leak/")
    listing = "process", stored.path, "blacklist", "-c"
    said = command(*listing, f"blacklist.urls={at('leak')}").err
    assert f"no page of this crawl: 1, such as {at('leak')}." in said
    assert "no page" not in command(*listing, f"blacklist.urls={at('leak/')}").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["linsk"], "Choose from links, blacklist"),
        (["nowhere.Thing"], "there is no class"),
        (["pathlib.Path"], "must extend crawlstore.processing.Processor"),
        (["blacklist"], "nothing to blacklist"),
        (["blacklist", "-c", "blacklist.urls=example.com"], "is not a URL"),
        (["blacklist", "-c", "blacklist.urls={file: none.txt}"], "there is no file"),
        (["blacklist", "-c", "blacklist.filter=[]"], "would match every URL"),
        (["blacklist", "-c", "blacklist.filter={prefx: /a}"], "Did you mean 'prefix'"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(stored, command, words, message):
    assert message in command("process", stored.path, *words, expect=2).err
    assert not stored.folder.blacklist.exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("'text'", "must return a Document or None, not str"),
        ("document.replace(metadata={'words': 3})", "Expected `array`, got `int`"),
    ],
)
def test_a_faulty_processor_is_named_and_spoils_nothing(
    stored, command, rows, tmp_path, monkeypatch, body, message
):
    (tmp_path / "faulty.py").write_text(
        "from crawlstore.processing import Processor\n"
        f"class Faulty(Processor):\n    def process(self, document): return {body}\n"
    )
    monkeypatch.chdir(tmp_path)
    stored.page("a", "apple")
    error = command("process", stored.path, "faulty.Faulty", expect=1).err
    assert f"Faulty failed on {at('a')}" in error
    assert message in error
    assert rows("export", stored.path)[0]["text"] == "apple"
