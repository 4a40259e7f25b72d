import json
import os
import shutil
import stat
import zipfile

import pytest

from flux import bundle
from tests.command import FAST, fetched, fluxcrawl
from tests.web import flat_site

JOB = """
includes:
  - {file: /crawler.flux, resource: true}
  - {file: site.yaml, override: true}
  - {file: ../common/stamp.flux}
bolts:
  - {id: tagger, className: bolts.tagger.Tagger, parallelism: workers}
streams:
  - {from: parser, to: tagger, grouping: {type: SHUFFLE}}
"""
TAGGER = """
import logging
from pathlib import Path

from topology import Bolt


class Tagger(Bolt):
    def process(self, page):
        from wording import PHRASE  # Only a worker gets this far.

        tag = (Path(__file__).parent.parent / "data/tag.txt").read_text()
        logging.getLogger("tagger").warning("%s %s: %s", PHRASE, tag, page.url)
"""
STAMP_FLUX = """
bolts:
  - {id: stamp, className: stamp.Stamp}
streams:
  - {from: parser, to: stamp, grouping: {type: SHUFFLE}}
"""
STAMP = "from topology import Bolt\nclass Stamp(Bolt):\n    def process(self, page): pass\n"
PLAIN = "includes: [{file: /crawler.flux, resource: true}]\n"
MANIFEST = {"format": 1, "flux": "job.flux"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def members(path):
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) - {bundle.MANIFEST}


def archive_of(path, manifest, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        if manifest:
            archive.writestr(bundle.MANIFEST, json.dumps(manifest))
        for name, content in {"job.flux": PLAIN, **files}.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def job(tmp_path):
    """A bundle whose sources are gone."""
    files = {
        "job/job.flux": JOB,
        "job/site.yaml": "config: {http.agent.name: bundled}",
        "job/bolts/tagger.py": TAGGER,
        "job/wording.py": "PHRASE = 'tagged as'",
        "job/data/tag.txt": "blue",
        "common/stamp.flux": STAMP_FLUX,
        "common/stamp.py": STAMP,
    }
    sources = write(tmp_path / "sources", files)
    fluxcrawl("bundle", sources / "job/job.flux", "-o", tmp_path / "job.zip", cwd=tmp_path)
    shutil.rmtree(sources)
    return tmp_path / "job.zip"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the command unpacks."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize(
    "command",
    [["crawl", "--flux"], ["run", "--until-idle", "-c", "urlfrontier.embedded.path=queue"]],
)
def test_workers_run_a_bundle_from_any_folder(web, job, tmp_path, scratch, command):
    site = web.site(flat_site(5))
    elsewhere = write(tmp_path / "elsewhere", {"site.yaml": "config: {http.agent.name: decoy}"})
    options = ["--seeds", "-", "-c", "topology.workers=2", *FAST]

    done = fluxcrawl(*command, job, *options, input=site.url(), cwd=elsewhere)

    assert len(fetched(elsewhere / "crawl")) == 6
    assert done.stderr.count("tagged as blue") == 6
    assert all(hit.headers["User-Agent"].startswith("bundled") for hit in site.hits)
    assert not list(scratch.iterdir())


def test_check_reads_a_bundle_of_any_name_and_says_where_settings_come_from(job):
    shown = fluxcrawl("check", job.rename(job.with_name("mounted"))).stdout

    assert "bolts.tagger.Tagger" in shown
    assert "stamp.Stamp" in shown
    assert "mounted/site.yaml:1" in shown


def test_only_the_users_own_files_go_in_and_the_command_says_which(tmp_path):
    wanted = {"job.flux", "parts.py", "lists/stop words.txt"}
    unwanted = {
        ".env": ".env",
        ".git": ".git/config",
        "env": "env/pyvenv.cfg",
        "__pycache__": "__pycache__/parts.pyc",
        "yesterday": "yesterday/crawl.json",
        "queue": "queue/frontier.sqlite",
    }
    write(tmp_path, dict.fromkeys([*wanted, *unwanted.values()], "") | {"job.flux": PLAIN})
    (tmp_path / "lists/up").symlink_to("..")
    os.mkfifo(tmp_path / "pipe")
    fluxcrawl("bundle", "job.flux", "-o", "old.zip", cwd=tmp_path)

    said = fluxcrawl("bundle", "job.flux", "-o", "job.zip", cwd=tmp_path).stderr

    packed, left_out = said.split("Left out")
    assert members(tmp_path / "job.zip") == wanted
    assert all(name in packed for name in wanted)
    assert all(f"  {name} " in left_out for name in [*unwanted, "old.zip", "pipe", "lists/up"])
    assert (tmp_path / "job.zip").read_bytes() == (tmp_path / "old.zip").read_bytes()


