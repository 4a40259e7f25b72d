"""A web of any size whose pages follow from their URLs, so that a harness knows every link."""

import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from ipaddress import IPv4Address
from pathlib import Path

import psutil

from benchmarks import certificates, namespace
from benchmarks.expected import Page, without_spaces
from benchmarks.nginx import AccessLog, free_port
from benchmarks.prerequisites import SetupError

FIRST_ADDRESS = IPv4Address("127.1.0.0")
FORBIDDEN = "/private/"
ROBOTS_TXT = f"User-agent: *\nDisallow: {FORBIDDEN}\n"
PATH = "/articles/notes-on-a-generated-web-"
NEARBY_LINKS = 24
MAX_SERVER_LOAD = 0.7  # Of a core. Beyond it, the server's pace would show in the crawler's.

_words = "river stone harbour window letter garden winter market signal paper the of and a in"
_paragraphs = [" ".join(random.Random(n).choices(_words.split(), k=60)) for n in range(50)]
PROSE = "".join(
    f'<div class="part"><p>{paragraph} <em>more</em></p></div>\n' for paragraph in _paragraphs
)
TEXT_LENGTH = len(without_spaces("".join(_paragraphs)))


@dataclass(frozen=True)
class Web:
    """A page has about 20 kB, and links to the next pages of its host and to a forbidden one."""

    hosts: int
    pages: int  # Of each host.
    linked_pages: int = 0  # If set, links on a host lead only to its first so many pages.
    far_links: int = 0  # From each page to any page of any host.
    latency_s: float = 0.0
    scheme: str = "http"
    port: int = field(default_factory=free_port)

    def address(self, host: int) -> str:
        return str(FIRST_ADDRESS + host)

    def origin(self, host: int) -> str:
        return f"{self.scheme}://{self.address(host)}:{self.port}"

    def url(self, host: int, page: int) -> str:
        return f"{self.origin(host)}{PATH}{page}.html"

    def page_at(self, path: str) -> int | None:
        number = path.removeprefix(PATH).removesuffix(".html")
        return int(number) if number.isdecimal() and int(number) < self.pages else None

    def links(self, host: int, page: int) -> list[str]:
        """Those that robots.txt allows."""
        origin = self.origin(host)
        steps, ring = range(1, NEARBY_LINKS + 1), self.linked_pages or self.pages
        links = [f"{origin}{PATH}{(page + step) % ring}.html" for step in steps]
        if self.far_links:
            pick = random.Random(host * self.pages + page).randrange
            links += [self.url(pick(self.hosts), pick(self.pages)) for _ in range(self.far_links)]
        return links

    def title(self, host: int, page: int) -> str:
        return f"Page {page} of host {host}"

    def html(self, host: int, page: int) -> str:
        origin = self.origin(host)
        hrefs = [link.removeprefix(origin) for link in self.links(host, page)]
        menu = "".join(f'<li><a href="{link}">Read on</a></li>' for link in [*hrefs, FORBIDDEN])
        title = self.title(host, page)
        return (
            f"<!doctype html><html><head><title>{title}</title></head>"
            f"<body><h1>{title}</h1><ul>{menu}</ul>{PROSE}</body></html>"
        )

    def expected(self) -> dict[str, Page]:
        return {
            self.url(host, page): Page(self.title(host, page), TEXT_LENGTH)
            for host in range(self.hosts)
            for page in range(self.pages)
        }


def host_at(address: str) -> int:
    return int(IPv4Address(address)) - int(FIRST_ADDRESS)


@dataclass(frozen=True)
class Server:
    seeds: list[str]
    log: AccessLog
    ca_file: Path
    process: psutil.Process

    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def serve(web: Web) -> Iterator[Server]:
    """Serve from a process of its own, which is no part of any crawler's figures."""
    if not namespace.is_isolated():
        raise SetupError("The server listens on every address: use benchmarks.namespace.enter().")
    # The crawlers inherit this too. Some keep a connection open to every host.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(prefix="benchmark-web-") as temporary:
        home = Path(temporary)
        if web.scheme == "https":
            certificates.write(home, [web.address(host) for host in range(web.hosts)])
        command = [sys.executable, "-m", "benchmarks.responder", json.dumps(asdict(web)), temporary]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                if not server.stdout or not server.stdout.readline():
                    raise SetupError("The web server did not start.")
                yield Server(
                    [web.url(host, 0) for host in range(web.hosts)],
                    AccessLog(home / "access.log", web.scheme),
                    home / certificates.CA_FILE,
                    psutil.Process(server.pid),
                )
            finally:
                server.terminate()
