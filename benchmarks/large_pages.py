"""Crawl one very large page of each of several kinds, and report what it took.

Exit 0: each that a site might really serve was parsed in under 300 MB a process.
1: not so. 2: the benchmark cannot run here.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import namespace, nginx, report
from benchmarks.crawlers import Fluxcrawl
from benchmarks.meter import Usage, measure
from benchmarks.prerequisites import compile_sources, console_script
from benchmarks.race import FailedRun
from benchmarks.report import Verdict

PAGE_BYTES = 10_000_000
MAX_RSS_MB = 300
COLUMNS = ["Page", "Ends as", "MB", "CPU s", "Peak RSS MB"]


class Case(NamedTuple):
    name: str
    html: str
    settings: Sequence[str] = ()
    hostile: bool = False  # Then only `parser.memory.mb` bounds it.


def article() -> str:
    chance = random.Random(0)
    words = [f"word{number}" for number in range(5000)]
    section = "<h2>Part {0}</h2><p>{1} <b>{0}</b> <a href='#part{0}'>here</a></p>\n"
    sections = (section.format(n, " ".join(chance.choices(words, k=100))) for n in range(11_000))
    return f"<title>An article</title>{''.join(sections)}"[:PAGE_BYTES]


def cases() -> list[Case]:
    # A browser reopens each unclosed formatting tag in every paragraph that follows.
    unclosed = "".join(f"<b id={number}>" for number in range(40))
    return [
        Case("An article", article()),
        Case("The same, with Markdown", article(), ["content.markdown=true"]),
        Case("2 million elements", "<br>x" * (PAGE_BYTES // 5)),
        Case("Hostile: tags that reopen", f"<p>{unclosed}{'<p>x' * 490_000}", hostile=True),
    ]


def crawl(case: Case, home: Path) -> tuple[Usage, str]:
    """Also returns how the page ended."""
    site, seeds, out, output = (home / name for name in ("site", "seeds.txt", "out", "output.log"))
    site.mkdir()
    (site / "page.html").write_text(case.html)
    base = f"http://127.0.0.1:{nginx.free_port()}/"
    seeds.write_text(f"{base}page.html\n")
    command = Fluxcrawl(case.name, ["fetcher.server.delay=0", *case.settings]).command(seeds, out)
    with nginx.serve_folders({base: site}):
        usage = measure(command, cwd=home, output=output, timeout_s=300)
    if usage.exit_code:
        raise FailedRun(f"{case.name}: exit code {usage.exit_code}\n{output.read_text()}")
    row = json.loads(subprocess.check_output([console_script("fluxcrawl"), "export", out]))
    outcome = row["error"] or row["status"]
    if not (case.hostile or row["text"]):
        raise FailedRun(f"{case.name} has no text: {outcome}")
    return usage, outcome


def main() -> int:
    argparse.ArgumentParser("python -m benchmarks.large_pages", description=__doc__).parse_args()
    namespace.enter()
    compile_sources()
    rows, verdicts = [], []
    for case in cases():
        with tempfile.TemporaryDirectory(prefix="benchmark-page-") as temporary:
            usage, outcome = crawl(case, Path(temporary))
        rss_mb = usage.peak_rss_mb
        figures = f"{len(case.html) / 1e6:.0f}", f"{usage.cpu_s:.1f}", f"{rss_mb:.0f}"
        rows.append([case.name, outcome, *figures])
        if not case.hostile:
            target = f"{case.name} under {MAX_RSS_MB} MB"
            verdicts.append(Verdict(target, f"{rss_mb:.0f} MB", rss_mb < MAX_RSS_MB))
    print(f"{report.hardware(['fluxcrawl'])}.\n")
    print(report.markdown(COLUMNS, rows, labels=2), end="\n\n")
    return 0 if report.print_verdicts(verdicts) else 1


if __name__ == "__main__":
    report.run(main)
