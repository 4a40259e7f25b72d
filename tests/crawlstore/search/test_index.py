import json

import pytest

from crawlkit.records import Status
from crawlstore.search import Scorer, building
from crawlstore.search.shards import locked
from tests.crawlstore.search.conftest import at

NOINDEX = {"robots.noindex": ["true"]}


def test_an_update_writes_only_what_changed(stored, command, found):
    for name in "kept", "edited", "gone", "moved", "hidden", "unwell":
        stored.page(name, f"fruit {name} apple")
    assert "Run: fluxcrawl index" in command("search", stored.path, "apple", expect=2).err
    assert "6 written" in command("index", stored.path, "-c", "search.shards=2").err

    stored.page("edited", "fruit pear")
    stored.failure("gone")
    stored.redirect("moved", "kept")
    stored.page("hidden", "fruit hidden apple", metadata=NOINDEX)
    stored.failure("unwell", Status.FETCH_ERROR)
    assert "3 (1 written, 2 unchanged, 3 removed)" in command("index", stored.path).err
    assert sorted(found("apple")) == ["kept", "unwell"]
    assert found("pear") == ["edited"]


def test_anchors_follow_redirects_and_ranks_break_ties(stored, command, found):
    stored.page("front", "welcome", links={"old": "quince", "front": "myself"})
    stored.redirect("old", "two")
    stored.page("one", "apple pie", links={"two": "quince"})
    stored.page("two", "apple tart jam")
    command("index", stored.path)
    assert (found("quince"), found("myself")) == (["two"], [])
    stored.page("two", "apple jam")
    for order, (source, target) in enumerate([("one", "two"), ("two", "one")]):
        stored.page("front", "welcome", links=[target])
        stored.page(source, f"apple {source}{order}", links=[target])
        stored.page(target, f"apple {target}{order}")
        command("rank", stored.path)
        command("index", stored.path)
        assert found("apple") == [target, source]


def test_shards_score_as_one_index_does(stored, command, rows):
    for number in range(12):
        stored.page(f"p{number}", f"{'apple' if number < 5 else 'pear'} pie number{number}")
    scores = []
    for shards in 1, 4:
        command("index", stored.path, "-c", f"search.shards={shards}")
        hits = rows("search", stored.path, "apple pie", "--json")
        scores.append({hit["url"]: hit["score"] for hit in hits})
    assert len(scores[0]) == 5
    assert scores[1] == pytest.approx(scores[0], rel=1e-3)
    assert len(list(stored.folder.index.glob("shards-*/*"))) == 4


def test_a_build_that_breaks_off_leaves_the_old_index_and_is_resumed(
    stored, command, found, monkeypatch
):
    class Breaking(Scorer):
        def boost(self, document, standing):
            if document.url == at("p4"):
                raise KeyboardInterrupt
            return 1

    for number in range(6):
        stored.page(f"p{number}", f"apple number{number}")
    command("index", stored.path)
    monkeypatch.setattr(building, "COMMIT_PAGES", 3)
    with pytest.raises(KeyboardInterrupt):
        building.update_index(stored.folder, scorers=[Breaking()])
    assert len(found("url:example")) == 6
    assert "3 written, 3 unchanged" in command("index", stored.path, "-c", "search.scorers=[]").err
    assert len(found("apple")) == 6


def test_a_scorer_of_ones_own(stored, command, rows, found, tmp_path, monkeypatch):
    (tmp_path / "shelves.py").write_text(
        "from crawlstore.search import Scorer\n"
        "class Shelf(Scorer):\n"
        "    weights = {'shelf': 2}\n"
        "    def fields(self, document, standing):\n"
        "        return {'shelf': document.metadata.get('shelf', [])}\n"
        "    def boost(self, document, standing):\n"
        "        return 3 if 'shelf' in document.metadata else 1\n"
    )
    monkeypatch.chdir(tmp_path)
    stored.page("a", "apple pie")
    stored.page("b", "apple jam", metadata={"shelf": ["top"]})
    command("index", stored.path, "-c", "search.scorers=[html, shelves.Shelf]")
    assert found("shelf:top") == ["b"]
    first, second = rows("search", stored.path, "apple", "--json")
    assert first["score"] == pytest.approx(3 * second["score"], rel=1e-2)


def test_weights_can_be_set(stored, command, found):
    stored.page("a", "pie", title="apple")
    stored.page("b", "apple", title="jam")
    command("index", stored.path)
    assert found("apple") == ["a", "b"]
    assert "0 written" in command("index", stored.path, "-c", "search.weights={title: 0.1}").err
    assert found("apple") == ["b", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-c", "search.shards=33"], "at most 32"),
        (["-c", "search.scorers=htlm"], "Choose from html, rank"),
        (["-c", "search.scorers=pathlib.Path"], "must extend crawlstore.search.Scorer"),
        (["-c", "search.weights={tilte: 2}"], "the fields are text, title"),
    ],
)
def test_bad_settings_are_refused(stored, command, options, message):
    assert message in command("index", stored.path, *options, expect=2).err


def test_an_index_that_is_busy_damaged_or_too_new(stored, command):
    stored.page("a", "apple")
    command("index", stored.path)
    with locked(stored.folder):
        assert "being written" in command("index", stored.path, expect=1).err
    next(stored.folder.index.glob("shards-*/0/meta.json")).write_text("{")
    for words in ["index", stored.path], ["search", stored.path, "apple"]:
        assert "delete that folder" in command(*words, expect=1).err
    (stored.folder.index / "index.json").write_text(json.dumps({"format": 99}))
    assert "Upgrade fluxcrawl" in command("search", stored.path, "apple", expect=1).err


def test_the_missing_extra_is_named(stored, command, monkeypatch):
    monkeypatch.setattr("crawlkit.extras.find_spec", lambda _: None)
    assert "pip install 'tantivy" in command("index", stored.path, expect=2).err
