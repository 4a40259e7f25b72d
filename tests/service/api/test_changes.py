"""A job's life after its start: its limits, its failures, changes to it, and running it again."""

import shutil
from pathlib import Path

import pytest

from tests.service.api.conftest import ONE_SERVICE
from tests.service.serving import Service, eventually
from tests.web import Reply, flat_site, page

pytestmark = ONE_SERVICE
TITLES = {"titles": {"fields": {"title": "//title"}}}


def change(api, job_id, **fields):
    return api.call("PATCH", f"/jobs/{job_id}", json=fields)


def pages_of(site):
    return sorted(path for path in site.paths if path not in ("/robots.txt", "/sitemap.xml"))


@pytest.mark.parametrize("limit", ["pages", "pages_per_host"])
def test_a_page_limit_is_named_holds_against_start_and_seeds_and_can_be_raised(client, web, limit):
    site = web.site(flat_site(5) | {"/extra": page()})
    job_id = client.create(site.url(), limits={limit: 2})
    ended, reached = client.wait_for(job_id), {"name": limit, "value": 2}
    assert ended["limit_reached"] == reached

    assert client.call("POST", f"/jobs/{job_id}/start") == ended
    added = client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": [site.url("/extra")]})
    assert (added["added"], added["limit_reached"]) == (1, reached)
    job = client.job(job_id)
    assert (job["state"], job["counts"]["waiting"]) == ("finished", 5)

    change(client, job_id, limits={limit: 4})
    job = client.wait_for(job_id)
    assert (job["limit_reached"]["value"], len(pages_of(site))) == (4, 4)
    change(client, job_id, limits={limit: None})
    job = client.wait_for(job_id)
    assert (job["limit_reached"], job["submitted"]) == (None, {})
    assert pages_of(site) == sorted(site.pages)


def test_a_time_limit_is_named_and_can_be_lifted(client, web):
    site = web.site(flat_site(4))
    job_id = client.create(site.url(), limits={"seconds": 0.001})
    job = client.wait_for(job_id, "failed")
    assert job["limit_reached"] == {"name": "seconds", "value": 0.001}
    added = client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": [site.url("/p1")]})
    assert added["limit_reached"] == job["limit_reached"]

    change(client, job_id, limits={"seconds": 600})
    assert client.wait_for(job_id)["limit_reached"] is None
    assert pages_of(site) == sorted(site.pages)


def test_wider_rules_and_new_extractors_reach_stored_pages_without_a_request(client, web):
    other = web.site({"/": page(title="Other")})
    site = web.site(
        {
            "/": page("/a", "/cart", other.url(), title="Front"),
            "/a": page("/b", title="A"),
            "/b": page(title="B"),
            "/cart": page(title="Cart"),
        }
    )
    no_cart = {"links": {"not": {"pattern": "/cart"}}}
    job_id = client.create(site.url(), filters=no_cart, config={"crawl.max.depth": 1})
    client.wait_for(job_id)
    assert pages_of(site) == ["/", "/a"]

    changed = change(
        client, job_id, limits={"depth": 2}, scope="any", filters=None, extractors=TITLES
    )
    assert (changed["changing"], changed["warnings"]) == (True, [])
    assert changed["submitted"] == {"limits": {"depth": 2}, "scope": "any", "extractors": TITLES}
    job = client.wait_for(job_id)

    assert (pages_of(site), pages_of(other)) == (sorted(site.pages), ["/"])
    titles = sorted(row["title"] for row in client.items(f"/jobs/{job_id}/records/titles"))
    assert titles == ["A", "B", "Cart", "Front", "Other"]
    assert (job["counts"]["fetched"], job["changing"]) == (5, False)


def test_a_narrower_scope_withdraws_what_a_running_job_has_queued(operator, web):
    other = web.site({"/": page()})
    site = web.site({"/": page(other.url(), "/slow"), "/slow": page("/last"), "/last": page()})
    operator.call("POST", "/blocks", json={"host": other.host, "seconds": 500})
    job_id = operator.create(site.url(), scope="any")
    eventually(lambda: operator.job(job_id)["counts"]["fetched"])

    change(operator, job_id, scope="host")
    eventually(lambda: not operator.job(job_id)["changing"])
    operator.call("DELETE", "/blocks", params={"host": other.host})

    assert operator.wait_for(job_id)["counts"]["waiting"] == 0
    assert (pages_of(site), other.paths) == (sorted(site.pages), [])


def test_a_change_is_checked_as_a_new_job_is(service, client, web):
    job_id = client.create(web.site({"/": page()}).url())
    before, path = client.wait_for(job_id), f"/jobs/{job_id}"
    text = "limits: {pages: 3}\nfilters:\n  links: {pattern: '('}\n"
    bad = client.call("PATCH", path, 422, content=text, headers={"Content-Type": "text/yaml"})
    assert [(error["field"], error["line"]) for error in bad["errors"]] == [
        ("filters.links.pattern", 3)
    ]
    client.call("PATCH", path, 422, json={"config": {"http.skip.robots": True}})
    client.call("PATCH", path, 422, json={"filters": {"links": {"file": "rules.txt"}}})
    service.new_client("a stranger").call("PATCH", path, 404, json={})
    assert change(client, job_id, scope=None) == before | {"warnings": []}


