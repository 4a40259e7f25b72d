"""One measured crawl by StormCrawler and the Java frontier."""

import asyncio
import json
import os
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import psutil

from benchmarks import race, services, site, verify
from benchmarks.expected import Page
from benchmarks.footprint import sampling
from benchmarks.prerequisites import SetupError, system_program
from benchmarks.running import Crawl, crawling
from frontier_client import FrontierUrl
from frontier_client.grpc.remote import RemoteFrontier

PEER = Path(__file__).with_name("peers") / "stormcrawler"
JVM_OPTIONS = ["-Xmx1g", "-XX:+UseParallelGC"]
JDK = "default-jdk-headless"
PATIENCE_S = 90  # For the next page.
MAX_REPEATS = 0.01  # It fetches a few URLs twice. Many would mean that it is set up badly.
LAST_LINKS_S = 3  # The last pages may link to files that are missing or are not pages.


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    rss_mb: float  # The peak of the sum over processes.
    requests: int


class StormRun(NamedTuple):
    cost: Cost
    frontier_cpu_s: float
    frontier_rss_mb: float
    warm_up_cpu_s: float
    warm_up_wall_s: float


def compile_peer(classes: Path) -> str:
    """Returns the class path to run it with."""
    if not (jars := os.environ.get("STORMCRAWLER_CLASSPATH")):
        raise SetupError(
            "Set STORMCRAWLER_CLASSPATH to stormcrawler-core, stormcrawler-urlfrontier, "
            "storm-server and all that they depend on, such as '/opt/stormcrawler/lib/*'."
        )
    if not services.available("urlfrontier"):
        raise SetupError("Set URLFRONTIER_JAR to the Java frontier, or run: scripts/service fetch")
    # The crawl runs in another folder.
    jars = os.pathsep.join(str(Path(entry).absolute()) for entry in jars.split(os.pathsep))
    command = [system_program("javac", package=JDK), "-proc:none", "-cp", jars, "-d", str(classes)]
    done = subprocess.run(
        [*command, PEER / "Crawl.java"], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SetupError(f"STORMCRAWLER_CLASSPATH lacks something:\n{done.stderr[:500]}")
    return os.pathsep.join([str(classes), str(PEER), jars])


def run_stormcrawler(served: site.Site, expected: Mapping[str, Page], classpath: str) -> StormRun:
    """The hosts come in two equal halves: what the first costs more is the JVMs' warm-up."""
    half = len(served.seeds) // 2
    os.environ["JDK_JAVA_OPTIONS"] = f'"-Dlogback.configurationFile={PEER}/frontier-logback.xml"'
    served.log.reset()
    started_at = time.time()
    with services.running("urlfrontier") as frontier:
        out = frontier.folder / "pages.jsonl"
        out.touch()
        command = [system_program("java", package=JDK), *JVM_OPTIONS, "-cp", classpath]
        command += [f"-Djava.io.tmpdir={frontier.folder}", f"-Dstorm.home={frontier.folder}"]
        command += ["Crawl", frontier.address, str(out)]
        server = psutil.Process(frontier.pid)
        with (
            crawling(command, frontier.folder / "output.log") as crawl,
            sampling(lambda: [server, crawl.supervisor]) as both,
            sampling(lambda: [server]) as apart,
        ):
            written = Rows(out)
            asyncio.run(inject(frontier.address, served.seeds[:half]))
            written.wait_for(len(expected) // 2, crawl)
            halfway_at = time.time()
            asyncio.run(inject(frontier.address, served.seeds[half:]))
            written.wait_for(len(expected), crawl)
            crawl.sleep(LAST_LINKS_S)
        log = served.log.read()
        rows = {row["url"]: row for row in map(json.loads, out.read_bytes().splitlines())}
    faults = verify.same_pages(log, expected) + verify.titles_and_text(rows.values(), expected)
    if len(log) > (1 + MAX_REPEATS) * len({request.url for request in log}):
        faults += verify.fetched_once(log)
    if faults:
        raise race.FailedRun("\n".join(faults))

    ended_at = max(request.ended_at for request in log)
    cpu_s = both.cpu_s(ended_at)
    return StormRun(
        Cost(cpu_s, ended_at - started_at, both.peak_rss_mb(ended_at), len(log)),
        frontier_cpu_s=apart.cpu_s(ended_at),
        frontier_rss_mb=apart.peak_rss_mb(ended_at),
        warm_up_cpu_s=both.cpu_s(halfway_at) - (cpu_s - both.cpu_s(halfway_at)),
        warm_up_wall_s=(halfway_at - started_at) - (ended_at - halfway_at),
    )


async def inject(address: str, seeds: Iterable[str]) -> None:
    async with RemoteFrontier(address, fail_fast=True) as frontier:
        await frontier.set_delay("", "", 0)
        await frontier.discover([FrontierUrl(url, urlsplit(url).hostname or "") for url in seeds])


class Row(msgspec.Struct):
    url: str


class Rows:
    """Counts the pages in a growing file. A Storm topology never ends by itself."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0
        self._urls: set[str] = set()

    def wait_for(self, count: int, crawl: Crawl) -> None:
        while (done := len(self._urls)) < count:
            crawl.wait_for(f"page after {done:,} of {count:,}", self._grew, PATIENCE_S)

    def _grew(self) -> bool:
        with self._file.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]  # The last piece is still being written.
        self._offset += sum(len(line) + 1 for line in lines)
        self._urls.update(msgspec.json.decode(line, type=Row).url for line in lines)
        return bool(lines)
