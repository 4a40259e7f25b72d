"""An export says what in it is not whole, and leaves nothing behind when it is killed."""

import os
import subprocess
import sys

import pytest

from crawlkit.records import Page
from fluxcrawl.export.output import write_file
from tests.fluxcrawl.export.conftest import SITE, stored


@pytest.fixture
async def warnings(crawl, monkeypatch):
    """Exports a crawl with one page for each kind of cut, and returns the pages it warns of."""
    found = {"text": "a", "markdown": "a", "links": {SITE: ""}, "records": {"rows": [{"a": "1"}]}}

    def cut(part, **more):
        return stored(f"/{part}", metadata={"parse.truncated": [part], **more}, **found)

    html = [("Content-Type", "text/html")]
    await crawl.store(
        stored("/whole", **found),
        stored("/body", truncated="length", **found),
        cut("markdown"),
        cut("links"),
        cut("records", **{"extraction.truncated": ["rows"]}),
    )
    crawl.archive(
        Page(f"{SITE}/whole", b"all", headers=html),
        Page(f"{SITE}/body", b"half", headers=html, truncated="length"),
    )
    said = []
    monkeypatch.setattr("fluxcrawl.cli.logs.say", lambda text, *_: said.append(text))

    def export(*options):
        crawl.export(*options)
        return {text.rpartition("/")[2] for text in said if "incomplete for 1 page" in text}

    return export


@pytest.mark.parametrize(
    ("options", "pages"),
    [
        ("", "body markdown"),
        ("--columns url,text", "body"),
        ("--since 1970-01-01", "body markdown"),
        ("--records rows", "body records"),
        ("--links", "body links"),
        ("--broken-links", "body links"),
        ("--raw --columns url,content", "body"),
    ],
)
def test_a_table_names_the_pages_that_are_cut_in_it(warnings, options, pages):
    assert warnings(*options.split()) == set(pages.split())


@pytest.mark.parametrize(
    ("option", "pages", "files"),
    [
        ("--mirror", "body", "body.html.partial whole.html"),
        ("--markdown", "body markdown", "body.md.partial links.md markdown.md.partial records.md"),
    ],
)
def test_a_cut_file_is_named_as_partial(warnings, tmp_path, option, pages, files):
    assert warnings(option, tmp_path / "tree") == set(pages.split())
    names = {file.name for file in (tmp_path / "tree/a.test").iterdir()}
    assert names - {"whole.md"} == set(files.split())


def test_a_killed_export_leaves_nothing(tmp_path):
    code = (
        "import os, pathlib, sys; from fluxcrawl.export.output import write_file\n"
        "write_file(pathlib.Path(sys.argv[1]), (os.kill(os.getpid(), 9) for _ in 'a'))"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "pages.jsonl"], check=False)

    assert (run.returncode, list(tmp_path.iterdir())) == (-9, [])


def test_an_export_removes_abandoned_drafts_but_not_those_in_use(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    (tmp_path / ".export-0123abcd.part").write_text("left by a kill")

    def interrupted():
        yield b"fir"
        write_file(tmp_path / "second", [b"second"])
        yield b"st"

    write_file(tmp_path / "first", interrupted())

    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "first": "first",
        "second": "second",
    }