def test_an_include_from_a_folder_without_components_travels_alone(tmp_path):
    flux = "includes: [{file: /crawler.flux, resource: true}, {file: site.yaml}, {file: .own.yaml}]"
    files = {"site.yaml": "config: {my.site: 1}", "diary.txt": "", "unrelated.py": ""}
    write(tmp_path, files | {"job/job.flux": flux, "job/.own.yaml": "config: {my.own: 2}"})

    fluxcrawl("bundle", "job/job.flux", "-o", "job.zip", cwd=tmp_path)

    names = {name.rpartition("/")[2] for name in members(tmp_path / "job.zip")}
    assert names == {"job.flux", ".own.yaml", "site.yaml"}
    assert "my.site" in fluxcrawl("check", "../job.zip", cwd=tmp_path / "job").stdout


def test_a_program_stays_executable(tmp_path):
    write(tmp_path, {"job.flux": PLAIN, "tool": "#!/bin/sh"})
    (tmp_path / "tool").chmod(0o755)
    fluxcrawl("bundle", "job.flux", "-o", "job.zip", cwd=tmp_path)

    assert os.access(bundle.unpack(tmp_path / "job.zip").flux.with_name("tool"), os.X_OK)


@pytest.mark.parametrize(
    ("files", "output", "message"),
    [
        ({"job.flux": JOB}, "job.zip", "'site.yaml' does not exist"),
        ({"job.flux": PLAIN + "config: {topology.wokers: 2}"}, "job.zip", "topology.workers"),
        ({"a\\b.txt": ""}, "job.zip", "Rename it"),
        ({}, "job.flux", "exists and is not a bundle"),
        ({}, "missing/job.zip", "there is no folder missing"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, files, output, message):
    files = {"job.flux": PLAIN, **files}
    write(tmp_path, files)

    assert message in fluxcrawl("bundle", "job.flux", "-o", output, cwd=tmp_path, expect=2).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_the_size_limit_holds_for_packing_and_unpacking(tmp_path):
    large = archive_of(tmp_path / "large.zip", MANIFEST, {"zeros": bytes(bundle.MAX_BYTES)})
    write(tmp_path, {"job.flux": PLAIN, "model.bin": ""})
    os.truncate(tmp_path / "model.bin", bundle.MAX_BYTES)

    said = fluxcrawl("bundle", "job.flux", "-o", "job.zip", cwd=tmp_path, expect=2).stderr

    assert "100 MiB" in said
    assert "model.bin" in said
    assert "100 MiB" in fluxcrawl("check", large, expect=2).stderr


@pytest.mark.parametrize("name", ["../out.py", "a/../../out.py", "{tmp}/out.py", "..\\out.py"])
def test_a_member_that_leads_outside_is_refused(tmp_path, scratch, name):
    path = archive_of(tmp_path / "job.zip", MANIFEST, {name.format(tmp=tmp_path): ""})

    assert "could lead outside the bundle" in fluxcrawl("check", path, expect=2).stderr
    assert not list(tmp_path.rglob("*out.py"))


def test_a_link_is_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    path = archive_of(tmp_path / "job.zip", MANIFEST, {link: ".."})

    assert "'link' could lead outside" in fluxcrawl("check", path, expect=2).stderr


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"format": 2, "flux": ["another", "shape"]}, "format 2, and this fluxcrawl reads up to 1"),
        (None, "is not a bundle"),
        ({"format": "one"}, "is damaged"),
        ({"format": 1, "flux": "../job.flux"}, "does not hold it"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(tmp_path, manifest, message):
    path = archive_of(tmp_path / "job.zip", manifest, {})

    assert message in fluxcrawl("check", path, expect=2).stderr


def test_half_a_bundle_is_refused(job):
    os.truncate(job, job.stat().st_size // 2)

    assert "the bundle is damaged" in fluxcrawl("run", job, expect=2).stderr


def test_a_bundle_carries_the_filter_files_that_settings_name(web, tmp_path):
    site = web.site(flat_site(3))
    rule = {"class": "org.apache.stormcrawler.filtering.regex.RegexURLFilter"}
    files = {
        "job/job.flux": PLAIN + "config: {urlfilters.config.file: urlfilters.json}",
        "urlfilters.json": json.dumps({"org.apache.stormcrawler.filtering.URLFilters": [rule]}),
        "default-regex-filters.txt": "-/p1\n+.\n",
        "unrelated.txt": "",
    }
    sources = write(tmp_path / "sources", files)
    fluxcrawl("bundle", "job/job.flux", "-o", tmp_path / "job.zip", cwd=sources)
    shutil.rmtree(sources)

    assert members(tmp_path / "job.zip") == {"job.flux", *list(files)[1:3]}
    fluxcrawl("crawl", site.url(), "--flux", "job.zip", *FAST, cwd=tmp_path)
    assert sorted(site.paths) == ["/", "/p0", "/p2"]
