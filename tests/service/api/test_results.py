import asyncio
import contextlib
import io
import json
import sqlite3
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import pyarrow.parquet
import pytest

from crawlkit import extras
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, PageWriter, Visit
from fluxcrawl.service.crawl_requests import files
from fluxcrawl.service.jobs import searching
from fluxcrawl.service.state import download_links
from tests.command import fluxcrawl
from tests.service.api.conftest import ONE_SERVICE
from tests.service.serving import eventually
from tests.web import Reply, Web, flat_site, page, redirect, robots

pytestmark = ONE_SERVICE
EXTRACTORS = {
    "links": {"each": "li", "fields": {"url": "a::attr(href)"}},
    "tables": {"each": "table", "fields": {"caption": "caption"}},
}


@pytest.fixture(scope="module")
def crawled(service):
    """A finished job: three pages, a redirect, two missing pages and a forbidden one."""
    with contextlib.closing(Web()) as web:
        site = web.site(
            {
                "/": page("/a", "/B", "/moved", "/gone", "/lost", "/private", title="Front"),
                "/a": page("/", title="Über", body="Größe 🦓 zebra. " * 100),
                "/B": page(title="Other", body="A zebra and a giraffe."),
                "/moved": redirect("/a"),
                "/robots.txt": robots("User-agent: *\nDisallow: /private\nCrawl-delay: 0.05"),
            }
        )
        api = service.new_client()
        job = api.wait_for(api.create(site.url(), name='Shop "1"\r\n', extractors=EXTRACTORS))
        folder = service.directory / "jobs" / job["id"]
        yield SimpleNamespace(api=api, job=job, path=f"/jobs/{job['id']}", site=site, folder=folder)


@pytest.mark.parametrize("query", [{"format": "csv"}, {"records": "links"}])
def test_an_export_is_that_of_the_command(crawled, tmp_path, query):
    flags = [f"--{name}={value}" for name, value in query.items()]
    fluxcrawl("export", crawled.folder, *flags, "-o", tmp_path / "file")
    response = crawled.api.get(f"{crawled.path}/export", params=query)
    assert response.content == (tmp_path / "file").read_bytes()
    name = f"Shop-1-{query.get('records', 'pages')}.{query.get('format', 'jsonl')}"
    assert response.headers["Content-Disposition"] == f'attachment; filename="{name}"'


def test_a_download_of_records_says_how_many_pages_were_cut(service, crawled):
    with contextlib.closing(Web()) as web:
        site = web.site({"/": page("/long"), "/long": page(*["/"] * 200)})
        api, config = service.new_client(), {"http.content.limit": 2000}
        job = api.wait_for(api.create(site.url(), extractors=EXTRACTORS, config=config))

    cut = api.get(f"/jobs/{job['id']}/export?records=links")
    whole = crawled.api.get(f"{crawled.path}/export?records=links")
    assert [answer.headers["Fluxcrawl-Cut-Pages"] for answer in (cut, whole)] == ["1", "0"]


def test_parquet_and_an_extractor_that_found_nothing(crawled):
    path = f"{crawled.path}/export"
    data = crawled.api.get(path, params={"format": "parquet"}).content
    assert pyarrow.parquet.read_table(io.BytesIO(data)).num_rows == 7
    assert crawled.api.get(f"{path}?format=csv&records=tables").text == "url,caption\r\n"
    assert "Did you mean 'links'?" in crawled.api.call("GET", f"{path}?records=link", 404)["detail"]


def test_pages_are_paged_filtered_and_shortened(crawled):
    api, path, url = crawled.api, f"{crawled.path}/pages", crawled.site.url
    rows, whole = api.items(path, limit=2), api.export(crawled.job["id"])
    assert [row["url"] for row in rows] == list(whole)
    assert rows[0] == whole[url()]
    assert [len(row["text"]) for row in rows if row["url"] == url("/a")] == [500]
    assert [row["url"] for row in api.items(path, contains="/b")] == [url("/B")]
    assert [row["url"] for row in api.items(path, status="REDIRECTION")] == [url("/moved")]

    errors = api.items(f"{crawled.path}/errors", limit=1)
    assert [error["count"] for error in errors] == [2, 1]
    missing = api.items(path, reason=errors[0]["reason"])
    assert [row["url"] for row in missing] == [url("/gone"), url("/lost")]
    assert api.call("GET", f"{path}?cursor=x", 422)["errors"][0]["field"] == "cursor"


