"""A function's login on a cluster whose workers share no folder."""

import signal
import zlib

from tests.end_to_end.complete.test_logins import SPIDER
from tests.members_site import FIELDS, PASSWORD, Members, rows
from tests.topology.conftest import eventually
from tests.topology.kafka.broker import records
from tests.web import page, slowly
from topology.kafka.record_format import _HEADER

HEADER_BYTES = _HEADER.size


def test_the_worker_that_takes_a_host_over_logs_in_again(
    web, cluster, broker, tmp_path, monkeypatch
):
    monkeypatch.setenv("WORD", PASSWORD)
    (tmp_path / "spider.py").write_text(SPIDER)
    cluster.folders, members = [], Members(web, 12)
    cluster.config["crawl.parse"] = f"{tmp_path / 'spider.py'}:login"
    held = members.site.pages["/item/6"]
    members.site.pages["/item/6"] = slowly(page(), 60)
    workers = cluster.start_together([members.url()], 2)
    web.wait_until(lambda: "/item/6" in members.site.paths)
    members.site.pages["/item/6"] = held

    (owner,) = eventually(lambda: [worker for worker in workers if "Logged in at" in worker.log])
    owner.signal_group(signal.SIGKILL)
    (other,) = (worker for worker in workers if worker is not owner)
    other.finish()

    assert members.logins == [True, True]
    titles = [record["title"] for record in rows(*cluster.folders, "--records")]
    assert sorted(titles) == sorted(f"Item {number}" for number in range(12))
    tuples = records(broker, f"{cluster.prefix}partitioner")
    sent = b"".join(zlib.decompress(record.value[HEADER_BYTES:]) for record in tuples)
    assert b"/item/6" in sent and b"tr0ub4dor" not in sent and b"zebra" not in sent


def test_a_wrong_password_is_not_tried_again_by_the_worker_that_takes_over(web, cluster):
    members = Members(web)
    members.password = "another"
    cluster.config["http.login"] = {"url": members.url("/login"), "fields": FIELDS}
    workers = cluster.start_together([members.url()], 2)
    logs = [worker.finish(expect=1) for worker in workers]
    assert members.logins == [False]
    assert sum("another worker has tried it" in log for log in logs) == 1
