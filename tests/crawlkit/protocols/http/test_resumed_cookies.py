"""Cookies across the runs of a crawl, by the real command."""

import gzip
import threading
import zipfile

from tests.command import FAST, ROOT, Running, export, fetched, fluxcrawl, settings
from tests.web import Reply, page

GIVEN, RECEIVED = "given0123456789abcdef", "received0123456789abcdef"
INSECURE = settings({"http.credentials.allow.insecure": True})


def setting_a_cookie(reply, value):
    return Reply(reply.body, headers={"Set-Cookie": f"session={value}"})


def test_cookies_survive_a_kill_and_a_change_of_workers(web, out):
    killed, arrived, seen = threading.Event(), threading.Semaphore(0), {}

    def inner(handler):
        if not killed.is_set():
            arrived.release()
            killed.wait(60)
            return None
        seen[handler.server.site.host] = handler.headers["Cookie"]
        return page()

    sites = [web.site({"/": setting_a_cookie(page("/in"), n), "/in": inner}) for n in range(4)]
    seeds = [site.url() for site in sites]
    with Running("crawl", *seeds, "--out", out, *FAST, "-c", "topology.workers=2"):
        assert all(arrived.acquire(timeout=60) for _ in sites)
    killed.set()
    for site in sites:
        site.pages["/"] = page("/in")

    fluxcrawl("crawl", "--out", out, "-c", "topology.workers=1")

    assert seen == {site.host: f"session={number}" for number, site in enumerate(sites)}
    assert (out / "cookies.sqlite").stat().st_mode & 0o777 == 0o600


def test_a_login_from_a_file_is_resumed_replaced_and_never_shown(web, out, tmp_path):
    seen = []

    def echo(handler):
        seen.append(handler.headers["Cookie"])
        return page(body=seen[-1], title=handler.path)

    home = setting_a_cookie(page("/1", "/2", body=GIVEN), RECEIVED)
    site = web.site({"/": home, "/1": echo, "/2": echo})
    file = tmp_path / "cookies.txt"
    line = f"{site.host}\tFALSE\t/\tFALSE\t0\tsession\t{{}}\n"
    file.write_text(line.format(GIVEN))
    start = "crawl", site.url(), "--out", out, *FAST, *INSECURE

    fluxcrawl(*start, "--cookies", "cookies.txt", "--max-pages", 1, cwd=tmp_path)
    fluxcrawl("crawl", "--out", out, "--max-pages", 2)
    file.write_text(line.format("fresh"))
    fluxcrawl("crawl", "--out", out, "--max-pages", 9)

    assert seen == [f"session={RECEIVED}", "session=fresh"]
    assert len(fetched(out)) == 3
    stored = [str(export(out)).encode()]
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        content = path.read_bytes()
        stored.append(gzip.decompress(content) if path.suffix == ".gz" else content)
    assert b"0123456789abcdef" not in b"".join(stored)


def test_a_json_export_stops_the_crawl_before_it_starts(web, out, tmp_path):
    (tmp_path / "cookies.json").write_text('[{"name": "a"}]')
    site = web.site({})

    done = fluxcrawl(
        "crawl", site.url(), "--out", out, "--cookies", tmp_path / "cookies.json", expect=2
    )

    assert "cookies.json: this is JSON" in done.stderr


def test_a_bundle_leaves_cookies_out(tmp_path):
    (tmp_path / "my.flux").write_text((ROOT / "configs" / "crawler.flux").read_text())
    for name in ("cookies.txt", "a.test_cookies (1).txt", "cookies.sqlite", "notes.txt"):
        (tmp_path / name).write_text("text")

    fluxcrawl("bundle", "my.flux", "-o", "my.zip", cwd=tmp_path)

    with zipfile.ZipFile(tmp_path / "my.zip") as bundle:
        names = bundle.namelist()
    assert "notes.txt" in names and "cookies" not in str(names)
