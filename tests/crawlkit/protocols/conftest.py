import shutil
import subprocess

import pytest

from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.schemes import SchemeSettings
from tests.conftest import unavailable
from tests.crawlkit.protocols.servers import FtpServer


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "docs" / "deep").mkdir(parents=True)
    (root / "docs" / "a.html").write_text("<title>A</title><a href='../notes.txt'>notes</a>")
    (root / "docs" / "deep" / "<b> é#?%41.txt").write_text("odd")
    (root / "notes.txt").write_text("some notes")
    return root


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, with its key."""
    if not shutil.which("openssl"):
        unavailable("openssl is not installed")
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ftp"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", pem, "-out", pem]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return str(pem)


@pytest.fixture
def ftp(tree):
    """Starts servers of `tree`. Keywords become attributes of pyftpdlib's handler."""
    servers = []

    def start(**options):
        servers.append(FtpServer(tree, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


async def fetch(url, config=None, *, seed_host=True, **request):
    config = config or {}
    addresses = AddressFilter(AddressSettings.read(config), lambda _host: seed_host)
    chosen = SchemeSettings.read(config).protocol_class(url.partition(":")[0], load=None)
    protocol = chosen(Surroundings(config, addresses, None))
    try:
        return await protocol.fetch(Request(url, **request))
    finally:
        await protocol.close()
