"""A crawl folder remembers its crawl."""

import json
import os
import shutil
import signal

import flux
from flux.errors import Location
from flux.loading import saving
from tests.command import FAST, ROOT, Running, export, fetched, fluxcrawl, settings
from tests.web import Reply, in_turn, page

TITLES = settings({"extractors": {"titles": {"fields": {"key": "title"}}}})


def records(out, name="titles"):
    lines = fluxcrawl("export", out, "--records", name).stdout.splitlines()
    return {row["url"]: row for row in map(json.loads, lines)}


def test_a_retry_keeps_the_depth_limit_and_the_extractors(web, out):
    flaky = in_turn(Reply(status=404), page("/deep", title="Back"))
    site = web.site({"/": page("/a", "/b"), "/a": flaky, "/b": page("/deep"), "/deep": page()})
    fluxcrawl("crawl", site.url(), "--out", out, "--depth", 1, *FAST, *TITLES)

    fluxcrawl("frontier", "requeue", out, "--pattern", ".")
    said = fluxcrawl("crawl", "--out", out).stderr

    assert "Changed" not in said
    assert sorted(site.paths) == ["/", "/", "/a", "/a", "/b", "/b"]
    assert [row["key"] for row in records(out).values()] == ["Page", "Back", "Page"]


def test_a_flux_and_its_settings_outlive_their_files_and_the_folders_place(web, tmp_path):
    site = web.site({"/": page("/a"), "/a": page("/b"), "/b": page()})
    own = tmp_path / "own.flux"
    own.write_text(
        "includes: [{resource: true, file: /crawler.flux}]\n"
        "config: {content.markdown: true, fetcher.server.delay: 0}\n"
    )
    conf = tmp_path / "conf.yaml"
    conf.write_text("http.agent.name: keeper\ncrawl.max.depth: 1\n")
    fluxcrawl("crawl", site.url(), "--out", "first", "--flux", own, "--conf", conf, cwd=tmp_path)
    own.unlink()
    conf.unlink()
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")

    said = fluxcrawl("crawl", "--out", moved, "--depth", 2).stderr

    assert said.count("Changed:") == 1
    assert "Changed: crawl.max.depth: 1 -> 2" in said
    assert site.paths == ["/", "/a", "/b"]
    assert site.hits[-1].headers["User-Agent"].startswith("keeper")
    assert "to /b" in export(moved)[site.url("/a")]["markdown"]
    assert not (tmp_path / "first").exists()


def test_a_graph_comes_back_as_it_was_saved():
    for file in (ROOT / "configs").rglob("*.flux"):
        graph = json.loads(json.dumps(saving.graph_of(flux.read_flux(file))))
        assert graph["bolts"]
        assert saving.graph_of(saving.document_of(graph, Location("saved"))) == graph


def test_a_secret_is_not_saved_and_is_asked_for_by_name(web, out):
    site = web.site({"/": page("/a"), "/a": page()})
    login = {"http.basicauth.user": "ann", "http.credentials.allow.insecure": True}
    login |= {"http.custom.headers": ["Accept-Language=de"]}
    password = settings({"http.basicauth.password": "hunter2hunter2"})
    fluxcrawl("crawl", site.url(), "--out", out, "--depth", 0, *FAST, *settings(login), *password)
    assert not [
        path for path in out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]

    refusal = fluxcrawl("crawl", "--out", out, "--depth", 1, expect=2).stderr
    assert "needs http.basicauth.password again" in refusal
    assert site.paths == ["/"]

    fluxcrawl("crawl", "--out", out, "--depth", 1, *password)
    assert site.hits[-1].headers["Authorization"] == "Basic YW5uOmh1bnRlcjJodW50ZXIy"
    assert site.hits[-1].headers["Accept-Language"] == "de"


def test_a_folder_of_the_first_release_keeps_its_records_when_an_extractor_is_added(tmp_path):
    out = shutil.copytree(ROOT / "tests/releases/0.1.0/crawl", tmp_path / "crawl")
    birds, markdown = records(out, "birds"), {u: row["markdown"] for u, row in export(out).items()}

    fluxcrawl("crawl", "--out", out, "--max-pages", 1, *TITLES)

    assert birds
    assert records(out, "birds") == birds
    assert records(out).keys() >= birds.keys()
    assert {url: row["markdown"] for url, row in export(out).items()} == markdown


