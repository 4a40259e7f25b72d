"""Race fluxcrawl against its peers on the reference work.

Exit 0: every target that was measured is met. 1: one is missed, or a crawler did not do the
whole job. 2: the benchmark cannot run here.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence

from benchmarks import namespace, report, site, targets
from benchmarks.crawlers import Crawler, Fluxcrawl, Peer
from benchmarks.prerequisites import SetupError, compile_sources, require_modules
from benchmarks.race import Results, race

OURS = "fluxcrawl"
BASELINE = "tuned-scrapy"


def contestants(extra_settings: Sequence[str] = ()) -> list[Crawler]:
    settings = ["fetcher.server.delay=0", "fetcher.threads.per.queue=8", *extra_settings]
    return [
        Peer(BASELINE, "tuned_scrapy.py", ["scrapy", "uvloop"]),
        Peer("bare-loop", "bare_loop.py", ["aiohttp", "uvloop", "selectolax", "can_ada"]),
        Fluxcrawl(OURS, settings),
        Fluxcrawl("fluxcrawl-1-worker", [*settings, "topology.workers=1"]),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reference", description=__doc__)
    add = parser.add_argument
    names = [crawler.name for crawler in contestants()]
    add("--only", action="append", choices=names, help="run this crawler; may be repeated")
    add("--layout", choices=list(site.LAYOUTS), help="default: both")
    add("--runs", type=int, default=3, help="runs of each crawler (default: %(default)s)")
    add("--timeout", type=int, default=300, help="seconds a run may take (default: %(default)s)")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=f"for {OURS}")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.timeout < 1:
        parser.error("--runs and --timeout must be at least 1")
    return arguments


def print_targets(by_layout: Mapping[str, Results]) -> bool:
    """Judge fluxcrawl with its default workers, and say whether it missed nothing."""
    all_met = True
    for layout, results in by_layout.items():
        ours, scrapy = results.figures.get(OURS), results.figures.get(BASELINE)
        if ours is None:
            print(f"- not measured, {layout}: every target, which takes a run of {OURS}")
            continue
        if scrapy is None:
            print(f"- not measured, {layout}: speed, which takes a run of {BASELINE}")
        speed = targets.against_scrapy(ours, scrapy) if scrapy else []
        for verdict in speed + targets.limits(ours):
            outcome = "met" if verdict.met else "**missed**"
            print(f"- {outcome}, {layout}: {verdict.target} ({verdict.measured})")
            all_met &= verdict.met
    return all_met


def main() -> int:
    arguments = parse_arguments()
    crawlers = [
        crawler
        for crawler in contestants(arguments.settings)
        if not arguments.only or crawler.name in arguments.only
    ]
    modules = sorted({module for crawler in crawlers for module in crawler.modules})
    require_modules(*modules)
    namespace.enter()
    compile_sources()

    by_layout = {}
    for layout in [arguments.layout] if arguments.layout else site.LAYOUTS:
        print(layout, file=sys.stderr)
        with site.serve(layout) as served:
            by_layout[layout] = race(
                served, crawlers, runs=arguments.runs, timeout_s=arguments.timeout
            )

    print(f"{report.hardware(modules)}.")
    print(f"Runs of each: {arguments.runs}. Times are medians; RSS is the highest of any process.")
    if arguments.settings:
        print(f"Extra settings for {OURS}: `{' '.join(arguments.settings)}`.")
    failures = list(report.failures(by_layout))
    print("", report.table(by_layout), sep="\n", end="\n\n")
    for failure in failures:
        print(failure, end="\n\n")
    all_met = print_targets(by_layout)
    return 0 if all_met and not failures else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
