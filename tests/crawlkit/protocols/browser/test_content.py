"""What a page shows only after an action, a POST, or inside a frame or a shadow root."""

import contextlib
import re

import pytest

from crawlkit.parsing.content import hidden_targets
from crawlkit.parsing.html import parse_html
from crawlkit.parsing.truncation import cut_parts
from tests.crawlkit.protocols.browser.conftest import Crawler, app
from tests.crawlkit.protocols.browser.test_pages import DONE, ESSAY, SHOW
from tests.web import Reply, redirect, robots

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOAD = """let next = 0, busy = false;
async function load() {
  if (busy || next < 0) return;
  busy = true;
  const answer = await fetch("/items", {method: "POST", body: next}).catch(() => null);
  const html = answer?.ok ? await answer.text() : "";
  list.insertAdjacentHTML("beforeend", html);
  next = html.includes("item 49<") || !html ? -1 : next + 10;
  if (next < 0) more.remove();
  busy = false;
}
load();"""
LIST = "<style>li {height: 200px}</style><ul id=list></ul><button id=more class=more>More</button>"
BY_CLICK = f"{LOAD} more.onclick = load"
BY_SCROLL = f"""{LOAD} new IntersectionObserver(
  seen => seen.at(-1).isIntersecting && load()).observe(more)"""


def items(handler, step=1):
    start = int(handler.body)
    return Reply("".join(f"<li>item {n * step}</li>" for n in range(start, start + 10)))


def parsed(page):
    return parse_html(page.url, page.content, page.header("content-type"), "", keep_tree=True)


@pytest.mark.parametrize(
    ("path", "source"), [("/click", BY_CLICK), ("/scroll", BY_SCROLL)], ids=["click", "scroll"]
)
async def test_an_action_loads_all_items_and_asks_for_each_part_once(shared, web, path, source):
    site = web.site({path: app(source, LIST), "/items": items})
    result = await shared.get(site.url(path))
    assert re.findall(r"item (\d+)", parsed(result).text) == list(map(str, range(50)))
    assert result.metadata == DONE
    posted = [hit.body for hit in site.hits if hit.method == "POST"]
    assert posted == [b"0", b"10", b"20", b"30", b"40"]


@pytest.mark.parametrize(
    ("path", "source", "answer", "cause"),
    [
        ("/click", BY_CLICK, lambda asked: items(asked, 2), "still there after 5 clicks"),
        ("/scroll", BY_SCROLL, lambda asked: items(asked, 2), "still loading after 5 scrolls"),
        (
            "/click",
            BY_CLICK,
            lambda asked: items(asked) if asked.body == b"0" else Reply(status=403),
            "/items: HTTP 403",
        ),
        ("/never", "", None, "wait #late: did not appear in 0.1 s"),
    ],
    ids=["clicks", "scrolls", "refused", "wait"],
)
async def test_an_action_that_falls_short_says_so(shared, web, path, source, answer, cause):
    site = web.site({path: app(source, ESSAY + LIST), "/items": answer})
    result = await shared.get(site.url(path))
    assert result.metadata["render.causes"][0].endswith(cause)
    assert cut_parts(result) == ["rendering"]


async def test_a_selector_is_waited_for(shared, web):
    late = "setTimeout(() => document.body.innerHTML = '<p id=late>Here</p>', 1500)"
    result = await shared.get(web.site({"/wait": app(late)}).url("/wait"))
    assert (parsed(result).text, result.metadata) == ("Here", DONE)


@pytest.mark.parametrize(
    ("source", "body"),
    [
        (
            "order.onsubmit = () => fetch('/buy', {method: 'POST'})",
            "<button class=more>Buy</button>",
        ),
        ("", "<b class=more onclick='order.submit()'>Buy</b>"),
        (
            "order.method = 'get'; order.target = 'pane'",
            "<iframe name=pane></iframe><b class=more onclick='order.submit()'>Buy</b>",
        ),
        ("", "<a class=more href=/buy>Buy</a>"),
    ],
    ids=["button", "script", "into a frame", "link"],
)
async def test_a_click_submits_no_form_and_is_no_redirect(shared, web, source, body):
    form = f"{ESSAY}<form id=order method=post action=/buy>{body}</form>"
    site = web.site({"/click": app(source, form)})
    result = await shared.get(site.url("/click"))
    assert site.paths == ["/click"]
    assert "render.partial" in result.metadata
    assert parsed(result).refresh is None