class TestUnreadSeeds:
    def interrupted(self, web, out, seeds):
        """A run that ends while it waits for the rest of its seeds, which come through a pipe."""
        site = web.site()
        site.default = page()
        read, write = os.pipe()
        with os.fdopen(write, "w") as pipe, os.fdopen(read) as stdin:
            print(site.url("/0"), file=pipe, flush=True)
            seeds.write_text("".join(f"{site.url(f'/{n}')}\n" for n in (1, 2)))
            files = ["--seeds", "-", "--seeds", seeds]
            with Running("crawl", "--out", out, *files, *FAST, stdin=stdin) as run:
                web.wait_until(lambda: site.paths)
                run.signal_group(signal.SIGINT)
                run.finish()
        return site

    def test_a_resume_reads_the_file_and_says_that_a_pipe_is_lost(self, web, out, tmp_path):
        site = self.interrupted(web, out, tmp_path / "seeds.txt")

        said = fluxcrawl("crawl", "--out", out, expect=1).stderr

        assert fetched(out) == {site.url(f"/{n}") for n in range(3)}
        assert "Incomplete after" in said
        assert "the seeds from standard input were not all read" in said

    def test_a_resume_says_that_the_file_is_gone_until_it_is_given_again(self, web, out, tmp_path):
        site = self.interrupted(web, out, tmp_path / "seeds.txt")
        moved = (tmp_path / "seeds.txt").rename(tmp_path / "moved.txt")

        said = fluxcrawl("crawl", "--out", out, expect=1).stderr
        assert f"the seed file {tmp_path / 'seeds.txt'} is gone" in said

        assert "Finished" in fluxcrawl("crawl", "--out", out, "--seeds", moved).stderr
        assert sorted(site.paths) == ["/0", "/1", "/2"]


def test_run_keeps_what_crawl_gave_and_a_substituted_secret_is_not_saved(web, out, tmp_path):
    site, conf = web.site({"/": page("/a"), "/a": page()}), tmp_path / "conf.yaml"
    fluxcrawl("crawl", site.url(), "--out", out, "--depth", 0, *FAST, *TITLES)
    conf.write_text('my.login: "ann/${ENV-DB_PASSWORD}"')
    config = {"crawl.dir": str(out), "urlfrontier.embedded.path": str(out / "frontier")}
    run = "run", "configs/crawler.flux", "--until-idle", "--conf", conf, "--env-filter"

    fluxcrawl(*run, *settings(config), env=os.environ | {"DB_PASSWORD": "hunter2"})

    assert (site.paths, len(records(out))) == (["/"], 1)
    assert "hunter2" not in (out / "settings.json").read_text()


def test_a_folder_without_saved_settings_keeps_its_filter_and_loses_wrong_records(web, out):
    site = web.site({"/": page("/private"), "/private": page()})
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", "filters.links={not: {prefix: /p}}")
    for name in ("settings.json", "inventory.json", "outlinks.sqlite"):  # As 0.1.0 left it.
        (out / name).unlink()
    (out / "crawl.json").write_text('{"format": 1, "frontier": "frontier"}')

    for each in ("li", "table"):
        extractors = {"rows": {"each": each, "fields": {"to": "a"}}}
        fluxcrawl("crawl", "--out", out, *settings({"extractors": extractors}))
        assert len(records(out, "rows")) == (each == "li")
    assert site.paths == ["/"]


def test_a_filter_file_is_found_from_another_directory_and_an_edit_of_it_applies(web, tmp_path):
    site, listed = (
        web.site({"/": page("/a", "/b"), "/a": page(), "/b": page()}),
        tmp_path / "no.txt",
    )
    listed.write_text("/a\n/b\n")
    rule = "-c", "filters.links={not: {prefix: {file: no.txt}}}"
    fluxcrawl("crawl", site.url(), "--out", "out", *FAST, *rule, cwd=tmp_path)
    listed.write_text("/b\n")

    fluxcrawl("crawl", "--out", tmp_path / "out")

    assert site.paths == ["/", "/a"]
