"""The two workloads, each at two sizes."""

import argparse
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import modern, site
from benchmarks.nginx import free_port
from benchmarks.prerequisites import SetupError

MANUALS, MODERN = "manuals", "modern"
NAMES = [MANUALS, MODERN]


@dataclass(frozen=True)
class Workload:
    name: str
    wcxb: Path | None = None
    small: bool = False  # About a quarter: SQLite's manual alone, or every fourth modern page.

    def __str__(self) -> str:
        return f"{self.name}, small" if self.small else self.name

    def serve(self) -> AbstractContextManager[site.Site]:
        if self.name == MANUALS:
            return site.serve(packages=["sqlite3-doc"] if self.small else site.MANUALS)
        if self.wcxb is None:
            raise SetupError(f"The modern workload needs --wcxb FOLDER, a copy of {modern.SOURCE}.")
        folder = modern.site_folder(self.wcxb, every=4 if self.small else 1)
        # Some of the pages link to 127.0.0.1, which must stay outside the site.
        return site.serving({f"http://127.0.0.4:{free_port()}/": folder}, gzipped=True)


def add_wcxb_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wcxb", type=Path, metavar="FOLDER", help=f"a copy of {modern.SOURCE}")
