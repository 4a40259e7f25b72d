"""Takes docs/images/job.png from a real crawl of three manuals, served on loopback.

apt install chromium postgresql-doc-15 python3.11-doc sqlite3-doc
python -m scripts.screenshot
"""

import functools
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import sync_playwright

from crawlkit.protocols.browser.settings import RenderSettings
from tests.service.serving import Service, eventually
from tests.service.ui.browsing import sign_in

MANUALS = "python3.11/html", "postgresql-doc-15/html", "sqlite3"
IMAGE = Path(__file__).parents[1] / "docs/images/job.png"


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def serve(manual: str, host: str) -> str:
    handler = functools.partial(QuietFiles, directory=f"/usr/share/doc/{manual}")
    server = ThreadingHTTPServer((host, 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{host}:{server.server_port}/index.html"


def main() -> None:
    seeds = [serve(manual, f"127.0.1.{number}") for number, manual in enumerate(MANUALS, 1)]
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder, config={"fetcher.server.delay": 0.05}) as service,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=RenderSettings().find_browser())
        tab = browser.new_page(base_url=service.url, viewport={"width": 1280, "height": 800})
        sign_in(tab, service.api.key)
        job = service.api.create(*seeds, name="Three manuals")
        eventually(lambda: service.api.job(job)["counts"]["fetched"] > 1300, timeout=300)
        tab.goto(f"/#/jobs/{job}")
        for part in (".bottleneck", ".chart", "tbody"):
            tab.wait_for_selector(part, state="attached")
        tab.wait_for_selector(".loading", state="detached")
        tab.screenshot(path=IMAGE, full_page=True, animations="disabled")


if __name__ == "__main__":
    main()
