"""What each release stored still opens, whole."""

import json
import shutil
from pathlib import Path

import pytest

from tests.releases import asking

HERE = Path(__file__).parent
ANSWERS = {
    path.parent.name: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(HERE.glob("*/answers.json"))
}
QUESTIONS = [(version, command) for version, it in ANSWERS.items() for command in it["commands"]]
at_the_recorded_address = pytest.mark.xdist_group("releases")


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


@at_the_recorded_address
@pytest.mark.parametrize("version", ANSWERS)
def test_a_crawl_goes_on_from_where_it_stopped(release, version):
    resumed = asking.resumed_crawl(release)

    assert resumed == ANSWERS[version]["resumed"]
    # Each of these takes a file of the folder: frontier, traps, duplicates, index and blacklist.
    assert resumed["requests"] == ["/a.png", "/rivers/dipper", "/rivers/heron"]
    rows = {row["url"].removeprefix(asking.SITE): row for row in resumed["rows"]}
    assert "/birds/wren" not in rows
    assert rows["/rivers/heron"]["duplicate_of"].startswith(f"{asking.SITE}/birds/heron")
    assert resumed["hits"] == {"walks": [f"{asking.SITE}/rivers/dipper"], "sleeps": []}


@at_the_recorded_address
@pytest.mark.parametrize("version", ANSWERS)
def test_a_service_still_has_its_keys_and_jobs(release, version):
    recorded = ANSWERS[version]["service"]
    found = asking.restarted_service(release, **ANSWERS[version]["client"])

    assert all(recorded.values())
    assert asking.narrowed(found, recorded) == recorded
