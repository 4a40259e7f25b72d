"""A private nginx that serves folders on loopback and logs every request."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from benchmarks.prerequisites import SetupError, system_program

START_TIMEOUT_S = 10

CONFIG = Template(r"""
daemon off;
master_process off;  # One process outruns any crawler here, and leaves one id to stop.
$user
pid nginx.pid;
events { worker_connections 8192; }
http {
    types { text/html html; text/plain txt; }
    default_type application/octet-stream;
    sendfile on;
    gzip_static $gzip_static;
    keepalive_requests 1000000;
    log_not_found off;
    log_format tabs '$$msec\t$$request_time\t$$server_addr:$$server_port\t$$request_uri'
                    '\t$$status\t$$bytes_sent\t$$sent_http_content_type';
    access_log access.log tabs;
    # The built-in places for these are writable only by root.
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {
        $listens
        $directives
        root hosts/$$server_addr;
        # No index pages, so that a file has one URL. The SQLite manual has an href="\",
        # which is "/" to a WHATWG parser but not to urllib: the crawlers' work would differ.
        location ~ /$$ { return 404; }
    }
}
""")


@dataclass(frozen=True)
class Request:
    """One line of the server's log."""

    started_at: float  # Seconds since the epoch, to the millisecond.
    ended_at: float
    host: str  # With the port.
    path: str  # As it was sent, with any query.
    status: int
    sent_bytes: int
    content_type: str
    scheme: str = "http"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    @property
    def is_page(self) -> bool:
        return self.status == 200 and self.content_type.startswith("text/html")


@dataclass(frozen=True)
class AccessLog:
    file: Path
    scheme: str = "http"

    def read(self) -> list[Request]:
        requests = []
        # The piece after the last newline is empty, or a line still being written.
        for line in self.file.read_text().split("\n")[:-1]:
            ended_at, took_s, host, path, status, sent, content_type = line.split("\t")
            times = float(ended_at) - float(took_s), float(ended_at)
            requests.append(
                Request(*times, host, path, int(status), int(sent), content_type, self.scheme)
            )
        return requests

    def count(self) -> int:
        return self.file.read_bytes().count(b"\n")

    def reset(self) -> None:
        os.truncate(self.file, 0)  # nginx appends, so it need not reopen the file.


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serve_folders(
    folders: Mapping[str, Path], *, gzipped: bool = False, directives: str = ""
) -> Iterator[AccessLog]:
    """Serve each folder at its base URL, such as `http://127.0.0.2:8000/manual/`.

    With `gzipped`, the file `page.html.gz` is sent as it is in answer to `page.html`.
    `directives` go into the server's block. For `https`, they must name a certificate.
    """
    nginx = system_program("nginx", package="nginx")
    with tempfile.TemporaryDirectory(prefix="benchmark-nginx-") as temporary:
        home = Path(temporary)
        _configure(home, folders, gzipped, directives)
        command = [nginx, "-p", str(home), "-c", "nginx.conf", "-e", "error.log"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as server:
            try:
                _wait_until_listening(server, home)
                yield AccessLog(home / "access.log")
            finally:
                server.terminate()


def _configure(home: Path, folders: Mapping[str, Path], gzipped: bool, directives: str) -> None:
    for base, folder in folders.items():
        url = urlsplit(base)
        link = home / "hosts" / f"{url.hostname}{url.path}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
    hosts = sorted(
        {url.netloc + " ssl http2" * (url.scheme == "https") for url in map(urlsplit, folders)}
    )
    config = CONFIG.substitute(
        # As root, nginx gives its folders to "nobody", who does not exist in a user namespace.
        user="user root root;" if os.geteuid() == 0 else "",
        gzip_static="always" if gzipped else "off",
        directives=directives,
        listens=" ".join(f"listen {host};" for host in hosts),
    )
    (home / "nginx.conf").write_text(config)


def _wait_until_listening(server: subprocess.Popen[bytes], home: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not (home / "nginx.pid").exists():  # Written once the sockets are open.
        if server.poll() is not None or time.monotonic() > deadline:
            errors = home / "error.log"
            raise SetupError(
                f"nginx did not start. {errors.read_text() if errors.exists() else ''}"
            )
        time.sleep(0.01)
