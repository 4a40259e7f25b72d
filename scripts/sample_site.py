"""A small sample site on loopback.

sample_site.py serve PORT               serves it until Ctrl-C
sample_site.py crawl OUT [OPTION...]    serves it on any port, and crawls it
"""

import contextlib
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BIRDS = {
    "heron": "stands still in the shallows until a fish forgets that it is there",
    "swift": "eats, drinks and sleeps on the wing",
    "wren": "has the loudest song for its size",
    "dipper": "walks under water along the bed of a stream",
    "jay": "buries acorns, and so plants oaks",
}


def html(title: str, text: str, links: list[str]) -> str:
    anchors = "".join(f'<li><a href="{link}">{link.strip("/") or "home"}</a>' for link in links)
    return f"<!doctype html><title>{title}</title><h1>{title}</h1><p>{text}<ul>{anchors}</ul>"


PAGES = {
    "/robots.txt": "User-agent: *\nDisallow: /nests/\nCrawl-delay: 0.3\n",
    "/": html("Birds", "A sample site.", [*(f"/{bird}" for bird in BIRDS), "/nests/", "/dodo"]),
    **{
        f"/{bird}": html(bird.title(), f"The {bird} {fact}.", ["/"]) for bird, fact in BIRDS.items()
    },
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path in PAGES else 404)
        self.send_header("Content-Type", "text/plain" if "." in self.path else "text/html")
        self.end_headers()
        self.wfile.write(PAGES.get(self.path, "Not found").encode())

    def log_message(self, *_: object) -> None:
        pass


def serve(port: int) -> int:
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"The sample site is at http://127.0.0.1:{server.server_port}/", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
    return 0


def crawl(out: Path, options: list[str]) -> int:
    if (out / "crawl.json").exists():
        shutil.rmtree(out)  # An earlier sample, whose server is gone.
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    print(f"No URL was given, so here is a sample site at {url}", file=sys.stderr)
    command = [sys.executable, "-m", "fluxcrawl", "crawl", url, "--out", str(out)]
    return subprocess.call([*command, *options])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", port] if port.isdecimal():
            sys.exit(serve(int(port)))
        case ["crawl", out, *options]:
            sys.exit(crawl(Path(out), options))
    sys.exit(__doc__)
