"""What only the frontier in PostgreSQL can do, or get wrong."""

import asyncio
import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from frontier_client import FrontierError, KnownUrl
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_server.backends import open_store
from frontier_server.deadlines import DEADLINE, LateWriteError
from frontier_server.grpc.generation import ServerGeneration
from frontier_server.grpc.put_streams import PutHandler
from frontier_server.settings import PostgresFrontierSettings
from frontier_server.store import StoreOutageError
from tests.command import FAST, Running, fetched, fluxcrawl, free_port, settings
from tests.frontier_server.servers import postgres, postgres_url, promote, server_on_postgres
from tests.frontier_server.test_clock import DUE, HOUR, LATER, about
from tests.frontier_server.test_store import Clock, complete, crowd, take, urls
from tests.gate import Gate
from tests.web import page
from topology.clock import now


@pytest.fixture
def sql(in_postgres):
    options = f"-c search_path={in_postgres['frontier.postgres.schema']}"
    with psycopg.connect(in_postgres["frontier.postgres.url"], options=options) as connection:
        connection.autocommit = True
        yield connection


def backend_of(store):
    return store.database.rows("SELECT pg_backend_pid()")[0][0]


def cut_off(store, sql):
    pid = backend_of(store)
    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s"
    while sql.execute(end, (pid,)).fetchall():
        pass
    with pytest.raises(StoreOutageError):
        store.stats()


def test_a_lost_connection_is_replaced_and_is_no_rollback(open_postgres, sql):
    with open_postgres() as store:
        store.discover([DUE])
        cut_off(store, sql)
        assert (take(store), store.rollbacks) == ([DUE], 0)


def test_a_second_writer_does_not_wait_and_notices_a_rollback_only_once(open_postgres, sql):
    def put(url):
        with store.put_group():
            return store.discover([url]), backend_of(store)

    with open_postgres() as store, ThreadPoolExecutor(1) as other:
        with store.put_group():
            new, spare = other.submit(put, DUE).result(60)
            assert (new, spare == backend_of(store)) == ([True], False)
        # Loading a backup gives the tables new numbers, as this does.
        sql.execute("ALTER TABLE state RENAME TO old; CREATE TABLE state AS TABLE old")
        cut_off(store, sql)
        with pytest.raises(StoreOutageError, match="may lack its latest writes"):
            store.stats()
        with store.put_group():
            new, replaced = other.submit(put, LATER).result(60)
        assert (new, replaced == spare, store.rollbacks) == ([True], False, 1)


