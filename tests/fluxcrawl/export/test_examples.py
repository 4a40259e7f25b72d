"""Each example is run by the commands in its own opening comment."""

import csv
import shlex

import pytest

from tests.command import FAST, ROOT, fluxcrawl, settings
from tests.web import Reply, page, redirect


@pytest.fixture
def run(tmp_path):
    def run_example(name, site):
        lines = (ROOT / "configs/examples" / name).read_text().splitlines()
        crawl, export = (
            shlex.split(line)[2:] for line in lines if line.startswith("#   fluxcrawl ")
        )
        crawl = [word.replace("https://example.com", site.url("")) for word in crawl]
        # Other sites on loopback stand in for the web.
        local = {"http.filter.ipaddress.exclude": "", "topology.workers": 1}
        fluxcrawl(*crawl, *FAST, *settings(local), cwd=tmp_path)
        fluxcrawl(*export, cwd=tmp_path)

    (tmp_path / "configs").symlink_to(ROOT / "configs")
    return run_example


def cells(file, *names):
    with file.open(newline="") as lines:
        return {tuple(row[name] for name in names) for row in csv.DictReader(lines)}


def test_broken_links(web, run, tmp_path):
    other = web.site({"/fine": page("/beyond"), "/old": redirect("/gone")})
    outside = [other.url(path) for path in ("/fine", "/old", "/missing")]
    site = web.site(
        {
            "/": page("/a", "/typo#part", "/moved", *outside),
            "/a": Reply('<a rel=nofollow href="/typo">Typo</a><a rel=nofollow href="/lost">'),
            "/moved": redirect("/nowhere;jsessionid=0123456789ABCDEF0123456789ABCDEF"),
        }
    )

    run("broken-links.yaml", site)

    assert cells(tmp_path / "broken.csv", "url", "source", "redirects_to") == {
        (site.url("/typo"), site.url("/"), ""),
        (site.url("/typo"), site.url("/a"), ""),
        (site.url("/lost"), site.url("/a"), ""),
        (site.url("/moved"), site.url("/"), site.url("/nowhere")),
        (other.url("/missing"), site.url("/"), ""),
        (other.url("/old"), site.url("/"), other.url("/gone")),
    }
    assert sorted(other.paths) == ["/fine", "/gone", "/missing", "/old"]


def test_markdown(web, run, tmp_path):
    guide = "<nav><a href=/>Menu</a></nav><main><h1>Guide</h1><pre>run()</pre></main>"
    site = web.site({"/docs/": page("guide.html", "/shop"), "/docs/guide.html": Reply(guide)})

    run("markdown.yaml", site)

    folder = tmp_path / "markdown" / f"{site.host}_{site.port}" / "docs"
    assert sorted(path.name for path in folder.iterdir()) == ["guide.md", "index.md"]
    assert (folder / "guide.md").read_text() == "# Guide\n\n```\nrun()\n```\n"
    assert "/shop" not in site.paths
