"""pywb replays a crawl and its recrawl, and the `wacz` tool accepts their package."""

import gzip
import http.client
import json
import shutil
import subprocess
import sys
import time
import zipfile

from tests.command import FAST, ROOT, fluxcrawl, free_port, settings
from tests.conftest import unavailable
from tests.crawlkit.revisits.test_crawls import let_pass
from tests.crawlstore.warc.archives import orphans_in, records_in
from tests.web import Reply, gzipped, page, redirect, robots

SERVICE = [sys.executable, ROOT / "scripts/service"]
ODD = "/Dir//caf%C3%A9%20x/?b=%2F&a=2&a"
POSTED = '{"page": 1, "q": "a b&c"}', '{"page": 2.0, "of": [{"page": null}, true]}'


def cached(body):
    def answer(handler):
        is_known = handler.headers.get("If-None-Match") == '"v1"'
        return Reply(status=304) if is_known else Reply(body, headers={"ETag": '"v1"'})

    return answer


def replayed(port, moment, url, body=None):
    deadline = time.monotonic() + 90
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            method, headers = (
                ("POST", {"Content-Type": "application/json"}) if body else ("GET", {})
            )
            connection.request(method, f"/crawl/{moment}id_/{url}", body, headers)
            response = connection.getresponse()
            body = response.read()
            is_zipped = response.getheader("Content-Encoding") == "gzip"
            return response.status, (gzip.decompress(body) if is_zipped else body).decode()
        except ConnectionRefusedError:
            assert time.monotonic() < deadline, "pywb did not start"
            time.sleep(0.1)
        finally:
            connection.close()


def test_a_crawl_and_a_recrawl(web, out, tmp_path):
    found = subprocess.run([*SERVICE, "path", "pywb"], capture_output=True, text=True, check=False)
    if found.returncode:
        unavailable(found.stderr)
    texts = {"/cached": "Kept. " * 300, "/twin": "Kept. " * 300, "/steady": "Same. " * 300}
    texts |= {"/short": "Short", "/zipped": "Zipped", ODD: "Odd", "/robots.txt": "Allow: /"}
    pages = {path: cached(texts[path]) for path in ("/cached", "/twin", "/short")}
    pages |= {path: Reply(texts[path]) for path in ("/steady", ODD)}
    pages |= {"/zipped": gzipped(Reply("Zipped")), "/news": Reply("Monday"), "/old": redirect("/")}
    site = web.site({"/": page(*pages), "/robots.txt": robots("Allow: /"), **pages})
    revisits = settings({"fetchInterval.default": 1440, "topology.workers": 1})
    site.pages["/api"] = lambda handler: Reply(handler.body)
    seeds = [site.url(), *(f"{site.url('/api')}\thttp.post.json={body}" for body in POSTED)]
    fluxcrawl("crawl", "--seeds", "-", "--out", out, *FAST, *revisits, input="\n".join(seeds))
    let_pass(out, days=2)
    site.pages["/news"] = Reply("Tuesday")
    web.closed.wait(1)  # A record's date has whole seconds.
    fluxcrawl("crawl", "--out", out)
    profiles = [record.fields.get("WARC-Profile", "") for record in records_in(out / "warc")]
    assert sum(profile.endswith("server-not-modified") for profile in profiles) == 3
    assert sum(profile.endswith("identical-payload-digest") for profile in profiles) == 2
    assert site.paths.count("/api") == len(POSTED)
    assert not orphans_in(out / "warc")

    port, served = free_port(), shutil.copytree(out / "warc", tmp_path / "pywb")
    with subprocess.Popen([*SERVICE, "pywb", str(port), served]) as pywb:
        try:
            for moment, news in (("2000", "Monday"), ("2999", "Tuesday")):
                for path, text in (texts | {"/news": news}).items():
                    assert replayed(port, moment, site.url(path)) == (200, text), path
                assert replayed(port, moment, site.url("/old"))[0] == 301
                for body in POSTED:
                    assert replayed(port, moment, site.url("/api"), body) == (200, body)
        finally:
            pywb.kill()

    fluxcrawl("export", out, "--wacz", package := tmp_path / "site.wacz")
    wacz = f"{found.stdout.strip()}/bin/wacz"
    assert "is valid" in subprocess.check_output([wacz, "validate", "-f", package], text=True)
    with zipfile.ZipFile(package) as files:
        index = gzip.decompress(files.read("indexes/index.cdx.gz")).decode()
        listed = [json.loads(line).get("url") for line in files.open("pages/pages.jsonl")]
    assert places(index) == places((served / "index.cdxj").read_text())
    assert site.url("/twin") in listed


def places(index):
    lines = (line.split(" ", 2) for line in index.splitlines())
    names = "url", "mime", "digest", "filename", "offset", "length"
    return sorted((key, at, *map(json.loads(rest).get, names)) for key, at, rest in lines)
