import contextlib
import re
import sqlite3
import time

import pytest

from fluxcrawl.service.jobs.cleanup import JobCleaner
from fluxcrawl.service.jobs.coordinator import new_id
from fluxcrawl.service.jobs.job import Job
from tests.command import fluxcrawl, free_port
from tests.gate import Gate
from tests.service.serving import Service
from tests.web import flat_site, maze


def test_sigkill_in_mid_job_loses_no_job_and_no_page(tmp_path, web):
    site = web.site(maze(150))
    site.pages["/"].headers["Set-Cookie"] = "visit=1"
    gate = Gate(site)
    small = web.site(flat_site(3))
    with Service(tmp_path, key=None) as service:
        [key] = re.findall(r"fc_\w+", service.log)
        api = service.client(key)
        done = api.wait_for(api.create(small.url()))
        running = api.create(site.url())
        gate.advance(40)
        just_made = api.create(small.url())
    assert len(set(site.paths)) < 150
    gate.open()

    with Service(tmp_path, key=None) as service:
        assert "fc_" not in service.log
        api = service.client(key)
        assert api.job(done["id"]) == done
        assert api.wait_for(just_made)["counts"]["fetched"] == 4
        counts = api.wait_for(running)["counts"]
        assert counts == {"fetched": 150, "redirected": 0, "failed": 0, "waiting": 0}
        titles = {url: row["title"] for url, row in api.export(running).items()}
        assert titles == {site.url(path): f"Title {path}" for path in site.pages}
    inner = [hit for hit in site.hits if hit.path not in ("/", "/robots.txt")]
    assert {hit.headers.get("Cookie") for hit in inner} == {"visit=1"}


def test_a_private_address_says_what_to_set_and_a_chosen_key_replaces_the_first(tmp_path, web):
    site = web.site(flat_site(1))
    with Service(tmp_path, key=None, config={"http.filter.ipaddress.exclude": None}) as service:
        [key] = re.findall(r"fc_\w+", service.log)
        api = service.client(key)
        job = api.wait_for(api.create(site.url()), "failed")
        assert "http.filter.ipaddress.allow" in job["error"]
        assert not site.hits
        taken = fluxcrawl("serve", "--dir", tmp_path / "other", "--address", service.port, expect=1)
        assert "Try another --address" in taken.stderr
        service.process.terminate()
        assert "Traceback" not in service.finish()

    with Service(tmp_path) as service:
        service.client(key).call("GET", "/me", 401)
        service.api.call("POST", f"/jobs/{job['id']}/start")
        assert service.api.wait_for(job["id"])["counts"]["fetched"] == 2


@pytest.mark.parametrize("name", ["service.sqlite", "responses.sqlite"])
def test_a_file_of_a_later_format_is_refused(tmp_path, name):
    with contextlib.closing(sqlite3.connect(tmp_path / name)) as sql:
        sql.execute("PRAGMA user_version = 99")
    options = "--address", free_port(), "-c", "topology.workers=1"
    refused = fluxcrawl("serve", "--dir", tmp_path, *options, expect=1)
    assert "Upgrade fluxcrawl" in refused.stderr.splitlines()[-1]
    assert "Traceback" not in refused.stderr


def test_seeds_whose_job_never_reached_the_state_store_are_removed_once_they_are_old(harness):
    coordinator, seeds = harness.coordinator, [("https://site.invalid/", {})]
    two_hours_ago = f"{int((time.time() - 7200) * 1000):011x}"
    stray, young, kept = two_hours_ago + "0" * 12, new_id(), two_hours_ago + "1" * 12
    for job_id in stray, young, kept:
        harness.run(coordinator.create(Job(id=job_id, name="", owner="", created=0), seeds))
    for job_id in stray, young:
        harness.run(coordinator.store.delete(Job, job_id))
    harness.run(JobCleaner(coordinator)())
    assert {path.name for path in coordinator.folder.jobs.iterdir()} == {young, kept}
    stats = [harness.run(coordinator.frontier.stats(job)).scheduled for job in (stray, young, kept)]
    assert stats == [0, 1, 1]
