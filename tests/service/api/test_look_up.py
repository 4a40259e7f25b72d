"""Finding a URL however it is typed, why a link was dropped, and the downloads that are files."""

import csv
import io
import json
import zipfile

import pytest

from fluxcrawl.service.jobs.typed_urls import url_parts
from tests.service.api.conftest import ONE_SERVICE
from tests.web import Reply, page, redirect

pytestmark = ONE_SERVICE


def test_a_dropped_link_has_its_rule_and_a_page_that_links_there(client, web):
    other = web.site()
    front = f"""<a href={other.url("/off")}>a</a> <a href=/cart>b</a> <a href=/away>c</a>
        <a href=/paid rel=nofollow>d</a> <a href=/café>e</a>"""
    site = web.site(
        {
            "/": Reply(f"<meta charset=utf-8>{front}"),
            "/away": redirect(other.url("/target")),
            "/caf%C3%A9": page("/deep"),
        }
    )
    filters = {"links": {"not": {"pattern": "/cart"}}}
    client.wait_for(job := client.create(site.url(), limits={"depth": 1}, filters=filters))

    def look_up(url, status=200):
        return client.call("GET", f"/jobs/{job}/url", status, params={"url": url})

    cafe = site.url("/caf%C3%A9")
    for url, rule, source in (
        (other.url("/off"), "scope", site.url()),
        (other.url("/target"), "scope", site.url("/away")),
        ("/cart", "filters.links", site.url()),
        ("paid", "nofollow", site.url()),
        (site.url("/deep").removeprefix("http://"), "depth", cafe),
    ):
        [dropped] = look_up(url)["not_followed"]
        assert (dropped["rule"].partition(":")[0], dropped["linked_from"]) == (rule, source)
    for typed in ("café", "/café", "cafe\u0301", site.url("/café#top"), f" {cafe[7:]} "):
        assert look_up(typed)["url"] == cafe
    for part in ("café", "CAFÉ", "%c3%a9", site.url("/café")):
        assert [row["url"] for row in client.items(f"/jobs/{job}/pages", contains=part)] == [cafe]
    look_up("/nowhere", 404)


def test_a_part_of_a_host_is_also_looked_for_in_punycode():
    assert "xn--bcher-kva.example/neu" in url_parts("Bücher.example/neu")


def test_downloads_of_markdown_chunks_the_report_the_archive_and_for_excel(client, web):
    long = "🦦 é " * 9000
    site = web.site({"/": page("/long", "/gone", title="Café"), "/long": page(body=long)})
    client.wait_for(job := client.create(site.url(), config={"content.markdown": True}))

    def download(**query):
        link = client.call("POST", f"/jobs/{job}/export-link", params=query)["url"]
        response = client.get(link).raise_for_status()
        return response.headers["Content-Disposition"].split('"')[1], response.content

    name, data = download(format="markdown")
    with zipfile.ZipFile(io.BytesIO(data)) as tree:
        texts = [tree.read(path).decode() for path in sorted(tree.namelist())]
    assert (name, len(texts)) == (f"{site.host}-markdown.zip", 2)
    assert "title: Café" in texts[0]
    chunks = [json.loads(line) for line in download(chunks=True)[1].splitlines()]
    assert sum(chunk["markdown"].count("🦦") for chunk in chunks) == 9000
    name, data = download(format="report")
    assert name == f"{site.host}-report.html"
    assert site.url("/gone") in data.decode()
    name, data = download(format="wacz")
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        assert (name, package.testzip()) == (f"{site.host}.wacz", None)
        assert site.url("/long") in package.read("pages/pages.jsonl").decode()

    data = download(format="csv", excel="semicolon")[1]
    assert data.startswith("\ufeffurl;".encode())
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=";"))
    assert rows[0]["title"] == "Café"
    assert len(rows[2]["text"].encode("utf-16-le")) // 2 in (32_766, 32_767)
    assert rows[2]["text"].endswith("…")
    assert long.strip() in download(format="csv")[1].decode()


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ({"format": "markdown"}, 409),
        ({"chunks": True}, 409),
        ({"format": "wacz"}, 409),
        ({"format": "report", "chunks": True}, 422),
        ({"excel": "comma"}, 422),
    ],
)
def test_a_download_that_cannot_be_made_is_refused_with_its_link(harness, query, status):
    job = harness.api.create("http://127.0.0.1:9/")
    harness.api.call("POST", f"/jobs/{job}/export-link", status, params=query)
