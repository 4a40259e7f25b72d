"""Every page is in the index, and duplicates are folded only in the results."""

import asyncio
import shutil
import subprocess
import sys

from crawlkit.records import Document
from crawlstore.search.building import update_index
from crawlstore.search.searching import search
from tests.command import ROOT
from tests.conftest import unavailable
from tests.crawlstore.search.conftest import at
from tests.crawlstore.search.test_live import indexer_of
from topology.testing import RecordingTicket

MENU = " ".join(f"menu{number}" for number in range(400))


def test_pages_under_one_long_menu_are_results_of_their_own(stored, command, found):
    for number in range(12):
        stored.page(f"p{number}", f"{MENU} kettle model{number}", title=f"Kettle {number}")
    assert "12 written" in command("index", stored.path).err

    assert [found(f"model{number}") for number in range(12)] == [[f"p{n}"] for n in range(12)]
    assert len(found("kettle", "--limit", 50)) == 12


def test_near_duplicates_are_folded_and_can_be_reached(stored, command, found, rows):
    names = [f"p{number:02}" for number in range(13)]
    for name in names:
        stored.page(name, f"{MENU} kettle only{name}", title="Shop")
    stored.page("other", f"kettle {MENU[::-1]} {MENU[::-1]}", title="Shop")
    command("index", stored.path, "-c", "search.shards=3")

    assert [found(f"only{name}") for name in names] == [[name] for name in names]
    first, second = rows("search", stored.path, "kettle", "--json")
    assert (first["url"], first["similar_count"], len(first["similar"])) == (at("p00"), 12, 10)
    assert (second["url"], second["similar"]) == (at("other"), [])
    assert found("kettle", "--offset", 1) == ["other"]
    assert sorted(found("kettle", "--unfold", "--limit", 50)) == ["other", *names]
    printed = command("search", stored.path, "kettle")
    assert printed.out.count("Similar: https://example.com/p") == 3
    assert "and 9 more, which --unfold lists" in printed.out
    assert "1 to 2 of 2." in printed.err
    assert "0 written, 14 unchanged" in command("index", stored.path).err

    stored.failure("p00")
    command("index", stored.path)
    assert found("kettle") == ["p01", "other"]


def test_a_canonical_link_folds_a_page_but_never_hides_it(stored, command, found):
    stored.page("a-print", "plum printed", title="Plums", canonical="plums")
    stored.page("plums", f"plum {MENU}", title="Plums")
    stored.page("home", "welcome", title="Home", links={"figs": "figs", "pears": "pears"})
    for name in "figs", "pears":
        stored.page(name, f"{name} fruit", title=name, canonical="home")
    command("index", stored.path)

    assert (found("plum"), found("printed")) == (["plums"], ["a-print"])
    assert sorted(found("fruit")) == ["figs", "pears"]
    assert "pears" not in found("figs")


def test_the_last_word_of_a_long_page_is_found(stored, command, found):
    stored.page("long", "filler " * 200_000 + "quince")
    command("index", stored.path)
    assert found("quince") == ["long"]


def old_crawl(stored):
    shutil.copytree(ROOT / "tests/releases/0.1.0/crawl", stored.path, dirs_exist_ok=True)

    def herons():
        return {hit.url for hit in search(stored.folder, "shallows", fold=False).hits}

    assert len(herons()) == 1
    return herons


def test_an_index_of_the_first_format_is_mended(stored, command):
    herons = old_crawl(stored)
    command("index", stored.path)
    assert len(herons()) == 2


async def test_a_live_crawl_mends_it_too(stored):
    herons, bolt = old_crawl(stored), indexer_of(stored)
    await bolt.open()
    bolt.accept(Document(at("new"), text="shallows"), ticket := RecordingTicket())
    bolt.flush()
    await ticket.finished()
    await bolt.close()
    assert len(herons()) == 3


async def test_a_live_copy_is_folded_into_a_page_that_had_its_title_to_itself(stored):
    await asyncio.to_thread(stored.page, "first", f"{MENU} kettle red", title="Shop")
    update_index(stored.folder)
    bolt = indexer_of(stored)
    await bolt.open()
    copy = Document(at("copy"), title="Shop", text=f"{MENU} kettle blue")
    bolt.accept(copy, ticket := RecordingTicket())
    bolt.flush()
    await ticket.finished()
    await bolt.close()

    (hit,) = search(stored.folder, "kettle").hits
    assert (hit.url, hit.similar) == (at("first"), [at("copy")])


def test_a_read_only_folder_is_searched(stored, command):
    stored.page("a", "apple")
    command("index", stored.path)
    modes = {file.stat().st_mode for file in stored.folder.index.glob("shards-*/0/[!.]*")}
    assert len(modes) == 1  # Whoever may read one file may read all.

    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        unavailable("there are no mount namespaces")
    script = 'mount --bind -o ro "$1" "$1" && ! touch "$1/a" && "$0" -m fluxcrawl search "$1" apple'
    words = ["unshare", "-rm", "sh", "-c", script, sys.executable, stored.path]
    run = subprocess.run(words, capture_output=True, text=True, check=False)
    assert at("a") in run.stdout, run.stderr
