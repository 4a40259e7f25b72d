"""Whether a frontier server hands out URLs as fast with a large backlog as with a small one.

Exit 0: the target is met. 1: it is missed, or a run failed. 2: the benchmark cannot run here.
"""

import argparse
import asyncio
import contextlib
import gc
import os
import sys
import time
from statistics import median
from typing import NamedTuple

import psycopg

from benchmarks import frontier_servers, report, services
from benchmarks.frontier_servers import NAMES, POSTGRES, SQLITE, FrontierServer
from benchmarks.prerequisites import SetupError
from benchmarks.race import FailedRun
from frontier_client import FrontierUrl, KnownUrl
from frontier_client.grpc.remote import RemoteFrontier
from frontier_server.backends import open_store
from frontier_server.settings import PostgresFrontierSettings

MAX_SLOWDOWN = 0.2
URLS_A_COMMIT = 10_000
QUEUES_A_CALL, CALLS_IN_FLIGHT = 100, 4
COLUMNS = ["Queued URLs", "Handed out and completed a second", "Server CPU µs a URL"]


class Run(NamedTuple):
    urls_per_s: float
    cpu_s: float


def fill(server: FrontierServer, hosts: int, pages: int) -> None:
    """Queue `pages` URLs on each host, straight into the store."""
    server.service.kill()
    metadata = {"depth": ["3"]}
    with open_store(server.location) as store:
        batch: list[FrontierUrl] = []
        for number in range(hosts):
            host = f"www.host{number}.example"
            stem = f"https://{host}/articles/2026/title-"
            batch += [FrontierUrl(f"{stem}{n}.html", host, metadata=metadata) for n in range(pages)]
            if len(batch) >= URLS_A_COMMIT or number == hosts - 1:
                store.discover(batch)
                batch = []
        if (count := store.stats().scheduled) != hosts * pages:
            raise FailedRun(f"The frontier holds {count:,} of {hosts * pages:,} URLs.")
    if isinstance(server.location, PostgresFrontierSettings):  # Or this would fall into the runs.
        with psycopg.connect(server.location.url or "", autocommit=True) as sql:
            sql.execute("VACUUM ANALYZE")
            sql.execute("CHECKPOINT")
    server.service.start()


async def measure(server: FrontierServer, count: int) -> Run:
    """Take about `count` URLs, one of each host at a time, and report each as completed."""
    taken: list[str] = []

    async def keep_taking() -> None:
        while len(taken) < count:
            urls = await frontier.take(max_queues=QUEUES_A_CALL, max_per_queue=1, lease_s=600)
            if not urls:
                raise FailedRun("The server has run out of URLs. Give it more, or take fewer.")
            taken.extend(url.url for url in urls)
            await frontier.update([KnownUrl(url, None) for url in urls])

    async with RemoteFrontier(server.service.address, fail_fast=True) as frontier:
        before = await frontier.stats()
        began, cpu_s = time.perf_counter(), server.cpu_s()
        await asyncio.gather(*(keep_taking() for _ in range(CALLS_IN_FLIGHT)))
        run = Run(len(taken) / (time.perf_counter() - began), (server.cpu_s() - cpu_s) / len(taken))
        if (
            not len(taken)
            == len(set(taken))
            == (await frontier.stats()).completed - before.completed
        ):
            raise FailedRun("A URL was handed out twice, or not completed.")
    return run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.handout", description=__doc__)
    add = parser.add_argument
    add("store", choices=[SQLITE, POSTGRES])
    add("--urls", type=int, nargs=2, default=[10**6, 2 * 10**7], help="default: %(default)s")
    add("--hosts", type=int, default=100_000, help="default: %(default)s")
    add("--take", type=int, default=30_000, help="URLs in each run (default: %(default)s)")
    add("--runs", type=int, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    if len(set(arguments.urls)) < 2 or any(size % arguments.hosts for size in arguments.urls):
        parser.error("--urls takes two different multiples of --hosts")
    if arguments.store == POSTGRES and not services.available("postgres"):
        raise SetupError("Install PostgreSQL.")
    gc.set_threshold(50_000)
    runs: dict[int, list[Run]] = {size: [] for size in sorted(arguments.urls)}
    with contextlib.ExitStack() as stack, asyncio.Runner() as runner:
        servers = {
            size: stack.enter_context(frontier_servers.running(arguments.store)) for size in runs
        }
        for size, server in servers.items():
            began = time.monotonic()
            fill(server, arguments.hosts, size // arguments.hosts)
            print(f"  {size:,} URLs queued in {time.monotonic() - began:.0f} s", file=sys.stderr)
        os.sync()  # Or the first commits would wait for the fill.
        for _ in range(arguments.runs):
            for size, server in servers.items():
                runs[size].append(run := runner.run(measure(server, arguments.take)))
                print(f"  {size:,} URLs: {run.urls_per_s:,.0f} a second", file=sys.stderr)

    medians = {size: Run(*map(median, zip(*each, strict=True))) for size, each in runs.items()}
    print(f"{report.hardware(['fluxcrawl'])}.")
    print(f"{NAMES[arguments.store]}, {arguments.hosts:,} hosts, medians of {arguments.runs} runs.")
    rows = [
        [f"{size:,}", f"{run.urls_per_s:,.0f}", f"{run.cpu_s * 1e6:.0f}"]
        for size, run in medians.items()
    ]
    print("", report.markdown(COLUMNS, rows, labels=0), sep="\n", end="\n\n")
    share = medians[max(runs)].urls_per_s / medians[min(runs)].urls_per_s
    target = f"hand-out rate within {MAX_SLOWDOWN:.0%}"
    verdict = report.Verdict(target, f"{share - 1:+.1%}", share >= 1 - MAX_SLOWDOWN)
    return 0 if report.print_verdicts([verdict]) else 1


if __name__ == "__main__":
    report.run(main)
