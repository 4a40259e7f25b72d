"""Whatever a release offered is still offered, and the manual uses nothing else."""

import re
from pathlib import Path

import pytest

from tests.command import ROOT
from tests.operations.watching import PACKAGES
from tests.releases.offers import offered, withdrawn

LISTS = sorted(Path(__file__).parent.glob("*/offered.txt"))


@pytest.fixture(scope="module")
def now():
    return offered()


def test_what_each_release_offered_is_still_offered(now):
    assert LISTS
    for path in LISTS:
        assert withdrawn(path.read_text().splitlines(), now) == [], path.parent.name


@pytest.mark.parametrize(
    ("later", "fine"),
    [
        ("a, b=, *, c=", True),
        ("a=, b=, d=, *, c=, e=", True),
        ("a, b=, c=", True),
        ("a, *, c=", False),
        ("a, b, *, c=", False),
        ("a, d=, b=, *, c=", False),
        ("a, *, b=, c=", False),
        ("x, b=, *, c=", False),
        ("a, b=, *, c=, d", False),
    ],
)
def test_parameters_may_be_added_only_so_that_every_old_call_works(later, fine):
    assert (withdrawn(["python m.f(a, b=, *, c=)"], [f"python m.f({later})"]) == []) == fine


def test_anything_of_any_kind_that_is_taken_away_is_missed(now):
    last_of_each_kind = {line.split()[0]: line for line in now}
    assert {"python", "command", "setting", "route", "metric"} <= last_of_each_kind.keys()
    rest = [line for line in now if line not in last_of_each_kind.values()]

    assert set(withdrawn(now, rest)) == set(last_of_each_kind.values())
    assert withdrawn(rest, now) == []


def test_the_manual_and_the_examples_import_only_public_names(now):
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/examples/*.py")]
    imports = re.compile(rf"^from ((?:{'|'.join(PACKAGES)})[\w.]*) import (.+)", re.MULTILINE)
    used = [
        f"python {module}.{name}"
        for file in files
        for module, names in imports.findall(file.read_text())
        for name in names.split(", ")
    ]

    assert "python topology.Bolt" in used
    assert withdrawn(used, now) == []
