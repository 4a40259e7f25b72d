"""Trying a job's extractors on one URL."""

import itertools
import time

from fluxcrawl.service.jobs.cleanup import ABANDONED_S, JobCleaner
from fluxcrawl.service.jobs.job import Job
from tests.service.api.conftest import ONE_SERVICE
from tests.service.serving import Service, eventually
from tests.web import Reply, page, redirect, robots

pytestmark = ONE_SERVICE
ITEMS = "".join(f"<li><a href=/p{n}>Item {n}</a><b>{n or 'free'}</b>" for n in range(150))
EXTRACTORS = {
    "items": {
        "each": "li",
        "follow": "a",
        "fields": {"name": "a", "price": {"css": "b", "type": "integer"}},
    },
    "details": {"filter": {"prefix": "/p"}, "fields": {"name": "h1"}},
}


def trial(client, url, status=200, **job):
    return client.call("POST", "/jobs/try", status, params={"url": url}, json=job)


def test_a_trial_gives_one_pages_records_and_leaves_nothing(service, client, web):
    moved = Reply(status=302, headers={"Location": "/shop/list"})
    site = web.site(
        {"/old": moved, "/shop/list": page(body=f"<a href=/other>More</a><ul>{ITEMS}</ul>")}
    )
    before = set((service.directory / "jobs").glob("*"))
    wider = {"crawl.path.ascending": True, "crawl.scope.fringe": True}

    found = trial(
        client, "", seeds=[site.url("/old") + "\tmax.depth=3"], extractors=EXTRACTORS, config=wider
    )

    items, details = found["extractors"]
    assert (found["url"], found["error"]) == (site.url("/shop/list"), None)
    assert (items["total"], len(items["records"])) == (150, 100)
    assert items["records"][1] == {"name": "Item 1", "price": 1}
    assert "'free'" in items["notes"][0]
    assert (details["applies"], details["records"]) == (False, [])
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/old", "/shop/list"]
    assert client.items("/jobs") == []
    eventually(lambda: set((service.directory / "jobs").glob("*")) <= before)


def test_a_trial_says_why_there_is_no_page(client, web):
    site = web.site({"/robots.txt": robots("User-agent: *\nDisallow: /closed")})
    assert "robots.txt" in trial(client, site.url("/closed"))["error"]
    assert trial(client, site.url("/missing"))["http_status"] == 404
    assert site.paths == ["/missing"]
    for url in "no URL", f"{site.url()}\tmax.depth=5", f"{site.url()},{site.url('/b')}":
        assert trial(client, url, 422)["errors"][0]["field"] == "url"
    loose = {"http.robots.file.skip": True}
    assert "must stay" in trial(client, site.url("/closed"), 422, config=loose)["detail"]


def test_a_trial_has_the_guard_delay_and_limits_of_its_key(tmp_path, web):
    site = web.site({"/": page(body="<h1>Wiki</h1>")})
    config = {"http.filter.ipaddress.exclude": "loopback", "http.filter.ipaddress.include": ""}
    with Service(tmp_path, config=config | {"fetcher.server.delay": 0.4}) as service:
        assert "address not allowed" in trial(service.new_client(), site.url())["error"]
        trial(service.new_client(hosts=["127.0.0.0/8"], quota_bytes=0), site.url(), 403)
        assert site.hits == []

        allowed = service.new_client(hosts=["127.0.0.0/8"])
        assert [trial(allowed, site.url())["error"] for _ in range(2)] == [None, None]
    times = [hit.time for hit in site.hits if hit.path == "/"]
    assert [later - earlier >= 0.4 for earlier, later in itertools.pairwise(times)] == [True]


def test_trials_changes_and_reruns_reach_only_their_owners_hosts(tmp_path, web):
    closed = web.site({"/": page()})
    site = web.site({"/": page(closed.url()), "/moved": redirect(closed.url())})
    config = {"http.filter.ipaddress.exclude": "loopback", "http.filter.ipaddress.include": ""}
    with Service(tmp_path, config=config) as service:
        client = service.new_client(hosts=[site.host])
        assert trial(client, site.url())["error"] is None
        assert "address not allowed" in trial(client, site.url("/moved"), scope="any")["error"]
        for api in service.api, service.new_client():
            assert "address not allowed" in trial(api, site.url())["error"]
        trial(client, closed.url(), 422, config={"http.filter.ipaddress.allow": closed.host})

        client.wait_for(job := client.create(site.url()))
        site.pages["/later"] = page()
        service.api.call("PATCH", f"/jobs/{job}", json={"scope": "any"})
        client.call("POST", f"/jobs/{job}/seeds", json={"seeds": [site.url("/later")]})
        for job_id in job, service.api.call("POST", f"/jobs/{job}/rerun")["id"]:
            counts = client.wait_for(job_id)["counts"]
            assert (counts["fetched"], counts["failed"]) == (2, 1)
    assert closed.hits == []


def test_a_trial_whose_coordinator_died_is_deleted(harness):
    store, long_ago = harness.coordinator.store, time.time() - ABANDONED_S - 1
    job = Job(id="left", name="", owner="", created=long_ago, ends_at=long_ago, is_trial=True)
    harness.run(store.put(job))
    assert harness.api.items("/jobs") == []
    harness.run(JobCleaner(harness.coordinator)())
    assert store.get(Job, "left").desired_state == "deleted"
