import json
import sys

import pytest

from crawlkit.records import Page
from crawlstore.folder import CrawlFolder, CrawlManifest
from crawlstore.pages import Content, PageWriter, Visit
from crawlstore.warc.files import WarcWriter
from crawlstore.warc.records import response_record
from fluxcrawl.cli import main

SITE = "http://a.test"


def stored(path, time=1.0, crawl_id="DEFAULT", **content):
    return Visit(SITE + path, crawl_id, time, "FETCHED", 200, packed=Content(**content).pack())


def failed(path, code=404, time=1.0, status="ERROR", reason=""):
    return Visit(SITE + path, "DEFAULT", time, status, code, reason or f"HTTP {code}")


def moved(path, target, time=1.0):
    return Visit(SITE + path, "DEFAULT", time, "REDIRECTION", 301, "redirect", SITE + target)


class Crawl:
    """A crawl folder that a test fills by hand, and exports in this process."""

    def __init__(self, path, capture):
        path.mkdir()
        self.folder, self._capture = CrawlFolder(path), capture
        self.folder.write_manifest(CrawlManifest())

    async def store(self, *visits):
        writer = PageWriter(self.folder.page_file("store", 0))
        await writer.write(list(visits))
        writer.close()

    def archive(self, *pages: Page):
        writer = WarcWriter(self.folder.warc, 1 << 30)
        writer.append([response_record(page) for page in pages])
        writer.close()

    def export(self, *args, expect=0):
        """Standard output, or the error."""
        code = main(["export", str(self.folder.path), *map(str, args)])
        said = self._capture.readouterr()
        assert code == expect, said.err
        return said.err.decode() if expect else said.out

    def rows(self, *args):
        return [json.loads(line) for line in self.export(*args).splitlines()]


@pytest.fixture
def crawl(out, capfdbinary, monkeypatch):
    monkeypatch.setattr("fluxcrawl.cli.logs.configure", lambda *_: None)
    monkeypatch.setattr("fluxcrawl.cli.logs.error", lambda text: print(text, file=sys.stderr))
    return Crawl(out, capfdbinary)
