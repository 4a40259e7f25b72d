"""A browser's cookies.txt, and the file in which a crawl keeps the cookies that it receives."""

import contextlib
import math
import sqlite3
import time

import pytest

from crawlkit.protocols.http.cookie_files import read_cookie_file
from crawlkit.protocols.http.cookies import Cookie, CookieJar
from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.user_files import UnreadableError
from crawlstore.cookies import CookieFile
from crawlstore.database import StoreError
from fluxcrawl.service.worker.cache_key import cache_key
from tests.crawlkit.protocols.http.certificates import Certificate
from tests.crawlkit.protocols.http.servers import response

CLEAN = (
    "# Netscape HTTP Cookie File\n\n"
    ".a.test\tTRUE\t/\tTRUE\t4000000000\tsid\tsesame 1234\n"
    "b.test\tFALSE\t/shop\tFALSE\t0\tempty\t\n"
)
MEANING = (
    Cookie("sid", "sesame 1234", "a.test", False, "/", True, 4e9, True),
    Cookie("empty", "", "b.test", True, "/shop", False, math.inf, True),
)
AS_SAVED = {
    "clean": CLEAN,
    "no header": CLEAN.partition("\n\n")[2],
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "one space": CLEAN.replace("\t", " "),
    "aligned": CLEAN.expandtabs(),
    "trimmed": CLEAN.rstrip(),
    "milliseconds": CLEAN.replace("4000000000", "4000000000000"),
    "microseconds since 1601": CLEAN.replace("4000000000", "15644473600000000"),
    "fraction": CLEAN.replace("4000000000", "4000000000.0"),
    "no expiry": CLEAN.replace("\t0\t", "\t\t"),
    "expiry -1": CLEAN.replace("\t0\t", "\t-1\t"),
    "other case": CLEAN.replace("TRUE", "true").replace("b.test", "B.Test"),
    "a port": CLEAN.replace("b.test", "b.test:8443"),
    "no dot": CLEAN.replace(".a.test", "a.test"),
    "joined": CLEAN + CLEAN,
    "a nameless cookie": CLEAN + "c.test\tFALSE\t/\tFALSE\t0\t\tvalue\n",
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "cookies.txt"


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it(file, form):
    file.write_bytes(AS_SAVED[form].encode())

    assert read_cookie_file(file) == MEANING


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n {"name": "sid", "value": "sesame"}]', "this is JSON"),
        ('{"cookies": ["sesame"]}', "this is JSON"),
        ("# Mine\nsid=sesame; a=b", "cookies.txt:2: a cookie needs"),
        ("# Netscape HTTP Cookie File\n", "no cookie"),
        ("a.test\tFALSE\t/\tFALSE\t1000\tsid\tsesame", "has expired"),
    ],
)
def test_a_useless_file_is_explained_and_not_quoted(file, text, cause):
    file.write_text(text)

    (problem,) = CredentialSettings(cookie_file=str(file)).check()

    assert cause in problem.message and "sesame" not in problem.message


def test_a_value_may_hold_any_text(file):
    file.write_bytes(CLEAN.replace("sesame 1234", 'é\xa0"x"').encode())

    assert read_cookie_file(file)[0].value == 'é\xa0"x"'


def test_a_missing_file_and_a_folder(file):
    for path in (file, file.parent):
        with pytest.raises(UnreadableError):
            read_cookie_file(path)


async def test_its_cookies_are_credentials_and_keep_their_domains(raw, client, dns, file, tmp_path):
    root = Certificate("Root")
    hosts = ["www.a.test", "b.test", "www.b.test", "c.test"]
    dns.point(*hosts)
    file.write_text(CLEAN.replace("TRUE\t4", "FALSE\t4") + ".test\tTRUE\t/\tFALSE\t0\tall\t1")
    http = client(root.trusted(tmp_path) | {"http.cookies.file": str(file)}, seeds=["c.test"])
    answers = {"/shop": response(b"You are sesame 1234")}
    sites = [*(raw(answers, tls=root.issue(host).server()) for host in hosts), raw(answers)]

    pages = [
        await http.get(site.url("/shop", host))
        for site, host in zip(sites, [*hosts, "www.a.test"], strict=True)
    ]

    sent = [site.requests[0].get("Cookie") for site in sites]
    assert sent == ["sid=sesame 1234", "empty=", None, None, None]
    assert pages[0].content.startswith(b"You are redacted-")
    assert cache_key({"http.cookies.file": str(file)}) is None


@pytest.fixture
def jar(tmp_path):
    """Makes the jar of a new run or another worker. None is closed before the test ends."""
    with contextlib.ExitStack() as stack:

        def make(login=""):
            store = CookieFile(tmp_path / "cookies.sqlite", login)
            return CookieJar(store=stack.enter_context(contextlib.closing(store)))

        yield make


def test_what_the_next_run_gets(jar, tmp_path):
    first, now = jar(), time.time()
    assert not list(tmp_path.iterdir())
    lines = ["session=1", "long=1; Max-Age=999", "short=1; Max-Age=5", "gone=1", "tls=1; Secure"]

    first.store(lines, "a.test", "/", now - 10)
    first.store(["long=2; Max-Age=999", "gone=; Max-Age=0"], "a.test", "/", now - 10)

    assert jar().header("a.test", "/", False, now) == "session=1; long=2"
    assert jar().header("www.a.test", "/", True, now) == ""
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_workers_that_share_a_site_keep_each_others_cookies(jar):
    one, other = jar(), jar()
    for value in "12":
        one.store([f"a={value}; Domain=a.test"], "www.a.test", "/", 0)
        other.store([f"b={value}; Domain=a.test"], "shop.a.test", "/", 0)

    assert jar().header("a.test", "/", True, 0) == "a=2; b=2"


def test_other_credentials_start_without_the_old_session(jar):
    jar("old").store(["sid=1"], "a.test", "/", 0, is_credential=True)

    assert jar("old").header("a.test", "/", True, 0) == "sid=1"
    assert jar("old").header("a.test", "/", True, 0, with_credentials=False) == ""
    assert jar("new").header("a.test", "/", True, 0) == ""


def test_a_damaged_file_is_replaced_and_a_later_format_refused(jar, tmp_path, caplog):
    (tmp_path / "cookies.sqlite").write_bytes(b"damage" * 999)

    jar().store(["a=1"], "a.test", "/", 0)

    assert "damaged" in caplog.text
    assert jar().header("a.test", "/", True, 0) == "a=1"
    with contextlib.closing(sqlite3.connect(tmp_path / "cookies.sqlite")) as sql:
        sql.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="Upgrade fluxcrawl"):
        jar()


def test_http_only_is_read_from_a_file(tmp_path):
    (tmp_path / "cookies.txt").write_text(CLEAN.replace(".a.test", "#HttpOnly_.a.test"))

    read = read_cookie_file(tmp_path / "cookies.txt")

    assert read == (MEANING[0]._replace(http_only=True), MEANING[1])
