"""`hosts.sqlite` keeps only what still matters."""

import contextlib
import sqlite3

import pytest

from crawlstore import hosts
from crawlstore.hosts import HostLog, latest_bans
from topology import clock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "hosts.sqlite"


def count(path, table):
    with contextlib.closing(sqlite3.connect(path)) as sql:
        return sql.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_run_begins_by_dropping_what_has_expired(path):
    now = clock.now()
    with contextlib.closing(HostLog(path)) as log:
        log.add_seed_hosts(["seed"])
        log.note_activity(now - 100)
        for name, until in {"old": now - 30 * 86400, "over": now - 60, "live": now + 600}.items():
            log.save_robots(name, b"rules", until)
            log.hold(name, until)
            log.note_ban(name, "403", until)
    with contextlib.closing(HostLog(path)) as log:
        log.take_over()
        assert (count(path, "robots"), count(path, "holds")) == (1, 2)
        assert log.load_robots("live") == (b"rules", now + 600)
        assert (log.held_until("live"), log.last_run_ended) == (now + 600, now - 90)
        assert log.is_seed_host("seed")
    assert [key for _, key, _ in latest_bans(path, 9)] == ["live", "over"]


def test_it_does_not_grow_with_the_hosts_of_a_long_run(path, monkeypatch):
    monkeypatch.setattr(hosts, "PRUNE_EVERY_WRITES", 10)
    monkeypatch.setattr(hosts, "PRUNED_AT_ONCE", 40)
    with contextlib.closing(HostLog(path)) as log:
        for number in range(60):
            log.save_robots(f"live{number}", b"", clock.now() + 600)
        for number in range(1000):
            log.save_robots(f"{number * 37 % 1000}", b"", clock.now() - 1)
    assert 60 <= count(path, "robots") < 100
