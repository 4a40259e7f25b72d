import contextlib
import io
import sqlite3
from types import SimpleNamespace

import httpx
import pyarrow.parquet
import pytest

from crawlkit import extras
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, PageWriter, Visit
from fluxcrawl.service import links
from tests.command import fluxcrawl
from tests.web import Reply, Web, flat_site, page, redirect, robots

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


@pytest.mark.parametrize("query", [{"format": "csv"}, {"format": "json", "records": "links"}, {}])
def test_an_export_is_that_of_the_command(crawled, tmp_path, query):
    flags = [f"--{name}={value}" for name, value in query.items()]
    fluxcrawl("export", crawled.folder, *flags, "-o", tmp_path / "file")
    response = crawled.api.get(f"{crawled.path}/export", params=query)
    assert response.content == (tmp_path / "file").read_bytes()
    name = f"Shop-1-{query.get('records', 'pages')}.{query.get('format', 'jsonl')}"
    assert response.headers["Content-Disposition"] == f'attachment; filename="{name}"'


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
    assert [it["count"] for it in errors] == [2, 1]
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
    assert (story["url"], story["http_status"], story["next_due"]) == (url("/gone"), 404, None)
    assert [visit["status"] for visit in story["history"]] == ["ERROR"]
    crawled.api.call("GET", path, 404, params={"url": url("/unknown")})


def test_progress_and_hosts(crawled):
    first, *_, last = crawled.api.call("GET", f"{crawled.path}/progress")["samples"]
    assert (first["fetched"], first["at"] < last["at"]) == (0, True)
    assert (last["fetched"], last["redirected"], last["failed"]) == (3, 1, 3)
    [host] = crawled.api.items(f"{crawled.path}/hosts")
    expected = {"done": 7, "waiting": 0, "delay_s": 0.05, "blocked_until": None}
    assert host == {"host": crawled.site.host, **expected}


def test_a_host_that_asks_for_a_pause_shows_it(client, web):
    site = web.site({"/": Reply(status=429, headers={"Retry-After": 3600})}, host="127.0.2.1")
    job = client.wait_for(client.create(site.url()), "failed")
    assert client.items(f"/jobs/{job['id']}/hosts")[0]["blocked_until"] > job["ended_at"]


def test_search_follows_the_job(crawled, client, web):
    hits = crawled.api.items(f"{crawled.path}/search", q="zebra", limit=1)
    assert sorted(hit["title"] for hit in hits) == ["Other", "Über"]
    assert {hit["snippet"][a:b] for hit in hits for a, b in hit["highlights"]} == {"zebra"}
    problem = crawled.api.call("GET", f"{crawled.path}/search?q=titel:zebra", 422)
    assert problem["errors"][0]["field"] == "q"

    site = web.site({"/": page(body="first"), "/new": page(body="zebra")})
    client.wait_for(job_id := client.create(site.url()))
    assert client.items(f"/jobs/{job_id}/search", q="zebra") == []
    client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": site.url("/new")})
    client.wait_for(job_id)
    assert len(client.items(f"/jobs/{job_id}/search", q="zebra")) == 1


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


def test_a_link_downloads_without_a_key_until_it_expires(desk):
    job_id, nobody = desk.api.create("https://site.invalid/"), desk.client(None)
    url = desk.api.call("POST", f"/jobs/{job_id}/export-link?format=csv")["url"]
    assert "https://site.invalid/,DISCOVERED" in nobody.get(url).text
    nobody.call("GET", url[:-1], 403)
    old = desk.run(links.sign(desk.coordinator.board, {"export": job_id}, expires=1))
    nobody.call("GET", f"{desk.url}/downloads/exports/{old}", 410)
    desk.api.call("DELETE", f"/jobs/{job_id}")
    nobody.call("GET", url, 404)


def test_a_missing_extra_gives_the_command_that_installs_it(desk, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    path = f"/jobs/{desk.api.create('https://site.invalid/')}"
    assert "fluxcrawl[search]" in desk.api.call("GET", f"{path}/search?q=a", 501)["detail"]
    assert "[parquet]" in desk.api.call("GET", f"{path}/export?format=parquet", 501)["detail"]


def test_a_client_that_hangs_up_frees_its_download(desk):
    job_id = desk.api.create("https://site.invalid/")
    packed = Content(text="word " * 100_000).pack()
    visits = [Visit(f"u{n}", job_id, 1, "FETCHED", packed=packed) for n in range(200)]
    file = desk.coordinator.folder.job(job_id).page_file("store", 0)
    with contextlib.closing(PageWriter(file)) as writer:
        desk.run(writer.write(visits))
    for _ in range(3):  # One more than a client may have at once.
        with desk.api.stream("GET", f"/jobs/{job_id}/export") as response:
            assert response.status_code == 200
