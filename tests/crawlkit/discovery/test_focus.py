"""Scores, priorities and the end of a branch."""

import pytest

from crawlkit.discovery.focus import Focus, FocusSettings
from crawlkit.records import Document, Outlinks
from topology.settings import SettingsError

STARS = "The telescope shows a galaxy, and stars that orbit the black hole in that galaxy. "
SOUP = "Stir the soup with a spoon, and add the salt that the recipe has asked for. "
LINKS = {"http://h/1": "more", "http://h/2": "A galaxy", "http://h/galaxy-map": ""}


def steer(config, text, misses=0, folders=()):
    document = Document("http://h/", metadata={"focus.misses": [str(misses)]}, text=text)
    found = Outlinks(document.url, {}, list(LINKS), details={"http://h/1": {"own": ["kept"]}})
    focus = Focus(FocusSettings.read(config), folders)
    document, found = focus.prioritize(document.replace(links=LINKS), found)
    assert list(found.details) == found.links
    return float(document.metadata["focus.score"][0]), found.details


def test_focus_is_off_without_a_subject():
    assert not Focus(FocusSettings(), ()).enabled


@pytest.mark.parametrize(
    ("keyword", "text", "matches"),
    [
        ("Black hole", "two BLACK\nholes.", True),
        ("black hole", "a black cat in a hole", False),
        ("art", "a party", False),
        ("銀河", "この銀河は遠い", True),
    ],
)
def test_keywords_match_whole_words(keyword, text, matches):
    assert (steer({"focus.keywords": keyword}, text)[0] >= 0.2) == matches


@pytest.mark.parametrize("config", [{"focus.keywords": "galaxy"}, {"focus.samples": "like.html"}])
def test_close_pages_and_close_links_get_higher_priorities(tmp_path, config):
    sample = "<script>soup salt</script><p>A galaxy has stars. A telescope finds a galaxy."
    (tmp_path / "like.html").write_text(sample, encoding="utf-16")
    close, from_close = steer(config, STARS * 9, misses=2, folders=[tmp_path])
    far, from_far = steer(config, SOUP * 9, folders=[tmp_path])
    assert far < 0.2 < close
    plain, by_anchor, by_url = (int(metadata["priority"][0]) for metadata in from_far.values())
    assert plain < by_anchor == by_url
    assert plain < int(from_close["http://h/1"]["priority"][0])
    assert from_close["http://h/1"]["focus.misses"] == ["0"]
    assert from_far["http://h/1"]["own"] == ["kept"]


def test_a_branch_stops_and_promising_links_last_one_page_longer():
    config = {"focus.keywords": "galaxy", "focus.max.misses": 2}
    assert [len(steer(config, SOUP, misses)[1]) for misses in range(3)] == [3, 2, 0]
    assert len(steer(config | {"focus.max.misses": 0}, SOUP, 50)[1]) == 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"focus.samples": "gone.html"}, "focus.samples: there is no file 'gone.html'"),
        ({"focus.samples": "empty.txt"}, "empty.txt has no words"),
        ({"focus.keywords": "++"}, "has no letter or digit"),
    ],
)
def test_a_useless_subject_is_refused(tmp_path, config, message):
    (tmp_path / "empty.txt").write_text("the, and\n")
    with pytest.raises(SettingsError, match=message):
        Focus(FocusSettings.read(config), [tmp_path])
