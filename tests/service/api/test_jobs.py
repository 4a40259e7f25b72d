import contextlib
import gzip
import sqlite3
import threading
from collections import Counter
from datetime import datetime

import pytest

from frontier_server.sqlite.store import SqliteFrontierStore
from tests.service.api.conftest import ONE_SERVICE
from tests.service.serving import eventually
from tests.web import Reply, flat_site, in_turn, maze, page, slowly

pytestmark = ONE_SERVICE


def test_a_job_crawls_a_site_and_counts_its_pages(client, web):
    site = web.site(maze(30))
    job = client.wait_for(client.create(site.url()))
    assert job["counts"] == {"fetched": 30, "redirected": 0, "failed": 0, "waiting": 0}
    assert (job["name"], job["owner"], job["error"]) == (site.host, client.id, None)
    assert datetime.fromisoformat(job["ended_at"]) > datetime.fromisoformat(job["created_at"])
    assert client.items("/jobs") == [job]
    assert not site.repeats()


def slow_site(web, count=40):
    return web.site({path: slowly(response, 0.1) for path, response in flat_site(count).items()})


def steer(client, job_id, action):
    return client.call("POST", f"/jobs/{job_id}/{action}")["state"]


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("stop", "stopped")])
def test_start_runs_what_is_left(client, web, action, state):
    gate = threading.Event()
    site = web.site(flat_site(10))
    front = site.pages["/"]
    site.pages["/"] = lambda _: gate.wait(60) and front
    job_id = client.create(site.url())
    web.wait_until(lambda: site.paths)
    assert steer(client, job_id, action) == state
    other = client.create(web.site(flat_site(0)).url())
    client.wait_for(other)  # So the worker has heard of it.
    gate.set()
    eventually(lambda: client.job(job_id)["counts"]["fetched"] == 1)
    eventually(lambda: client.job(job_id)["counts"]["waiting"] == 10)
    assert site.paths == ["/"]
    assert [job["id"] for job in client.items("/jobs", state=state)] == [job_id]
    statuses = Counter(row["status"] for row in client.export(job_id).values())
    assert statuses == {"FETCHED": 1, "DISCOVERED": 10}
    assert len(client.export(other)) == 1

    assert steer(client, job_id, "start") == "running"
    assert client.wait_for(job_id)["counts"]["fetched"] == 11
    assert not site.repeats()
    assert steer(client, job_id, "stop") == "finished"
    client.call("POST", f"/jobs/{job_id}/pause", 409)


def test_limits_scope_and_filters_hold_for_their_own_job(client, web):
    site = web.site(flat_site(10))
    jobs = {
        1: client.create(site.url(), limits={"depth": 0}),
        4: client.create(site.url(), limits={"pages": 4}),
        3: client.create(site.url(), filters={"links": {"pattern": "/p[12]$"}}, scope="Domain"),
    }
    assert {n: client.wait_for(job)["counts"]["fetched"] for n, job in jobs.items()} == {
        n: n for n in jobs
    }
    assert [job["id"] for job in client.items("/jobs", limit=1)] == [*jobs.values()][::-1]


def test_a_time_limit_ends_a_job_and_start_renews_it(client, web):
    site = slow_site(web, 400)
    job_id = client.create(site.url(), limits={"seconds": 1.5})
    first = client.wait_for(job_id)["counts"]
    assert first["waiting"]
    steer(client, job_id, "start")
    assert client.wait_for(job_id)["counts"]["fetched"] > first["fetched"]


def test_a_job_without_an_answer_fails_and_can_be_started_again(operator, web):
    site = web.site({"/": in_turn(Reply(status=500), page())})
    job_id = operator.create(site.url(), config={"fetcher.retry.delays": []})
    job = operator.wait_for(job_id, "failed")
    assert job["error"] == f"No URL was answered. {site.url()}: HTTP 500."
    assert job["counts"] == {"fetched": 0, "redirected": 0, "failed": 1, "waiting": 0}
    assert job_id in [job["id"] for job in operator.items("/jobs", state="failed")]
    assert job_id not in [job["id"] for job in operator.items("/jobs", state="finished")]

    assert steer(operator, job_id, "start") == "running"
    counts = operator.wait_for(job_id)["counts"]
    assert counts == {"fetched": 1, "redirected": 0, "failed": 0, "waiting": 0}


