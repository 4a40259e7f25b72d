"""Damage is named, what is intact can be exported, and a resumed crawl restores the rest."""

import json
import os
import random
import shutil

import pytest

from tests.command import FAST, export, fluxcrawl, settings
from tests.fluxcrawl.test_saved_settings import TITLES
from tests.web import Web, gzipped, page, redirect

COUNT = 120


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    """A finished crawl with a depth limit, a redirect and an error; and its site."""
    web, chance = Web(), random.Random(1)
    paths = [f"/p{number}" for number in range(COUNT)]
    site = web.site({path: page("/too-deep", body=chance.randbytes(900).hex()) for path in paths})
    site.pages |= {path: gzipped(site.pages[path]) for path in paths[::2]}
    site.pages |= {"/": page(*paths, "/old", "/gone"), "/old": redirect("/new"), "/new": page()}
    folder = tmp_path_factory.mktemp("whole") / "out"
    fluxcrawl("crawl", site.url(), "--out", folder, "--depth", 1, *FAST, *TITLES)
    yield site, folder, lasting(export(folder))
    web.close()


@pytest.fixture
def site(crawled, out):
    site, folder, _ = crawled
    shutil.copytree(folder, out)
    site.web.hits.clear()
    return site


def lasting(rows):
    kept = "status", "http_status", "title", "text", "error", "digest"
    return {url: [row["metadata"]["depth"], *map(row.get, kept)] for url, row in rows.items()}


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda file: file.stat().st_size)


def overwrite_middle(file):
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2 // 4096 * 4096)
        opened.write(b"\x55" * 4096)


HARM = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": lambda file: os.truncate(file, file.stat().st_size * 3 // 4 // 4096 * 4096),
    "overwritten": overwrite_middle,
}


def partial_export(out, *options):
    done = fluxcrawl("export", out, *options, expect=1)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize("harm", HARM)
def test_lost_pages_are_named_and_come_back_from_the_archive(crawled, site, out, harm):
    HARM[harm](file := largest(out, "pages/*.sqlite"))

    rows, said = partial_export(out)
    assert str(file) in said or "stored content of" in said
    if harm in ("cut short", "overwritten"):
        assert sum(bool(row["text"]) for row in rows) > COUNT // 2

    fluxcrawl("crawl", "--out", out)
    assert lasting(export(out)) == crawled[2]
    assert set(site.paths) <= {"/old", "/gone"}
    assert len(fluxcrawl("export", out, "--records", "titles").stdout.splitlines()) == COUNT + 2


@pytest.mark.parametrize("harm", HARM)
def test_lost_archive_records_are_named_and_fetched_again(site, out, harm):
    HARM[harm](file := largest(out, "warc/*.warc.gz"))

    rows, said = partial_export(out, "--raw")
    assert str(file) in said
    if harm == "overwritten":
        assert len(rows) > COUNT - 10

    fluxcrawl("crawl", "--out", out)
    assert len(site.paths) == COUNT + 2 - len(rows)
    assert len(fluxcrawl("export", out, "--raw").stdout.splitlines()) == COUNT + 2


@pytest.mark.parametrize("part", ["frontier/frontier.sqlite", "crawl.json", "outlinks.sqlite"])
def test_all_pages_are_exported_past_another_damaged_part(crawled, site, out, part):
    (out / part).write_bytes(b"\x55" * 8192)

    rows, said = partial_export(out)
    assert part.partition("/")[0] in said
    assert lasting({row["url"]: row for row in rows}) == crawled[2]

    fluxcrawl("crawl", "--out", out)
    assert site.paths == []
    assert lasting(export(out)) == crawled[2]
    fluxcrawl("crawl", "--out", out, "--depth", 2)
    assert site.paths == ["/too-deep"]


def test_a_lost_frontier_gets_back_the_links_that_were_queued(web, out):
    site = web.site({"/": page("/a", "/b"), "/a": page(), "/b": page()})
    fluxcrawl("crawl", site.url(), "--out", out, "--max-pages", 1, *FAST)
    shutil.rmtree(out / "frontier")
    (out / "hosts.sqlite").unlink()

    fluxcrawl("crawl", "--out", out, "--max-pages", 9)

    assert sorted(site.paths) == ["/", "/a", "/b"]


def test_nothing_is_built_on_a_folder_that_has_lost_pages(site, out):
    largest(out, "pages/*.sqlite").unlink()
    assert "is missing" in fluxcrawl("rank", out, expect=1).stderr


def test_archives_that_were_moved_on_purpose_are_not_fetched_again(site, out):
    shutil.rmtree(out / "warc")
    fluxcrawl("crawl", "--out", out, "-c", "crawl.restore.archives=false")
    fluxcrawl("status", out)
    assert site.paths == []


def test_the_warc_spout_reads_past_a_damaged_record_and_then_fails(site, out, tmp_path):
    overwrite_middle(file := largest(out, "warc/*.warc.gz"))
    config = settings({"warc.input": str(out), "crawl.dir": str(tmp_path / "again")})

    done = fluxcrawl("run", "configs/examples/reextract.flux", "--until-idle", *config, expect=1)

    assert f"records are damaged in {file}" in done.stderr
    assert len(export(tmp_path / "again")) > COUNT - 10


@pytest.mark.parametrize("other", ["warc/*.warc.gz", "frontier/*.sqlite", "outlinks.sqlite"])
def test_pages_come_back_although_another_part_is_lost_with_them(crawled, site, out, other):
    for file in out.glob("pages/*.sqlite"):
        file.unlink()
    largest(out, other).unlink()

    fluxcrawl("crawl", "--out", out)

    assert lasting(export(out)) == crawled[2]
    assert other.startswith("warc") or set(site.paths) <= {"/old", "/gone"}


def test_a_lost_frontier_gets_back_its_seeds_and_lost_rows_their_metadata(web, out, tmp_path):
    site, seeds = web.site(), tmp_path / "seeds.txt"
    site.default = page()
    seeds.write_text("".join(f"{site.url(f'/{n}')}\tlabel={n}\n" for n in range(5)))
    fluxcrawl("crawl", "--seeds", seeds, "--out", out, "--max-pages", 2, *FAST)
    shutil.rmtree(out / "frontier")
    largest(out, "pages/*.sqlite").unlink()

    fluxcrawl("crawl", "--out", out, "--max-pages", 9)

    assert [row["metadata"]["label"] for row in export(out).values()] == [[n] for n in "01234"]
    assert len(site.paths) == 5


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_lost_settings_must_be_given_again_and_cost_no_records(site, out, harm):
    HARM[harm](out / "settings.json")

    assert "--reset-settings" in fluxcrawl("crawl", "--out", out, expect=1).stderr
    fluxcrawl("crawl", "--out", out, "--reset-settings", "--depth", 1)

    assert site.paths == []
    assert len(fluxcrawl("export", out, "--records", "titles").stdout.splitlines()) == COUNT + 2
