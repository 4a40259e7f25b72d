"""Results as Markdown, and as an exit code."""

import os
import platform
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from benchmarks.prerequisites import SetupError
from benchmarks.race import FailedRun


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


def print_failures(by_place: Mapping[str, Mapping[str, str]]) -> bool:
    """Print why each run failed, by where it ran and its name. Returns whether none did."""
    for place, failures in by_place.items():
        for name, reason in failures.items():
            print(f"**{name} failed on {place}:**\n\n{textwrap.indent(reason, '    ')}\n")
    return not any(by_place.values())


def times(least: float, what: str, ratio: float) -> Verdict:
    return Verdict(f"{least}x {what}", f"{ratio:.2f}x", ratio >= least)
