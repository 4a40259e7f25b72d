import asyncio
import contextlib
import itertools
import json
import logging

import pytest

from crawlkit.records import Status
from crawlstore.folder import CrawlFolder, CrawlManifest
from crawlstore.pages import Content, PageWriter, Visit
from fluxcrawl.cli import main


def at(path):
    return path if "://" in path else f"https://example.com/{path}"


class Stored:
    """A crawl folder, filled without a crawl."""

    def __init__(self, path):
        self.path, self.folder = path, CrawlFolder(path)
        self._clock = itertools.count(1)
        path.mkdir()
        self.folder.write_manifest(CrawlManifest(finished=True))

    def page(self, path, text="", *, links=(), canonical="", crawl_id="DEFAULT", **content):
        links = links if isinstance(links, dict) else dict.fromkeys(links, "")
        content.setdefault("content_type", "text/html")
        packed = Content(
            text=text,
            links={at(target): anchor for target, anchor in links.items()},
            canonical=canonical and at(canonical),
            **content,
        ).pack()
        self._write(path, crawl_id, Status.FETCHED, packed=packed)

    def redirect(self, path, target):
        self._write(path, "DEFAULT", Status.REDIRECTION, detail=at(target))

    def failure(self, path, status=Status.ERROR):
        self._write(path, "DEFAULT", status)

    def _write(self, path, crawl_id, status, **rest):
        time = next(self._clock)
        with contextlib.closing(PageWriter(self.folder.page_file("store", time % 2))) as writer:
            asyncio.run(writer.write([Visit(at(path), crawl_id, time, status, **rest)]))


@pytest.fixture
def stored(out):
    return Stored(out)


@pytest.fixture
def command(capfd, monkeypatch):
    """Runs the command line in this process, and returns what it printed."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)

    def run(*args, expect=0):
        capfd.readouterr()
        code = main(list(map(str, args)))
        printed = capfd.readouterr()
        assert code == expect, printed.err
        return printed

    return run


@pytest.fixture
def rows(command):
    return lambda *args: [json.loads(line) for line in command(*args).out.splitlines()]


@pytest.fixture
def found(rows, out):
    """The paths of a query's results, best first."""

    def search(query, *options):
        hits = rows("search", out, "--json", *options, "--", query)
        return [hit["url"].removeprefix(at("")) for hit in hits]

    return search
