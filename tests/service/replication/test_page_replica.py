"""Visits cut into records, and put together again in a coordinator's folder."""

import contextlib
import random
import sqlite3

import pytest

from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from fluxcrawl.service.crawl_requests import files
from fluxcrawl.service.replication import page_batches
from fluxcrawl.service.replication.page_replica import PageReplica
from fluxcrawl.service.state.folder import ServiceFolder

MAX_BYTES = 5000


def visit(number, size, job="job"):
    packed = random.Random(number).randbytes(size)
    return Visit(f"http://a/{number:03}", job, 1.5 + number, "FETCHED", 200, packed=packed)


@pytest.fixture
def folder(tmp_path):
    return ServiceFolder(CrawlFolder(tmp_path))


def absorb(folder, records, position=1, wanted=("job",), partition=0):
    """As a coordinator that is started for just these records."""
    with contextlib.closing(PageReplica(folder)) as replica:
        replica.absorb(partition, records, position, wanted)
        keys = {job: replica.keys(job, 10_000)[partition] for job in replica.jobs()}
        return replica.positions(partition + 1)[partition], keys


def stored(folder, job="job"):
    return list(pages.visits(folder.job(job).page_files(), None, content=True))


def test_visits_of_any_size_arrive_once_whatever_the_order_repeats_and_restarts(folder):
    visits = [visit(n, size) for n, size in enumerate([0, 10, 900, 4790, 4800, 5001, 23_000] * 3)]
    records = list(page_batches.pack("job", visits, MAX_BYTES))
    assert max(len(key) + len(body) for key, body in records) <= MAX_BYTES
    shuffled = random.Random(0).sample(records * 2, 2 * len(records))

    for start in range(0, len(shuffled), 7):
        position, _ = absorb(folder, shuffled[start : start + 7], start)

    assert stored(folder) == visits
    assert position == start
    assert folder.job("job").exists


def test_records_that_come_again_after_a_crash_make_no_second_visit(folder):
    visits = [visit(1, 10), visit(2, 9000)]
    records = list(page_batches.pack("job", visits, MAX_BYTES))
    absorb(folder, records)

    folder.replica.unlink()
    absorb(folder, records)

    assert stored(folder) == visits


def test_half_a_batch_and_a_deleted_jobs_pages_are_not_stored_but_can_be_deleted(folder):
    half = list(page_batches.pack("job", [visit(1, 20_000)], MAX_BYTES))[:2]
    late = list(page_batches.pack("gone", [visit(2, 10, "gone")], MAX_BYTES))

    _, keys = absorb(folder, half + late)

    assert not folder.jobs.exists()
    assert keys == {"job": [key for key, _ in half], "gone": [late[0][0]]}
    assert absorb(folder, [(key, None) for key, _ in half + late])[1] == {}


def test_a_requests_file_is_the_same_whichever_partition_a_coordinator_read_first(tmp_path):
    one, other = (ServiceFolder(CrawlFolder(tmp_path / name)) for name in "ab")
    batches = [list(page_batches.pack("job", [visit(n, 0)], MAX_BYTES)) for n in range(3)]
    absorb(one, batches[0], partition=5)
    absorb(one, batches[1], partition=2)
    marks = files.contents_of(one.job("job")).marks
    for records, partition in (batches[1], 2), (batches[2], 2), (batches[0], 5):
        absorb(other, records, partition=partition)

    delivered = files._latest(other.job("job"), marks, content=True)

    assert list(delivered) == [visit(0, 0), visit(1, 0)]


def test_a_copy_of_format_1_goes_on_as_partition_0(folder):
    first, second = page_batches.pack("job", [visit(1, 9000)], MAX_BYTES)
    with contextlib.closing(sqlite3.connect(folder.replica)) as sql, sql:
        sql.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
            CREATE TABLE records (
                job TEXT, parcel TEXT, part INTEGER, parts INTEGER, body BLOB,
                UNIQUE (job, parcel, part)
            );
            CREATE TABLE place (only INTEGER PRIMARY KEY, position INTEGER);
            INSERT INTO place VALUES (0, 7);
        """)
        sql.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", (*first[0].split("/"), first[1]))

    with contextlib.closing(PageReplica(folder)) as replica:
        assert replica.positions(3) == [7, 0, 0]
    assert absorb(folder, [second], 8) == (8, {"job": [first[0], second[0]]})
    assert stored(folder) == [visit(1, 9000)]
