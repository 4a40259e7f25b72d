"""Crawl one workload once and print what it cost, or profile that crawl.

The output is not checked, so this is for work in progress; `make bench` gives figures to publish.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import features, namespace, report, workloads
from benchmarks.crawlers import Fluxcrawl
from benchmarks.meter import measure
from benchmarks.prerequisites import CHECKOUT, compile_sources, console_script
from benchmarks.race import FailedRun
from benchmarks.workloads import Workload

TIMEOUT_S = 900


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.once", description=__doc__)
    add = parser.add_argument
    add("workload", choices=workloads.NAMES)
    add("features", nargs="*", metavar="FEATURE", help=f"any of {', '.join(features.FEATURES)}")
    workloads.add_wcxb_option(parser)
    add("--small", action="store_true", help="about a quarter of the pages")
    add("--checkout", type=Path, default=CHECKOUT, metavar="FOLDER", help="run this fluxcrawl")
    add("--out", type=Path, metavar="FOLDER", help="keep the crawl in this new folder")
    add("--profile", type=Path, metavar="FILE", help="py-spy's flame graph (.svg), or its stacks")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.features) - features.FEATURES.keys():
        parser.error(f"no feature is called {', '.join(unknown)}")
    if arguments.out and arguments.out.exists():
        parser.error(f"{arguments.out} exists, and the crawl would only resume")
    return arguments


def under_py_spy(command: list[str], profile: Path) -> list[str]:
    options = ["--subprocesses", "--nonblocking", "--rate=250", f"--output={profile.absolute()}"]
    options.append("--format=flamegraph" if profile.suffix == ".svg" else "--format=raw")
    return [console_script("py-spy"), "record", *options, "--", *command]


def main() -> int:
    arguments = parse_arguments()
    namespace.enter()
    compile_sources(arguments.checkout)
    workload = Workload(arguments.workload, arguments.wcxb, arguments.small)
    names = arguments.features or [features.PLAIN.name]
    feature = features.combined(" ".join(names), *map(features.FEATURES.get, names))
    crawler = Fluxcrawl.with_feature(feature, *arguments.settings, checkout=arguments.checkout)

    with workload.serve() as site, tempfile.TemporaryDirectory(prefix="benchmark-") as temporary:
        folder = Path(temporary)
        seeds, output = folder / "seeds.txt", folder / "output.log"
        seeds.write_text("\n".join(site.seeds))
        command = crawler.command(seeds, (arguments.out or folder / "out").absolute())
        if arguments.profile:
            command = under_py_spy(command, arguments.profile)
        usage = measure(command, cwd=folder, output=output, timeout_s=TIMEOUT_S)
        pages = sum(request.is_page for request in site.log.read())
        if not pages or (usage.exit_code != 0 and not arguments.profile):
            raise FailedRun(output.read_text(errors="replace"))

    if arguments.profile:
        print(f"{pages:,} pages; the profile is in {arguments.profile}", file=sys.stderr)
    else:
        print(
            f"{workload}, {feature.name}: {pages:,} pages, {usage.cpu_s:.2f} CPU s, "
            f"{pages / usage.cpu_s:.0f} pages per CPU-second, "
            f"{1000 * usage.cpu_s / pages:.2f} ms a page, peak {usage.peak_rss_mb:.0f} MB"
        )
    return 0


if __name__ == "__main__":
    report.run(main)