def test_the_services_filter_holds_after_a_change_and_a_kill_does_not_lose_one(web, tmp_path):
    site = web.site({"/": page("/a", "/never"), "/a": page(title="A")})
    (tmp_path / "conf.yaml").write_text("filters.links: {not: {prefix: /never}}")
    arguments = tmp_path / "service", "--conf", tmp_path / "conf.yaml"
    with Service(*arguments) as service:
        job_id = service.new_client().create(site.url(), filters={"links": {"prefix": "/b"}})
        service.api.wait_for(job_id)
        change(service.api, job_id, filters={"links": {"prefix": "/"}}, extractors=TITLES)
    with Service(*arguments) as service:  # The first was killed.
        service.api.wait_for(job_id)
        assert len(service.api.items(f"/jobs/{job_id}/records/titles")) == 2
    assert set(site.paths) - {"/robots.txt"} == {"/", "/a"}


def test_a_job_of_the_first_release_gets_an_extractor_but_has_no_seeds(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "releases/0.1.0/service", tmp_path / "service")
    no_requests = {"http.filter.ipaddress.exclude": "loopback"}
    with Service(tmp_path / "service", config=no_requests) as service:
        api = service.api
        [job] = api.items("/jobs")
        path = f"/jobs/{job['id']}"
        assert api.items(f"{path}/seeds") == []
        api.call("POST", f"{path}/rerun", 409)

        change(api, job["id"], extractors=TITLES)
        assert api.wait_for(job["id"])["counts"] == job["counts"]
        titles = [row["title"] for row in api.items(f"{path}/pages") if row["title"]]
        assert titles
        assert [
            row["title"] for row in api.items(f"{path}/records/titles") if row["title"]
        ] == titles


def test_failures_are_counted_alike_everywhere_and_can_be_retried(client, web):
    site = web.site(
        {"/": page("/down", "/gone"), "/down": Reply(status=500), "/deep": page("/deeper")}
    )
    job_id = client.create(site.url(), limits={"depth": 2})
    path, counts = f"/jobs/{job_id}", client.wait_for(job_id)["counts"]
    assert counts == {"fetched": 1, "redirected": 0, "failed": 2, "waiting": 0}
    assert [host["counts"] for host in client.items(f"{path}/hosts")] == [counts]
    assert len(client.items(f"{path}/pages", status="FAILED")) == 2
    assert client.call("GET", f"{path}/url", params={"url": "/down"})["next_due_at"] is None

    site.pages |= {"/down": page(), "/gone": page("/deep")}
    assert client.call("POST", f"{path}/retry")["state"] == "running"

    counts = client.wait_for(job_id)["counts"]
    assert counts == {"fetched": 4, "redirected": 0, "failed": 0, "waiting": 0}
    assert "/deeper" not in site.paths  # A URL that is retried keeps its depth.


def test_a_job_shows_its_seeds_and_runs_again_with_its_secrets(client, operator, web):
    site = web.site({"/": page(), "/more": page(), "/list.txt": Reply("", status=404)})
    config = {"http.custom.headers": ["Api-Key=sesame"], "http.credentials.allow.insecure": True}
    first = operator.create(
        f"{site.url()}?token=hush\tlabel.kind=front",
        seed_lists=[site.url("/list.txt")],
        config=config,
    )
    for _ in range(2):
        operator.call("POST", f"/jobs/{first}/seeds", json={"seeds": [site.url("/more")]})
    operator.wait_for(first)
    seeds = operator.items(f"/jobs/{first}/seeds", limit=2)
    assert [tuple(seed.values()) for seed in seeds] == [
        (f"{site.url()}?token=********", "seeds", {"label.kind": ["front"]}),
        (site.url("/list.txt"), "seed_lists", {}),
        (site.url("/more"), "seeds", {}),
    ]

    client.call("POST", f"/jobs/{first}/rerun", 404)
    again = operator.call("POST", f"/jobs/{first}/rerun", 201)
    operator.wait_for(again["id"])

    assert (again["seed_count"], again["owner_name"]) == (3, "operator")
    assert "sesame" not in str(again)
    assert pages_of(site) == sorted(["/?token=hush", "/list.txt", "/more"] * 2)
    assert site.hits[-1].headers["Api-Key"] == "sesame"


def test_the_operator_blocks_a_host_for_all_jobs(client, operator, web):
    site, free = web.site({"/": page()}), web.site({"/": page()})
    client.call("POST", "/blocks", 403, json={"host": site.host})
    operator.call("POST", "/blocks", 422, json={"host": "*.example.com"})
    block = operator.call("POST", "/blocks", 201, json={"host": site.url("/any")})
    assert block["host"] == site.host
    assert [each["host"] for each in operator.items("/blocks")] == [site.host]

    job_id = client.create(site.url(), free.url())
    assert client.wait_for(job_id)["counts"]["waiting"] == 1
    hosts = client.items(f"/jobs/{job_id}/hosts")
    assert [host["host"] for host in hosts if host["blocked_by_operator"]] == [site.host]
    assert site.paths == []

    operator.call("DELETE", "/blocks", 204, params={"host": site.host})
    client.call("POST", f"/jobs/{job_id}/start")
    assert client.wait_for(job_id)["counts"]["fetched"] == 2
