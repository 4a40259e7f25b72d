"""A logged-in crawl does not log itself out, and stops when its session ends."""

import gzip
from pathlib import Path

import pytest

from crawlkit.protocols.http.credentials import Credentials, CredentialSettings
from crawlkit.protocols.http.logins import is_logout
from crawlkit.protocols.http.sessions import SessionMonitor, SessionSettings, SessionState
from crawlkit.records import Page
from crawlstore.folder import CrawlFolder
from crawlstore.logins import ControlPageFiles
from tests.command import FAST, export, fetched, fluxcrawl, settings
from tests.web import Reply, flat_site, page, redirect

LOGIN_FORM = Reply("<title>Sign in</title><form><input type=password></form>")
SIDEBAR = Reply("<title>News</title><form><input type=password></form>")
MEMBER, GUEST = page("/account/logout"), page("/login")


def logged_in(cookie):
    return settings({"http.custom.cookies": cookie, "http.credentials.allow.insecure": True})


@pytest.mark.parametrize(
    "link",
    [
        *("/logout", "/users/sign_out", "/Account/LogOff", "/logout.php?next=/", "/de/abmelden/"),
        *("/wp-login.php?action=logout&_wpnonce=1", "/?logout=1", "/?task=user.logout"),
        *("/index.php?title=Special:UserLogout", "/connect/endsession", "/d%C3%A9connexion"),
    ],
)
def test_logout_urls(link):
    assert is_logout(f"https://a.test{link}")


@pytest.mark.parametrize(
    "link", ["/blog/how-to-log-out", "/catalog-outlet", "/search?q=logout", "/in?next=/logout"]
)
def test_urls_that_only_mention_logging_out(link):
    assert not is_logout(f"https://logout.test{link}", "How to log out")


def test_a_logout_link_is_known_by_its_text_unless_the_user_knows_better():
    session = SessionSettings.read({"http.session.not.logout": "/docs/"})

    assert session.skips("https://a.test/bye", " Sign\nout (ann)")
    assert not session.skips("https://a.test/docs/logout", "Logout")


class Visitor:
    """Shows a `SessionMonitor` the answers of a site."""

    def __init__(self, folder):
        own = CredentialSettings.read({"http.basicauth.user": "me"})
        credentials = Credentials(own, lambda _host: True, verifies_tls=True)
        self._watch = SessionMonitor(credentials, ControlPageFiles(CrawlFolder(folder)))

    def visit(self, path, site):
        """The state of the session, or None if it was not doubted."""
        check = self._watch.observe(self._answer(f"https://a.test{path}", site))
        while check and (url := check.control_url):
            check.take(self._answer(url, site))
        return check and check.state

    def _answer(self, url, site):
        reply = site[url.removeprefix("https://a.test")]
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = [("Content-Type", reply.content_type), *reply.headers.items()]
        return Page(url, body, {}, reply.status, headers)


REFUSALS = [
    *(Reply(status=401), Reply(status=403), LOGIN_FORM, SIDEBAR),
    *(redirect("/users/sign_in?next=/", 302), redirect("https://sso.b.test/", 302)),
    redirect("/", 302),
    Reply("<title>Sign in | Acme</title><form><input type=email></form>"),
    Reply("<title>Session expired</title>"),
    Reply('<meta http-equiv=refresh content="0; url=/login">'),
    Reply("<script>location.href = '/login?next=/'</script>"),
]


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refusal_is_a_lost_session_only_if_a_page_that_worked_is_refused_too(tmp_path, refusal):
    visitor = Visitor(tmp_path)
    site = {"/": GUEST, "/in/1": page(), "/about": GUEST, "/in/2": refusal}
    assert [visitor.visit(path, site) for path in site] == [None, None, None, SessionState.ALIVE]

    assert visitor.visit("/in/2", site | {"/in/1": refusal}) is SessionState.LOST
    assert visitor.visit("/in/2", site | {"/in/1": Reply(status=503)}) is SessionState.UNKNOWN


def test_a_site_that_falls_back_to_its_guest_view_has_lost_the_session(tmp_path):
    visitor = Visitor(tmp_path)
    visitor.visit("/", {"/": MEMBER})

    assert visitor.visit("/a", {"/": MEMBER, "/a": GUEST}) is SessionState.ALIVE
    assert visitor.visit("/a", {"/": GUEST, "/a": GUEST}) is SessionState.LOST


def test_a_site_that_hides_its_pages_from_guests_has_lost_the_session(tmp_path):
    visitor, hidden = Visitor(tmp_path), Reply(GUEST.body, status=404)
    visitor.visit("/", {"/": MEMBER})

    assert visitor.visit("/a", {"/": MEMBER, "/a": hidden}) is SessionState.ALIVE
    assert visitor.visit("/a", {"/": hidden, "/a": hidden}) is SessionState.LOST


