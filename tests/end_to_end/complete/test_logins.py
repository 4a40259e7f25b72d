"""A crawl that logs in by form gets every page, with one login for each session."""

import gzip
import html
import json
import re
import signal
from urllib.parse import urlencode

import pytest

from crawlkit.protocols.http.credentials import CredentialSettings
from crawlstore.folder import CrawlFolder
from fluxcrawl import open as open_crawl
from fluxcrawl import results
from tests.bolts.crawling import QUICK
from tests.command import Running, fluxcrawl, settings
from tests.members_site import FIELDS, PASSWORD, USER, Members, rows, stored_text
from tests.topology.conftest import eventually
from tests.web import Reply, page, redirect, robots, slowly
from topology.settings import SettingsError

FAST = settings(QUICK)
SPIDER = """
import os

def login(page):
    yield page.submit("form", {"user": "zebra-4711", "word": os.environ["WORD"]}, then=listing)

def listing(page):
    for link in page.css("a"):
        yield page.follow(link, then=item)

def item(page):
    yield {"title": page.css("title::text").get()}
"""


@pytest.fixture
def spider(tmp_path, monkeypatch):
    def write(code=SPIDER):
        (tmp_path / "spider.py").write_text(code)
        return ["--parse", f"{tmp_path / 'spider.py'}:login"]

    monkeypatch.setenv("WORD", PASSWORD)
    return write


@pytest.fixture(params=["function", "setting"])
def how(request, spider):
    def options(members, **login):
        if request.param == "function":
            return spider()
        return settings(
            {"http.login": {"url": members.url(members.form), "fields": FIELDS} | login}
        )

    return options


def crawl(members, out, *options, **running):
    return fluxcrawl("crawl", members.url(), "--out", out, *FAST, *options, **running)


def assert_whole(members, out, log=""):
    titles = [row["title"] for row in rows(out) if "/item/" in row["url"]]
    assert sorted(titles) == sorted(f"Item {number}" for number in range(members.items))
    assert "/logout" not in members.site.paths
    text = stored_text(out) + log
    assert "Item 1" in text
    assert [secret for secret in (USER, "tr0ub4dor") if secret in text] == []


def test_a_session_that_ends_twice_costs_two_more_logins(web, out, how):
    members = Members(web, 30, ends_at=["/item/5", "/item/24"])
    done = crawl(members, out, *how(members))
    assert members.logins == [True] * 3
    assert "Fluxcrawl-Robots" in stored_text(out)
    assert_whole(members, out, done.stderr)


@pytest.mark.parametrize("refusal", ["401", "form", "redirect to a plain URL"])
def test_each_way_of_turning_us_away_is_noticed(web, out, how, refusal):
    members = Members(web, form="/door", ends_at=["/item/3"])
    refusals = {"401": lambda _: Reply("no", 401), "form": members.form_page}
    members.refusal = refusals.get(refusal, members.refusal)
    seed = members.url("/door" if "--parse" in (options := how(members)) else "/")
    fluxcrawl("crawl", seed, "--out", out, *FAST, *options)
    assert members.logins == [True] * 2
    assert_whole(members, out)


@pytest.mark.parametrize("lands_at", ["/", "/login", None])
def test_the_function_gets_the_page_after_the_login_though_its_url_was_seen(
    web, out, spider, lands_at
):
    members = Members(web, lands_at=lands_at)
    crawl(members, out, *spider())
    assert members.logins == [True]
    assert members.site.paths.count("/login") == 2 + (lands_at == "/login")
    assert len(rows(out, "--records")) == members.items
    assert_whole(members, out)


def unfinished(members, out):
    with results.frontier_of(CrawlFolder(out)) as frontier:
        batches = frontier.url_pages(members.site.host, "DEFAULT")
        known = [stored.known for batch in batches for stored in batch]
    return [each.info.url for each in known if each.due is not None]


def test_the_pages_before_a_login_are_revisited_without_its_session(web, out, spider):
    members, options = Members(web, 2), spider()
    crawl(members, out, *options)
    crawl(members, out, *options)
    assert (members.logins, members.site.paths.count("/login")) == ([True], 2)
    fluxcrawl("frontier", "requeue", out, "--pattern", r"/(login|item/\d)?$")
    assert "function failed" not in crawl(members, out, *options).stderr
    assert members.site.paths.count("/") >= 3
    assert members.served.count("/item/1") == 2
    assert_whole(members, out)


