"""How fast frontier servers take in new URLs: ours on SQLite and PostgreSQL, and the Java one.

Exit 0: every target is met. 1: one is missed. 2: the benchmark cannot run here.
"""

import argparse
import asyncio
import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Mapping
from statistics import median
from typing import NamedTuple

from benchmarks import frontier_servers, namespace, report, services
from benchmarks.frontier_servers import JAVA, NAMES, POSTGRES, SQLITE, FrontierServer
from benchmarks.prerequisites import SetupError
from benchmarks.race import FailedRun
from frontier_client import FrontierUrl
from frontier_client.grpc import wire
from frontier_client.grpc.remote import RemoteFrontier

BATCH = 100
CALLS_IN_FLIGHT = 32  # Enough to fill the client's window.
HOSTS = 1000
LINKS_A_PAGE = 50
OVER_SINGLES, BEST_OVER_JAVA, OTHER_OVER_JAVA = 10, 1.5, 1.0
COLUMNS = ["Server", "Batch size 0, URLs/s", f"Batch size {BATCH}, URLs/s"]
COLUMNS += ["Server CPU µs a URL", "Client CPU µs a URL"]
STANDARD_CALLS_HELP = "send batches to our server as to the Java one, and not with its own call"


class Run(NamedTuple):
    singly: float
    batched: float
    server_cpu_s: float
    client_cpu_s: float


def links() -> Iterator[FrontierUrl]:
    """Each page's links stay on its host."""
    for n in itertools.count():
        host = f"www.host{n // LINKS_A_PAGE * 7 % HOSTS}.example"
        yield FrontierUrl(
            f"https://{host}/articles/2026/title-{n}.html", host, metadata={"depth": ["3"]}
        )


async def rate(
    frontier: RemoteFrontier, urls: Iterator[FrontierUrl], count: int, *, batched: bool = True
) -> float:
    """Send `count` URLs. One counts when its ack says that it was new."""
    began, wanted = time.perf_counter(), itertools.islice(urls, count)

    async def keep_sending() -> int:
        stored = 0
        while batch := list(itertools.islice(wanted, BATCH)):
            stored += sum(await frontier.discover(batch, batched=batched))
        return stored

    stored = sum(await asyncio.gather(*(keep_sending() for _ in range(CALLS_IN_FLIGHT))))
    if stored != count:
        raise FailedRun(f"The server took {stored:,} of {count:,} new URLs.")
    return count / (time.perf_counter() - began)


async def measure(server: FrontierServer, count: int) -> Run:
    urls = links()
    async with RemoteFrontier(server.service.address, fail_fast=True) as frontier:
        await rate(frontier, urls, count // 2)  # Warms up the JVM, and creates the queues.
        server_s, client_s = server.cpu_s(), time.process_time()
        batched = await rate(frontier, urls, count)
        server_s, client_s = server.cpu_s() - server_s, time.process_time() - client_s
        await rate(frontier, urls, count // 100, batched=False)
        singly = await rate(frontier, urls, count // 100, batched=False)
    return Run(singly, batched, server_s / count, client_s / count)


def judge(runs: Mapping[str, Run]) -> list[report.Verdict]:
    ours = sorted((kind for kind in runs if kind != JAVA), key=lambda kind: -runs[kind].batched)
    verdicts = [
        report.times(OVER_SINGLES, f"single URLs, {NAMES[kind]}", run.batched / run.singly)
        for kind, run in runs.items()
        if kind != JAVA
    ]
    if JAVA in runs:
        verdicts += [
            report.times(least, f"Java, {NAMES[kind]}", runs[kind].batched / runs[JAVA].batched)
            for least, kind in zip((BEST_OVER_JAVA, OTHER_OVER_JAVA), ours, strict=False)
        ]
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ingestion", description=__doc__)
    parser.add_argument("--urls", type=int, default=10**6, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--servers", nargs="+", choices=NAMES, default=[SQLITE, POSTGRES, JAVA])
    parser.add_argument("--standard-calls", action="store_true", help=STANDARD_CALLS_HELP)
    arguments = parser.parse_args()
    if arguments.standard_calls:
        wire.WITH_PACKED_BATCHES = sys.maxsize  # No server has that revision.
    for kind, download in ((POSTGRES, "postgres"), (JAVA, "urlfrontier")):
        if kind in arguments.servers and not services.available(download):
            raise SetupError(
                f"Install {download} for scripts/service, or leave {kind} out of --servers."
            )
    with contextlib.suppress(SetupError):
        namespace.enter()  # Inside one, scripts/service puts no relay in front of the Java server.
    runs: dict[str, list[Run]] = {kind: [] for kind in arguments.servers}
    # In turn, so that a busy spell on the machine does not fall on one server alone.
    with asyncio.Runner() as runner:  # gRPC does not get on with a second event loop.
        for _, kind in itertools.product(range(arguments.runs), runs):
            with frontier_servers.running(kind) as server:
                runs[kind].append(run := runner.run(measure(server, arguments.urls)))
            print(f"  {NAMES[kind]}: {run.batched:,.0f} URLs a second", file=sys.stderr)
    medians = {kind: Run(*map(median, zip(*each, strict=True))) for kind, each in runs.items()}
    rows = [
        [NAMES[kind], *(f"{r:,.0f}" for r in run[:2]), *(f"{s * 1e6:.1f}" for s in run[2:])]
        for kind, run in medians.items()
    ]
    print(f"{report.hardware(['fluxcrawl'])}.")
    print(f"{arguments.urls:,} URLs after half as many, medians of {arguments.runs} runs.")
    print(f"Ours got batches by {'PutDiscovered' if arguments.standard_calls else 'PutPacked'}.")
    print("", report.markdown(COLUMNS, rows), sep="\n", end="\n\n")
    return 0 if report.print_verdicts(judge(medians)) else 1


if __name__ == "__main__":
    report.run(main)
