"""No checkpoint may run beside a commit, or an older SQLite can corrupt the file."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

import pytest

from crawlstore import database
from frontier_client import FrontierUrl
from frontier_server.sqlite import database as frontier_database
from frontier_server.sqlite.store import SqliteFrontierStore

LIMIT = 256 * 1024
INSERT = "INSERT INTO rows VALUES (zeroblob(100))"


@pytest.fixture(autouse=True)
def small_logs(monkeypatch):
    monkeypatch.setattr(database, "LOG_LIMIT_BYTES", LIMIT)
    monkeypatch.setattr(frontier_database, "LOG_LIMIT_BYTES", LIMIT)


@pytest.fixture
def checkpoints(monkeypatch):
    """For each checkpoint, whether another writer was locked out as it began."""
    locked_out, connect = [], sqlite3.connect

    def traced(name, **options):
        def trace(statement):
            if "wal_checkpoint" in statement:
                with contextlib.closing(connect(name, uri=True, timeout=0)) as rival:
                    try:
                        rival.execute("BEGIN IMMEDIATE")
                    except sqlite3.OperationalError:
                        locked_out.append(True)
                    else:
                        locked_out.append(False)

        sql = connect(name, **options)
        sql.set_trace_callback(trace)
        return sql

    monkeypatch.setattr(sqlite3, "connect", traced)
    return locked_out


def opened(path):
    schema = "CREATE TABLE IF NOT EXISTS rows (body)"
    return contextlib.closing(database.open_for_writing(path, schema, 1, sync=False))


def log_size(path):
    return Path(f"{path}-wal").stat().st_size


def in_block(sql):
    with sql:
        sql.execute("BEGIN IMMEDIATE")
        sql.execute(INSERT)


def by_method(sql):
    sql.execute("BEGIN IMMEDIATE")
    sql.execute(INSERT)
    sql.commit()


def by_itself(sql):
    sql.execute(INSERT)


def many(sql):
    sql.executemany(INSERT, [()])


@pytest.mark.parametrize("write", [in_block, by_method, by_itself, many])
async def test_writers_checkpoint_only_under_the_write_lock(tmp_path, checkpoints, write):
    path = tmp_path / "file.sqlite"
    with opened(path) as one, opened(path) as other:
        assert one.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        for sql in [one, other] * 150:
            await asyncio.to_thread(write, sql)
            assert log_size(path) < 2 * LIMIT
        assert one.execute("SELECT count(*) FROM rows").fetchone() == (300,)
    assert set(checkpoints) == {True}


def test_the_frontier_checkpoints_only_under_the_write_lock(tmp_path, checkpoints):
    with SqliteFrontierStore(tmp_path) as one, SqliteFrontierStore(tmp_path) as other:
        for number, store in enumerate([one, other] * 40):
            store.discover([FrontierUrl(f"http://a.test/{number}", "a.test")])
            assert log_size(tmp_path / "frontier.sqlite") < 2 * LIMIT
        with one._db.reading() as sql:
            assert sql.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    assert set(checkpoints) == {True}


def test_a_reader_holds_up_no_writer_and_the_log_shrinks_after_it(tmp_path, checkpoints):
    path = tmp_path / "file.sqlite"
    with opened(path) as sql:
        with database.reading(path, 1) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM rows")
            for _ in range(300):
                by_itself(sql)
            assert log_size(path) > 4 * LIMIT
            assert len(checkpoints) < 30
        for _ in range(40):
            by_itself(sql)
        assert log_size(path) <= LIMIT