def test_a_404_is_an_answer(client, web):
    assert client.wait_for(client.create(web.site().url()))["counts"]["failed"] == 1


def test_a_job_with_revisits_does_not_finish(client, web):
    site = web.site(flat_site(2))
    job_id = client.create(site.url(), config={"fetchInterval.default": 600})
    eventually(lambda: client.job(job_id)["counts"]["fetched"] == 3)
    client.wait_for(client.create(site.url()))
    job = client.job(job_id)
    assert (job["state"], job["counts"]["waiting"]) == ("running", 0)
    assert client.call("GET", f"/jobs/{job_id}/url", params={"url": site.url()})["next_due_at"]
    steer(client, job_id, "stop")


def test_more_seeds_wake_a_finished_job(client, web):
    site = web.site({f"/{name}": page() for name in "abc"})
    client.wait_for(job_id := client.create(site.url("/a")))
    path = f"/jobs/{job_id}/seeds"
    added = client.call("POST", path, json={"seeds": [site.url("/a"), site.url("/b"), "x"]})
    assert (added["added"], [skipped["field"] for skipped in added["skipped"]]) == (1, ["seeds[2]"])
    text = f"# Mine\r\n\r\nnonsense\r\n{site.url('/c')}\tlabel.kind=news\r\n".encode("utf-16")
    added = client.call("POST", path, content=text, headers={"Content-Type": "text/plain"})
    assert (added["added"], [skipped["line"] for skipped in added["skipped"]]) == (1, [3])
    assert client.wait_for(job_id)["counts"]["fetched"] == 3
    assert client.export(job_id)[site.url("/c")]["metadata"]["label.kind"] == ["news"]
    client.call("POST", path, 422, json={"seeds": ["x"]})


def test_a_new_seed_that_a_link_had_reached_gets_its_own_depth_and_metadata(client, web):
    site = web.site({"/": page("/a"), "/a": page("/b"), "/b": page()})
    job_id = client.call("POST", "/jobs", json={"seeds": [f"{site.url()}\tmax.depth=1"]})["id"]
    client.wait_for(job_id)
    assert site.paths == ["/", "/a"]

    client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": [f"{site.url('/a')}\tlabel.x=1"]})

    client.wait_for(job_id)
    metadata = client.export(job_id)[site.url("/a")]["metadata"]
    assert (metadata["depth"], metadata["label.x"]) == (["0"], ["1"])
    assert site.paths == ["/", "/a", "/b"]


def test_seeds_come_from_a_file_a_list_and_a_sitemap(client, web):
    site = web.site({f"/{name}": page() for name in ("filed", "listed", "mapped")})
    site.pages["/list"] = Reply(site.url("/listed"), content_type="text/plain")
    site.pages["/map"] = Reply(
        '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
        f"<url><loc>{site.url('/mapped')}</loc></url></urlset>",
        content_type="application/xml",
    )
    job = client.call(
        "POST",
        "/jobs",
        data={"job": f"seed_lists: {site.url('/list')}\nsitemaps: [{site.url('/map')}]"},
        files={"seeds": gzip.compress(f"{site.url('/filed')}\nnonsense".encode())},
    )
    assert job["warnings"][0].startswith("Line 2 of the seed file is skipped")
    client.wait_for(job["id"])
    assert {"/filed", "/listed", "/mapped"} <= set(site.paths)


def test_deleting_hides_a_job_at_once_and_then_removes_all_of_it(service, client, web):
    site = slow_site(web)
    job_id = client.create(site.url())
    web.wait_until(lambda: len(site.paths) > 5)
    client.call("DELETE", f"/jobs/{job_id}", 204)
    client.call("GET", f"/jobs/{job_id}", 404)
    assert client.items("/jobs") == []

    with contextlib.closing(sqlite3.connect(service.directory / "service.sqlite")) as store:
        query = "SELECT 1 FROM entries WHERE id = ? AND body IS NOT NULL"
        eventually(lambda: not store.execute(query, [job_id]).fetchall())
    assert not (service.directory / "jobs" / job_id).exists()
    with SqliteFrontierStore(service.directory / "frontier", read_only=True) as frontier:
        assert job_id not in frontier.crawls()
