"""How the command's workers come to be: as copies of it, or as fresh interpreters."""

import threading
from pathlib import Path

from tests.command import FAST, Running
from tests.web import page


def held_page(release):
    return lambda _handler: release.wait(60) and page()


def open_files(pid):
    return {path.readlink().name for path in Path(f"/proc/{pid}/fd").iterdir() if path.is_symlink()}


def test_forked_workers_hold_none_of_the_commands_locks(web, tmp_path):
    release = threading.Event()
    site = web.site({"/": held_page(release)})
    with Running("crawl", site.url(), "--out", tmp_path, *FAST, "-c", "topology.workers=2") as run:
        web.wait_until(lambda: "/" in site.paths)
        own = Path(f"/proc/{run.process.pid}/cmdline").read_bytes()
        locks = {name for name in open_files(run.process.pid) if name.endswith("lock")}
        assert len(locks) == len(run.workers()) == 2
        for worker in run.workers():
            assert Path(f"/proc/{worker}/cmdline").read_bytes() == own
            assert not locks & open_files(worker)
        release.set()
        assert "1 fetched" in run.finish()


def test_a_users_module_is_imported_afresh_in_every_worker(web, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os, pathlib, crawlkit\n"
        "pathlib.Path(__file__).with_name(f'{os.getpid()}.imported').touch()\n"
        "class Idle(crawlkit.Middleware): pass\n"
    )
    (flux := tmp_path / "mine.flux").write_text(
        "includes: [{resource: true, file: crawler.flux}]\n"
        "config: {fetcher.middlewares: [mine.Idle], topology.workers: 2}"
    )
    site = web.site({"/": page()})
    with Running("crawl", site.url(), "--out", tmp_path / "out", "--flux", flux, *FAST) as run:
        run.finish()
    assert len(list(tmp_path.glob("*.imported"))) == 3