def test_a_database_that_hangs_is_given_up(open_postgres, monkeypatch):
    with open_postgres() as store:
        os.kill(backend := backend_of(store), signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch:
                patch.setattr("frontier_server.postgres.driver.ANSWER_TIMEOUT_S", 0.2)
                with pytest.raises(StoreOutageError, match="does not answer"):
                    store.stats()
            assert store.discover([DUE]) == [True]
        finally:
            os.kill(backend, signal.SIGCONT)


def test_another_format_is_refused_and_lost_data_is_no_empty_frontier(
    open_postgres, in_postgres, sql
):
    with open_postgres() as store:
        sql.execute("UPDATE state SET format = 2")
        with pytest.raises(FrontierError, match="has format 2"):
            open_postgres()
        sql.execute(f"DROP SCHEMA {in_postgres['frontier.postgres.schema']} CASCADE")
        for _ in range(3):
            with pytest.raises(StoreOutageError) as refusal:
                store.stats()
        assert "no longer has the frontier" in str(refusal.value)


def test_a_restore_between_two_calls_is_noticed(open_postgres, in_postgres, sql):
    with open_postgres() as store:
        store.discover([DUE, LATER])  # A page and its link.
        sql.execute(f"DROP SCHEMA {in_postgres['frontier.postgres.schema']} CASCADE")
        with open_postgres() as restored:
            restored.discover([DUE])
        for _ in range(2):
            with pytest.raises(StoreOutageError, match="replaced"):
                store.update([KnownUrl(DUE, None)])
        assert store.rollbacks == 1
        assert take(store) == [DUE]


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_a_step_of_the_databases_clock_moves_no_date(open_postgres, sql, seconds):
    with open_postgres() as store, open_postgres() as other:
        store.discover([DUE])
        store.update([KnownUrl(LATER, store.clock() + 300)])
        # The skew is taken off the database's time, so a change to it looks the same as a step.
        sql.execute("UPDATE state SET skew = %s", (-1000 * seconds,))
        store.database._skew = other.database._skew = -1000 * seconds
        assert take(store) == [DUE]
        assert take(other) == []
        with open_postgres() as newcomer:
            assert newcomer.clock() == about(store.clock())


def test_a_server_with_a_wrong_clock_goes_by_the_databases(open_postgres, monkeypatch):
    with open_postgres() as store:
        store.discover([DUE])
        assert take(store) == [DUE]
    monkeypatch.setattr("frontier_server.postgres.database.now", lambda: time.time() + HOUR)
    with open_postgres() as store:
        assert take(store) == []
        assert store.next_due() == about(time.time())


@pytest.mark.parametrize("statistics_of", ["nothing", "an empty frontier", "the full frontier"])
def test_the_work_per_page_does_not_grow_with_the_frontier(
    open_postgres, in_postgres, statistics_of
):
    def rows_read(size):
        in_postgres["frontier.postgres.schema"] += "x"
        with open_postgres(clock := Clock()) as store:
            run, vacuum = store.database.rows, "VACUUM ANALYZE queues, urls, leases"
            run("ALTER TABLE queues SET (autovacuum_enabled = false)")
            if statistics_of == "an empty frontier":
                run(vacuum)
            crowd(store, clock, size)
            if statistics_of == "the full frontier":
                run(vacuum)
            read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                      WHERE relnamespace = current_schema()::regnamespace"""
            for _ in range(2):  # The first round also clears dead entries out of the indexes.
                run("BEGIN")
                before = run(read)[0][0]
                taken = take(store, 5, 2, crawl_id="DEFAULT")
                assert [url.key for url in taken] == ["open"] * 2
                more = take(store, 1, 3, crawl_id="DEFAULT", key="open")
                assert len(more) == 1
                store.discover(urls(["blocked1", "open"], 2))
                complete(store, taken + more)
                store.lookup("http://open/1", "open", "DEFAULT")
                store.queue_stats("open", "DEFAULT")
                count = run(read)[0][0] - before
                run("COMMIT")
            return count

    assert 0 < rows_read(400) < rows_read(10) + 100


def test_a_deleted_crawl_leaves_no_rows(open_postgres, sql):
    with open_postgres() as store:
        store.discover(urls("ab", 3, "job"))
        take(store, 0, 1)
        assert store.delete_queues("a", "job") == store.stats("job").scheduled == 3
        assert store.delete_queues("b", "job") == 3
    for table in ("urls", "leases", "queues", "totals", "crawls"):
        assert not sql.execute(f"SELECT 1 FROM {table}").fetchall()


def test_the_password_stays_out_of_messages(postgres_server):
    nowhere = f"127.0.0.1:{free_port()}"
    for url in (
        f"me:hunter2@{postgres_server.address}",
        f"me:hunter2@{nowhere}",
        f"me:%hunter2@{nowhere}",
    ):
        where = ["--address", "127.0.0.1:0", "-c", f"frontier.postgres.url=postgresql://{url}"]
        said = fluxcrawl("frontier", "serve", *where, "--log-level", "debug", expect=1).stderr
        assert "frontier.postgres.url" in said
        assert "hunter2" not in said


def test_a_write_that_gets_its_locks_too_late_is_undone(open_postgres, sql):
    def complete_by(deadline):
        DEADLINE.set(deadline)
        complete(store, [DUE])

    with open_postgres() as store, ThreadPoolExecutor(1) as pool:
        store.discover([DUE])
        with sql.transaction():
            sql.execute("SELECT FROM queues FOR UPDATE")
            write = pool.submit(complete_by, now() + 0.5)
            sql.execute("SELECT pg_sleep(1)")
        with pytest.raises(LateWriteError):
            write.result()
        assert store.stats().completed == 0
        pool.submit(complete_by, now() + 60).result()
        assert store.stats().completed == 1


def test_a_write_is_synced_whatever_the_databases_default(in_postgres):
    in_postgres["frontier.postgres.url"] += "?options=-csynchronous_commit%3Doff"
    with open_store(PostgresFrontierSettings.read(in_postgres)) as store:
        assert store.database.rows("SHOW synchronous_commit") == [("on",)]


async def test_a_write_that_arrived_before_a_rollback_is_not_stored_after_it(open_postgres):
    async def one_status():
        yield wire.write_item(KnownUrl(DUE, None), 0)
        store.database.rollbacks += 1
        await asyncio.Event().wait()

    with open_postgres() as store:
        acks = PutHandler(store, ServerGeneration(store)).put_urls(one_status())
        with pytest.raises(ConnectionAbortedError):
            assert (await anext(acks)).status != pb.AckMessage.OK
        assert store.stats().completed == 0


def test_a_crawl_is_whole_after_a_standby_that_lags_was_promoted(web, tmp_path):
    paths = [f"/{n}" for n in range(120)]
    site = web.site({path: page(*paths[2 * n + 1 : 2 * n + 3]) for n, path in enumerate(paths)})
    gate = Gate(site)
    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(postgres())
        standby = stack.enter_context(postgres(primary))
        url = postgres_url(standby, primary)
        server = stack.enter_context(server_on_postgres(tmp_path / "server", url))
        witness = stack.enter_context(
            open_store(PostgresFrontierSettings.read({"frontier.postgres.url": url}))
        )
        config = {"urlfrontier.address": server.address, "urlfrontier.delay.requestable": 4}
        options = [*FAST, *settings(config | {"topology.workers": 1})]
        crawl = stack.enter_context(
            Running("crawl", site.url("/0"), "--out", tmp_path / "out", *options)
        )

        def known_to(database):
            with psycopg.connect(postgres_url(database)) as sql:
                return sql.execute("SELECT count(*) FROM fluxcrawl_frontier.urls").fetchone()[0]

        gate.advance(10)
        web.wait_until(lambda: known_to(standby) > 0)
        standby.stop(signal.SIGINT)
        gate.advance(30)
        web.wait_until(lambda: known_to(primary) > 50)
        primary.stop(signal.SIGQUIT)
        standby.start()
        with pytest.raises(StoreOutageError, match="does not answer"):
            witness.stats()
        with pytest.raises(StoreOutageError, match="is a standby"):
            witness.stats()
        assert known_to(standby) < 50
        promote(standby)
        with pytest.raises(StoreOutageError, match="may lack its latest writes"):
            witness.discover([DUE])
        assert witness.rollbacks == 1
        gate.open()
        crawl.finish()
    assert fetched(tmp_path / "out") == {site.url(path) for path in paths}
