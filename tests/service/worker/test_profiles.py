"""Jobs have settings of their own in the one fetcher, and share each host's pace."""

import itertools
import types

from tests.members_site import FIELDS, Members
from tests.service.serving import Service
from tests.service.worker.driving import crawl, statuses, submit, wait_until_idle
from tests.web import Reply, flat_site, in_turn, page, robots


def agent(name, **more):
    return {"http.agent.name": name} | {key.replace("_", "."): value for key, value in more.items()}


def agents(site):
    return [hit.headers["User-Agent"] for hit in site.hits]


def test_a_gap_is_as_long_as_the_stricter_of_its_two_requests_asks(service, site):
    shared, delays = site(flat_site(6)), {"slow": 0.25, "quick": 0.05}
    jobs = [
        submit(service, shared.url(), config=agent(name, fetcher_server_delay=delay_s))
        for name, delay_s in delays.items()
    ]
    for job in jobs:
        wait_until_idle(service, job)
        assert list(statuses(service, job).values()) == ["FETCHED"] * 7
    neighbours = list(itertools.pairwise(agents(shared)))
    assert {("slow", "quick"), ("quick", "slow")} <= set(neighbours)
    for pair, gap_s in zip(neighbours, shared.gaps(), strict=True):
        assert gap_s >= max(delays[name] for name in pair)


def test_each_agent_obeys_its_own_group(service, site):
    rules = "User-agent: left\nDisallow: /p0\n\nUser-agent: right\nDisallow: /p1\n"
    shared = site(flat_site(2) | {"/robots.txt": robots(rules)})
    for name in ("left", "right"):
        crawl(service, shared.url(), config=agent(name))
    asked = {(hit.headers["User-Agent"], hit.path) for hit in shared.hits if "/p" in hit.path}
    assert asked == {("left", "/p1"), ("right", "/p0")}


def test_no_cookie_header_or_robots_txt_passes_to_another_job(service, site):
    def rules(handler):
        return robots("" if handler.headers["X-Key"] else "User-agent: *\nDisallow: /inner\n")

    front = page("/inner", "/outer")
    front.headers["Set-Cookie"] = "visit=1"
    shared = site({"/robots.txt": rules, "/": front, "/inner": page(), "/outer": page()})
    keyed = {"http.custom.headers": ["X-Key=k"], "http.credentials.hosts": [shared.host]}
    crawl(service, shared.url(), config=keyed | {"http.credentials.allow.insecure": True})
    assert {hit.headers.get("Cookie") for hit in shared.hits[2:]} == {"visit=1"}
    assert "/inner" in shared.paths
    before = len(shared.hits)

    crawl(service, shared.url())
    later = shared.hits[before:]
    assert [hit.path for hit in later] == ["/robots.txt", "/", "/outer"]
    assert not any("X-Key" in hit.headers for hit in later)
    assert "Cookie" not in later[1].headers


def test_an_address_is_refused_to_one_job_while_another_is_connected_to_it(service, site, web):
    shared = site(flat_site(8))
    allowed = submit(service, shared.url(), config=agent("allowed", fetcher_server_delay=0.15))
    web.wait_until(lambda: shared.paths)
    filtered = agent("filtered", http_filter_ipaddress_exclude=shared.host)
    (row,) = service.api.export(crawl(service, shared.url(), config=filtered)).values()
    assert "address not allowed" in row["error"]
    wait_until_idle(service, allowed)
    assert set(agents(shared)) == {"allowed"}
    assert list(statuses(service, allowed).values()) == ["FETCHED"] * 9


def test_a_retry_after_that_one_job_meets_holds_for_the_next(service, site, web):
    busy = Reply(status=429, headers={"Retry-After": 2})
    shared = site({"/busy": in_turn(busy, page()), "/other": page()})
    submit(service, shared.url("/busy"))
    web.wait_until(lambda: shared.paths)
    crawl(service, shared.url("/other"), config=agent("other"))
    assert shared.hits[2].time - shared.hits[1].time >= 2


def test_credentials_that_are_turned_away_fail_only_their_job(service, site):
    closed, public = site({"/": Reply(status=401)}), site(flat_site(1))
    login = {"http.basicauth.user": "me", "http.credentials.allow.insecure": True}

    job = submit(service, closed.url(), config=login | {"http.credentials.hosts": [closed.host]})

    assert "does not accept the credentials" in service.api.wait_for(job, "failed")["error"]
    assert list(statuses(service, crawl(service, public.url())).values()) == ["FETCHED"] * 2


def test_a_job_logs_in_by_form_and_a_wrong_password_fails_only_its_own(service, site):
    members = Members(types.SimpleNamespace(site=site), 3, ends_at=["/item/2"])
    login = {"url": members.url("/login"), "fields": FIELDS}

    wrong = login | {"fields": FIELDS | {"word": "wr0ng-word"}}
    failed = service.api.wait_for(
        submit(service, members.url(), config={"http.login": wrong}), "failed"
    )
    job = crawl(service, members.url(), config={"http.login": login})

    assert "shows the form again" in failed["error"] and "wr0ng-word" not in str(failed)
    assert list(statuses(service, job).values()) == ["FETCHED"] * 4
    assert members.logins == [False, True, True]


def test_a_clients_job_with_a_password_sends_it_and_none_of_the_services(tmp_path, web):
    site = web.site({"/": page()})
    insecure = {"http.credentials.allow.insecure": True}
    own = {"http.basicauth.user": "ann", "http.basicauth.password": "sesame"}
    with Service(
        tmp_path, config=insecure | {"http.custom.headers": ["X-Api-Key=ours"]}
    ) as running:
        api = running.new_client()
        api.wait_for(api.create(site.url(), config=own | insecure))

    [headers] = [hit.headers for hit in site.hits if hit.path == "/"]
    assert (headers["Authorization"], headers.get("X-Api-Key")) == ("Basic YW5uOnNlc2FtZQ==", None)
