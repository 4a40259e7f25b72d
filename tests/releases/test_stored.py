"""What each release stored still opens, whole."""

import contextlib
import json
import shutil
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.command import FAST, export, fluxcrawl
from tests.releases import asking

HERE = Path(__file__).parent
ANSWERS = {
    path.parent.name: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(HERE.glob("*/answers.json"))
}
QUESTIONS = [(version, command) for version, it in ANSWERS.items() for command in it["commands"]]


@pytest.fixture
def release(version, tmp_path):
    return shutil.copytree(HERE / version, tmp_path / version)


@pytest.mark.parametrize(("version", "command"), QUESTIONS)
def test_a_command_gives_what_it_gave(release, version, command):
    recorded = ANSWERS[version]["commands"][command]

    assert recorded
    assert asking.narrowed(asking.answer(release, command), recorded) == recorded


HIT = {"url": "a", "score": 1.5, "snippet": "tea", "highlights": [[0, 3]]}


@pytest.mark.parametrize(
    ("later", "fine"),
    [
        ([HIT | {"added": 1}], True),
        ([HIT | {"score": 2.5, "snippet": "more tea", "highlights": [[5, 8]]}], True),
        ([HIT | {"url": "b"}], False),
        ([HIT | {"score": "1.5"}], False),
        ([{"url": "a", "score": 1.5, "highlights": [[0, 3]]}], False),
        ([HIT, HIT], False),
        ([], False),
    ],
)
def test_an_answer_may_gain_fields_and_score_otherwise(later, fine):
    assert (asking.narrowed(later, [HIT]) == [HIT]) == fine


@pytest.mark.parametrize("version", ANSWERS)
def test_a_crawl_goes_on_from_where_it_stopped(release, version):
    resumed, recorded = asking.resumed_crawl(release), ANSWERS[version]["resumed"]

    assert asking.narrowed(resumed, recorded) == recorded
    # Each of these takes a file of the folder: frontier, traps, duplicates, index and blacklist.
    assert resumed["requests"] == ["/a.png", "/rivers/dipper", "/rivers/heron"]
    rows = {row["url"].removeprefix(asking.SITE): row for row in resumed["rows"]}
    assert "/birds/wren" not in rows
    assert rows["/rivers/heron"]["duplicate_of"].startswith(f"{asking.SITE}/birds/heron")
    assert resumed["hits"] == {"walks": [f"{asking.SITE}/rivers/dipper"], "sleeps": []}


@pytest.mark.parametrize("version", [name for name in ANSWERS if "spider" in ANSWERS[name]])
def test_a_spider_sends_its_queued_post_with_its_cookie_and_its_data(release, version):
    resumed = asking.resumed_spider(release)

    assert resumed == ANSWERS[version]["spider"]
    assert resumed["requests"] == [["POST", "/shop/stock", json.dumps({"of": "café"})]]
    assert resumed["sessions"] == {"/shop/stock": ["basket=7", asking.AUTHORIZATION]}
    assert ["Decimal('19.90')" in record for record in resumed["after"]] == [True, True]


@pytest.mark.parametrize("version", ["0.1.0-revisits"])
def test_a_page_that_a_release_read_otherwise_is_no_change_at_its_revisit(release, version):
    def text():
        return export(release / "crawl")[f"{asking.SITE}/"]["text"]

    before, since = text(), datetime.now(UTC).isoformat(timespec="seconds")
    fluxcrawl("frontier", "requeue", "crawl", "--status", "fetched", cwd=release)
    with asking.serving(release) as site:
        daily = "-c", "fetchInterval.default=1440"
        said = fluxcrawl("crawl", "--out", "crawl", *FAST, *daily, cwd=release).stderr

    assert site.paths == ["/"]
    assert (before, text()) == ("A heron eats 103 fish.", "A heron eats 10^3 fish.")
    assert asking.answer(release, f"export crawl --since {since}") == []
    assert "0 changed, 1 unchanged" in said
    assert "had no saved settings" in said
    assert "Changed:" not in said


@pytest.mark.parametrize("version", ANSWERS)
def test_each_stored_file_carries_its_version(release, version):
    stored = [path for path in release.glob("*/**/*") if "shards-" not in str(path)]
    versions = {}
    for path in stored:
        if path.suffix == ".json":
            versions[path] = json.loads(path.read_bytes()).get("format")
        elif path.suffix == ".sqlite":
            with contextlib.closing(sqlite3.connect(path)) as sql:
                versions[path] = sql.execute("PRAGMA user_version").fetchone()[0]

    assert {path.suffix for path in versions} == {".json", ".sqlite"}
    assert [path for path, number in versions.items() if not number] == []


@pytest.mark.parametrize("name", ["crawl.json", "settings.json", "inventory.json"])
def test_a_file_of_a_later_release_is_named_and_left_alone(tmp_path, name):
    folder = shutil.copytree(HERE / "0.1.0/crawl", tmp_path / "crawl")
    (folder / name).write_text(later := '{"format": 99, "settings": 1}')

    refusal = fluxcrawl("crawl", "--out", folder, expect=1).stderr

    assert f"{name} has format 99" in refusal
    assert (folder / name).read_text() == later


@pytest.mark.parametrize("version", ANSWERS)
def test_a_service_still_has_its_keys_and_jobs(release, version):
    recorded = ANSWERS[version]["service"]
    found = asking.restarted_service(release, **ANSWERS[version]["client"])

    assert all(recorded.values())
    assert asking.narrowed(found, recorded) == recorded