def test_a_run_of_refusals_is_checked_after_many_false_alarms(tmp_path):
    visitor, site = Visitor(tmp_path), {"/": MEMBER, "/admin": Reply(status=403)}
    for path in ["/", "/admin"] * 8 + ["/"]:
        visitor.visit(path, site)

    site["/"] = site["/admin"]
    assert [visitor.visit("/admin", site) for _ in range(2)] == [None, SessionState.LOST]


def test_a_preference_is_no_login(web, out):
    site = web.site({"/": page("/docs/logout")})
    config = {"http.custom.cookies": "cookie_consent=yes", "http.custom.query": "lang=en"}

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *settings(config))

    assert "/docs/logout" in site.paths


def test_a_session_cookie_that_the_site_sets_and_echoes_is_not_stored(web, out):
    token = "f3a9c1d27b6e48a05d11"
    front = page("/a", f"/a?PHPSESSID={token}", f"/{token}/b")
    front.headers["Set-Cookie"] = f"PHPSESSID={token}"
    site = web.site({"/": front, "/a": page(), f"/{token}/b": page(f"/a?s={token}")})

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *logged_in("sid=1"))

    assert sorted(site.paths) == ["/", "/a", f"/{token}/b"]
    for file in filter(Path.is_file, out.rglob("*")):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert token.encode() not in content, file


def test_after_a_restart_a_redirect_to_the_front_page_is_checked_but_not_one_to_a_gate(tmp_path):
    for path in ("/", "/a"):
        Visitor(tmp_path).visit(path, {path: page()})
    gated = dict.fromkeys(["/", "/a", "/b"], redirect("/gate", 302))
    sent_home = dict.fromkeys(["/a", "/b"], redirect("/", 302)) | {"/": page()}

    assert Visitor(tmp_path).visit("/b", gated) is None
    assert Visitor(tmp_path).visit("/b", sent_home) is SessionState.LOST


def test_inspect_shows_a_refusal(web):
    site = web.site({"/": Reply(status=401)})

    assert "401" in fluxcrawl("inspect", site.url(), *FAST, *logged_in("sid=1")).stdout
    assert site.paths == ["/"]


def test_a_login_form_on_every_page_raises_no_doubt(tmp_path):
    visitor, site = Visitor(tmp_path), {"/": SIDEBAR, "/a": SIDEBAR, "/login": LOGIN_FORM}

    assert [visitor.visit(path, site) for path in site] == [None] * 3


def test_a_logged_in_crawl_does_not_log_out_and_takes_forbidden_pages_as_they_are(web, out):
    refused = {"/admin": redirect("/login", 302), "/staff": Reply(status=403)}
    front = page("/logout", "/leave", "/login", *refused, "/a")
    front.body += '<a href="/quit">Sign out</a>'
    others = {"/leave": redirect("/signout"), "/login": LOGIN_FORM, "/a": page()}
    site = web.site({"/": front} | refused | others)

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, *logged_in("sid=1"))

    assert not {"/logout", "/signout", "/quit"} & set(site.paths)
    rows = export(out)
    assert [rows[site.url(path)]["status"] for path in refused] == ["REDIRECTION", "ERROR"]
    archive = b"".join(gzip.decompress(file.read_bytes()) for file in out.glob("warc/*.gz"))
    assert archive.count(b"HTTP/1.1 403") == 1


@pytest.mark.parametrize("refusal", [LOGIN_FORM, redirect("/login", 302)], ids=["form", "redirect"])
def test_a_lost_session_stops_the_crawl_and_a_new_one_completes_it(web, out, refusal):
    real, site = flat_site(12), web.site({"/robots.txt": Reply(status=404)})

    def guard(handler):
        valid = "sid=first" if len(site.paths) <= 5 else "sid=second"
        is_open = handler.headers.get("Cookie") == valid or handler.path == "/"
        return real.get(handler.path, Reply(status=404)) if is_open else refusal

    site.default = guard
    crawl = ["crawl", site.url(), "--out", out, "-c", "fetcher.server.delay=0"]

    for _ in range(2):  # The second run starts with a session that is already over.
        done = fluxcrawl(*crawl, *logged_in("sid=first"), expect=1)
        assert f"the session at {site.host} is lost" in done.stderr
    fluxcrawl(*crawl, *logged_in("sid=second"))

    rows = export(out)
    assert fetched(out) == set(map(site.url, real))
    assert "Sign in" not in {row["title"] for row in rows.values()}
    archive = b"".join(gzip.decompress(file.read_bytes()) for file in out.glob("warc/*.gz"))
    assert b"Sign in" not in archive and b"HTTP/1.1 302" not in archive


def test_credentials_that_never_work_stop_the_crawl(web, out):
    site = web.site({"/": Reply(status=401)})

    done = fluxcrawl("crawl", site.url(), "--out", out, *FAST, *logged_in("sid=1"), expect=1)

    assert f"{site.host} does not accept the credentials" in done.stderr