@pytest.mark.parametrize("has_ended", [True, False])
def test_a_killed_crawl_logs_in_again_if_its_session_has_ended(web, out, spider, has_ended):
    members, options = Members(web, 12), spider()
    held = members.site.pages["/item/6"]
    members.site.pages["/item/6"] = slowly(page(), 60)
    with Running("crawl", members.url(), "--out", out, *FAST, *options) as running:
        web.wait_until(lambda: "/item/6" in members.site.paths)
        eventually(lambda: all("/item/" in url for url in unfinished(members, out)))
        running.signal_group(signal.SIGKILL)
    members.site.pages["/item/6"] = held
    if has_ended:
        members.sessions.clear()
    crawl(members, out, *options)
    assert members.logins == [True] * (1 + has_ended)
    assert_whole(members, out)


def test_a_wrong_password_is_tried_once_and_the_next_run_goes_on(web, out, how):
    members = Members(web)
    members.password = "another"
    log = crawl(members, out, *how(members), expect=1).stderr
    assert f"logging in at {members.url('/login')} failed" in log
    assert "shows the form again" in log
    assert members.logins == [False]
    members.password = PASSWORD
    crawl(members, out, *how(members))
    assert members.logins == [False, True]
    assert_whole(members, out, log)


def test_a_corrected_login_and_its_renamed_function_take_effect(web, out, spider):
    members, one = Members(web), settings({"topology.workers": 1})
    crawl(members, out, *spider(SPIDER.replace('os.environ["WORD"]', '"typo"')), *one, expect=1)
    crawl(members, out, *spider(SPIDER.replace('css("a")', 'css("b")')), *one)
    assert (members.logins, members.served) == ([False, True], ["/"])
    crawl(members, out, *spider(SPIDER.replace("listing", "overview")), *one)
    assert len(rows(out, "--records")) == members.items
    assert members.site.paths.count("/") == 2  # As the seed, and after the login.
    assert_whole(members, out)


def test_what_a_site_repeats_of_a_login_is_stored_only_if_it_is_no_secret(web, out, how):
    members = Members(web, lands_at="/?flow_token=flow-4711")
    members.private("/?flow_token=flow-4711", members.home())
    members.private("/item/0", page("/logout", title="Item 0", body=html.escape(PASSWORD)))
    form, given = members.form_page, []

    def with_flow(handler, note=""):
        reply = form(handler, note)
        given.append(reply.headers["Set-Cookie"].partition(";")[0][4:])
        field = "<input type=hidden name=flow_token value=flow-4711>"
        body = reply.body.decode() if isinstance(reply.body, bytes) else reply.body
        return Reply(body + field, headers=reply.headers)

    members.form_page = with_flow
    crawl(members, out, *how(members))
    assert "/?flow_token=flow-4711" in members.served
    assert_whole(members, out)
    archived = b"".join(gzip.decompress(file.read_bytes()) for file in out.glob("warc/*.gz"))
    assert given and not any(session.encode() in archived for session in given)


def test_a_login_by_get_keeps_its_password_over_a_redirect(web, out, how):
    members, query = Members(web), urlencode(FIELDS)
    members.site.pages["/login"] = Reply(
        "<form action=/enter><input name=user><input type=password name=word></form>"
    )
    members.site.pages[f"/enter?{query}"] = redirect(f"/enter/?{query}", 301)
    members.site.pages[f"/enter/?{query}"] = entered = redirect("/", 303)
    entered.headers["Set-Cookie"] = "sid=open; Path=/"
    members.sessions.add("open")
    log = crawl(members, out, *how(members)).stderr
    assert len(members.served) > members.items
    assert "tr0ub4dor" not in stored_text(out) + log


