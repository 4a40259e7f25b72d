"""Runs fuzz targets under Atheris, one after another. An input that fails is saved as a file."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz import targets

OURS = ["crawlkit", "crawlstore", "flux", "fluxcrawl", "frontier_client", "topology"]
SLOWEST_S = 20


def fuzz(name, seconds):
    with atheris.instrument_imports(include=OURS):
        target = targets()[name]
    with tempfile.TemporaryDirectory() as corpus:
        for number, example in enumerate(target.examples):
            Path(corpus, str(number)).write_bytes(example)
        options = [f"-max_total_time={seconds}", f"-timeout={SLOWEST_S}", "-verbosity=0"]
        saved = f"-artifact_prefix={tempfile.gettempdir()}/fuzz-{name}-"
        atheris.Setup([sys.argv[0], corpus, saved, "-print_final_stats=1", *options], target.run)
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all targets")
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    arguments = parser.parse_args()
    if len(arguments.names) == 1:
        return fuzz(arguments.names[0], arguments.seconds)
    # The fuzzer ends its process, so each target gets its own.
    command = [sys.executable, "-m", __package__, f"--seconds={arguments.seconds}"]
    names = arguments.names or targets()
    failed = [name for name in names if subprocess.run([*command, name], check=False).returncode]
    return f"Faults in: {', '.join(failed)}" if failed else 0


sys.exit(main())
