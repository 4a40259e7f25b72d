import asyncio
import socket

import pytest

from tests.crawlkit.protocols.browser.conftest import STRANGER, app, script
from tests.web import Reply, page, redirect, robots

pytestmark = pytest.mark.asyncio(loop_scope="module")

DONE = {"render.done": ["true"]}
ESSAY = " ".join(f"Gardens need care in week {number}." for number in range(40))
PITCH = " ".join(f"Buy {number} cheap pills today!" for number in range(40))
SHOW = """const show = (url, options) => fetch(url, options).then(it => it.text())
  .catch(() => "refused").then(text => document.body.append(`[${text}]`));"""


async def test_the_dom_replaces_the_content_as_utf_8(shared, web):
    html = '<meta charset="iso-8859-1"><body>café<script>document.body.append("\\u2603")</script>'
    site = web.site({"/": Reply(html.encode("latin-1"), content_type="text/html")})
    result = await shared.get(site.url())
    assert result.metadata == DONE
    assert result.header("content-type") == "text/html; charset=utf-8"
    assert result.header("content-length") == ""
    assert all(text in result.content.decode() for text in ('charset="utf-8"', "café", "☃"))
    assert site.paths == ["/"]


@pytest.mark.parametrize(
    ("plain", "rendered", "cloaked"),
    [(ESSAY, PITCH, True), (ESSAY, ESSAY + " Comments are closed.", False), ("Wait", PITCH, False)],
    ids=["replaced", "extended", "shell"],
)
async def test_cloaking(shared, web, plain, rendered, cloaked):
    site = web.site({"/": app(f"document.body.textContent = {rendered!r}", plain)})
    result = await shared.get(site.url())
    assert result.metadata == DONE | ({"render.cloaked": ["true"]} if cloaked else {})


async def test_scripts_are_fetched_once_and_pictures_never(shared, web):
    html = Reply("<body><script src=/old.js></script><img src=/a.png><video src=/a.mp4></video>")
    code = script("document.body.append('ran')")
    site = web.site({"/a": html, "/b": html, "/old.js": redirect("/app.js"), "/app.js": code})
    results = await asyncio.gather(shared.get(site.url("/a")), shared.get(site.url("/b")))
    assert all(b"ran" in result.content for result in results)
    assert sorted(site.paths) == ["/a", "/app.js", "/b", "/old.js"]
    assert {hit.headers["User-Agent"] for hit in site.hits} == {"fluxcrawl"}


async def test_a_host_that_is_not_a_seed_is_out_of_reach(shared, web):
    stranger = web.site({"/": page()}, host=STRANGER)
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind((STRANGER, 0))
        stun.setblocking(False)
        attempts = f"""{SHOW} const url = {stranger.url()!r};
            show(url); show("/bounce"); window.open(url); navigator.sendBeacon(url);
            new WebSocket(url.replace("http", "ws")); new EventSource(url);
            new Worker(URL.createObjectURL(new Blob([`fetch("${{url}}")`])));
            new SharedWorker(URL.createObjectURL(new Blob([`fetch("${{url}}")`])));
            navigator.serviceWorker.register("/worker.js");
            const iceServers = [{{urls: "stun:{STRANGER}:{stun.getsockname()[1]}"}}];
            for (const Peer of [window.RTCPeerConnection, frames[0].RTCPeerConnection]) {{
              const peer = Peer && new Peer({{iceServers}});
              peer?.createDataChannel(""); peer?.setLocalDescription();
            }}
            document.body.append(`[${{"tried all"}}]`);"""
        tags = "<iframe></iframe><iframe src={0}></iframe><script src={0}></script>"
        tags += "<link rel=prefetch href={0}>"
        front = app(attempts, tags.format(stranger.url()))
        site = web.site({"/": front, "/bounce": redirect(stranger.url())})
        result = await shared.get(site.url())
        with pytest.raises(BlockingIOError):
            stun.recv(1)
    assert result.content.count(b"[refused]") == 2
    assert b"[tried all]" in result.content
    assert stranger.hits == []
    assert site.paths == ["/", "/bounce"]