def test_no_output_shows_a_requests_mark_as_part_of_its_url(web, out, spider, tmp_path):
    members = Members(web, 2)
    members.site.pages["/api"] = page(title="Twin", body="The same words twice")
    asks = '    for path, n in ("/api", 1), ("/api", 2), ("/gone", 3):\n'
    asks += '        yield page.follow(path, json={"n": n}, then=item)\n'
    code = SPIDER.replace("def listing(page):\n", f"def listing(page):\n{asks}")
    content = settings({"content.markdown": True, "content.duplicates": "exact"})
    crawl(members, out, *spider(code), *content)
    fluxcrawl("index", out)
    fluxcrawl("report", out, "-o", tmp_path / "report.html")
    fluxcrawl("export", out, "--markdown", tmp_path / "tree")
    (broken,) = rows(out, "--broken-links")
    assert (broken["url"], broken["source"]) == (members.url("/gone"), members.url())
    assert broken["error"] == "HTTP 404 (POST)"
    shown = [
        json.dumps([rows(out), rows(out, "--links"), list(open_crawl(out).records(url="page"))]),
        fluxcrawl("search", out, "twice", "--json").stdout,
        fluxcrawl("rank", out).stdout,
        (tmp_path / "report.html").read_text(),
    ]
    assert all("/api" in text and not re.search("#(GET|POST)-", text) for text in shown)
    assert [file.name for file in (tmp_path / "tree").glob("*/index*")] == ["index.md"]


def test_a_login_that_only_seems_to_work_stops_the_crawl(web, out, how):
    members = Members(web, ends_at=["/item/3"])
    real = members.site.pages["/login"]

    def changed(handler):
        if handler.command == "POST" and members.logins:
            members.logins.append(False)
            return page(title="Sorry")
        return real(handler)

    members.site.pages["/login"] = changed
    assert "still redirects to a login page" in crawl(members, out, *how(members), expect=1).stderr
    assert members.logins == [True, False]
    assert [row["status"] for row in rows(out) if row["url"].endswith("/item/3")] == ["DISCOVERED"]


def test_pages_that_this_user_may_not_see_and_one_that_logs_out_end_as_they_are(web, out):
    members = Members(web)
    extra = [f"/admin/{number}" for number in range(4)]
    members.private("/item/0", page("/logout", "/bye", *extra, title="Item 0"))
    members.private("/bye", lambda _: members.sessions.clear() or redirect("/login", 302))
    members.site.pages |= dict.fromkeys(extra, Reply("no", 401))
    login = {"url": members.url("/login"), "fields": FIELDS}
    crawl(members, out, *settings({"http.login": login, "fetcher.threads.per.queue": 1}))
    assert_whole(members, out)
    assert {row["http_status"] for row in rows(out) if "/admin/" in row["url"]} == {401}
    assert members.site.paths.count("/bye") == 3
    assert len(members.logins) <= 4


def test_the_test_notices_a_guests_page_that_has_no_other_sign(web, out):
    members = Members(web, ends_at=["/item/3"], refusal=lambda _: page(title="Guest"))
    login = {"url": members.url("/login"), "fields": FIELDS, "test": {"css": "[href='/logout']"}}
    crawl(members, out, *settings({"http.login": login, "fetcher.threads.per.queue": 1}))
    assert members.logins == [True] * 2
    assert_whole(members, out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": "Your account"}, "fails the test of http.login"),
        ({"fields": {"name": "me"}}, "none of the given fields. It has: csrf, q, user, word"),
        ({"button": "Go"}, "has no button 'Go'. It has: 'Enter'"),
        ({"robots": True}, "denied by robots.txt"),
    ],
)
def test_a_login_that_cannot_work_says_why_before_any_page(web, out, change, message):
    members, login = Members(web), {"fields": FIELDS} | change
    if login.pop("robots", False):
        members.site.pages["/robots.txt"] = robots("User-agent: *\nDisallow: /login")
    options = settings({"http.login": login | {"url": members.url("/login")}})
    assert message in crawl(members, out, *options, expect=1).stderr
    assert members.served in ([], ["/"])


def test_the_steps_of_a_login_keep_the_hosts_delay_and_inspect_makes_them(web):
    members = Members(web)
    login = {"url": members.url("/login"), "fields": FIELDS}
    options = settings({"http.login": login, "fetcher.server.delay": 0.2})
    shown = fluxcrawl("inspect", members.url("/item/2"), *options).stdout
    assert "Item 2" in shown
    assert members.site.paths == ["/login", "/login", "/", "/item/2"]
    assert min(members.site.gaps()) >= 0.2


def test_a_newsletters_form_is_not_taken_for_the_login_form(web, out, how):
    members, form = Members(web, 0), "<form><input name=user><input type=hidden name=csrf></form>"
    members.private("/", page(body=form))
    crawl(members, out, *how(members))
    assert members.logins == [True]


