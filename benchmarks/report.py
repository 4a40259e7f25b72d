"""Results as Markdown."""

import os
import platform
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from benchmarks.race import Results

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
    rows = [COLUMNS, ["---"] * 2 + ["---:"] * (len(COLUMNS) - 2)]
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
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def failures(by_layout: Mapping[str, Results]) -> Iterator[str]:
    for layout, results in by_layout.items():
        for name, reason in results.failures.items():
            yield f"**{name} failed on {layout}:**\n\n{textwrap.indent(reason, '    ')}"
