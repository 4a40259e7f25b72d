"""What retention deletes and what it spares, on real files."""

import asyncio
import contextlib
import math
import os
import random

import pytest

from crawlstore import inventory, pages
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, PageWriter, Visit
from crawlstore.retention.archives import delete_archives
from crawlstore.retention.record import Deleted
from crawlstore.retention.settings import Limit
from crawlstore.retention.visits import delete_visits
from fluxcrawl.export.changes import changes

NOW = 1_000_000.0


@pytest.fixture
def folder(tmp_path):
    return CrawlFolder(tmp_path)


def archive(folder, name, age_s, size=100):
    folder.warc.mkdir(parents=True, exist_ok=True)
    (folder.warc / name).write_bytes(b"x" * size)
    os.utime(folder.warc / name, (NOW - age_s,) * 2)


def names(folder):
    return {file.name for file in folder.warc.iterdir()}


@pytest.mark.parametrize(
    ("limit", "left"),
    [
        (Limit(math.inf, math.inf), "abc"),
        (Limit(25, math.inf), "ac"),
        (Limit(math.inf, 400), "abc"),
        (Limit(math.inf, 399), "ac"),
        (Limit(25, 250), "c"),
        (Limit(1, 1), ""),
    ],
)
def test_the_oldest_archives_go_and_never_an_open_or_a_foreign_file(folder, limit, left):
    ages = {"a.warc.gz": 20, "b.warc.gz": 30, "c.warc.gz": 10, "d.warc.gz.open": 99, "notes": 99}
    for name, age_s in ages.items():
        archive(folder, name, age_s)
    delete_archives([folder], limit, NOW)
    assert names(folder) == {"d.warc.gz.open", "notes", *(f"{name}.warc.gz" for name in left)}


def test_folders_share_the_size_limit(tmp_path):
    old, new = CrawlFolder(tmp_path / "old"), CrawlFolder(tmp_path / "new")
    archive(old, "z.warc.gz", 20)
    archive(new, "a.warc.gz", 10)
    delete_archives([new, old], Limit(math.inf, 150), NOW)
    assert (names(old), names(new)) == (set(), {"a.warc.gz"})
    assert (Deleted.read(old).archives_until, Deleted.read(new).archives_until) == (NOW - 20, 0)


def test_a_deleted_archive_is_no_damage_but_a_lost_one_still_is(folder):
    archive(folder, "old.warc.gz", 30)
    archive(folder, "new.warc.gz", 10)
    inventory.InventoryUpdater(folder)
    delete_archives([folder], Limit(20, math.inf), NOW)
    inventory.check_archives(folder)
    (folder.warc / "new.warc.gz").unlink()
    with pytest.raises(StoreError, match=r"new\.warc\.gz is missing"):
        inventory.check_archives(folder)


def history(chance, url, count):
    """Visits that are one second apart, of every kind that revisits make."""
    version = None
    for second in range(count):
        at, kind = (url, "DEFAULT", NOW - count + second), chance.random()
        if version and kind < 0.45:
            yield Visit(*at, "FETCHED", 304, "not modified", signature=version)
        elif kind < 0.7:
            version = f"v{second}"
            content = Content(title=version, text=chance.randbytes(500).hex()).pack()
            yield Visit(*at, "FETCHED", 200, packed=content, signature=version)
        elif kind < 0.85:
            yield Visit(*at, "FETCH_ERROR", 503, "HTTP 503")
        else:
            version = None
            yield Visit(*at, "ERROR", 404, "HTTP 404")


@pytest.fixture
def stored(folder):
    chance = random.Random(1)
    visits = [visit for n in range(150) for visit in history(chance, f"http://a/{n}", 12)]
    chance.shuffle(visits)
    for task in range(2):
        with contextlib.closing(PageWriter(folder.page_file("store", task))) as writer:
            asyncio.run(writer.write(visits[task::2]))
    return lambda: pages.visits(folder.page_files(), None, content=True)


@pytest.mark.parametrize("age_s", [0.001, 3.5, 8.5])
def test_every_state_and_change_since_the_limit_stays_known(folder, stored, age_s):
    def answers():
        times = [NOW - age_s, NOW - age_s / 2]
        return list(pages.latest(stored())), [list(changes(stored(), at).rows) for at in times]

    before, rows = answers(), list(map(pages.last_row, folder.page_files()))
    delete_visits([folder], Limit(age_s, math.inf), NOW, lambda: False)
    assert answers() == before
    assert list(map(pages.last_row, folder.page_files())) == rows
    assert sum(visit.time >= NOW - age_s for visit in stored()) == 150 * int(age_s)
    assert sum(visit.time < NOW - age_s for visit in stored()) < 150 * 2
    assert Deleted.read(folder).visits_until == NOW - age_s


def test_a_size_limit_takes_only_the_oldest_visits(folder, stored):
    def size():
        return sum(len(visit.packed or b"") for visit in stored())

    before, latest = size(), list(pages.latest(stored()))
    on_disk = sum(file.stat().st_size for file in folder.page_files())
    delete_visits([folder], Limit(math.inf, on_disk * 2), NOW, lambda: False)
    assert (size(), folder.retention.exists()) == (before, False)
    delete_visits([folder], Limit(math.inf, on_disk * 0.8), NOW, lambda: False)
    assert before * 0.5 < size() < before * 0.9
    assert NOW - 12 < Deleted.read(folder).visits_until < NOW - 2
    assert list(pages.latest(stored())) == latest