async def test_a_post_goes_only_where_it_may_and_only_once(shared, web):
    other, site = web.site(), web.site({"/robots.txt": robots("User-agent: *\nDisallow: /private")})
    cors = {"Access-Control-Allow-Origin": "*"}
    api = web.site({"/open": Reply("granted", headers=cors), "/shut": Reply()}, host=site.host)
    targets = [
        "/moved",
        "/away",
        "/private",
        "/drop",
        other.url(),
        api.url("/open"),
        api.url("/shut"),
    ]
    options = "{method: 'POST', body: '{}', headers: {'Content-Type': 'application/json'}}"
    site.pages |= {
        "/": app(f"{SHOW} for (const url of {targets}) show(url, {options})"),
        "/moved": redirect("/result", 303),
        "/result": Reply("seen"),
        "/away": redirect(other.url(), 307),
        "/drop": lambda _handler: None,
    }
    text = parsed(await shared.get(site.url())).text
    assert sorted(re.findall(r"\w+", text)) == ["granted", *["refused"] * 5, "seen"]
    assert sorted(f"{hit.method} {hit.path}" for hit in site.hits if hit.path != "/robots.txt") == [
        *("GET /", "GET /result", "OPTIONS /open", "OPTIONS /shut"),
        *("POST /away", "POST /drop", "POST /moved", "POST /open"),
    ]
    assert other.hits == []


async def test_an_empty_page_names_the_request_that_was_refused(shared, web):
    rules, source = robots("User-agent: *\nDisallow: /api"), "fetch('/api')"
    site = web.site(
        {"/": app(source, "Loading"), "/full": app(source, ESSAY), "/robots.txt": rules}
    )
    refusal = f"GET {site.url('/api')}: denied by robots.txt"
    assert (await shared.get(site.url())).metadata == {"render.empty": [refusal]}
    assert (await shared.get(site.url("/full"))).metadata == DONE


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("document.forms[0].submit()", "forms are not submitted"),
        ("new WebSocket('/live')", "WebSockets are refused"),
    ],
)
async def test_what_the_browser_itself_stops_is_named_too(shared, web, source, reason):
    site = web.site({"/": app(source, "<form method=post action=/live></form>")})
    (refusal,) = (await shared.get(site.url())).metadata["render.empty"]
    assert refusal.endswith(f"/live: {reason}")
    assert site.paths == ["/"]


async def test_a_refused_tracker_leaves_no_page_empty(shared, web):
    site = web.site({"/": app("fetch('/matomo.php?idsite=1')", "Thank you")})
    assert (await shared.get(site.url())).metadata == DONE
    assert site.paths == ["/", "/matomo.php?idsite=1"]


async def test_a_challenge_is_not_given_to_the_browser(shared, web):
    solves = app("fetch('/pass', {method: 'POST'})").body
    site = web.site({"/": Reply(solves, 202, {"x-amzn-waf-action": "challenge"})})
    assert (await shared.get(site.url())).metadata == {"render.error": ["looks like a challenge"]}
    assert site.paths == ["/"]


REPEAT_COOKIE = """fetch("/start").then(() => {
  document.body.append(document.cookie);
  const token = document.cookie.match(/csrftoken=([^;]+)/)[1];
  fetch("/api", {method: "POST", headers: {"X-CSRFToken": token}});
})"""
TOKEN = "token0123456789abcdef"


@pytest.mark.parametrize("setter", ["/earlier", "/", "/start"])
async def test_a_post_can_repeat_a_cookie_in_a_header(shared, web, setter):
    site = web.site({"/earlier": Reply(), "/": app(REPEAT_COOKIE), "/start": Reply()})
    site.pages[setter].headers = {"Set-Cookie": f"csrftoken={TOKEN}", "set-cookie": "a=1; HttpOnly"}
    await shared.get(site.url("/earlier"))
    assert parsed(await shared.get(site.url())).text == f"csrftoken={TOKEN}"
    assert site.hits[-1].headers["x-csrftoken"] == TOKEN


