"""Results as Markdown, and as an exit code."""

import os
import platform
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from benchmarks.prerequisites import SetupError
from benchmarks.race import FailedRun, Results

COLUMNS = [
    "Layout",
    "Crawler",
    "Pages",
    "Pages per CPU-second",
    "CPU s",
    "Wall s",
    "Peak RSS MB",
    "First request s",
]


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


def print_verdicts(verdicts: Sequence[Verdict], where: str = "") -> bool:
    """Returns whether all are met."""
    for verdict in verdicts:
        outcome = ("met" if verdict.met else "**missed**") + (f", {where}" if where else "")
        print(f"- {outcome}: {verdict.target} ({verdict.measured})")
    return all(verdict.met for verdict in verdicts)


def print_settings(settings: Sequence[str]) -> None:
    if settings:
        print(f"Extra settings for fluxcrawl: `{' '.join(settings)}`.")


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (SetupError, FailedRun) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, SetupError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """A table whose first `labels` columns are words, and the others figures."""
    rule = ["---"] * labels + ["---:"] * (len(columns) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, rule, *rows])


def hardware(packages: Iterable[str]) -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    parts = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"{memory_gib:.0f} GiB",
        f"{platform.system()} {platform.release()}",
        f"Python {platform.python_version()}",
        *(f"{package} {version(package)}" for package in packages),
    ]
    return ", ".join(parts)


def table(by_layout: Mapping[str, Results]) -> str:
    rows = []
    for layout, results in by_layout.items():
        for name, figures in results.figures.items():
            cells = [
                f"{figures.pages:,}",
                f"{figures.pages_per_cpu_s:.0f}",
                f"{figures.cpu_s:.2f}",
                f"{figures.wall_s:.2f}",
                f"{figures.peak_rss_mb:.0f}",
                f"{figures.first_request_s:.2f}",
            ]
            rows.append([layout, name, *cells])
    return markdown(COLUMNS, rows, labels=2)


def failures(by_layout: Mapping[str, Results]) -> Iterator[str]:
    for layout, results in by_layout.items():
        for name, reason in results.failures.items():
            yield f"**{name} failed on {layout}:**\n\n{textwrap.indent(reason, '    ')}"
