"""`--requisites` against `wget -r -p` on the manuals, its exports, and a large file."""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import namespace, report, site, verify
from benchmarks.crawlers import Fluxcrawl, program
from benchmarks.features import FULL_SPEED, as_options
from benchmarks.meter import Usage, measure
from benchmarks.nginx import free_port
from benchmarks.prerequisites import compile_sources, system_program
from benchmarks.race import FailedRun
from benchmarks.workloads import MANUALS, Workload

MOST_OF_WGET = 1.25
LARGE_MB = (50, 500)
TIMEOUT_S = 300
WGET, CRAWL = "`wget -r -p`", "`crawl --requisites`"
_CRAWLER = Fluxcrawl("fluxcrawl", as_options({**FULL_SPEED, "crawl.requisites": True}))


class Measured(NamedTuple):
    table: str
    verdict: report.Verdict


def run(runs: int, *, small: bool = False) -> Measured:
    """The least CPU time of each row. The rows take turns, so that noise hits them alike."""
    sizes = [True] if small else [True, False]
    columns: list[dict[str, Usage]] = []
    for is_small, megabytes in zip(sizes, LARGE_MB, strict=False):
        rounds = [_on_manuals(is_small) | _large_file(megabytes) for _ in range(runs)]
        columns.append(
            {
                name: min((usages[name] for usages in rounds), key=lambda usage: usage.cpu_s)
                for name in rounds[0]
            }
        )
    labels = ["small", "whole"][: len(sizes)]
    heads = [f"{what}, {label}" for label in labels for what in ("CPU s", "Peak MB")]
    rows = [
        [name, *(cell for column in columns for cell in _cells(column[name]))]
        for name in columns[0]
    ]
    ratio = columns[-1][CRAWL].cpu_s / columns[-1][WGET].cpu_s
    target = f"{CRAWL} takes at most {MOST_OF_WGET} times the CPU time of {WGET}"
    verdict = report.Verdict(target, f"{ratio:.2f} times", ratio <= MOST_OF_WGET)
    return Measured(report.markdown(["", *heads], rows), verdict)


def _cells(usage: Usage) -> list[str]:
    return [f"{usage.cpu_s:.2f}", f"{usage.peak_rss_mb:.0f}"]


def _on_manuals(small: bool) -> dict[str, Usage]:
    with Workload(MANUALS, small=small).serve() as served, _scratch() as scratch:
        home = Path(scratch)
        (seeds := home / "seeds").write_text("\n".join(served.seeds))
        wget = [
            system_program("wget", package="wget"),
            "--no-config",
            "-q",
            "-r",
            "-p",
            "-l",
            "inf",
        ]
        # It exits with 8 after a 404, and the manuals have broken links.
        usages = {WGET: _measured([*wget, "-i", str(seeds), "-P", "wget"], home, allowed=8)}
        by_wget = served.log.read()
        usages[CRAWL] = _measured(_CRAWLER.command(seeds, home / "crawl"), home)
        ours = {request.url for request in served.log.read()[len(by_wget) :]}
        missed = {request.url for request in by_wget if request.status == 200} - ours
        export = [*program(), "export", "crawl"]
        usages["`export --mirror --offline`"] = _measured(
            [*export, "--mirror", "m", "--offline"], home
        )
        usages["`export --wacz`"] = _measured([*export, "--wacz", "a.wacz"], home)
        faults = verify.fault("files that only wget got", missed) + verify.warc_files(
            home / "crawl"
        )
        if _count_files(home / "m") < _count_files(home / "wget") - len(served.seeds):  # robots.txt
            faults.append("the mirror has fewer files than wget's")
        with zipfile.ZipFile(home / "a.wacz") as package:
            faults += filter(None, [package.testzip()])
    if faults:
        raise FailedRun("\n".join(faults))
    return usages


def _large_file(megabytes: int) -> dict[str, Usage]:
    with _scratch() as scratch:
        home = Path(scratch)
        (pages := home / "site").mkdir()
        (pages / "index.html").write_text("<video src=large.mp4></video>")
        with (pages / "large.mp4").open("wb") as file:
            file.writelines([os.urandom(1_000_000)] * megabytes)
        with site.serving({f"http://127.0.0.1:{free_port()}/": pages}) as served:
            (seeds := home / "seeds").write_text("\n".join(served.seeds))
            crawl = _measured(_CRAWLER.command(seeds, home / "crawl"), home)
        mirror = _measured([*program(), "export", "crawl", "--mirror", "m"], home)
        if [file.stat().st_size for file in home.glob("m/*/large.mp4")] != [megabytes * 1_000_000]:
            raise FailedRun("the large file is not whole")
    return {f"One file of {LARGE_MB[0]} or {LARGE_MB[1]} MB": crawl, "Its `--mirror`": mirror}


def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="benchmark-archiving-")


def _count_files(root: Path) -> int:
    return sum(path.is_file() for path in root.rglob("*"))


def _measured(command: Sequence[str], home: Path, allowed: int = 0) -> Usage:
    usage = measure(command, cwd=home, output=home / "output.log", timeout_s=TIMEOUT_S)
    if usage.exit_code not in (0, allowed):
        raise FailedRun(f"exit code {usage.exit_code}\n{(home / 'output.log').read_text()}")
    return usage


def main() -> int:
    namespace.enter()
    compile_sources()
    table, verdict = run(runs=1)
    print(table, end="\n\n")
    return 0 if report.print_verdicts([verdict]) else 1


if __name__ == "__main__":
    report.run(main)
