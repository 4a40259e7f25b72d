"""What a crawl of a generated web must show at its end, however often it was killed."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks import generated, verify
from benchmarks.nginx import Request
from benchmarks.prerequisites import console_script
from benchmarks.race import FailedRun
from frontier_server.sqlite.store import SqliteFrontierStore


def losses(
    web: generated.Web, log: Sequence[Request], out: Sequence[Path], frontier: Path
) -> list[str]:
    """A page that was fetched but is not finished is no loss, as long as it is still due."""
    known, finished = set(), set()
    with SqliteFrontierStore(frontier, read_only=True) as store:
        for crawl_id in store.crawls():
            for host in range(web.hosts):
                for batch in store.url_pages(web.address(host), crawl_id):
                    known.update(url.known.info.url for url in batch)
                    finished.update(url.known.info.url for url in batch if url.known.due is None)
    finished = {url for url in finished if generated.FORBIDDEN not in url}
    if not finished:
        return ["no page was finished"]

    served = {request.url for request in log if request.is_page}
    stored = {
        row["url"]
        for row in _export(out, "--columns=url,status,title")
        if row["status"] == "FETCHED" and row["title"] == web.title(*_place(web, row["url"]))
    }
    archived = {row["url"] for row in _export(out, "--raw", "--columns=url")}
    unknown = {
        link for url in finished for link in web.links(*_place(web, url)) if link not in known
    }
    return [
        *verify.fault("fetched pages that the frontier forgot", served - known),
        *verify.fault("links of finished pages that the frontier lacks", unknown),
        *verify.fault("finished URLs that were never served", finished - served),
        *verify.fault("finished URLs that are not stored", finished - stored),
        *verify.fault("finished URLs that are not archived", finished - archived),
    ]


def impolite(log: Sequence[Request], delay_s: float) -> list[str]:
    early = [
        f"{request.url} after {gap_s:.3f} s"
        for gap_s, request in verify.gaps(log)
        if gap_s < delay_s
    ]
    forbidden = [request.url for request in log if request.path.startswith(generated.FORBIDDEN)]
    return verify.fault("early requests", early) + verify.fault("forbidden URLs", forbidden)


def _place(web: generated.Web, url: str) -> tuple[int, int]:
    parts = urlsplit(url)
    if (page := web.page_at(parts.path)) is None:
        raise FailedRun(f"The crawl has {url} as a page, which it is not.")
    return generated.host_at(parts.hostname or ""), page


def _export(out: Sequence[Path], *options: str) -> Iterator[dict[str, Any]]:
    command = [console_script("fluxcrawl"), "export", *map(str, out), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        yield from map(json.loads, export.stdout or ())
    if export.returncode != 0:
        raise FailedRun(f"export {' '.join(options)} failed.")
