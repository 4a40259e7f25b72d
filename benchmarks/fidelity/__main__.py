"""Checks our text against Chromium, and our Markdown against its source."""

import argparse
import sys
from pathlib import Path

from benchmarks import namespace
from benchmarks.fidelity import markdown, text
from benchmarks.prerequisites import SetupError

CHECKS = {"text": text.report, "markdown": markdown.report}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wcxb", type=Path, help="the folder of a copy of WCXB")
    parser.add_argument("--only", choices=CHECKS)
    parser.add_argument("--worst", type=int, default=0, help="list this many pages that differ")
    arguments = parser.parse_args()
    try:
        namespace.enter()
        for name in [arguments.only] if arguments.only else CHECKS:
            CHECKS[name](arguments.wcxb, arguments.worst)
    except SetupError as error:
        sys.exit(str(error))


main()
