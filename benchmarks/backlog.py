"""Whether a crawl minds how many URLs are queued: its rate, memory, disk and time to resume.

Exit 0: every target is met. 1: one is missed, or a crawl failed. 2: the benchmark cannot run here.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import generated, namespace, report, verify
from benchmarks.crawlers import Fluxcrawl
from benchmarks.prerequisites import compile_sources
from benchmarks.race import FailedRun
from benchmarks.report import Verdict
from benchmarks.running import crawling
from crawlkit.metadata import DEPTH
from crawlstore.folder import CrawlFolder
from frontier_client import FrontierUrl
from frontier_server.sqlite.store import SqliteFrontierStore

MAX_SLOWDOWN, MAX_RSS_MB, MAX_BYTES_A_URL, MAX_RESUME_S = 0.2, 500, 200, 5
WARM_UP_S = 5
URLS_A_COMMIT = 50_000
COLUMNS = ["Queued URLs", "Pages a second", "Pages per CPU-second", "Peak RSS MB"]
COLUMNS += ["First request after a kill, s", "First page, s", "Server's load", "Bytes a URL"]


class Run(NamedTuple):
    pages_per_s: float
    pages_per_cpu_s: float
    peak_rss_mb: float
    first_request_s: float
    first_page_s: float
    server_load: float


def fill(web: generated.Web, pages: int, folder: Path) -> float:
    """Queue `pages` URLs on each host. Returns the frontier's bytes on disk for each."""
    frontier, metadata = CrawlFolder(folder).default_frontier, {DEPTH: ["3"]}
    with SqliteFrontierStore(frontier) as store:
        batch: list[FrontierUrl] = []
        for host in range(web.hosts):
            key, stem = web.address(host), web.origin(host) + generated.PATH
            batch += [FrontierUrl(f"{stem}{n}.html", key, metadata=metadata) for n in range(pages)]
            if len(batch) >= URLS_A_COMMIT or host == web.hosts - 1:
                store.discover(batch)
                batch = []
        stats = store.stats()
    if stats.scheduled != web.hosts * pages:
        raise FailedRun(f"The frontier holds {stats.scheduled:,} of {web.hosts * pages:,} URLs.")
    return sum(file.stat().st_size for file in frontier.iterdir()) / stats.scheduled


def crawl_and_resume(
    command: list[str], server: generated.Server, output: Path, window_s: int
) -> Run:
    server.log.reset()
    with crawling(command, output) as crawl:
        crawl.wait_for("page", lambda: any(request.is_page for request in server.log.read()))
        crawl.sleep(WARM_UP_S)
        start, cpu_s, server_cpu_s = time.time(), crawl.cpu_s(), server.cpu_s()
        crawl.sleep(window_s)
        end, cpu_s, server_cpu_s = time.time(), crawl.cpu_s() - cpu_s, server.cpu_s() - server_cpu_s
        peak_rss_mb = crawl.peak_rss_mb()
    time.sleep(0.2)  # For the server to log what the dead crawl had sent.
    log = server.log.read()
    pages = sum(start <= request.started_at < end for request in log if request.is_page)
    if faults := verify.fetched_once(log) if pages else ["no page was fetched after the warm-up"]:
        raise FailedRun("\n".join(faults))

    server.log.reset()
    resumed_at = time.time()
    with crawling(command, output) as crawl:
        crawl.wait_for(
            "page after the kill", lambda: any(request.is_page for request in server.log.read())
        )
        peak_rss_mb = max(peak_rss_mb, crawl.peak_rss_mb())
    time.sleep(0.2)
    log = server.log.read()
    return Run(
        pages / (end - start),
        pages / cpu_s,
        peak_rss_mb,
        first_request_s=log[0].started_at - resumed_at,
        first_page_s=next(request.started_at for request in log if request.is_page) - resumed_at,
        server_load=server_cpu_s / (end - start),
    )


def summary(runs: Sequence[Run]) -> Run:
    medians = Run(*map(median, zip(*runs, strict=True)))
    return medians._replace(peak_rss_mb=max(run.peak_rss_mb for run in runs))


