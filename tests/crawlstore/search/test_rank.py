import itertools
import random
import sqlite3

import networkx
import pytest

from crawlkit.records import Status
from crawlstore.graph.aliases import MAX_HOPS, resolve
from tests.command import FAST, fluxcrawl, settings
from tests.crawlstore.search.conftest import at
from tests.web import page, redirect


def assert_agrees(ranked, graph, url=at):
    expected = networkx.pagerank(networkx.DiGraph(graph), tol=1e-14, max_iter=1000)
    scores = {row["url"]: row["score"] for row in ranked}
    assert scores == pytest.approx({url(name): score for name, score in expected.items()}, abs=1e-9)


def test_a_crawl_is_ranked_as_networkx_ranks_its_site(web, out, rows):
    chance, paths = random.Random(1), [f"/p{number}" for number in range(40)]
    links = {path: chance.choices(paths, k=chance.randrange(6)) for path in paths}
    links["/"] = paths
    noise = ["/missing", "#top"]
    pages = {
        path: page(*(f"{target}#part" for target in to), *to, *noise) for path, to in links.items()
    }
    pages["/p0"], links["/p0"] = page("/moved"), ["/p1"]
    site = web.site({**pages, "/moved": redirect("/p1")})
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings({"topology.workers": 1}))

    ranked = rows("rank", out, "--json")
    assert_agrees(ranked, {path: set(to) - {path} for path, to in links.items()}, site.url)
    assert ranked == sorted(ranked, key=lambda row: -row["score"])


def test_redirects_and_canonicals_are_resolved(stored, rows):
    stored.page("a", links=["old", "b", "b?print", "loop1", "dead-end", "a?ref", "logo"])
    stored.page("logo", content_type="image/png")
    stored.page("a?ref", canonical="a")
    stored.redirect("old", "older")
    stored.redirect("older", "b")
    stored.page("b", links=["slash/"])
    stored.page("b?print", canonical="b", links=["orphan"])
    stored.redirect("loop1", "loop2")
    stored.redirect("loop2", "loop1")
    stored.redirect("dead-end", "missing")
    stored.failure("missing")
    stored.page("orphan", canonical="missing")
    stored.page("slash", canonical="slash/", links=["a"])
    stored.redirect("slash/", "slash")

    graph = {"a": ["b"], "b": ["slash", "orphan"], "slash": ["a"]}
    assert_agrees(rows("rank", stored.path, "--json"), graph)
    [shown] = rows("rank", stored.path, at("old"), "--json")
    assert shown["url"] == at("b")
    assert [link["url"] for link in shown["inlinks"]] == [at("a")]
    assert [link["url"] for link in shown["outlinks"]] == [at("orphan"), at("slash")]


def test_a_resolved_url_stands_for_itself_whatever_the_loops():
    for onward in itertools.product([None, 0, 1, 2, 3], repeat=4):
        for is_page in itertools.product([False, True], repeat=4):
            ends = [resolve(number, onward.__getitem__, is_page.__getitem__) for number in range(4)]
            assert all(end is None or (is_page[end] and ends[end] == end) for end in ends)
            assert all(ends[number] is not None for number in range(4) if is_page[number])


def test_an_endless_chain_is_given_up():
    assert resolve(0, lambda hop: hop + 1, lambda hop: hop > MAX_HOPS + 1) is None


def test_the_latest_answer_counts_and_a_passing_failure_does_not(stored, rows):
    stored.page("a", links=["b"])
    stored.page("b", links=["a"])
    stored.page("c")
    [before] = rows("rank", stored.path, at("b"), "--json")
    stored.page("a", links=["c"])
    stored.failure("b")
    stored.failure("c", Status.FETCH_ERROR)

    assert_agrees(rows("rank", stored.path, "--json"), {"a": ["c"]})
    [after] = rows("rank", stored.path, at("b"), "--json")
    assert (len(before["inlinks"]), len(before["outlinks"])) == (1, 1)
    assert (after["score"], after["inlinks"], after["outlinks"]) == (None, [], [])


def test_each_crawl_id_is_ranked_alone(stored, rows):
    stored.page("a", links=["b"], crawl_id="one")
    stored.page("b", crawl_id="one")
    stored.page("b", links=["a"], crawl_id="two")
    ranked = rows("rank", stored.path, "--json")
    assert_agrees([row for row in ranked if row["crawl_id"] == "one"], {"a": ["b"]})
    assert_agrees([row for row in ranked if row["crawl_id"] == "two"], {"b": []})


def test_what_is_printed(stored, command):
    assert "Pages ranked: 0." in command("rank", stored.path).err
    stored.page("a", links={"b": "to \x1b[2Jb"})
    stored.page("b")
    assert command("rank", stored.path, "--limit", 1).out == f"0.64912281  {at('b')}\n"
    assert f"Inlinks: 1\n  {at('a')}  to \\x1b[2Jb\n" in command("rank", stored.path, at("b")).out
    assert "no page links to it" in command("rank", stored.path, at("c"), expect=1).err
    assert "not a URL" in command("rank", stored.path, "b", expect=2).err
    assert "embedded frontier" in command("rank", stored.path, "--prioritize", expect=2).err


def test_ranks_of_a_later_format_are_refused(stored, command):
    command("rank", stored.path)
    sql = sqlite3.connect(stored.folder.ranks)
    sql.execute("PRAGMA user_version = 99")
    sql.close()
    assert "Upgrade fluxcrawl" in command("index", stored.path, expect=1).err


def test_the_best_linked_waiting_urls_are_fetched_first(web, out, command):
    site = web.site({"/": page("/a", "/b"), "/a": page("/x", "/y", "/z"), "/b": page("/y", "/z")})
    site.pages["/"], site.pages["/c"] = page("/a", "/b", "/c"), page("/z")
    one_at_a_time = settings({"fetcher.server.delay": 0, "topology.workers": 1})
    crawl = "crawl", site.url(), "--out", out, *one_at_a_time
    fluxcrawl(*crawl, "--max-pages", 4)
    assert sorted(site.paths) == ["/", "/a", "/b", "/c"]

    assert "given a priority: 3." in command("rank", out, "--prioritize").err
    fluxcrawl(*crawl, "--max-pages", 7)
    assert site.paths[4:] == ["/z", "/y", "/x"]
