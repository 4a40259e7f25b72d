"""The command that a missing extra prints installs its own packages, and no namesake of ours."""

import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from crawlkit.extras import install_command

ROOT = Path(__file__).parents[3]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_names_the_packages_of_the_extra(extra):
    words = shlex.split(install_command(extra))

    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    assert set(map(Requirement, words[4:])) == set(map(Requirement, EXTRAS[extra]))


def test_a_checkout_that_is_not_installed_is_named_by_its_path(monkeypatch):
    def not_installed(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "requires", not_installed)

    assert shlex.split(install_command("pdf"))[-2:] == ["-e", f"{ROOT}[pdf]"]


@pytest.mark.parametrize(("uv", "start"), [("/bin/uv", "uv pip install"), (None, "-m ensurepip")])
def test_an_environment_without_pip_gets_a_command_that_works_there(monkeypatch, uv, start):
    monkeypatch.setattr(metadata, "requires", lambda _: ['pypdfium2>=5; extra == "pdf"'])
    monkeypatch.setattr(metadata, "distributions", lambda **_: [])
    monkeypatch.setattr("shutil.which", lambda _: uv)

    assert start in install_command("pdf")
    assert install_command("pdf").endswith(" 'pypdfium2>=5'")
