"""A broad and polite crawl against tuned Scrapy: many hosts, TLS, slow answers and a delay.

Exit 0: every target is met. 1: one is missed, or a crawler did not do the whole job. 2: the
benchmark cannot run here.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import generated, namespace, report, verify
from benchmarks.crawlers import Crawler, Fluxcrawl, Peer
from benchmarks.expected import Page
from benchmarks.nginx import Request
from benchmarks.prerequisites import compile_sources, require_modules
from benchmarks.race import Figures, race
from benchmarks.report import Verdict

OURS = "fluxcrawl"
DELAY_S, LATENCY_S = 1, 0.1
MIN_SPEED_UP = 2
# Scrapy's manual recommends the first for broad crawls, but it looks at every host for each
# request. The target is judged against whichever is faster.
SCRAPY_QUEUES = {
    "tuned-scrapy": "DownloaderAwarePriorityQueue",
    "tuned-scrapy-plain-queue": "ScrapyPriorityQueue",
}
COLUMNS = ["Crawler", "Pages", "Pages per CPU-second", "CPU s", "Wall s", "Peak RSS MB"]
COLUMNS += ["Shortest gap s", "URLs twice", "Connections a host", "Server's load"]


@dataclass
class Watched:
    """A crawler that must also obey robots.txt, and what its runs cost the server."""

    crawler: Crawler
    server: generated.Server
    server_load: float = 0.0  # The highest of any run, as a share of one core.
    connections: int = 0  # Likewise the most.

    def __post_init__(self) -> None:
        self.name, self.modules = self.crawler.name, self.crawler.modules

    def command(self, seeds: Path, out: Path) -> list[str]:
        self._cpu_before_s = self.server.cpu_s()
        self._connections_before = accepted_connections()
        return self.crawler.command(seeds, out)

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        self.connections = max(self.connections, accepted_connections() - self._connections_before)
        if log:
            busy_s = max(log[-1].started_at - log[0].started_at, DELAY_S)
            load = (self.server.cpu_s() - self._cpu_before_s) / busy_s
            self.server_load = max(self.server_load, load)
        forbidden = [request.url for request in log if request.path.startswith(generated.FORBIDDEN)]
        return verify.fault("forbidden URLs", forbidden) + self.crawler.faults(out, log, expected)


def accepted_connections() -> int:
    """As the kernel counts them in this network namespace, where only the server listens."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("PassiveOpens")])


def contestants(ca_file: Path, extra_settings: Sequence[str]) -> list[Crawler]:
    settings = [f"fetcher.server.delay={DELAY_S}", f"http.tls.ca.file={ca_file}"]
    peers = [
        Peer(name, "polite_scrapy.py", ["scrapy"], [str(DELAY_S), str(ca_file), queue])
        for name, queue in SCRAPY_QUEUES.items()
    ]
    return [*peers, Fluxcrawl(OURS, [*settings, *extra_settings])]


def judge(figures: Mapping[str, Figures], server_load: float) -> list[Verdict]:
    most = generated.MAX_SERVER_LOAD
    target = f"the server under {most:.0%} of a core"
    verdicts = [Verdict(target, f"{server_load:.0%}", server_load < most)] if figures else []
    if ours := figures.get(OURS):
        gap_s = ours.shortest_gap_s
        verdicts += [
            Verdict(f"no gap under {DELAY_S} s", f"shortest {gap_s:.3f} s", gap_s >= DELAY_S),
            Verdict("no URL twice", f"{ours.repeats:,}", not ours.repeats),
        ]
        if peers := [figures[name].pages_per_cpu_s for name in SCRAPY_QUEUES if name in figures]:
            ratio = ours.pages_per_cpu_s / max(peers)
            verdicts += [report.times(MIN_SPEED_UP, "tuned Scrapy in pages per CPU-second", ratio)]
    return verdicts


def row(crawler: Watched, it: Figures) -> list[str]:
    cells = [f"{it.pages:,}", f"{it.pages_per_cpu_s:.0f}", f"{it.cpu_s:.1f}", f"{it.wall_s:.1f}"]
    cells += [f"{it.peak_rss_mb:.0f}", f"{it.shortest_gap_s:.3f}", f"{it.repeats:,}"]
    cells += [f"{crawler.connections / len(crawler.server.seeds):.2f}"]
    return [crawler.name, *cells, f"{crawler.server_load:.0%}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.broad", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10_000, help="default: %(default)s")
    add("--pages", type=int, default=3, help="of each host (default: %(default)s)")
    add("--runs", type=int, default=3, help="default: %(default)s")
    add("--only", action="append", choices=[*SCRAPY_QUEUES, OURS], help="may be repeated")
    add("--timeout", type=int, default=1800, help="seconds a run may take (default: %(default)s)")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=f"for {OURS}")
    arguments = parser.parse_args()
    require_modules("scrapy", "warcio")
    namespace.enter()
    compile_sources()

    web = generated.Web(arguments.hosts, arguments.pages, latency_s=LATENCY_S, scheme="https")
    with generated.serve(web) as server:
        # Its certificate is another host's. Whoever does not verify fetches pages outside the work.
        impostor = web.url(web.hosts, 0)
        site = replace(server, seeds=[impostor, *server.seeds])
        crawlers = [
            Watched(crawler, server)
            for crawler in contestants(server.ca_file, arguments.settings)
            if not arguments.only or crawler.name in arguments.only
        ]
        print(f"{web.hosts:,} hosts", file=sys.stderr)
        results = race(
            site, web.expected(), crawlers, runs=arguments.runs, timeout_s=arguments.timeout
        )

    print(f"{report.hardware(['fluxcrawl', 'scrapy'])}.")
    print(f"{web.hosts:,} hosts of {web.pages} pages; times are medians of {arguments.runs}.")
    report.print_settings(arguments.settings)
    rows = [
        row(crawler, results.figures[crawler.name])
        for crawler in crawlers
        if crawler.name in results.figures
    ]
    print("", report.markdown(COLUMNS, rows), sep="\n", end="\n\n")
    report.print_failures({"the broad crawl": results.failures})
    met = report.print_verdicts(
        judge(results.figures, max(crawler.server_load for crawler in crawlers))
    )
    if OURS not in results.figures or len(results.figures) < 2:
        print(f"- not measured: {OURS} against tuned Scrapy")
    return 0 if met and not results.failures else 1


if __name__ == "__main__":
    report.run(main)
