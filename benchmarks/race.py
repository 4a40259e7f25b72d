"""Run crawlers in turn on one site, and keep the figures of the runs that did the whole job."""

import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Protocol

from benchmarks import verify
from benchmarks.crawlers import Crawler
from benchmarks.expected import Page
from benchmarks.meter import measure
from benchmarks.nginx import AccessLog


class Served(Protocol):
    @property
    def seeds(self) -> list[str]: ...

    @property
    def log(self) -> AccessLog: ...


class FailedRun(Exception):
    """A crawler did not do the whole job, so its figures would mean nothing."""


@dataclass(frozen=True)
class Figures:
    pages: int
    cpu_s: float
    wall_s: float
    first_request_s: float
    peak_rss_mb: float
    shortest_gap_s: float  # Between two requests to one host.
    repeats: int

    @property
    def pages_per_cpu_s(self) -> float:
        return self.pages / self.cpu_s


@dataclass
class Results:
    """By crawler name; a crawler is in one of the two."""

    figures: dict[str, Figures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def race(
    site: Served,
    expected: Mapping[str, Page],
    crawlers: Sequence[Crawler],
    *,
    runs: int,
    timeout_s: int,
) -> Results:
    results = Results()
    finished: dict[str, list[Figures]] = {crawler.name: [] for crawler in crawlers}
    # Interleaved, so that a busy spell on the machine does not fall on one crawler alone.
    for number in range(1, runs + 1):
        for crawler in crawlers:
            if crawler.name in results.failures:
                continue
            try:
                figures = run_once(site, crawler, expected, timeout_s)
            except FailedRun as failure:
                results.failures[crawler.name] = str(failure)
                del finished[crawler.name]
                outcome = "failed"
            else:
                finished[crawler.name].append(figures)
                outcome = f"{figures.cpu_s:.1f} CPU s, {figures.wall_s:.1f} s wall"
            print(f"  run {number} of {runs}, {crawler.name}: {outcome}", file=sys.stderr)
    results.figures = {name: _summary(figures) for name, figures in finished.items()}
    return results


def run_once(
    site: Served,
    crawler: Crawler,
    expected: Mapping[str, Page],
    timeout_s: int,
    keep_in: Path | None = None,
) -> Figures:
    with tempfile.TemporaryDirectory(prefix="benchmark-run-") as temporary:
        folder = Path(temporary)
        seeds, out, output = folder / "seeds.txt", keep_in or folder / "out", folder / "output.log"
        seeds.write_text("".join(f"{seed}\n" for seed in site.seeds))
        site.log.reset()
        usage = measure(crawler.command(seeds, out), cwd=folder, output=output, timeout_s=timeout_s)
        log = site.log.read()

        if usage.timed_out:
            faults = [f"killed after {timeout_s} s and {len(log):,} requests"]
        elif usage.exit_code != 0:
            faults = [f"exit code {usage.exit_code}"]
        else:
            faults = verify.same_pages(log, expected) + crawler.faults(out, log, expected)
        if faults:
            last_words = output.read_text(errors="replace").splitlines()[-15:]
            raise FailedRun("\n".join([*faults, *(f"> {line}" for line in last_words)]))

    return Figures(
        pages=len({request.url for request in log if request.is_page}),
        cpu_s=usage.cpu_s,
        wall_s=usage.wall_s,
        first_request_s=min(request.started_at for request in log) - usage.started_at,
        peak_rss_mb=usage.peak_rss_mb,
        shortest_gap_s=min((gap for gap, _ in verify.gaps(log)), default=math.inf),
        repeats=len(log) - len({request.url for request in log}),
    )


def _summary(runs: Sequence[Figures]) -> Figures:
    return Figures(
        pages=runs[0].pages,
        cpu_s=median(run.cpu_s for run in runs),
        wall_s=median(run.wall_s for run in runs),
        first_request_s=median(run.first_request_s for run in runs),
        # A memory limit has to hold in every run, and a busy machine is no excuse for it.
        peak_rss_mb=max(run.peak_rss_mb for run in runs),
        shortest_gap_s=min(run.shortest_gap_s for run in runs),
        repeats=max(run.repeats for run in runs),
    )
