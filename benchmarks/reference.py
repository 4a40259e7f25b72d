"""Measure fluxcrawl on both workloads, and print the tables of docs/performance.md.

Exit 0: every target that was measured is met. 1: one is missed, or a run did not do the whole
job. 2: the benchmark cannot run here.
"""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import (
    archiving,
    chart,
    connections,
    contest,
    costs,
    growth,
    namespace,
    rendering,
    report,
    shop,
    tables,
    targets,
    workloads,
)
from benchmarks.contest import Contest, Plan
from benchmarks.costs import Costs
from benchmarks.crawlers import Colly
from benchmarks.prerequisites import SetupError, compile_sources, require_modules
from benchmarks.race import FailedRun
from benchmarks.workloads import Workload

PARTS = [
    "targets",
    "shop",
    "growth",
    "features",
    "connections",
    "rendering",
    "archiving",
    "service",
]


@dataclass(frozen=True)
class Output:
    page: Path | None
    chart: Path | None

    def section(self, title: str, *texts: str) -> None:
        """Print it, and put it between the page's `<!-- TITLE -->` and the next `<!-- end -->`."""
        body = "\n\n".join(texts)
        print(f"## {title}\n\n{body}\n", flush=True)
        if self.page:
            before, start, rest = self.page.read_text().partition(f"<!-- {title} -->\n")
            _, end, after = rest.partition("<!-- end -->\n")
            if end:
                self.page.write_text(f"{before}{start}\n{body}\n\n{end}{after}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    workloads.add_wcxb_option(parser)
    add("--baseline", type=Path, metavar="FOLDER", help="a checkout of release 0.1.0")
    add("--workload", choices=workloads.NAMES, help="default: both, or without --wcxb the manuals")
    add("--small", action="store_true", help="only the small size, for a trial")
    add("--runs", type=int, default=3, help="for targets and growth (default: %(default)s)")
    add("--more-peers", action="store_true", help="also stock Scrapy, Crawlee and wget")
    add("--update", type=Path, metavar="FILE", help="put the tables into docs/performance.md")
    add("--chart", type=Path, metavar="FILE", help="draw the crawlers' speeds as SVG")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def run_targets(chosen: Sequence[Workload], plan: Plan, output: Output) -> bool:
    contests = {workload: contest.run_contest(workload, plan) for workload in chosen}
    judged = {workload: list(targets.judge(measured)) for workload, measured in contests.items()}
    output.section("Targets", tables.verdicts(judged))
    output.section("Against other crawlers", tables.crawlers(contests))
    if not plan.colly:
        print("Not measured: Colly, which needs Go.\n")
    if not plan.baseline:
        print("Not measured: the targets for `index` and `export`, which need --baseline.\n")
    if output.chart:
        draw(contests, output.chart)
    failures = {str(workload): measured.crawls.failures for workload, measured in contests.items()}
    all_met = all(verdict.met for verdicts in judged.values() for verdict in verdicts)
    return report.print_failures(failures) and all_met


def draw(contests: Mapping[Workload, Contest], file: Path) -> None:
    panels = {
        f"{workload.name.capitalize()}: pages per CPU-second": {
            name: figures.pages_per_cpu_s
            for name, figures in measured.crawls.figures.items()
            if name not in (contest.ONE_WORKER.name, contest.EARLIER)
        }
        for workload, measured in contests.items()
        if measured.crawls.figures
    }
    file.write_text(chart.bars(panels, highlight=contest.PLAIN.name))


def run_growth(runs: int, output: Output) -> bool:
    measured, failures = {}, {}
    for case in growth.CASES:
        print(case.name, file=sys.stderr)
        try:
            measured[case.name] = growth.growth_of(case, runs)
        except FailedRun as failure:
            failures[case.name] = str(failure)
    output.section("Growth", tables.growth(measured))
    all_linear = all(map(targets.is_linear, measured.values()))
    return report.print_failures({"one page": failures}) and all_linear


def run_connections(runs: int, output: Output) -> bool:
    output.section("Connections", connections.table(runs))
    return True


def run_archiving(runs: int, small: bool, output: Output) -> bool:
    table, verdict = archiving.run(runs, small=small)
    output.section("Archiving", table)
    return report.print_verdicts([verdict])


def run_shop(runs: int, small: bool, output: Output) -> bool:
    table, verdict = shop.run(runs, small=small)
    output.section("Shop", table)
    return report.print_verdicts([verdict])


def run_rendering(runs: int, output: Output) -> bool:
    output.section("Rendering", rendering.table(runs))
    return True


def run_costs(
    title: str, measure: Callable[[Workload], Costs], chosen: Sequence[Workload], output: Output
) -> bool:
    measured = {}
    for whole in chosen:
        for workload in dict.fromkeys([replace(whole, small=True), whole]):
            print(f"{title}: {workload}", file=sys.stderr)
            measured[workload] = measure(workload)
    output.section(title, tables.features(measured), tables.steps(measured))
    return report.print_failures({str(key): cost.failures for key, cost in measured.items()})


def main() -> int:
    arguments = parse_arguments()
    parts = arguments.parts or PARTS
    names = workloads.NAMES if arguments.wcxb else [workloads.MANUALS]
    if arguments.workload:
        names = [arguments.workload]
    chosen = [Workload(name, arguments.wcxb, arguments.small) for name in names]
    if arguments.baseline and not (arguments.baseline / "fluxcrawl" / "__main__.py").exists():
        raise SetupError(f"{arguments.baseline} is not a checkout of fluxcrawl.")
    packages = ["fluxcrawl", "scrapy", "trafilatura", *(["crawlee"] * arguments.more_peers)]
    require_modules(*packages, "selectolax", "warcio", "pyarrow")
    colly = Colly.built() if "targets" in parts else None
    namespace.enter()
    compile_sources()
    if arguments.baseline:
        compile_sources(arguments.baseline)

    output = Output(arguments.update, arguments.chart)
    runs = f"Runs of each crawler and for growth: {arguments.runs}."
    output.section("Machine", f"{report.hardware(packages)}. {runs}")
    if not arguments.wcxb:
        print("Not measured: the modern workload, which needs --wcxb.\n")
    plan = Plan(arguments.runs, colly, arguments.baseline, arguments.more_peers)
    runners = {
        "targets": lambda: run_targets(chosen, plan, output),
        "shop": lambda: run_shop(arguments.runs, arguments.small, output),
        "growth": lambda: run_growth(arguments.runs, output),
        "features": lambda: run_costs("On the command line", costs.on_command_line, chosen, output),
        "connections": lambda: run_connections(arguments.runs, output),
        "archiving": lambda: run_archiving(arguments.runs, arguments.small, output),
        "rendering": lambda: run_rendering(arguments.runs, output),
        "service": lambda: run_costs("Through the service", costs.through_service, chosen, output),
    }
    outcomes = [runners[part]() for part in parts]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    report.run(main)
