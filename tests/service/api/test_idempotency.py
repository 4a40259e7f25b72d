"""A call that creates something can be repeated with its `Idempotency-Key`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fluxcrawl.service.api.idempotency import KEPT_S, Claim, ClaimCleaner
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateUnavailableError
from tests.service.api.conftest import ApiHarness
from tests.service.serving import new_name

SEED = "https://site.invalid/"
JOB = {"seeds": [SEED]}


def post(api, path, body, key="once", status=201):
    return api.call("POST", path, status, json=body, headers={"Idempotency-Key": key})


def bodies():
    request = {"url": SEED, "deadline": time.time() + 3600}
    return {"/jobs": JOB, "/crawl-requests": request, "/keys": {"name": new_name()}}


def test_each_kind_is_created_once_across_a_restart(tmp_path):
    wanted, answers = bodies(), []
    for _ in range(2):
        with ApiHarness(tmp_path) as harness:
            answers.append({path: post(harness.api, path, wanted[path], path) for path in wanted})
            counts = {path: len(harness.api.items(path)) for path in wanted}
            issued = harness.client(answers[-1]["/keys"]["key"]).call("GET", "/me")
    assert answers[0] == answers[1]
    assert counts == {"/jobs": 2, "/crawl-requests": 1, "/keys": 1}  # A request has a job.
    assert issued["name"] == wanted["/keys"]["name"]


def test_calls_that_race_on_two_coordinators_create_one(tmp_path):
    own_frontier = {"urlfrontier.embedded.path": str(tmp_path / "other")}
    with ApiHarness(tmp_path) as first, ApiHarness(tmp_path, own_frontier) as second:
        # As in a cluster, they share their state and not their jobs' folders.
        second.coordinator.folder = ServiceFolder.of({"crawl.dir": str(tmp_path / "second")})
        for path, body in bodies().items():
            with ThreadPoolExecutor(4) as threads:
                apis = [first.api, second.api] * 2
                made = list(threads.map(post, apis, [path] * 4, [body] * 4, [path] * 4))
            assert [item["id"] for item in second.api.items(path)] == [made[0]["id"]]
            assert len({(answer["id"], answer.get("key")) for answer in made}) == 1


def test_a_key_is_its_clients_own_and_serves_one_body(harness):
    ann, bob = harness.new_client(), harness.new_client()
    job = post(ann, "/jobs", {"name": "a"} | JOB)
    assert post(ann, "/jobs", JOB | {"name": "a"}, '"once"')["id"] == job["id"]
    assert post(bob, "/jobs", {"name": "a"} | JOB)["owner"] == bob.id
    for path, body in ("/jobs", JOB), ("/crawl-requests", bodies()["/crawl-requests"]):
        [error] = post(ann, path, body, status=422)["errors"]
        assert (error["field"], "new key" in error["detail"]) == ("Idempotency-Key", True)
    ann.call("DELETE", f"/jobs/{job['id']}")
    post(ann, "/jobs", {"name": "a"} | JOB, status=410)
    assert ann.items("/jobs") == []


def test_a_job_is_run_again_once(harness):
    client = harness.new_client()
    at = f"/jobs/{client.create(SEED)}/rerun"
    assert post(client, at, None)["id"] == post(client, at, None)["id"]
    assert len(client.items("/jobs")) == 2


def test_a_crawl_request_is_repeated_even_after_its_deadline(harness, monkeypatch):
    client, body = harness.new_client(), bodies()["/crawl-requests"]
    post(client, "/crawl-requests", body | {"deadline": 1}, status=422)
    made = post(client, "/crawl-requests", body)
    monkeypatch.setattr(time, "time", lambda: body["deadline"] + 1)
    assert post(client, "/crawl-requests", body)["id"] == made["id"]
    assert "in the past" in post(client, "/crawl-requests", body, "new", 422)["detail"]


def test_the_seed_file_is_part_of_the_body(harness):
    client, headers = harness.new_client(), {"Idempotency-Key": "file"}
    ids = [
        client.call("POST", "/jobs", status, files={"seeds": ("a", text)}, headers=headers).get(
            "id"
        )
        for text, status in ((SEED, 201), (SEED, 201), (f"{SEED}other", 422))
    ]
    assert ids[0] == ids[1]


def test_a_refusal_does_not_use_up_the_key(harness):
    client = harness.new_client(quota_bytes=0)
    post(client, "/jobs", {"seeds": ["no URL"]}, status=422)
    post(client, "/jobs", JOB, status=403)
    harness.api.call("PATCH", f"/keys/{client.id}", json={"quota_bytes": None})
    post(client, "/jobs", JOB | {"name": "another"})


@pytest.mark.parametrize("path", ["/jobs", "/crawl-requests"])
@pytest.mark.parametrize("failing", [2, 3, 4])
def test_a_call_that_broke_off_at_any_write_is_completed(harness, monkeypatch, path, failing):
    client, store, body = harness.new_client(), harness.coordinator.store, bodies()[path]
    put, writes = store.put, []

    async def put_until_failure(entry):
        writes.append(entry)
        if len(writes) == failing:
            raise StateUnavailableError
        await put(entry)

    monkeypatch.setattr(store, "put", put_until_failure)
    post(client, path, body, status=503)
    made = post(client, path, body)
    assert [job["id"] for job in client.items("/jobs")] == [made["id"]]
    assert len(client.items(path)) == 1


def test_a_key_is_forgotten_after_a_day(harness):
    client, store = harness.new_client(), harness.coordinator.store
    old, recent = (post(client, "/jobs", JOB, key)["id"] for key in ("old", "recent"))
    [claim] = (claim for claim in list(store.all(Claim).values()) if claim.made_id == old)
    harness.run(store.put(claim.replace(created=time.time() - KEPT_S - 1)))
    harness.run(ClaimCleaner(store)())
    assert post(client, "/jobs", JOB, "old")["id"] != old
    assert post(client, "/jobs", JOB, "recent")["id"] == recent