async def test_a_page_reads_another_origin_only_with_its_consent(shared, web):
    public = Reply("public", headers={"Access-Control-Allow-Origin": "*"})
    other = web.site({"/secret": Reply("classified"), "/open": public})
    source = f"{SHOW} show({other.url('/secret')!r}); show('/via'); show({other.url('/open')!r})"
    site = web.site({"/": app(source), "/via": redirect(other.url("/secret"))})
    content = (await shared.get(site.url())).content
    assert b"[public]" in content
    assert content.count(b"[refused]") == 2


async def test_robots_txt_and_its_delay_hold_for_every_request(shared, web):
    rules = robots("User-agent: *\nDisallow: /private\nCrawl-delay: 0.3")
    other = web.site({"/robots.txt": rules, "/lib.js": script("")})
    source = f"{SHOW} for (const it of ['/a', '/b', '/private', '/via']) show(it)"
    tags = "".join(
        f"<script src={other.url(path)}></script>" for path in ("/lib.js", "/private.js")
    )
    site = web.site({"/": app(source, tags), "/robots.txt": rules, "/via": redirect("/private")})
    assert "denied by robots.txt" in (await shared.get(site.url())).metadata["render.empty"][0]
    await shared.get(other.url("/page"))
    assert sorted(site.paths) == ["/", "/a", "/b", "/via"]
    assert other.paths == ["/lib.js", "/page"]
    # The first request is the page, which only the fetcher would have put after robots.txt.
    assert min(site.gaps()[1:] + other.gaps()) >= 0.3


async def test_retry_after_stops_the_requests(shared, web):
    busy = Reply(status=429, headers={"Retry-After": 3600})
    site = web.site({"/": app(f"{SHOW} show('/busy').then(() => show('/next'))"), "/busy": busy})
    assert "render.partial" in (await shared.get(site.url())).metadata
    assert site.paths == ["/", "/busy"]


async def test_requests_are_capped(shared, web):
    source = f"{SHOW} show('/put', {{method: 'PUT'}}); for (let n = 0; n < 30; n++) show('/' + n)"
    site = web.site({"/": app(source)})
    assert "render.partial" in (await shared.get(site.url())).metadata
    assert len(site.hits) == 1 + 20
    assert "/put" not in site.paths


async def test_a_page_cannot_leave_or_stall_on_a_dialog(shared, web):
    site = web.site({"/": app("alert(1); document.body.append(6 * 7); location = '/away'")})
    result = await shared.get(site.url())
    assert result.metadata == DONE
    assert b"42" in result.content
    assert f'content="0; url={site.url("/away")}"' in result.content.decode()
    assert site.paths == ["/"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("document.body.append('x'.repeat(1e6))", "http.content.limit"),
        ("for (let n = 0; n < 2000; n++) fetch('/', {method: 'PUT'})", "floods"),
        ("fetch('/', {method: 'POST', body: 'x'.repeat(2e7)})", "floods"),
        (
            "const all = []; while (all.length < 60) all.push(new Uint8Array(1e7).fill(1));"
            "for (;;) all[0][0]++",
            "render.memory.mb",
        ),
    ],
    ids=["dom", "requests", "upload", "memory"],
)
async def test_a_page_that_balloons_is_kept_plain(shared, web, source, reason):
    site = web.site({"/": app(source), "/next": page()})
    result = await shared.get(site.url())
    assert reason in result.metadata["render.error"][0]
    assert result.content.decode() == site.pages["/"].body
    assert (await shared.get(site.url("/next"))).metadata == DONE


async def test_an_endless_loop_costs_only_its_own_page(shared, web):
    spinning, healthy = web.site({"/": app("for (;;);")}), web.site({"/": page()})
    stuck, fine = await asyncio.gather(
        asyncio.wait_for(shared.get(spinning.url(), timeout_s=4), 15), shared.get(healthy.url())
    )
    assert stuck.metadata == {"render.error": ["timed out"]}
    assert stuck.content.decode() == spinning.pages["/"].body
    assert fine.metadata == DONE
