"""The product as users get it: installed elsewhere, with nothing of the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import httpx
import pytest

from tests import command
from tests.command import FAST, ROOT, fetched
from tests.conftest import unavailable
from tests.service.serving import Service
from tests.web import flat_site

PIP = sys.executable, "-m", "pip"
SCRIPT = """
import sys
import fluxcrawl

def page_url(page):
    yield {"url": page.url}

if __name__ == "__main__":
    print(len(list(fluxcrawl.crawl(sys.argv[1], out="records", parse=page_url).records())))
    print(fluxcrawl.__file__)
"""

pytestmark = pytest.mark.timeout(600)


def run(*words, cwd, expect=0):
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == expect, done.stderr
    return done


def install(package, folder):
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    run(*PIP, "--python", "env/bin/python", "install", "--no-compile", package, cwd=folder)


@pytest.fixture(autouse=True)
def without_the_checkout(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("fluxcrawl-*.whl")
    return built


def test_the_wheel_has_every_file_of_the_packages_and_marks_them_as_typed(wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = {
        file.relative_to(ROOT).as_posix()
        for package in packages
        for file in (ROOT / package).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }

    with zipfile.ZipFile(wheel) as archive:
        assert set(archive.namelist()) >= files | {f"{name}/py.typed" for name in packages}


def test_a_copy_from_a_git_url_crawls(web, tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        unavailable("this is not a git checkout")
    install(f"git+{ROOT.as_uri()}", tmp_path)
    site = web.site(flat_site(3))

    run("env/bin/fluxcrawl", "crawl", site.url(), "--out", "out", *FAST, cwd=tmp_path)

    assert len(fetched(tmp_path / "out")) == 4


def test_a_copy_from_a_wheel_crawls_serves_and_takes_an_extra(wheel, web, tmp_path, monkeypatch):
    install(wheel, tmp_path)
    installed, site = tmp_path / "env/bin/fluxcrawl", web.site(flat_site(3))
    monkeypatch.setattr(command, "FLUXCRAWL", [installed])

    run(installed, "crawl", site.url(), "--out", "out", *FAST, cwd=tmp_path)
    assert len(fetched(tmp_path / "out")) == 4

    (tmp_path / "spider.py").write_text(SCRIPT)
    records, module = run("env/bin/python", "spider.py", site.url(), cwd=tmp_path).stdout.split()
    assert records == "1" and module.startswith(str(tmp_path / "env"))

    with Service(tmp_path / "service") as service:
        page = httpx.get(service.url, trust_env=False).text
        script = re.search(r'<script[^>]* src="(.*?)"', page)[1]
        assert httpx.get(f"{service.url}/{script}", trust_env=False).status_code == 200

    refusal = run(installed, "index", "out", cwd=tmp_path, expect=2).stderr
    run("sh", "-c", refusal.partition("Run: ")[2], cwd=tmp_path)
    assert "Pages in the index: 4" in run(installed, "index", "out", cwd=tmp_path).stderr