def test_a_login_on_another_site_is_made_again_from_the_page_that_led_there(web, out, spider):
    shop, accounts = Members(web, ends_at=["/item/3"]), Members(web, 0)
    accounts.lands_at = shop.url("/back")
    shop.refusal = lambda _: redirect(accounts.url("/login"), 302)

    def back(_handler):
        shop.sessions.add(session := f"from-{accounts.sessions.pop()}")
        return Reply(status=302, headers={"Location": "/", "Set-Cookie": f"sid={session}"})

    shop.site.pages["/back"] = back
    reach = {"crawl.scope": "any", "http.filter.ipaddress.allow": accounts.site.host}
    crawl(shop, out, *spider(), *settings(reach))
    assert accounts.logins == [True] * 2
    assert_whole(shop, out)


def test_a_login_in_two_steps_is_made_again_from_its_start(web, out, spider):
    members = Members(web, form="/login/password", ends_at=["/item/3"])
    members.refusal = lambda _: redirect("/login", 302)
    named = []

    def first_step(handler):
        if handler.command == "GET":
            return Reply("<form method=post><input name=who></form>")
        named.append(handler.body)
        return redirect("/login/password", 303)

    members.site.pages["/login"] = first_step
    code = SPIDER.replace("def login", "def second")
    code += 'def login(page):\n    yield page.submit("form", {"who": "zebra-4711"}, then=second)'
    crawl(members, out, *spider(code))
    assert named == [f"who={USER}".encode()] * 2
    assert members.logins == [True] * 2
    assert_whole(members, out)


def test_forms_that_waited_for_a_new_login_get_a_new_token_and_are_sent_once(web, out, spider):
    members, ordered = Members(web, 0, ends_at=["/order"]), []

    def home(handler):
        token = members.token_for(members.session_of(handler))
        form = f"<form method=post action=/order><input type=hidden name=csrf value={token}></form>"
        return page("/logout", body=form)

    def order(handler):
        sent = dict(pair.split("=") for pair in handler.body.decode().split("&"))
        if members.tokens.get(sent["csrf"]) != members.session_of(handler):
            return Reply("forged", 400)
        ordered.append(sent["n"])
        return page("/logout")

    members.private("/", home)
    members.private("/order", order)
    code = SPIDER.replace('link in page.css("a")', "n in range(5)")
    crawl(members, out, *spider(code.replace("follow(link", 'submit("form", {"n": n}')))
    assert sorted(ordered) == list("01234")
    assert members.logins == [True] * 2


def test_a_token_from_a_json_login_is_renewed(web, out, spider):
    tokens, served = [], []

    def sign_in(handler):
        assert json.loads(handler.body) == {"password": PASSWORD}
        tokens.append(f"bearer-{len(tokens)}")
        return Reply(json.dumps({"token": tokens[-1]}), content_type="application/json")

    def item(handler):
        has_expired = len(served) >= 3 and len(tokens) == 1
        if has_expired or handler.headers["Authorization"] != f"Bearer {tokens[-1]}":
            return Reply("no", 401)
        served.append(handler.path)
        return Reply("{}", content_type="application/json")

    site = web.site({"/": page(), "/api/login": sign_in, **{f"/{n}": item for n in range(6)}})
    code = """
import os
def login(page):
    yield page.follow("/api/login", json={"password": os.environ["WORD"]}, then=listing)
def listing(page):
    headers = {"Authorization": "Bearer " + page.json()["token"]}
    for n in range(6):
        yield page.follow(f"/{n}", headers=headers, then=item)
def item(page):
    yield {"url": page.url}
"""
    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *spider(code))
    assert sorted(served) == [f"/{n}" for n in range(6)]
    assert len(tokens) == 2
    assert "Bearer" not in stored_text(out)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"http.login": {"url": "/login", "fields": FIELDS}}, "must be a whole http or https URL"),
        ({"http.login": {"url": "https://a.example/", "feilds": FIELDS}}, "unknown field `feilds`"),
        ({"http.login.fields": FIELDS}, "write http.login as one map"),
    ],
)
def test_a_mistake_in_the_setting_is_named_without_its_values(config, message):
    with pytest.raises(SettingsError, match=message) as raised:
        CredentialSettings.read(config)
    assert USER not in str(raised.value)
