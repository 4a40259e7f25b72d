"""The tables of docs/performance.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from benchmarks import targets
from benchmarks.contest import Contest
from benchmarks.costs import Costs
from benchmarks.growth import Growth
from benchmarks.race import Figures
from benchmarks.report import Verdict, markdown
from benchmarks.steps import Cost
from benchmarks.workloads import Workload

Value = TypeVar("Value")


def side_by_side(
    corner: str,
    columns: Mapping[str, Mapping[str, Value]],
    cells: Callable[[Value], Sequence[str]],
    units: Sequence[str] = (),
) -> str:
    """A row for each name that any column has. A value fills one cell, and one for each unit."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    heads = [head for title in columns for head in (title, *units)]

    def row(name: str) -> Iterable[str]:
        for column in columns.values():
            yield from cells(column[name]) if name in column else [""] * (1 + len(units))

    return markdown([corner, *heads], [[name, *row(name)] for name in names])


def verdicts(by_workload: Mapping[Workload, Sequence[Verdict]]) -> str:
    columns = {
        str(workload).capitalize(): {verdict.target: verdict for verdict in judged}
        for workload, judged in by_workload.items()
    }
    return side_by_side("Target", columns, lambda verdict: [_marked(verdict.measured, verdict.met)])


def crawlers(contests: Mapping[Workload, Contest]) -> str:
    def cells(figures: Figures) -> list[str]:
        speed, wall_s, peak_mb = figures.pages_per_cpu_s, figures.wall_s, figures.peak_rss_mb
        return [f"{speed:,.0f}", f"{wall_s:.1f}", f"{peak_mb:.0f}"]

    columns = {
        f"{workload.name.capitalize()}: pages per CPU-second": contest.crawls.figures
        for workload, contest in contests.items()
    }
    return side_by_side("Crawler", columns, cells, ["Wall s", "Peak MB"])


def features(by_workload: Mapping[Workload, Costs]) -> str:
    columns = {
        _title(workload, costs): {
            name: (costs.pages / cost.cpu_s, cost.peak_rss_mb)
            for name, cost in costs.crawls.items()
        }
        for workload, costs in by_workload.items()
    }
    corner = "Pages per CPU-second (peak MB)"
    return side_by_side(corner, columns, lambda figures: ["{:,.0f} ({:.0f})".format(*figures)])


def steps(by_workload: Mapping[Workload, Costs]) -> str:
    def cells(cost: Cost) -> list[str]:
        return [f"{cost.cpu_s:.2f} ({cost.peak_rss_mb:.0f})"]

    columns = {_title(workload, costs): costs.steps for workload, costs in by_workload.items()}
    return side_by_side("CPU seconds (peak MB)", columns, cells)


def growth(by_input: Mapping[str, Growth]) -> str:
    rows = [
        [name, f"{cost.tenth_s:.2f}", _marked(f"{cost.whole_s:.2f}", targets.is_linear(cost))]
        for name, cost in by_input.items()
    ]
    return markdown(["Input", "A tenth of it, CPU s", "All of it, CPU s"], rows)


def _title(workload: Workload, costs: Costs) -> str:
    return f"{workload.name.capitalize()}, {costs.pages:,} pages"


def _marked(figure: str, met: bool) -> str:
    return figure if met else f"{figure}, **missed**"
