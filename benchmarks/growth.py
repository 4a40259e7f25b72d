"""Inputs on which a crawler's cost can easily grow faster than their size."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import site, verify
from benchmarks.crawlers import Fluxcrawl, program
from benchmarks.features import EXTRACTOR, FULL_SPEED, as_options
from benchmarks.meter import measure
from benchmarks.nginx import free_port
from benchmarks.race import FailedRun

FACTOR = 10
TIMEOUT_S = 120
LINKS_PER_FILTER = 20


class Input(NamedTuple):
    html: str
    settings: Mapping[str, Any]
    is_done: Callable[[Path], bool]  # Judges the crawl folder.


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    make: Callable[[int], Input]


class Growth(NamedTuple):
    """CPU seconds over those of a crawl with the least input, which is all start-up."""

    tenth_s: float
    whole_s: float


def pattern_filters(count: int) -> Input:
    """Each link is refused by one of the filters, but for the last link, which must be followed."""
    links = [f"part{number % count}/{number}.html" for number in range(count * LINKS_PER_FILTER)]
    html = "".join(f'<a href="{link}">A page</a>' for link in [*links, "allowed.html"])
    filters = [{"not": {"pattern": f"/part{number}/[0-9]+"}} for number in range(count)]
    return Input(html, {"filters.links": filters}, lambda out: len(_export(out)) == 2)


def nested_divs(count: int) -> Input:
    return Input(
        f"{'<div>' * count}The innermost words.{'</div>' * count}",
        {"content.markdown": True},
        lambda out: "innermost" in (_export(out)[0]["markdown"] or ""),
    )


def even_rows(count: int) -> Input:
    return _table(count, {"each": "tr:nth-child(2n)", "fields": {"value": "td"}}, count // 2)


def rows_with_title(count: int) -> Input:
    return _table(count, {"each": "tr", "fields": {"value": "//title"}}, count)


def _table(rows: int, extractor: Mapping[str, Any], records: int) -> Input:
    cells = "".join(f"<tr><td>Row {number}</td></tr>" for number in range(rows))
    return Input(
        f"<title>A table</title><table>{cells}</table>",
        {"extractors": {EXTRACTOR: extractor}},
        lambda out: len(_export(out, "--records", EXTRACTOR)) == records,
    )


def _export(out: Path, *options: str) -> list[dict[str, Any]]:
    return verify.exported(program(), out, *options)


CASES = [
    Case("1,000 `pattern` filters on 20,000 links", 1_000, pattern_filters),
    Case("Markdown of 100,000 nested `div`s", 100_000, nested_divs),
    Case("`each: tr:nth-child(2n)` on 50,000 rows", 50_000, even_rows),
    Case("A field `//title` under `each`, on 50,000 rows", 50_000, rows_with_title),
]


def growth_of(case: Case, runs: int) -> Growth:
    least, tenth, whole = (
        min(_cpu_s(case.make(size)) for _ in range(runs))
        for size in (2, case.size // FACTOR, case.size)
    )
    return Growth(max(tenth - least, 0), max(whole - least, 0))


def _cpu_s(given: Input) -> float:
    with tempfile.TemporaryDirectory(prefix="benchmark-growth-") as temporary:
        home = Path(temporary)
        pages, seeds, out, log = (home / name for name in ("site", "seeds", "out", "output.log"))
        pages.mkdir()
        (pages / "index.html").write_text(given.html)
        settings = as_options({**FULL_SPEED, "topology.workers": 1, **given.settings})
        with site.serving({f"http://127.0.0.1:{free_port()}/": pages}) as served:
            seeds.write_text("\n".join(served.seeds))
            command = Fluxcrawl("fluxcrawl", settings).command(seeds, out)
            usage = measure(command, cwd=home, output=log, timeout_s=TIMEOUT_S)
        if usage.exit_code or not given.is_done(out):
            raise FailedRun(f"the page's work was not done\n{log.read_text()}")
    return usage.cpu_s
