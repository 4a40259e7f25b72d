"""What differs on macOS and Windows, with their rules played on this system."""

import asyncio
import errno
import fcntl
import os
import signal
import sqlite3
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from crawlkit import disk, shell
from crawlkit.protocols import settings
from crawlkit.records import Page
from crawlstore.database import open_for_writing
from crawlstore.warc import files
from crawlstore.warc.records import response_record
from fluxcrawl import stop_signals
from tests import command
from tests.command import ROOT
from tests.web import flat_site
from topology.local.entry_point import STOP_SIGNALS

RECORD = response_record(Page("http://a.test/", b"text"))
F_FULLFSYNC = 51


@pytest.fixture
def macos(monkeypatch):
    """Notes each sync. The full one raises `error`, if that is set."""
    system = SimpleNamespace(syncs=[], error=None)

    def control(descriptor, operation):
        assert operation == F_FULLFSYNC
        if system.error:
            raise OSError(system.error, os.strerror(system.error))
        system.syncs.append(("full", os.fstat(descriptor).st_ino))

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda fd: system.syncs.append(("plain", os.fstat(fd).st_ino)))
    return system


@pytest.fixture
def windows(monkeypatch):
    """No file that is open can be renamed or deleted."""

    def refusing(act):
        def act_unless_open(*paths):
            if {file.path for file in psutil.Process().open_files()} & set(map(str, paths)):
                raise PermissionError(errno.EACCES, "Sharing violation")
            return act(*paths)

        return act_unless_open

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    for module in (disk, files, settings, shell, stop_signals):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))


def test_on_macos_a_record_and_its_files_name_get_past_the_drives_cache(macos, tmp_path):
    files.WarcWriter(tmp_path, rotate_bytes=1).append([RECORD])

    [path] = tmp_path.iterdir()
    assert macos.syncs == [("full", tmp_path.stat().st_ino), ("full", path.stat().st_ino)]


def test_on_macos_only_a_file_system_without_the_full_sync_gets_the_plain_one(macos, tmp_path):
    with (tmp_path / "a").open("wb") as file:
        macos.error = errno.EIO
        with pytest.raises(OSError, match="Input/output error"):
            disk.sync_file(file)
        macos.error = errno.ENOTSUP
        disk.sync_file(file)

    assert [kind for kind, _ in macos.syncs] == ["plain"]


def test_no_other_module_syncs_by_itself():
    packages = [marker.parent for marker in ROOT.glob("*/py.typed")]
    modules = [module for package in packages for module in package.rglob("*.py")]

    syncing = [module for module in modules if b"os.fsync" in module.read_bytes()]

    assert syncing == [ROOT / "crawlkit" / "disk.py"]


def test_sqlite_commits_and_checkpoints_with_the_full_sync(tmp_path, monkeypatch):
    settings_at = {}

    class Watched(sqlite3.Connection):
        def execute(self, statement, *values):
            settings_at[statement] = super().execute("PRAGMA fullfsync").fetchone()
            return super().execute(statement, *values)

    sql = open_for_writing(tmp_path / "a.sqlite", "CREATE TABLE t (body)", 1, sync=True)
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))

    sql.executemany("INSERT INTO t VALUES (?)", [[bytes(100_000)]] * 64)

    assert sql.execute("PRAGMA fullfsync").fetchone() == (1,)
    assert settings_at["PRAGMA wal_checkpoint(PASSIVE)"] == (1,)
    sql.close()


def test_on_windows_archives_are_closed_and_recovered(windows, tmp_path):
    (tmp_path / "a.warc.gz.open").write_bytes(RECORD + RECORD[:20])
    (tmp_path / "b.warc.gz.open").touch()

    files.recover(tmp_path)
    files.WarcWriter(tmp_path, rotate_bytes=1).append([RECORD])

    closed = sorted(tmp_path.iterdir())
    assert [path.suffix for path in closed] == [".gz", ".gz"]
    assert all(path.read_bytes().endswith(RECORD) for path in closed)


def test_on_windows_an_archive_that_is_being_read_gets_its_name_later(
    windows, tmp_path, monkeypatch
):
    monkeypatch.setattr(disk, "IN_USE_WAIT_S", 0)
    writer = files.WarcWriter(tmp_path, rotate_bytes=2**20)
    writer.append([RECORD])
    [path] = tmp_path.iterdir()

    with path.open("rb"):
        writer.close()
    assert path.exists()
    files.recover(tmp_path)

    assert path.with_suffix("").read_bytes().endswith(RECORD)


def test_on_windows_a_file_is_replaced_once_its_reader_is_done(windows, tmp_path, monkeypatch):
    (draft := tmp_path / "new").write_text("new")
    (target := tmp_path / "old").write_text("old")

    with target.open() as reader:
        waiting = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: reader.close())
        monkeypatch.setattr(disk, "time", waiting)
        disk.replace(draft, target)

    assert target.read_text() == "new"


async def test_on_windows_a_signal_reaches_a_loop_that_has_no_handlers(windows, monkeypatch):
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", None)
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    stopped = asyncio.Event()
    try:
        stop_signals.call_in_loop_on_signal(stopped.set)
        signal.raise_signal(signal.SIGTERM)
        await asyncio.wait_for(stopped.wait(), 60)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def test_on_windows_a_command_is_quoted_for_cmd(windows):
    line = shell.quoted(r"C:\env\python.exe", "-m", "pip", "redis>=8", r"C:\My crawls")

    assert line == r'C:\env\python.exe -m pip "redis>=8" "C:\My crawls"'


def test_on_windows_file_urls_are_refused(windows, tmp_path):
    [problem] = settings.FileSettings(root=str(tmp_path)).problems()

    assert "Windows" in problem.message


INTERRUPTED_ONCE = """
import multiprocessing.connection as connection, signal, sys
from fluxcrawl.cli import main

def interrupted(*_):
    connection.wait = wait
    signal.raise_signal(signal.SIGINT)
    raise InterruptedError

wait, connection.wait = connection.wait, interrupted
sys.exit(main())
"""


def test_on_windows_ctrl_c_breaks_a_wait_and_the_crawl_stops_in_order(web, out, monkeypatch):
    monkeypatch.setattr(command, "FLUXCRAWL", [sys.executable, "-c", INTERRUPTED_ONCE])

    done = command.fluxcrawl("crawl", web.site(flat_site(3)).url(), "--out", out)

    assert "Stopped after" in done.stderr
