"""A long crawl of a generated web, in which a worker, the frontier or the broker keeps dying.

Exit 0: every target that was measured is met. 1: one is missed, or the crawl ended. 2: the
benchmark cannot run here.
"""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks import audit, generated, namespace, report, services
from benchmarks.crawlers import Fluxcrawl
from benchmarks.nginx import Request
from benchmarks.prerequisites import compile_sources
from benchmarks.report import Verdict
from benchmarks.running import Crawl, crawling
from benchmarks.services import OUR_FRONTIER, Service

DELAY_S = 1
WORKER, FRONTIER, BROKER = "worker", "frontier", "broker"
MAX_GROWTH = 0.1
SPARE_FILES = 10  # In a process with few files, a connection or two is not growth.
MAX_HOST_SILENCE_S = 300  # A hand-out that dies with the frontier is leased for 120 s, maybe twice.
COLUMNS = ["Process", "Minutes", "RSS MB, early", "RSS MB, late", "Files, early", "Files, late"]


class Sample(NamedTuple):
    at_s: float
    rss_mb: float
    files: float


@dataclass
class Watch:
    """A process that is spared for a time, since one that keeps starting afresh hides its leaks."""

    name: str
    begins_s: float
    ends_s: float
    samples: list[Sample] = field(default_factory=list)
    died_s: float | None = None

    def covers(self, at_s: float) -> bool:
        return self.begins_s <= at_s < self.ends_s

    def take_sample(self, at_s: float, *processes: psutil.Process) -> None:
        """Of several processes, the highest figures."""
        if self.covers(at_s):
            with contextlib.suppress(psutil.NoSuchProcess):
                if figures := [
                    (process.memory_info().rss / 1e6, process.num_fds()) for process in processes
                ]:
                    self.samples.append(Sample(at_s, *map(max, zip(*figures, strict=True))))

    def follow(self, at_s: float, process: psutil.Process) -> None:
        if process.is_running():
            self.take_sample(at_s, process)
        elif self.covers(at_s) and self.died_s is None:
            self.died_s = at_s

    def early_and_late(self, settle_s: float) -> tuple[Sample, Sample] | None:
        """Medians of the first and the last third of what follows `settle_s`."""
        settled = [sample for sample in self.samples if sample.at_s >= self.begins_s + settle_s]
        if not (third := len(settled) // 3):
            return None
        early, late = (zip(*part, strict=True) for part in (settled[:third], settled[-third:]))
        return Sample(*map(median, early)), Sample(*map(median, late))


class History:
    """One worker is spared in the first half, and the frontier in the second."""

    def __init__(self, length_s: float, *, calm: bool) -> None:
        self.kills: Counter[str] = Counter()
        self.supervisor = Watch("supervisor", 0, length_s)
        self.worker = Watch("spared worker", 0, length_s if calm else length_s / 2)
        self.workers = Watch("largest worker", 0, length_s)
        self.frontier = Watch(FRONTIER, 0 if calm else length_s / 2, length_s)


def victims(roles: Sequence[str], chance: random.Random) -> Iterator[str]:
    """In shuffled rounds, so that even a short run kills one of each."""
    while True:
        yield from chance.sample(roles, len(roles))


def replace_a_worker(crawl: Crawl) -> psutil.Process:
    """The first workers may be forked, and then seem smaller than any that come after them."""
    first = crawl.workers()
    first[0].kill()
    new: list[psutil.Process] = []

    def replaced() -> bool:
        new.extend(process for process in crawl.workers() if process not in first)
        return bool(new)

    crawl.wait_for("new worker", replaced)
    return new[0]


def torment(crawl: Crawl, servers: Mapping[str, Service], arguments: argparse.Namespace) -> History:
    start, length_s, every_s = time.monotonic(), arguments.minutes * 60, arguments.kill_every
    history, chance = History(length_s, calm=not every_s), random.Random(arguments.seed)
    first_half = victims([WORKER, *servers], chance)
    second_half = victims([WORKER, *servers.keys() - {FRONTIER}], chance)
    spared = replace_a_worker(crawl) if every_s else crawl.workers()[0]
    while (at_s := time.monotonic() - start) < length_s:
        workers = crawl.workers()
        history.supervisor.follow(at_s, crawl.supervisor)
        history.worker.follow(at_s, spared)
        history.workers.take_sample(at_s, *workers)
        history.frontier.follow(at_s, psutil.Process(servers[FRONTIER].pid))
        if sparing := history.worker.covers(at_s):
            workers = [process for process in workers if process != spared]
        if every_s and workers and at_s >= (history.kills.total() + 1) * every_s:
            role = next(first_half if sparing else second_half)
            print(f"  {at_s:.0f} s: killing a {role}", file=sys.stderr)
            history.kills[role] += 1
            if role == WORKER:
                with contextlib.suppress(psutil.NoSuchProcess):
                    chance.choice(workers).kill()
            else:
                servers[role].kill()
                servers[role].start()
        crawl.sleep(1)
    return history


def longest_silence_s(
    web: generated.Web, log: Sequence[Request], start: float, end: float
) -> float:
    """Of any host. A crawl that stalls would otherwise lose nothing and offend nobody."""
    times = {f"{web.address(host)}:{web.port}": [start] for host in range(web.hosts)}
    for request in log:
        if request.is_page:
            times[request.host].append(request.started_at)
    return max(b - a for each in times.values() for a, b in itertools.pairwise([*each, end]))


def flatness(role: str, early: Sample, late: Sample) -> list[Verdict]:
    growth = late.rss_mb / early.rss_mb - 1
    more_files = late.files - early.files
    few = more_files <= max(SPARE_FILES, MAX_GROWTH * early.files)
    return [
        Verdict(f"{role}'s memory flat", f"{growth:+.1%}", growth <= MAX_GROWTH),
        Verdict(f"{role}'s open files flat", f"{more_files:+.0f}", few),
    ]


def print_resources(history: History, settle_s: float) -> list[Verdict]:
    rows, verdicts = [], []
    for watch in (history.supervisor, history.worker, history.workers, history.frontier):
        cells = ["not measured"] * 4
        if pair := watch.early_and_late(settle_s):
            cells = [f"{sample.rss_mb:.0f}" for sample in pair] + [
                f"{sample.files:.0f}" for sample in pair
            ]
            verdicts += flatness(watch.name, *pair)
        if watch.died_s is not None:
            verdicts.append(Verdict(f"{watch.name} lives", f"ended at {watch.died_s:.0f} s", False))
        if watch.samples:
            rows.append([watch.name, f"{watch.begins_s / 60:g} to {watch.ends_s / 60:g}", *cells])
    print("", report.markdown(COLUMNS, rows), sep="\n", end="\n\n")
    return verdicts


def soak(runtime: str, home: Path, arguments: argparse.Namespace) -> bool:
    web = generated.Web(arguments.hosts, pages=10_000, far_links=4, latency_s=0.1)
    seeds, out = home / "seeds.txt", home / "out"
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(generated.serve(web))
        seeds.write_text("".join(f"{seed}\n" for seed in server.seeds))
        servers = {FRONTIER: stack.enter_context(services.running(OUR_FRONTIER))}
        settings = [f"fetcher.server.delay={DELAY_S}", "topology.workers=2", "crawl.scope=any"]
        settings.append(f"urlfrontier.address={servers[FRONTIER].address}")
        if runtime == "kafka":
            servers[BROKER] = stack.enter_context(services.running("kafka"))
            settings.append(f"topology.kafka.brokers={servers[BROKER].address}")
        command = Fluxcrawl(runtime, [*settings, *arguments.settings]).command(seeds, out)
        with crawling(command, home / "output.log") as crawl:
            crawl.wait_for("request", server.log.read)
            start = time.time()
            history = torment(crawl, servers, arguments)
            end = time.time()
            crawl.stop()
        log = server.log.read()
        lost = audit.losses(web, log, [out], servers[FRONTIER].folder)
    impolite = audit.impolite(log, DELAY_S)
    silence_s = longest_silence_s(web, log, start, end)

    pages = [request.url for request in log if request.is_page]
    kills = ", ".join(f"{role} {count}" for role, count in sorted(history.kills.items()))
    print(
        f"\n**{runtime}**: {arguments.minutes:g} minutes on {web.hosts:,} hosts, seed "
        f"{arguments.seed}. {len(set(pages)):,} pages, {len(pages) - len(set(pages)):,} repeats. "
        f"Kills: {kills or 'none'}."
    )
    flat = print_resources(history, arguments.settle)
    verdicts = [
        Verdict("nothing lost", "; ".join(lost) or "0 URLs", not lost),
        Verdict("no impolite request", "; ".join(impolite) or f"0 of {len(log):,}", not impolite),
        Verdict(
            f"no host left for {MAX_HOST_SILENCE_S} s",
            f"{silence_s:.0f} s at most",
            silence_s < MAX_HOST_SILENCE_S,
        ),
    ]
    return report.print_verdicts(verdicts + flat, runtime)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    add = parser.add_argument
    add("--runtime", choices=["local", "kafka"], help="default: one after the other")
    add("--minutes", type=float, default=30, help="default: %(default)s")
    add("--kill-every", type=float, default=60, help="seconds; 0 is never (default: %(default)s)")
    add(
        "--settle",
        type=float,
        default=300,
        help="seconds until a spared process is flat (default: %(default)s)",
    )
    add("--hosts", type=int, default=200, help="default: %(default)s")
    add("--seed", type=int, default=1, help="picks the victims (default: %(default)s)")
    add("--keep", type=Path, metavar="DIR", help="leave the crawl and its log in DIR/RUNTIME")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if arguments.keep and any(arguments.keep.glob(arguments.runtime or "*")):
        parser.error("--keep needs a folder without an earlier run")
    namespace.enter()
    compile_sources()
    print(f"{report.hardware(['fluxcrawl'])}.")
    report.print_settings(arguments.settings)
    all_met = True
    for runtime in [arguments.runtime] if arguments.runtime else ["local", "kafka"]:
        with tempfile.TemporaryDirectory(prefix="benchmark-soak-") as temporary:
            home = (arguments.keep or Path(temporary)) / runtime
            home.mkdir(parents=True)
            all_met &= soak(runtime, home, arguments)
    return 0 if all_met else 1


if __name__ == "__main__":
    report.run(main)