def test_records_are_paged_also_within_a_page(crawled):
    exported = crawled.api.call("GET", f"{crawled.path}/export?format=json&records=links")
    assert len(exported) == 7
    assert crawled.api.items(f"{crawled.path}/records/links", limit=4) == exported
    assert crawled.job["extractors"] == ["links", "tables"]


def test_one_url(crawled):
    path, url = f"{crawled.path}/url", crawled.site.url
    story = crawled.api.call("GET", path, params={"url": url("/x/../gone#top")})
    assert (story["url"], story["http_status"], story["next_due_at"]) == (url("/gone"), 404, None)
    assert [visit["status"] for visit in story["history"]] == ["ERROR"]
    crawled.api.call("GET", path, 404, params={"url": url("/unknown")})


def test_progress_and_hosts(crawled):
    first, *_, last = crawled.api.call("GET", f"{crawled.path}/progress")["samples"]
    assert (first["fetched"], first["at"] < last["at"]) == (0, True)
    assert (last["fetched"], last["redirected"], last["failed"]) == (3, 1, 3)
    [host] = crawled.api.items(f"{crawled.path}/hosts")
    expected = {"done": 7, "waiting": 0, "delay_s": 0.05, "blocked_until": None}
    counts = {"fetched": 3, "redirected": 1, "failed": 3, "waiting": 0}
    expected |= {"counts": counts, "blocked_by_operator": False}
    assert host == {"host": crawled.site.host, **expected}


def test_a_host_that_asks_for_a_pause_shows_it(client, web):
    site = web.site({"/": Reply(status=429, headers={"Retry-After": 3600})}, host="127.0.2.1")
    job = client.wait_for(client.create(site.url()), "failed")
    assert client.items(f"/jobs/{job['id']}/hosts")[0]["blocked_until"] > job["ended_at"]


def search(api, job_id, **query):
    path = f"/jobs/{job_id}/search"
    eventually(lambda: not api.call("GET", path, params=query)["indexing"])
    return api.items(path, **query)


def test_search_follows_the_job(crawled, client, web):
    hits = search(crawled.api, crawled.job["id"], q="zebra", limit=1)
    assert sorted(hit["title"] for hit in hits) == ["Other", "Über"]
    assert {hit["snippet"][a:b] for hit in hits for a, b in hit["highlights"]} == {"zebra"}
    problem = crawled.api.call("GET", f"{crawled.path}/search?q=titel:zebra", 422)
    assert problem["errors"][0]["field"] == "q"

    site = web.site({"/": page(body="first"), "/new": page(body="zebra")})
    client.wait_for(job_id := client.create(site.url()))
    assert search(client, job_id, q="zebra") == []
    client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": site.url("/new")})
    client.wait_for(job_id)
    assert len(search(client, job_id, q="zebra")) == 1


def test_search_folds_duplicates_unless_asked_not_to(client, web):
    twin = page(title="Zebra", body="zebra")
    site = web.site({"/": page("/a", "/b"), "/a": twin, "/b": twin})
    client.wait_for(job_id := client.create(site.url()))

    [hit] = search(client, job_id, q="zebra")
    assert (hit["url"], hit["similar"]) == (site.url("/a"), [site.url("/b")])
    assert len(search(client, job_id, q="zebra", unfold=True, limit=1)) == 2


def store(harness, job_id, visits):
    folder = harness.coordinator.folder.job(job_id)
    with contextlib.closing(PageWriter(folder.page_file("store", 0))) as writer:
        harness.run(writer.write(visits))
    return folder


def test_a_search_answers_before_a_slow_index_which_is_finished_all_the_same(harness, monkeypatch):
    job_id = harness.api.create(url := "https://site.invalid/")
    store(harness, job_id, [Visit(url, job_id, 1, "FETCHED", packed=Content(text="zebra").pack())])
    pool, gate = harness.coordinator.indexing_pool, asyncio.Event()

    async def held(*call, run=pool.run):
        await gate.wait()
        return await run(*call)

    async def let_go():
        gate.set()

    monkeypatch.setattr(pool, "run", held)
    monkeypatch.setattr(searching, "PATIENCE_S", 0.1)
    early = harness.api.call("GET", f"/jobs/{job_id}/search?q=zebra")
    assert (early["indexing"], early["total"]) == (True, 0)
    harness.run(let_go())
    assert [hit["url"] for hit in search(harness.api, job_id, q="zebra")] == [url]


