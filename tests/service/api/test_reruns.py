"""A job that is run again keeps to the service's limits as they are by then."""

from fluxcrawl.service.jobs.job import Job
from tests.service.api.conftest import SEED, ApiHarness


def test_a_rerun_is_held_to_limits_that_were_tightened(tmp_path):
    login = {"http.basicauth.user": "ann", "http.basicauth.password": "hunter22"}
    with ApiHarness(tmp_path, {"filters.links": {"prefix": "/old"}}) as harness:
        client = harness.new_client()
        refused = {
            "limits.pages": client.create(SEED, limits={"pages": 100}),
            "config.fetcher.server.delay": client.create(SEED, config={"fetcher.server.delay": 2}),
            "seeds": client.create(f"{SEED}\tmax.depth=9"),
        }
        fine = client.create(SEED, filters={"links": {"prefix": "/own"}}, config=login)
        client.call("POST", f"/jobs/{fine}/seeds", json={"seeds": ["https://other.invalid/"]})

    tighter = {"crawl.max.pages": 10, "crawl.max.depth": 3, "fetcher.server.delay": 5}
    with ApiHarness(tmp_path, tighter | {"filters.links": {"prefix": "/new"}}) as harness:
        client = harness.client(client.key)
        for field, job_id in refused.items():
            [error] = client.call("POST", f"/jobs/{job_id}/rerun", 409)["errors"]
            assert error["field"] == field
        for api in client, harness.api:
            again = api.call("POST", f"/jobs/{fine}/rerun", 201)
            config = harness.coordinator.store.get(Job, again["id"]).config
            assert config["filters.links"] == [{"prefix": "/new"}, {"prefix": "/own"}]
            assert config["http.credentials.hosts"] == ["site.invalid"]
            assert login.items() <= config.items()
