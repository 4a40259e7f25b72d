"""The store's file among processes, crashes and full disks."""

import shutil
import sqlite3
import subprocess
import sys

import pytest

from frontier_client import FrontierError, FrontierUrl
from frontier_server.sqlite.store import SqliteFrontierStore

PRELUDE = """
import itertools, os, sys
from frontier_client import FrontierError, FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore
directory = sys.argv[1]
def batch(n):
    return [FrontierUrl(f"http://{n % 7}/{n}/{i}", str(n % 7)) for i in range(20)]
"""
URL = FrontierUrl("http://a/", "a")


def python(code, *arguments, prefix=()):
    command = [*prefix, sys.executable, "-uc", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_importing_the_packages_does_not_load_grpc():
    with python("print({'grpc', 'google.protobuf'} & set(sys.modules))", "") as process:
        assert process.stdout.read() == "set()\n"


def test_what_was_confirmed_survives_sigkill(tmp_path):
    code = """
store = SqliteFrontierStore(directory)
for n in itertools.count():
    store.discover(batch(n))
    print(n)
"""
    with python(code, tmp_path) as writer:
        for _ in range(200):
            writer.stdout.readline()
        writer.kill()
        confirmed = 200 + len(writer.stdout.readlines())
    for read_only in (True, False):
        with SqliteFrontierStore(tmp_path, read_only=read_only) as store:
            stored = len(list(store.scheduled()))
            assert stored in (confirmed * 20, confirmed * 20 + 20)
            assert store.stats().scheduled == stored


def test_racing_processes_create_one_frontier_and_share_no_url(tmp_path):
    code = """
print("ready")
input()
store = SqliteFrontierStore(directory)
for n in range(60):
    store.discover(batch(n))
    while taken := store.take(max_queues=2, max_per_queue=5, lease_s=600):
        store.update([KnownUrl(url, None) for url in taken])
        print(*(url.url for url in taken))
"""
    workers = [python(code, tmp_path / "new") for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    taken = [url for worker in workers for url in worker.communicate()[0].split()]
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    assert len(taken) == len(set(taken)) == 1200


def test_opening_polling_and_reading_need_no_write_lock(tmp_path):
    with SqliteFrontierStore(tmp_path) as writer:
        writer.discover([URL])
        writer.take(max_queues=1, max_per_queue=1, lease_s=60)
        with writer.transaction(), SqliteFrontierStore(tmp_path) as other:
            assert other.take(max_queues=1, max_per_queue=1, lease_s=60) == []
            with SqliteFrontierStore(tmp_path, read_only=True) as reader:
                assert reader.stats().leased == 1


def test_a_reader_creates_nothing_and_notices_a_later_writer(tmp_path):
    with pytest.raises(FrontierError, match="there is no frontier in"):
        SqliteFrontierStore(tmp_path, read_only=True)
    assert list(tmp_path.iterdir()) == []
    SqliteFrontierStore(tmp_path).close()
    with SqliteFrontierStore(tmp_path, read_only=True) as reader:
        assert reader.stats().scheduled == 0
        with pytest.raises(FrontierError, match="readonly"):
            reader.discover([URL])
        assert [path.name for path in tmp_path.iterdir()] == ["frontier.sqlite"]
        with SqliteFrontierStore(tmp_path) as writer:
            writer.discover([URL])
            assert reader.stats().scheduled == 1


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newer_or_foreign_file_is_refused(tmp_path, read_only):
    file = tmp_path / "frontier.sqlite"
    sql = sqlite3.connect(file)
    sql.execute("PRAGMA user_version = 99")
    sql.close()
    with pytest.raises(FrontierError, match=r"has format 99.*Upgrade"):
        SqliteFrontierStore(tmp_path, read_only=read_only)
    file.write_text("not a frontier at all" * 99)
    with pytest.raises(FrontierError, match=r"frontier\.sqlite.*not a database"):
        SqliteFrontierStore(tmp_path, read_only=read_only)


def test_a_full_disk_is_named_can_be_read_and_loses_nothing(tmp_path):
    mount = f'mount -t tmpfs -o size=2m tmpfs "{tmp_path}" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.call([*small_disk, "true"]):
        pytest.skip("cannot mount a small disk here")
    code = """
def fill():
    with open(directory + "/ballast", "ab", buffering=0) as ballast:
        ballast.write(bytes(3_000_000))
with open(directory + "/spare", "wb") as spare:
    spare.write(bytes(1_000_000))
store = SqliteFrontierStore(directory)
try:
    for n in itertools.count():
        store.discover(batch(n))
except FrontierError as error:
    print(error)
store.close()
try:
    fill()
except OSError:
    pass
with SqliteFrontierStore(directory, read_only=True) as reader:
    assert reader.stats().scheduled == n * 20 > 0
os.remove(directory + "/spare")
assert all(SqliteFrontierStore(directory).discover(batch(n)))
"""
    with python(code, tmp_path, prefix=small_disk) as process:
        assert f"{tmp_path}/frontier.sqlite failed: the disk is full" in process.stdout.read()
    assert process.returncode == 0