def test_an_index_follows_the_search_settings(harness):
    def searched(config, status):
        job = {"seeds": [url := "https://site.invalid/"], "config": config}
        job_id = harness.api.call("POST", "/jobs", 201, json=job)["id"]
        packed = Content(title="zebra", text="horse").pack()
        store(harness, job_id, [Visit(url, job_id, 1, "FETCHED", packed=packed)])
        path = f"/jobs/{job_id}/search?q=zebra"
        eventually(lambda: not harness.api.get(path).json().get("indexing"))
        return harness.api.call("GET", path, status)

    assert searched({}, 200)["total"] == 1
    assert searched({"search.scorers": ["rank"]}, 200)["total"] == 0
    searched({"search.scorers": ["htlm"]}, 503)


def test_a_requests_file_has_what_was_announced_whatever_lands_later(harness):
    job_id, packed = harness.api.create("https://site.invalid/"), Content(text="first").pack()
    folder = store(harness, job_id, [Visit("a", job_id, 50, "FETCHED", packed=packed)])
    contents = files.contents_of(folder)
    late = Visit("a", job_id, 60, "ERROR"), Visit("b", job_id, 40, "FETCHED", packed=packed)
    store(harness, job_id, late)
    rows = json.loads(b"".join(files.chunks(folder, "json", contents.marks)))
    assert (contents.pages, [(row["url"], row["text"]) for row in rows]) == (1, [("a", "first")])


def test_a_download_keeps_a_name_in_any_script(harness):
    job_id = harness.api.create("https://site.invalid/", name="商品/1")
    header = harness.api.get(f"/jobs/{job_id}/export").headers["Content-Disposition"]
    own = quote("商品-1-pages.jsonl")
    assert header == f"attachment; filename=\"1-pages.jsonl\"; filename*=UTF-8''{own}"


def test_an_export_that_fails_midway_does_not_look_complete(service, client, web):
    site = web.site({path: page(*flat_site(3), body="word " * 9000) for path in flat_site(3)})
    client.wait_for(job_id := client.create(site.url()))
    for file in CrawlFolder(service.directory / "jobs" / job_id).page_files():
        with contextlib.closing(sqlite3.connect(file)) as sql, sql:
            sql.execute("UPDATE visits SET content = x'00' WHERE url = ?", [site.url("/p2")])
    with client.stream("GET", f"/jobs/{job_id}/export") as response:
        assert response.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()
    service.wait_for_log("The download of")
    assert "has died" not in service.log


def test_a_link_downloads_without_a_key_until_it_expires(harness):
    job_id, nobody = harness.api.create("https://site.invalid/"), harness.client(None)
    url = harness.api.call("POST", f"/jobs/{job_id}/export-link?format=csv")["url"]
    assert "https://site.invalid/,DISCOVERED" in nobody.get(url).text
    nobody.call("GET", url[:-1], 403)
    assert "upgrade" in nobody.call("GET", url.replace("exports/1.", "exports/2."), 403)["detail"]
    old = harness.run(download_links.sign(harness.coordinator.store, {"export": job_id}, expires=1))
    nobody.call("GET", f"{harness.url}/downloads/exports/{old}", 410)
    harness.api.call("DELETE", f"/jobs/{job_id}")
    nobody.call("GET", url, 404)


def test_a_missing_extra_gives_the_command_that_installs_it(harness, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    path = f"/jobs/{harness.api.create('https://site.invalid/')}"
    assert "pip install 'tantivy" in harness.api.call("GET", f"{path}/search?q=a", 409)["detail"]
    assert "'pyarrow>=" in harness.api.call("GET", f"{path}/export?format=parquet", 409)["detail"]


def test_a_client_that_hangs_up_frees_its_download(harness):
    job_id = harness.api.create("https://site.invalid/")
    packed = Content(text="word " * 100_000).pack()
    visits = [Visit(f"u{n}", job_id, 1, "FETCHED", packed=packed) for n in range(200)]
    store(harness, job_id, visits)
    for _ in range(3):  # One more than a client may have at once.
        with harness.api.stream("GET", f"/jobs/{job_id}/export") as response:
            assert response.status_code == 200
