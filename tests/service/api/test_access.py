import re
import time

import httpx
import pytest

from fluxcrawl.service.api.admission import GUESSES_PER_MIN, RateLimiter
from tests.service.api.conftest import ApiHarness
from tests.service.serving import eventually

pytestmark = pytest.mark.xdist_group("access")
SEED = "https://site.invalid/"
KEYLESS = {"/healthz", "/downloads"}


def operations(harness):
    paths = harness.api.get(f"{harness.url}/openapi.json").json()["paths"]
    return [
        (method, path, operation) for path in paths for method, operation in paths[path].items()
    ]


def test_every_route_needs_a_key_and_hides_what_is_another_clients(harness):
    owner, stranger, revoked = harness.new_client(), harness.new_client(), harness.new_client()
    job_id = owner.create(SEED, extractors={"titles": {"fields": {"title": "h1"}}})
    before = owner.job(job_id)
    revoked.call("GET", "/me")
    harness.api.call("DELETE", f"/keys/{revoked.id}", 204)
    ids = {"job_id": job_id, "name": "titles", "key_id": owner.id, "node_id": "none"}
    request = {"url": SEED, "deadline": time.time() + 3600}
    ids["request_id"] = owner.call("POST", "/crawl-requests", json=request)["id"]
    without = [harness.client(None), revoked, harness.client(owner.key[:-1] + "x")]

    walked = 0
    for method, path, operation in operations(harness):
        if not path.startswith("/api/v1/"):
            assert "/" + path.split("/")[1] in KEYLESS
            continue
        walked += 1
        assert operation["security"] == [{"key": []}]
        query = {"search": "?q=a", "url": f"?url={SEED}"}.get(path.rpartition("/")[2], "")
        url = harness.url + path.format(**ids) + query
        for nobody in without:
            response = nobody.request(method, url, content="{not even JSON")
            assert (response.status_code, response.json()["status"]) == (401, 401), path
            assert response.headers["WWW-Authenticate"] == "Bearer"
            assert response.headers["Content-Type"] == "application/problem+json"

        response = stranger.request(method, url, json={"seeds": [SEED]} if "{" in path else {})
        if path.startswith(("/api/v1/keys", "/api/v1/nodes")):
            assert response.status_code == 403, path
        elif "{" in path:
            assert response.status_code == 404, path
            if method == "get":
                assert owner.get(url).status_code == 200, path
        assert not any(job_id in response.text for job_id in ids.values() if len(job_id) > 10), path
    assert walked > 20
    assert owner.job(job_id) == before == harness.api.job(job_id)


def test_keys_are_listed_without_their_secret_and_stored_hashed(harness):
    client = harness.new_client("a client")
    me = {"id": client.id, "name": "a client", "operator": False, "notification": None}
    me |= {"hosts": [], "recipients": [], "storage": {"used_bytes": 0, "quota_bytes": 10**10}}
    assert client.call("GET", "/me") == me
    assert harness.api.call("GET", "/me")["operator"]
    assert set(harness.api.items("/keys", limit=1)[0]) == {
        *("id", "name", "created_at"),
        *("hosts", "recipients", "quota_bytes", "storage"),
    }
    stored = b"".join(
        path.read_bytes() for path in harness.coordinator.folder.state_file.parent.glob("service*")
    )
    assert client.id.encode() in stored
    assert client.key[-40:].encode() not in stored
    assert harness.api.key.encode() not in stored


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"body.bytes": 2000, "seeds": 3, "jobs": 2, "calls.per.min": 20}
    config = {f"service.max.{name}": limit for name, limit in limits.items()}
    with ApiHarness(tmp_path_factory.mktemp("strict"), config) as harness:
        yield harness


def test_size_and_seeds_are_limited(strict):
    client = strict.new_client()
    assert "2,000 bytes" in client.call("POST", "/jobs", 413, json={"name": "x" * 2000})["detail"]
    for path in ("/jobs", "/keys"):
        strict.api.call("POST", path, 413, content=iter([b" " * 1500] * 2))  # Without a length.
    client.call("POST", "/jobs", 413, json={"seeds": [SEED] * 3, "sitemaps": [SEED]})
    client.call("POST", "/jobs", 413, files={"seeds": f"{SEED}\n" * 4})
    assert client.items("/jobs") == []


def test_a_client_has_only_so_many_jobs_at_once(strict):
    client = strict.new_client()
    first, second = client.create(SEED), client.create(SEED)
    refused = client.post("/jobs", json={"seeds": [SEED]})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "30")
    client.call("POST", f"/jobs/{first}/stop")
    client.create(SEED)
    client.call("POST", f"/jobs/{first}/start", 429)
    client.call("POST", f"/jobs/{second}/pause")
    client.call("POST", f"/jobs/{second}/start")


def test_an_open_crawl_request_counts_although_its_job_is_stopped(strict):
    client, wanted = strict.new_client(), {"url": SEED, "deadline": time.time() + 3600}
    for _ in range(2):
        request = client.call("POST", "/crawl-requests", json=wanted)
        client.call("POST", f"/jobs/{request['id']}/stop")
    client.call("POST", "/crawl-requests", 429, json=wanted)


def test_each_clients_calls_are_limited_apart(strict):
    greedy, modest = strict.new_client(), strict.new_client()
    responses = [greedy.get("/me") for _ in range(30)]
    assert {response.status_code for response in responses[:20]} == {200}
    refused = next(response for response in responses if response.status_code == 429)
    assert re.fullmatch(r"[1-9]\d*", refused.headers["Retry-After"])
    modest.call("GET", "/me")
    assert httpx.get(f"{strict.url}/healthz", trust_env=False).status_code == 200


def statuses_of_guesses(harness):
    guesser = harness.client("a guess")
    return {guesser.get("/me").status_code for _ in range(2 * GUESSES_PER_MIN)}


def test_wrong_keys_lock_out_only_an_operators_key_that_could_be_guessed(harness, tmp_path):
    assert statuses_of_guesses(harness) == {401}
    harness.api.call("GET", "/me")
    with ApiHarness(tmp_path, key="short") as weak:
        client = weak.new_client()
        assert statuses_of_guesses(weak) == {401, 429}
        # One guess is earned back each second.
        eventually(lambda: statuses_of_guesses(weak) and weak.api.get("/me").status_code == 429)
        client.call("GET", "/me")


def test_an_allowance_is_earned_back_evenly():
    allowances = RateLimiter(per_min=6)
    for _ in range(6):
        assert not allowances.wait_s("a", 1000)
        allowances.spend("a", 1000)
    assert [allowances.wait_s("a", now) for now in (1000, 1004, 1010)] == [10, 6, 0]
