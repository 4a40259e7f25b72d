"""The product as users get it: installed elsewhere, with nothing of the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.command import FAST, ROOT, fetched
from tests.conftest import unavailable
from tests.web import flat_site


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_crawls(web, tmp_path, source):
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("fluxcrawl-*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        unavailable("this is not a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(*pip, "--python", "env/bin/python", "install", "--no-compile", package, cwd=tmp_path)
    site = web.site(flat_site(3))

    run("env/bin/fluxcrawl", "crawl", site.url(), "--out", "out", *FAST, cwd=tmp_path)

    assert len(fetched(tmp_path / "out")) == 4