def judge(by_size: Mapping[int, Run], bytes_a_url: Mapping[int, float]) -> list[Verdict]:
    share = by_size[max(by_size)].pages_per_s / by_size[min(by_size)].pages_per_s
    worst, disk = Run(*map(max, zip(*by_size.values(), strict=True))), max(bytes_a_url.values())
    rss, resume_s, load = worst.peak_rss_mb, worst.first_request_s, worst.server_load
    most = generated.MAX_SERVER_LOAD
    return [
        Verdict(
            f"crawl rate within {MAX_SLOWDOWN:.0%}", f"{share - 1:+.1%}", share >= 1 - MAX_SLOWDOWN
        ),
        Verdict(f"under {MAX_RSS_MB} MB a process", f"{rss:.0f} MB", rss < MAX_RSS_MB),
        Verdict(f"under {MAX_BYTES_A_URL} bytes a URL", f"{disk:.0f}", disk < MAX_BYTES_A_URL),
        Verdict(f"resume within {MAX_RESUME_S} s", f"{resume_s:.2f} s", resume_s <= MAX_RESUME_S),
        Verdict(f"the server under {most:.0%} of a core", f"{load:.0%}", load < most),
    ]


def row(size: int, it: Run, bytes_a_url: float) -> list[str]:
    cells = [f"{size:,}", f"{it.pages_per_s:.0f}", f"{it.pages_per_cpu_s:.0f}"]
    cells += [f"{it.peak_rss_mb:.0f}", f"{it.first_request_s:.2f}", f"{it.first_page_s:.2f}"]
    return [*cells, f"{it.server_load:.0%}", f"{bytes_a_url:.0f}"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.backlog", description=__doc__)
    add = parser.add_argument
    add("--urls", type=int, nargs=2, default=[10**6, 10**7], help="default: %(default)s")
    add("--hosts", type=int, default=100_000, help="default: %(default)s")
    add("--window", type=int, default=30, help="seconds measured (default: %(default)s)")
    add("--runs", type=int, default=3, help="default: %(default)s")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if len(set(arguments.urls)) < 2 or any(size % arguments.hosts for size in arguments.urls):
        parser.error("--urls takes two different multiples of --hosts")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    namespace.enter()
    compile_sources()
    crawler = Fluxcrawl("fluxcrawl", ["http.filter.ipaddress.exclude=''", *arguments.settings])
    # Links stay among the URLs that even the smaller backlog holds, so each page is the same work.
    pages = [size // arguments.hosts for size in arguments.urls]
    web = generated.Web(arguments.hosts, max(pages), linked_pages=min(pages))
    runs: dict[int, list[Run]] = {size: [] for size in sorted(arguments.urls)}
    bytes_a_url = {}
    with (
        generated.serve(web) as server,
        tempfile.TemporaryDirectory(prefix="benchmark-") as temporary,
    ):
        home = Path(temporary)
        seeds, out, output = home / "seeds.txt", home / "out", home / "output.log"
        seeds.write_text(web.url(web.hosts, 0) + "\n")  # On a host of its own.
        for size in runs:
            # A crawl of the seed alone makes the folder.
            with crawling(
                [*crawler.command(seeds, home / str(size)), "--depth=0"], output
            ) as crawl:
                crawl.finish()
            began = time.monotonic()
            bytes_a_url[size] = fill(web, size // web.hosts, home / str(size))
            print(f"  {size:,} URLs queued in {time.monotonic() - began:.0f} s", file=sys.stderr)
        for _ in range(arguments.runs):
            for size in runs:
                shutil.copytree(home / str(size), out)
                os.sync()  # Or the crawl's first commits would wait for the copy.
                run = crawl_and_resume(
                    crawler.command(seeds, out), server, output, arguments.window
                )
                runs[size].append(run)
                shutil.rmtree(out)
                print(f"  {size:,} URLs: {run.pages_per_s:.0f} pages a second", file=sys.stderr)

    by_size = {size: summary(each) for size, each in runs.items()}
    print(f"{report.hardware(['fluxcrawl'])}.")
    print(
        f"{web.hosts:,} hosts, URLs of about {len(web.url(web.hosts // 2, 10))} characters, "
        f"medians of {arguments.runs} runs of {arguments.window} s."
    )
    report.print_settings(arguments.settings)
    rows = [row(size, run, bytes_a_url[size]) for size, run in by_size.items()]
    print("", report.markdown(COLUMNS, rows, labels=0), sep="\n", end="\n\n")
    return 0 if report.print_verdicts(judge(by_size, bytes_a_url)) else 1


if __name__ == "__main__":
    report.run(main)
