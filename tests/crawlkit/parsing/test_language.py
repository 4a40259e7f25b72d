import pytest

from crawlkit.parsing.language import language_of
from crawlkit.parsing.language_model import identifier

GERMAN = "Der Zug fährt heute wegen des schlechten Wetters erst am Abend ab. "


@pytest.fixture
def as_new_process(tmp_path, monkeypatch):
    """Detects a language with the model loaded afresh, and a cache folder of its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def detect(text):
        identifier.cache_clear()
        return language_of(text)

    yield detect
    identifier.cache_clear()


def test_the_model_is_unpacked_once_and_again_if_it_is_damaged(as_new_process, tmp_path):
    assert as_new_process(GERMAN) == "de"
    largest = max(tmp_path.glob("cache/fluxcrawl/*/*"), key=lambda file: file.stat().st_size)
    saved = largest.stat()

    assert as_new_process(GERMAN) == "de"
    assert largest.stat().st_mtime_ns == saved.st_mtime_ns

    largest.write_bytes(largest.read_bytes()[:1000])
    assert as_new_process(GERMAN) == "de"
    assert largest.stat().st_size == saved.st_size


def test_it_works_where_nothing_can_be_cached(as_new_process, tmp_path):
    (tmp_path / "cache").write_text("A file is in the way.")

    assert as_new_process(GERMAN) == "de"


def test_a_glance_that_meets_only_figures_is_followed_by_a_longer_look():
    quarter = f"{GERMAN * 3}{'12 345 678 ' * 12}{GERMAN * 3}"

    assert language_of(quarter * 4) == "de"