async def test_of_a_login_scripts_see_only_a_placeholder_for_that_cookie(tmp_path, chromium, web):
    site = web.site({"/": app(REPEAT_COOKIE), "/start": Reply()})
    site.pages["/"].headers = {"Set-Cookie": f"csrftoken={TOKEN}"}
    login = {"http.custom.cookies": ["sid=1"], "http.credentials.allow.insecure": True}
    crawler = Crawler(tmp_path, login | {"render.timeout.secs": 100})
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(crawler.close)
        text = parsed(await crawler.get(site.url())).text
    assert re.fullmatch(r"csrftoken=redacted-\w+", text)
    assert site.hits[-1].headers["x-csrftoken"] == TOKEN


async def test_shadow_roots_are_read_as_they_are_shown(shared, web):
    source = """const root = host.attachShadow({mode: "open"});
      root.innerHTML = `<style>p {}</style>one <slot name=b>no</slot> <a href=in>three</a>
        <span id=deep><slot></slot></span> <slot name=none>six &lt;b&gt;</slot>`;
      root.getElementById("deep").attachShadow({mode: "open"}).innerHTML = "four <slot></slot>";"""
    body = "<div id=host>five<b slot=b>two</b><i slot=unused>never</i></div>"
    site = web.site({"/": app(source, body)})
    found = parsed(await shared.get(site.url()))
    assert found.text == "one two three four five six <b>"
    assert found.links == {site.url("/in"): "three"}


async def test_frames_of_the_site_are_read_with_their_own_links(shared, web):
    other, site = web.site({"/": Reply("foreign")}), web.site()
    sibling = web.site({"/": Reply("four")}, host=site.host)
    frames = f"""one<iframe src=/old></iframe><iframe src={sibling.url()}></iframe>
        <iframe sandbox=allow-scripts src=/boxed></iframe><iframe srcdoc=six></iframe>
        <iframe hidden srcdoc=unseen></iframe><iframe src={other.url()}></iframe>
        <iframe src=/missing></iframe>"""
    site.pages |= {
        "/": Reply(frames),
        "/old": redirect("/docs/frame"),
        "/docs/frame": app("", "<a href=next>two</a><iframe src=inner></iframe>"),
        "/docs/inner": app("document.body.append('three')"),
        "/boxed": app("document.body.append('five')"),
        "/set": Reply("<frameset><frame src=/docs/inner><frame src=/boxed></frameset>"),
    }
    found = parsed(await shared.get(site.url()))
    assert found.text.split() == ["one", "two", "three", "four", "five", "six"]
    assert found.links[site.url("/docs/next")] == "two"
    assert site.paths.count("/docs/frame") == 1
    assert other.hits == []
    assert parsed(await shared.get(site.url("/set"))).text.split() == ["three", "five"]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("location.replace('/home')", "/home"),
        ("fetch('/').then(() => location.assign('/home?a=1&b'))", "/home?a=1&b"),
        ("location.reload()", None),
        ("location.hash = 'top'; history.pushState(0, '', '/app/view')", None),
    ],
)
async def test_leaving_by_script_is_a_redirect(shared, web, source, target):
    site = web.site({"/": app(source, "<a href=next>next</a>")})
    found = parsed(await shared.get(site.url()))
    assert found.refresh == (target and (0, site.url(target)))
    assert site.url("/app/next" if "pushState" in source else "/next") in found.links
    assert set(site.paths) == {"/"}


async def test_links_are_hidden_by_computed_style(shared, web):
    style = """.gone {display: none} .far {position: absolute; left: -9999px} .tiny {font-size: 0}
        .pale, .pale a {background: #eee; color: #eee} .shown {display: block !important}
        .pale b {color: red}"""
    body = f"""<style>{style}</style><p class=gone><a href=/gone>x</a><a href=/twice>x</a></p>
        <a class=far href=/far>x</a><a class=tiny href=/tiny>x</a><a href=/twice>x</a>
        <p class=pale><a href=/pale>x</a><a href=/red><b>x</b></a></p>
        <p class=shown style="display: none"><a href=/shown>x</a></p>
        <details><a href=/folded>x</a></details>"""
    site = web.site({"/": Reply(body)})
    hidden = hidden_targets(parsed(await shared.get(site.url())), 100)
    assert hidden == {site.url(path) for path in ("/gone", "/far", "/tiny", "/pale")}
