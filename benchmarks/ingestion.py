"""How fast a frontier server takes in new URLs, in batches of 100 and one by one.

    python -m benchmarks.ingestion [--seconds 3]

Both ways keep the same number of URLs in flight, on one client, and count a URL when its ack
arrives. The Java server joins in when `scripts/service path urlfrontier` finds a jar.
"""

import argparse
import asyncio
import contextlib
import itertools
import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import namespace, services
from benchmarks.prerequisites import SetupError
from frontier_client import FrontierUrl
from frontier_client.grpc.remote import RemoteFrontier

BATCH = 100
CALLS_IN_FLIGHT = 32  # Enough to fill the windows of the client and the servers either way.
HOSTS = 1000
LINKS_A_PAGE = 50
TARGET = 10
RUNS = 3


def links() -> Iterator[FrontierUrl]:
    """Each page's links stay on its host."""
    for n in itertools.count():
        host = f"www.host{n // LINKS_A_PAGE * 7 % HOSTS}.example"
        yield FrontierUrl(
            f"https://{host}/articles/2026/title-{n}.html", host, metadata={"depth": ["3"]}
        )


async def rate(
    frontier: RemoteFrontier, urls: Iterator[FrontierUrl], seconds: float, *, batched: bool
) -> float:
    began = time.perf_counter()

    async def keep_sending() -> int:
        stored = 0
        while time.perf_counter() - began < seconds:
            batch = list(itertools.islice(urls, BATCH))
            stored += sum(await frontier.discover(batch, batched=batched))
        return stored

    counts = await asyncio.gather(*(keep_sending() for _ in range(CALLS_IN_FLIGHT)))
    return sum(counts) / (time.perf_counter() - began)


async def measure(server: services.Service, seconds: float) -> tuple[float, float, float]:
    """URLs a second singly and in batches, and the server's CPU seconds for a batched one."""
    urls = links()
    async with RemoteFrontier(server.address, fail_fast=True) as frontier:
        for batched in (False, True):  # Warms up the JVM, and creates the queues.
            await rate(frontier, urls, seconds / 2, batched=batched)
        # In turn, so that a busy spell on the machine does not fall on one way alone.
        rates = [await rate(frontier, urls, seconds, batched=flag) for flag in (False, True) * RUNS]
        cpu_s, began = server.cpu_s(), time.perf_counter()
        stored = await rate(frontier, urls, seconds, batched=True) * (time.perf_counter() - began)
        return median(rates[::2]), median(rates[1::2]), (server.cpu_s() - cpu_s) / stored


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=3, help="length of each measurement")
    seconds = parser.parse_args().seconds
    with contextlib.suppress(SetupError):
        namespace.enter()  # Inside one, scripts/service puts no relay in front of the Java server.
    servers = {"fluxcrawl": services.OUR_FRONTIER}
    if services.available("urlfrontier"):
        servers["Java"] = "urlfrontier"
    columns = f"Batch size 0, URLs/s | Batch size {BATCH}, URLs/s | Ratio | Server CPU µs a URL"
    print(f"| Server | {columns} |\n|---|---|---|---|---|")
    ratios = []
    for server, name in servers.items():
        with services.running(name) as service:
            singly, batched, cpu_s = asyncio.run(measure(service, seconds))
        ratios.append(batched / singly)
        cells = f"{singly:,.0f} | {batched:,.0f} | {ratios[-1]:.1f}x | {cpu_s * 1e6:.1f}"
        print(f"| {server} | {cells} |", flush=True)
    print(f"\nThe target of {TARGET}x is {'met' if ratios[0] >= TARGET else 'missed'}.")
    return int(ratios[0] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
