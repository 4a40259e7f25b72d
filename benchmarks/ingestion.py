"""How fast a frontier server takes in new URLs, in batches of 100 and one by one.

    python -m benchmarks.ingestion [--seconds 5]

Both ways keep the same number of URLs in flight, on one client, and count a URL when its ack
arrives. The Java server joins in when `scripts/service path urlfrontier` finds a jar.
"""

import argparse
import asyncio
import contextlib
import itertools
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import namespace
from benchmarks.prerequisites import SetupError
from frontier_client import FrontierUrl
from frontier_client.remote import RemoteFrontier

BATCH = 100
CALLS_IN_FLIGHT = 32  # Enough to fill the windows of the client and the servers either way.
HOSTS = 1000
LINKS_A_PAGE = 50
TARGET = 10

SERVICE = [sys.executable, str(Path(__file__).parents[1] / "scripts" / "service")]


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


async def measure(port: int, seconds: float) -> tuple[float, float]:
    urls = links()
    async with RemoteFrontier(f"127.0.0.1:{port}", fail_fast=True) as frontier:
        for batched in (False, True):  # Warms up the JVM, and creates the queues.
            await rate(frontier, urls, seconds / 2, batched=batched)
        singly = await rate(frontier, urls, seconds, batched=False)
        return singly, await rate(frontier, urls, seconds, batched=True)


@contextlib.contextmanager
def running(server: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [*SERVICE, "urlfrontier", str(port), folder]
        if server == "fluxcrawl":
            command = [sys.executable, "-m", "fluxcrawl", "frontier", "serve"]
            command += ["--dir", folder, "--address", f"127.0.0.1:{port}"]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                while not _listening(port):
                    if process.poll() is not None:
                        log.seek(0)
                        sys.exit(f"The {server} server did not start:\n{log.read()}")
                    time.sleep(0.05)
                yield port
            finally:
                process.kill()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=5, help="length of each measurement")
    seconds = parser.parse_args().seconds
    with contextlib.suppress(SetupError):
        namespace.enter()  # Inside one, scripts/service puts no relay in front of the Java server.
    servers = ["fluxcrawl"]
    if subprocess.call([*SERVICE, "path", "urlfrontier"], stdout=subprocess.DEVNULL) == 0:
        servers.append("Java")
    print(
        f"| Server | Batch size 0, URLs/s | Batch size {BATCH}, URLs/s | Ratio |\n|---|---|---|---|"
    )
    ratios = []
    for server in servers:
        with running(server) as port:
            singly, batched = asyncio.run(measure(port, seconds))
        ratios.append(batched / singly)
        print(f"| {server} | {singly:,.0f} | {batched:,.0f} | {ratios[-1]:.1f}x |", flush=True)
    print(f"\nThe target of {TARGET}x is {'met' if ratios[0] >= TARGET else 'missed'}.")
    return int(ratios[0] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
