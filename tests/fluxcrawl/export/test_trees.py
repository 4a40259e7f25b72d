import re

import pytest

from crawlkit.records import Page
from tests.fluxcrawl.export.conftest import SITE, stored


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "deep" / "mirror"


async def fill(crawl, paths, content_type="text/html"):
    await crawl.store(*(stored(path, content_type=content_type, markdown=path) for path in paths))
    headers = [("Content-Type", content_type)]
    crawl.archive(*(Page(SITE + path, path.encode(), headers=headers) for path in paths))


def files_in(folder):
    """Each file's path by its content, with `~` for the mark that sets a name apart."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        file.read_text().strip(): re.sub(r"~\w{12}", "~", str(file.relative_to(folder)))
        for file in files
    }


async def test_every_url_gets_a_file_of_its_own(crawl, mirror):
    expected = {
        "/": "index.html",
        "/a": "a~.html",
        "/a.html": "a.html",
        "/a/b": "a/b~.html",
        "/a/B.html": "a/B.html",
        "/c.html": "c~.html",
        "/c.html/": "c.html/index.html",
        "/list.php?page=2&to=/x": "list.php@page=2&to=%2Fx.html",
        "/caf%C3%A9%20x": "café x.html",
        "/nul.html": "_nul.html",
        "/conin$.html": "_conin$.html",
    }
    await fill(crawl, expected)

    crawl.export("--mirror", mirror)
    crawl.export("--mirror", mirror)

    assert files_in(mirror / "a.test") == expected


@pytest.mark.parametrize("flag", ["--mirror", "--markdown"])
async def test_no_url_leads_outside_or_past_a_limit(crawl, mirror, tmp_path, flag):
    paths = ["/../../up", "/%2e%2e/%2E%2E/up", "/..%2f..%2fup", "/..%5c..%5cup", "//double", "/.."]
    paths += ["/.git/config", "/a%00b", "/%ff", "/%fe", "/?" + "q" * 999, "/" + "%C3%A9" * 999]
    paths += ["/" + "x" * 999 + end for end in "12"] + ["/segment" * 999 + end for end in "12"]
    await fill(crawl, paths, content_type="")

    crawl.export(flag, mirror)

    assert set(files_in(mirror / "a.test")) == set(paths)
    assert sorted(tmp_path.iterdir()) == [mirror.parent, crawl.folder.path]
    assert list(mirror.parent.iterdir()) == [mirror]
    assert not list(mirror.rglob(".*"))


async def test_links_in_the_target_are_not_followed(crawl, mirror, tmp_path):
    await fill(crawl, ["/a.html", "/b/c.html"])
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    (mirror / "a.test").mkdir(parents=True)
    (mirror / "a.test/a.html").symlink_to(outside / "kept")
    (mirror / "a.test/b").symlink_to(outside)

    assert "a.test/b is in the way" in crawl.export("--mirror", mirror, expect=1)
    assert files_in(outside) == {"kept": "kept"}
    assert (mirror / "a.test/a.html").read_text() == "/a.html"


async def test_markdown_files_are_named_after_their_pages(crawl, mirror):
    await crawl.store(stored("/plain", text="no Markdown"))
    assert "content.markdown" in crawl.export("--markdown", mirror, expect=2)
    expected = {"/": "index.md", "/v1.2/guide.html": "v1.2/guide.md", "/os.path": "os.path.md"}
    await fill(crawl, expected)

    crawl.export("--markdown", mirror)

    assert files_in(mirror / "a.test") == expected
