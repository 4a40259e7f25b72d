"""`fluxcrawl.crawl`, its async twin and `fetch`, from a program, a script and a notebook."""

import asyncio
import logging
import signal
import subprocess
import sys
from decimal import Decimal

import pytest
from jupyter_client.manager import run_kernel

import fluxcrawl
from tests.command import ROOT
from tests.gate import Gate
from tests.web import Reply, flat_site, page, redirect, robots

FAST = {"fetcher.server.delay": 0, "topology.workers": 1}
SPIDER = f"""
import fluxcrawl
def start(page):
    for link in page.css("a"):
        yield page.follow(link, then=detail, data={{"link": link.css("::text").get()}})
def detail(page):
    yield {{"link": page.data["link"], "title": PREFIX + page.css("title::text").get()}}
def main(url):
    crawl = fluxcrawl.crawl(url, out="out", parse=start, config={FAST})
    print(sorted(record["title"] for record in crawl.records()))
"""


def script(tmp_path, text):
    (tmp_path / "spider.py").write_text(text)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "spider.py"], cwd=tmp_path, **options)


def test_importing_the_package_loads_nothing_else():
    program = "import sys; old = set(sys.modules); import fluxcrawl; print(*set(sys.modules) - old)"

    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()

    assert {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names} == {
        "fluxcrawl"
    }


def test_a_plain_crawl_takes_the_commands_limits_and_leaves_the_caller_as_it_was(web, out, capsys):
    site = web.site({"/": page("/a"), "/a": page("/b", title="A"), "/b": page()})
    before = signal.getsignal(signal.SIGINT), list(logging.root.handlers)

    crawl = fluxcrawl.crawl([site.url()], out, depth=1, config=FAST)

    assert [row.title for row in crawl.pages()] == ["Page", "A"]
    assert "2 fetched" in capsys.readouterr().err
    assert (signal.getsignal(signal.SIGINT), logging.root.handlers) == before
    assert len(list(fluxcrawl.crawl(out=out, depth=2).pages())) == 3
    assert not site.repeats()


def test_a_limit_is_remembered_until_none_lifts_it_as_the_summary_says(web, out, capsys):
    site = web.site(flat_site(2))
    fluxcrawl.crawl(site.url(), out, max_pages=1, config=FAST)

    fluxcrawl.crawl(site.url(), out)

    said = capsys.readouterr().err
    assert said.count("max_pages=None lifts it") == 2 and " -c " not in said
    assert site.paths == ["/"]
    assert len(list(fluxcrawl.crawl(site.url(), out, max_pages=None, depth=None).pages())) == 3


@pytest.mark.parametrize("name", ["flux", "topology"])
def test_a_script_that_hides_one_of_our_packages_is_told_so(tmp_path, name):
    (script := tmp_path / f"{name}.py").write_text("import fluxcrawl; fluxcrawl.crawl")

    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)

    assert f"{name}.py hides fluxcrawl's own package" in ended.stderr


def test_only_what_the_function_yields_is_followed_and_only_where_a_link_could_lead(web, out):
    other = web.site({"/": page()})
    links = "/moved", "/private", "/map.xml", other.url()
    site = web.site(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /private\nSitemap: /listed.xml"),
            "/": page(*links, "/unwanted"),
            "/moved": redirect("/item"),
            "/item": page("/unwanted", body="3.50"),
            "/map.xml": Reply("<urlset><url><loc>/unwanted</loc></url></urlset>"),
        }
    )

    def item(page):
        yield {"from": page.data["from"], "price": Decimal(page.css("p::text").get("0"))}

    def start(page):
        yield from (page.follow(link, then=item, data={"from": link}) for link in links)

    crawl = fluxcrawl.crawl(site.url(), out, parse=start, config=FAST)

    assert list(crawl.records()) == [
        {"from": "/moved", "price": Decimal("3.50")},
        {"from": "/map.xml", "price": Decimal(0)},
    ]
    assert sorted(site.paths) == ["/", "/item", "/map.xml", "/moved"]
    assert not other.hits + site.guesses


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"config": {"fetcher.server.dely": 1}}, "^[^-].*Did you mean 'fetcher.server.delay'"),
        ({"scope": "hots"}, "crawl.scope"),
        ({"config": {"crawl.max.depth": object()}}, "crawl.max.depth cannot be"),
        ({"seeds": "no url"}, "no url"),
        ({"seeds": ["--help"]}, "is not a URL"),
        ({"seeds": ()}, "there is no seed"),
        ({"parse": print}, "must be a plain function"),
    ],
)
def test_a_wrong_argument_raises_before_any_request(web, out, arguments, said):
    site = web.site({"/": page()})

    with pytest.raises(fluxcrawl.UsageError, match=said):
        fluxcrawl.crawl(**{"seeds": site.url(), "out": out} | arguments)

    assert not site.hits


