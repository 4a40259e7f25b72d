import socket
from urllib.parse import quote

import pytest

from crawlkit import FetchError
from crawlkit.parsing.html import parse_html
from crawlkit.protocols.ftp.listings import entries
from crawlkit.protocols.schemes import SchemeSettings
from tests.crawlkit.protocols.conftest import fetch
from tests.crawlkit.protocols.servers import PASSWORD, socks_server
from topology.settings import SettingsError

PARTIAL = {"http.content.partial.as.trimmed": True}
STRICT = {"http.content.partial.as.trimmed": False}


async def failure(*args, **options):
    with pytest.raises(FetchError) as caught:
        await fetch(*args, **options)
    return caught.value.reason, caught.value.sent


def links(page):
    return parse_html(page.url, page.content, page.header("content-type"), "bot").links


@pytest.mark.parametrize("without", [(), ("MLSD", "EPSV")])
async def test_a_listing_links_to_what_is_in_it(ftp, without):
    server = ftp(without=without)

    top = links(await fetch(server.url("/")))
    ((url, name),) = links(await fetch(server.url("/docs/deep/"))).items()

    assert top == {server.url("/docs/"): "docs/", server.url("/notes.txt"): "notes.txt"}
    assert name == "<b> é#?%41.txt"
    assert (await fetch(url)).content == b"odd"
    assert ("LIST" in server.commands) == bool(without)


def test_the_list_formats_of_other_servers():
    listing = (
        b"total 12\r\n"
        b"drwxr-S---+  2 0  0   4096 Jan  5  2020 two words\r\n"
        b"drwxr-xr-x   2 0  0   4096 Jan  5  2020 ..\r\n"
        b"-rw-r--r--   1 ftp      12 Okt 15 09:30 no group 3 Jan 5 2020 x\r\n"
        b"lrwxrwxrwx   1 a  b      3 2020-01-05 09:30 latest -> v/2\r\n"
        b"01-05-20  09:30AM       <DIR>          Program Files\r\n"
        b"01-05-2020  21:30              1,024 caf\xe9.txt\r\n"
    )

    assert list(entries(listing, mlsd=False)) == [
        (b"two words", True),
        (b"no group 3 Jan 5 2020 x", False),
        (b"latest", False),
        (b"Program Files", True),
        (b"caf\xe9.txt", False),
    ]


async def test_replies_become_http_statuses(ftp, tree):
    server = ftp(banner="Welcome\r\n404 files were added today. " + "Enjoy! " * 12)
    server.handler.authorizer.add_user("bob", "x", str(tree), perm="e")
    as_bob = {"ftp.credentials": server.url().replace("//", "//bob:x@")}

    assert (await fetch(server.url("/docs/a.html"))).header("content-type") == "text/html"
    assert (await fetch(server.url("/docs"))).header("location") == server.url("/docs/")
    assert (await fetch(server.url("/gone"))).http_status == 404
    assert (await fetch(server.url("/gone/"))).http_status == 404
    assert (await fetch(server.url("/notes.txt"), as_bob)).http_status == 403
    busy = ftp(ftp_USER=lambda self, _: self.respond("421 Too many users."))
    assert (await fetch(busy.url())).http_status == 503


async def test_a_login_goes_only_to_its_own_server(ftp):
    ours, other = ftp(), ftp()
    config = {"ftp.credentials": [ours.url().replace("//", f"//ann:{quote(PASSWORD, '')}@")]}
    wrong = {"ftp.credentials": [ours.url().replace("//", "//ann:guess@")]}

    assert (await fetch(ours.url("/a.html"), config)).http_status == 200
    assert (await fetch(ours.url("/a.html"), wrong)).http_status == 403
    await fetch(other.url(), config)
    assert other.commands[:2] == ["USER anonymous", "PASS fluxcrawl@"]


async def test_what_must_not_be_sent_is_not(ftp):
    server = ftp()

    for path in ("/notes.txt%0D%0ANOOP", "/docs%2Fa.html", "/a%00"):
        assert (await fetch(server.url(path))).http_status == 404
    assert await failure(server.url(), seed_host=False) == ("address not allowed", False)
    by_name = f"ftp://localhost:{server.port}/"
    assert await failure(by_name, seed_host=False) == ("address not allowed", False)
    assert server.peers == []

    reason, _ = await failure(server.url("/notes.txt"), withdrawn=lambda: bool(server.commands))
    assert reason == "withdrawn"
    assert not any("notes" in command for command in server.commands)


