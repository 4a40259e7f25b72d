"""A real web server on loopback that logs every request, and misbehaves when a test asks."""

import contextlib
import gzip
import itertools
import random
import socketserver
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str | None = "text/html; charset=utf-8"


@dataclass
class Hit:
    host: str
    path: str
    time: float
    headers: dict
    method: str = "GET"
    body: bytes = b""


def page(*links, title="Page", body=""):
    anchors = "".join(f'<li><a href="{link}">to {link}</a>' for link in links)
    return Reply(f"<!doctype html><title>{title}</title><p>{body}</p><ul>{anchors}</ul>")


def gzipped(reply):
    headers = reply.headers | {"Content-Encoding": "gzip"}
    return Reply(gzip.compress(reply.body.encode()), reply.status, headers, reply.content_type)


def redirect(target, status=301):
    return Reply(status=status, headers={"Location": target})


def robots(text):
    return Reply(text, content_type="text/plain")


def in_turn(*replies):
    """Give these one after another, and then the last for ever."""
    turns = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda _handler: next(turns)


def slowly(reply, seconds):
    def answer(handler):
        handler.server.web.closed.wait(seconds)
        return reply

    return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    body = b""

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()
        self.body = b""

    do_DELETE = do_HEAD = do_OPTIONS = do_PUT = do_POST

    def do_GET(self):
        site = self.server.site
        hit = Hit(site.host, self.path, time.time(), dict(self.headers), self.command, self.body)
        if self.path == "/sitemap.xml" and self.path not in site.pages:
            site.guesses.append(hit)
            reply = Reply("not found", 404)
        else:
            site.web.record(hit)
            reply = site.pages.get(self.path, site.default)
        while callable(reply):
            reply = reply(self)
        if reply is None:  # The function has written its own bytes, or means to hang up.
            self.close_connection = True
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        headers = {"Content-Type": reply.content_type, "Content-Length": len(body), **reply.headers}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256

    def handle_error(self, *_):
        pass  # Killed crawlers leave broken pipes.


class Site:
    """One host. `pages` maps a path to a Reply, or to a function of the request handler."""

    def __init__(self, web, host, pages, port):
        self.web, self.host, self.pages = web, host, dict(pages)
        self.default = Reply("not found", 404)
        # Requests for a /sitemap.xml that is not in `pages`. `gaps` and `repeats` count them too.
        self.guesses = []
        self._server = _Server((host, port), _Handler)
        self._server.site, self._server.web = self, web
        self.port = self._server.server_address[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._server.process_request(*self._server.get_request())

    def close(self):
        with contextlib.suppress(OSError):
            self._server.socket.shutdown(2)
        self._server.socket.close()

    def url(self, path="/"):
        return f"http://{self.host}:{self.port}{path}"

    @property
    def hits(self):
        return [hit for hit in self.web.hits if hit.host == self.host]

    @property
    def paths(self):
        """The pages that were requested, in order, without robots.txt."""
        return [hit.path for hit in self.hits if hit.path != "/robots.txt"]

    def repeats(self):
        counts = Counter(hit.path for hit in self.hits + self.guesses)
        return {path: n for path, n in counts.items() if n > 1}

    def gaps(self):
        times = sorted(hit.time for hit in self.hits + self.guesses)
        return [b - a for a, b in itertools.pairwise(times)]


class Web:
    """Any number of sites, each on a loopback address of its own."""

    def __init__(self):
        self.hits = []
        self.closed = threading.Event()
        self._sites = []
        self._changed = threading.Condition()

    def site(self, pages=(), *, host=None, port=0):
        self._sites.append(Site(self, host or f"127.0.1.{len(self._sites) + 1}", pages, port))
        return self._sites[-1]

    def record(self, hit):
        with self._changed:
            self.hits.append(hit)
            self._changed.notify_all()

    def wait_until(self, condition, timeout=60):
        """Wait for a condition on the request log."""
        with self._changed:
            assert self._changed.wait_for(condition, timeout), "the requests never came"

    def close(self):
        self.closed.set()
        for site in self._sites:
            site.close()


def flat_site(count):
    """A front page that links to `count` others."""
    paths = [f"/p{number}" for number in range(count)]
    return {"/": page(*paths, title="Front"), **{path: page("/", title=path) for path in paths}}


def maze(count, seed=0):
    """`count` pages. Most have a single way in, so a lost link shows as lost pages."""
    chance = random.Random(seed)
    paths = ["/", *(f"/p{number}" for number in range(1, count))]
    links = {path: ["/"] for path in paths}
    for number, path in enumerate(paths[1:], start=1):
        links[paths[chance.randint(number // 3, number // 2)]].append(path)
    return {
        path: page(*links[path], title=f"Title {path}", body=f"Words of {path}. " * 50)
        for path in paths
    }