def test_a_function_that_works_for_no_page_raises_with_its_line(web, out):
    site = web.site({"/": page()})

    def start(page):
        yield page.css("h1")[0]

    line = start.__code__.co_firstlineno + 1
    said = f"^{site.url()}: test_running.py:{line} in start: IndexError"
    with pytest.raises(fluxcrawl.CrawlError, match=said):
        fluxcrawl.crawl(site.url(), out, parse=start, config=FAST)


async def test_the_async_twin_stops_cleanly_when_it_is_cancelled_and_then_resumes(web, out):
    site = web.site(flat_site(30))
    gate = Gate(site)
    crawling = asyncio.create_task(fluxcrawl.crawl_async(site.url(), out, config=FAST))
    await asyncio.to_thread(gate.advance, 5)

    crawling.cancel()
    await asyncio.sleep(0)
    gate.open()

    with pytest.raises(asyncio.CancelledError):
        await crawling
    assert len(list((await fluxcrawl.crawl_async(site.url(), out)).pages())) == 31
    assert not site.repeats()


def test_a_script_needs_no_guard_stops_at_ctrl_c_and_stores_none_of_its_variables(web, tmp_path):
    site = web.site(flat_site(2))
    gate = Gate(site)
    text = f"{SPIDER}\nPREFIX = '>'\nmain({site.url()!r})"
    interrupted = script(tmp_path, text)
    gate.advance(1)

    interrupted.send_signal(signal.SIGINT)
    assert any("Stopping" in line for line in interrupted.stderr)
    gate.open()

    assert "KeyboardInterrupt" in interrupted.communicate()[1]
    assert script(tmp_path, text).communicate()[0] == "['>/p0', '>/p1']\n"
    assert not site.repeats()
    assert "crawl.parse.code" not in (tmp_path / "out/settings.json").read_text()


def test_a_script_may_have_a_cached_helper_and_a_large_table(web, tmp_path):
    site = web.site(flat_site(1))
    text = SPIDER.replace("PREFIX", "sign(2)") + (
        "import functools\n"
        "TABLE = {number: f'{number:>10000}' for number in range(2000)}\n"
        "@functools.cache\n"
        "def sign(n): return sign(n - 1) + TABLE[n][-1] if n else ''\n"
    )

    assert script(tmp_path, f"{text}main({site.url()!r})").communicate()[0] == "['12/p0']\n"


def test_a_script_with_an_open_file_is_imported_by_the_workers_and_so_needs_its_guard(
    web, tmp_path
):
    site = web.site(flat_site(1))
    text = SPIDER.replace("PREFIX", "LOG.mode") + "LOG = open('log', 'a')\n"

    unguarded = script(tmp_path, f"{text}main({site.url()!r})").communicate()
    guarded = script(tmp_path, f"{text}if __name__ == '__main__': main({site.url()!r})")

    assert 'only under `if __name__ == "__main__":`' in unguarded[1]
    assert "spider.py:9 in main: UsageError" in unguarded[1]
    assert guarded.communicate()[0] == "['a/p0']\n"


def test_a_notebook_crawls_shows_progress_and_fetches(web, tmp_path):
    site = web.site(flat_site(2))
    shown = {"stdout": "", "stderr": ""}

    def show(message):
        if message["msg_type"] == "stream":
            shown[message["content"]["name"]] += message["content"]["text"]

    cells = [
        SPIDER,
        f"PREFIX = '>'; main({site.url()!r})",
        f"PREFIX = '<'; main({site.url()!r})",
        f"print(fluxcrawl.fetch({site.url()!r}, config={FAST}).css('title::text').get())",
    ]
    with run_kernel(cwd=tmp_path) as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(cell, output_hook=show, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]

    assert shown["stdout"] == "['>/p0', '>/p1']\n['</p0', '</p1']\nFront\n"
    assert "pages/s" in shown["stderr"] and "\x1b" not in shown["stderr"]
    assert sorted(site.paths) == ["/", "/", "/p0", "/p1"]


def test_fetch_follows_redirects_and_keeps_to_robots_and_the_delay_across_calls(web):
    rules = robots("User-agent: *\nDisallow: /private")
    there = web.site({"/new": page(title="New")})
    site = web.site({"/robots.txt": rules, "/old": redirect(there.url("/new"))})
    config = {"fetcher.server.delay": 0.3, "http.filter.ipaddress.exclude": ""}

    moved = fluxcrawl.fetch(site.url("/old"), config=config)
    missing = fluxcrawl.fetch(site.url("/missing"), config=config)

    assert (moved.url, moved.css("title::text").get()) == (there.url("/new"), "New")
    assert (missing.status, missing.text) == (404, "not found")
    with pytest.raises(fluxcrawl.CrawlError, match=r"denied by robots\.txt"):
        fluxcrawl.fetch(site.url("/private"), config=config)
    assert site.paths == ["/old", "/missing"]
    assert min(site.gaps()) >= 0.3
