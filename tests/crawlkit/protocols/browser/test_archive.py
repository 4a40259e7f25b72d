"""A rendering crawl from the command line, and what each reader makes of its archive."""

import base64
import gzip
import json
import shlex
import shutil

from crawlkit.records import Page
from crawlstore.warc.reading import intact_pages, read_pages, responses
from crawlstore.warc.records import capture_of, records_of
from tests.command import export, fluxcrawl, settings
from tests.crawlkit.protocols.browser.conftest import app, script
from tests.crawlstore.warc.archives import records_in
from tests.web import Reply, page, robots

PATIENT = {"render.timeout.secs": 100, "fetcher.thread.timeout": 100, "fetcher.server.delay": 0}
SHELL = Reply(
    "<body><a href=#/one></a><a href=/old></a><a href=/empty></a><script src=/app.js></script>"
)
APP = """fetch("/graphql", {method: "POST", body: location.hash || "start"})
  .then(answer => answer.text()).then(text => document.body.append(text))"""


def test_a_crawl_keeps_what_was_sent_and_what_was_rendered(chromium, web, out, tmp_path):
    site = web.site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /api"),
            "/": SHELL,
            "/app.js": script(APP),
            "/graphql": lambda asked: Reply(b"View " + asked.body),
            "/old": app("location.replace('/home')"),
            "/home": page(body="Home"),
            "/empty": app("fetch('/api')"),
        }
    )
    config = PATIENT | {"render.mode": "shell", "canonical.strip.fragment": False}
    done = fluxcrawl("crawl", site.url(), "--out", out, *settings(config))
    views = {site.url(): "View start", site.url("/#/one"): "View #/one"}
    rows, requests = export(out), len(site.hits)
    assert {url: rows[url]["text"] for url in views} == views
    assert rows[site.url("/old")]["status"] == "REDIRECTION"
    assert rows[site.url("/home")]["text"] == "Home"
    assert "rendering" in rows[site.url("/empty")]["note"]
    assert "denied by robots.txt" in done.stderr.partition("left empty")[2]
    advised = shlex.split(done.stderr.partition("again: fluxcrawl ")[2].splitlines()[0])
    assert fluxcrawl(*advised, "--dry-run").stdout.split() == [site.url("/empty")]

    records = [record for record in records_in(out / "warc") if record.url]
    bodies = {(record.kind, record.url): record.body for record in records}
    assert bodies["response", site.url()] == SHELL.body.encode()
    assert bodies["response", site.url("/app.js")] == APP.encode()
    assert b"View " in bodies["conversion", f"urn:dom:{site.url()}"]
    assert {record.body for record in records if record.kind == "request"} == {b"start", b"#/one"}

    (archive,) = (out / "warc").glob("*.warc.gz")
    replayed = {found.url: found for found in read_pages(archive)}
    assert all(text in replayed[url].content.decode() for url, text in views.items())
    assert "render.empty" in replayed[site.url("/empty")].metadata
    assert site.url("/app.js") not in replayed

    raw = map(json.loads, fluxcrawl("export", out, "--raw").stdout.splitlines())
    sent = {row["url"]: base64.b64decode(row["content"]).decode() for row in raw}
    assert [sent[url] for url in views] == [SHELL.body] * 2
    fluxcrawl("export", out, "--mirror", tmp_path / "mirror", "--offline")
    assert any("View start" in file.read_text() for file in (tmp_path / "mirror").rglob("*.html"))

    shutil.rmtree(out / "pages")
    fluxcrawl("crawl", site.url(), "--out", out, "-c", "content.markdown=true")
    restored = export(out)
    assert {url: restored[url]["text"] for url in views} == views
    assert len(site.hits) == requests


def test_a_login_leaves_no_secret_in_the_archive(chromium, web, out):
    cookie = {"Set-Cookie": "sessionid=k3J9x0Qm7Lp2Vb8Zr4Tn"}
    site = web.site(
        {
            "/": Reply("<body><script src=/app.js></script>", headers=cookie),
            "/app.js": script("fetch('/token') // Tr0ub4dor9Xq27Lm5Kw", **cookie),
            "/token": Reply('{"access": "eyJ-granted"}'),
        }
    )
    login = {"http.basicauth.user": "me", "http.basicauth.password": "Tr0ub4dor9Xq27Lm5Kw"}
    config = PATIENT | login | {"render.mode": "all", "http.credentials.allow.insecure": True}
    fluxcrawl("crawl", site.url(), "--out", out, *settings(config))
    (archive,) = (out / "warc").glob("*.warc.gz")
    stored = gzip.decompress(archive.read_bytes()).decode()
    assert "/token" in site.paths
    assert "fetch('/token')" in stored
    assert not [secret for secret in ("k3J9x0Qm", "Tr0ub4dor", "eyJ-granted") if secret in stored]


def test_a_response_whose_dom_is_lost_does_not_pass_for_the_page(tmp_path):
    sent = Page("http://site.test/", b"shell")
    capture, _dom = records_of(Page(sent.url, b"drawn", sources=[sent]), "<urn:uuid:1>")
    other = capture_of(Page("http://site.test/plain", b"plain"), "<urn:uuid:2>")
    (path := tmp_path / "cut.warc.gz").write_bytes(b"".join([*capture.record, *other.record]))
    assert [found.content for found in intact_pages(path)] == [b"plain"]
    assert [found.content for _, found in responses(path, as_sent=True)] == [b"shell", b"plain"]


def test_fragments_of_a_rendered_page_are_looked_up_in_its_dom(chromium, web, out):
    draws = "document.body.innerHTML = '<p id=ma' + 'de>' + 'Some words. '.repeat(50)"
    site = web.site({"/": page("/app#made", "/app#gone"), "/app": app(draws)})
    fluxcrawl("crawl", site.url(), "--out", out, *settings(PATIENT | {"render.mode": "shell"}))

    rows = fluxcrawl("export", out, "--broken-links", "--format", "jsonl").stdout.splitlines()

    assert [json.loads(row)["url"] for row in rows] == [site.url("/app#gone")]
