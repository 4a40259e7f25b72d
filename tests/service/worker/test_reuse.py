"""Fresh responses take the place of requests."""

import time

import pytest

from fluxcrawl.service.worker.response_cache import CachedResponse, CacheRow, ResponseCache
from tests.service.serving import eventually
from tests.service.worker.driving import crawl, statuses
from tests.web import Reply, page, redirect, robots

DAY = 86400


def test_a_second_job_gets_the_same_pages_without_a_request(service, site):
    front = page("/moved", "/missing", "/closed", "/a", title="Front")
    front.body += '<a rel="nofollow" href="/shunned">no</a>'
    whole = site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /closed\nSitemap: /map.xml"),
            "/map.xml": Reply("<urlset><url><loc>/mapped</loc></url></urlset>"),
            "/": front,
            "/moved": redirect("/target"),
            **{path: page(title=path) for path in ("/a", "/target", "/mapped", "/shunned")},
        }
    )
    first = service.api.export(crawl(service, whole.url(), reuse_s=DAY))
    requests = len(whole.hits)
    second = service.api.export(crawl(service, whole.url(), owner="two", reuse_s=DAY))
    assert len(whole.hits) == requests
    assert len(first) == 8
    assert first.keys() == second.keys()
    for url, row in first.items():
        for name in ("status", "http_status", "title", "text", "error", "note", "digest"):
            assert second[url][name] == row[name], (url, name)


def test_a_reused_page_keeps_its_time_and_meets_the_new_jobs_settings(service, site):
    small = site({"/": page("/a"), "/a": page()})
    crawl(service, small.url())
    fetched_by = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    time.sleep(1)  # Exports show whole seconds.
    job = crawl(service, small.url(), reuse_s=DAY, config={"crawl.max.depth": 0})
    (row,) = service.api.export(job).values()
    assert small.paths == ["/", "/a"]
    assert row["visited_at"] <= fetched_by


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"reuse_s": DAY}, {}),
        ({"reuse_s": DAY}, {"reuse_s": 0.001}),
        ({}, {"reuse_s": DAY, "owner": "two"}),
        ({"config": {"http.custom.cookies": ["a=b"]}}, {"reuse_s": DAY}),
        ({}, {"reuse_s": DAY, "config": {"http.custom.headers": ["A=b"]}}),
        ({}, {"reuse_s": DAY, "config": {"http.filter.ipaddress.exclude": "sitelocal"}}),
        ({}, {"reuse_s": DAY, "config": {"http.accept.language": "de"}}),
    ],
    ids=["not asked", "stale", "not shared", "login", "own header", "filter", "language"],
)
def test_a_page_is_fetched_again(service, site, first, second):
    single = site({"/": page()})
    crawl(service, single.url(), **first)
    crawl(service, single.url(), **second)
    assert single.paths == ["/", "/"]


def test_a_private_page_stays_with_its_owner(service, site):
    single = site({"/": Reply("yours", headers={"Cache-Control": "private"})})
    for owner, requests in (("one", 1), ("one", 1), ("two", 2)):
        crawl(service, single.url(), owner=owner, reuse_s=DAY)
        assert len(single.paths) == requests


def test_what_a_sign_in_link_opens_stays_with_its_owner(service, site):
    members = site(
        {
            "/enter?token=t": Reply(status=302, headers={"Location": "/", "Set-Cookie": "who=one"}),
            "/": lambda handler: page(title=handler.headers["Cookie"] or "a stranger"),
        }
    )
    jobs = [
        crawl(service, members.url(path), owner=owner, reuse_s=DAY)
        for path, owner in (("/enter?token=t", "one"), ("/", "one"), ("/", "two"))
    ]
    titles = [service.api.export(job)[members.url()]["title"] for job in jobs]
    assert titles == ["who=one", "who=one", "a stranger"]


def test_sitemaps_are_found_again_when_the_job_that_last_named_them_is_deleted(service, site):
    mapped = site(
        {
            "/robots.txt": robots("Sitemap: /map.xml"),
            "/map.xml": Reply("<urlset><url><loc>/mapped</loc></url></urlset>"),
            **dict.fromkeys(("/", "/other", "/mapped"), page()),
        }
    )
    first = crawl(service, mapped.url(), reuse_s=DAY)
    service.api.call("DELETE", f"/jobs/{crawl(service, mapped.url('/other'), reuse_s=DAY)}")
    assert statuses(service, crawl(service, mapped.url(), reuse_s=DAY)) == statuses(service, first)


def test_a_deleted_jobs_pages_are_gone(service, site):
    single = site({"/": page()})
    job = crawl(service, single.url(), reuse_s=DAY)
    kept = ResponseCache(service.directory / "responses.sqlite")
    assert job in list(kept.jobs())
    service.api.call("DELETE", f"/jobs/{job}")
    again = crawl(service, single.url(), owner="two", reuse_s=DAY)
    assert single.paths == ["/", "/"]
    assert statuses(service, again) == {single.url(): "FETCHED"}

    service.api.call("DELETE", f"/jobs/{again}")
    eventually(lambda: again not in list(kept.jobs()))
    kept.close()


def test_the_oldest_responses_make_room(tmp_path):
    kept = ResponseCache(tmp_path / "responses.sqlite")
    for n in range(60):
        packed = CachedResponse(200).pack().ljust(50_000)
        kept.write([CacheRow(str(n), "all", "job", time.time(), packed)], limit_bytes=1 << 20)
    left = [n for n in range(60) if any(kept.find(str(n), ("all", ""), DAY))]
    kept.close()
    assert 15 <= len(left) <= 20
    assert left == list(range(left[0], 60))