async def test_the_address_in_a_passive_reply_is_ignored(ftp):
    server = ftp(without=("EPSV",), masquerade_address="127.0.0.9")

    assert (await fetch(server.url("/notes.txt"))).content == b"some notes"


async def test_long_files_and_listings_are_cut(ftp, tree):
    (tree / "big").write_bytes(bytes(3_000_000))
    server = ftp()

    cut = await fetch(server.url("/big"), {"http.content.limit": 1000})
    whole = await fetch(server.url("/notes.txt"), limit_bytes=10)

    assert (len(cut.content), cut.truncated, whole.truncated) == (1000, "length", "")
    assert (await fetch(server.url("/"), limit_bytes=100)).truncated == "length"


def half_a_file(then):
    def retrieve(self, _path):
        if self.data_channel is None:
            self.ioloop.call_later(0.01, retrieve, self, _path)
            return
        self.respond("150 Here it comes.")
        self.data_channel.socket.sendall(b"half")
        then(self)

    return retrieve


async def test_a_transfer_that_stalls_or_breaks(ftp):
    def break_off(handler):
        handler.data_channel.close()
        handler.respond("426 Aborted.")

    stalled = ftp(ftp_RETR=half_a_file(lambda _: None)).url("/notes.txt")
    broken = ftp(ftp_RETR=half_a_file(break_off)).url("/notes.txt")

    assert (await failure(stalled, STRICT, timeout_s=0.5))[0] in ("timed out", "cannot connect")
    assert await failure(broken, STRICT) == ("incomplete response", True)
    late, short = await fetch(stalled, PARTIAL, timeout_s=3), await fetch(broken, PARTIAL)
    assert (late.content, late.truncated) == (b"half", "time")
    assert (short.content, short.truncated) == (b"half", "disconnect")


async def test_servers_that_are_not_there_or_never_stop_talking(ftp):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert await failure(f"ftp://{address}/") == ("connection refused", False)
        config = {"ftp.proxy": f"socks5://{address}"}
        assert await failure(ftp().url(), config) == ("proxy failed", False)
    assert await failure(ftp(banner=("x" * 999 + "\r\n") * 300).url()) == ("bad response", True)


@pytest.mark.parametrize("mode", ["auto", "implicit"])
async def test_tls_is_verified(ftp, certificate, mode):
    server = ftp(certificate=certificate, implicit=mode == "implicit")
    url, config = server.url("/notes.txt"), {"ftps.mode": mode}
    trusting = config | {"ftps.ca.file": certificate}
    rejected = ("TLS certificate rejected", False)

    assert await failure(url, config) == rejected
    assert await failure(url.replace("127.0.0.1", "localhost"), trusting) == rejected
    assert not any(command.startswith("USER") for command in server.commands)
    assert (await fetch(url, trusting)).content == b"some notes"
    assert (await fetch(url, config | {"http.trust.everything": True})).http_status == 200


async def test_ftps_never_falls_back_to_plain_text(ftp):
    server = ftp()

    assert await failure(server.url().replace("ftp:", "ftps:")) == ("TLS handshake failed", False)
    assert not any(command.startswith("USER") for command in server.commands)


async def test_both_connections_go_through_the_proxy(ftp, certificate):
    # pyftpdlib refuses a data connection from another address than the control connection's.
    plain, secure = ftp(), ftp(certificate=certificate)
    with socks_server("127.0.0.7") as port:
        config = {"ftp.proxy": f"socks5://sam:sesame@127.0.0.1:{port}", "ftps.ca.file": certificate}
        for server in (plain, secure):
            assert (await fetch(server.url("/notes.txt"), config)).content == b"some notes"
            assert server.peers == ["127.0.0.7"]
        assert (await failure(plain.url(), config, seed_host=False))[0] == "address not allowed"
        wrong = {"ftp.proxy": f"socks5://sam:guess@127.0.0.1:{port}"}
        assert await failure(plain.url(), wrong) == ("proxy failed", False)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ftp.credentials", "ann:hunter2@host.test"),
        ("ftp.credentials", "ftp://ann:hunter2%0A@host.test"),
        ("ftp.proxy", "http://ann:hunter2@host.test:1"),
        ("ftps.ca.file", "no-such.pem"),
        ("file.protocol.root", "no-such-folder"),
    ],
)
def test_bad_settings_are_refused_without_showing_secrets(key, value):
    with pytest.raises(SettingsError, match=key) as refusal:
        SchemeSettings.read({key: value})
    assert "hunter2" not in str(refusal.value)
