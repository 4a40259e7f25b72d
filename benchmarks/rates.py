"""Whether the page and byte rate limits hold, by the server's log of the manuals.

Exit 0: all hold within 10%. 1: one does not. 2: the benchmark cannot run here.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import namespace, site
from benchmarks.prerequisites import SetupError, console_script

WINDOW_S = 30
TOLERANCE = 0.1
LIMITS = {
    "crawl.max.pages.per.sec": 50,
    "crawl.max.bytes.per.sec": 1_000_000,
    "fetcher.max.pages.per.sec": 50,
    "fetcher.max.bytes.per.sec": 1_000_000,
}


def measure(served: site.Site, key: str, workers: int) -> float:
    settings = ["fetcher.server.delay=0", "fetcher.threads.per.queue=8", f"{key}={LIMITS[key]}"]
    settings += [f"topology.workers={workers}", f"crawl.max.run.secs={WINDOW_S + 4}"]
    served.log.reset()
    with tempfile.TemporaryDirectory() as folder:
        command = [
            console_script("fluxcrawl"),
            "crawl",
            *served.seeds,
            "--out",
            Path(folder, "out"),
        ]
        command += [word for setting in settings for word in ("-c", setting)]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
    log = served.log.read()
    end = min(request.started_at for request in log) + WINDOW_S
    window = [request for request in log if request.started_at < end]
    return sum(request.sent_bytes if "bytes" in key else 1 for request in window) / WINDOW_S


def main() -> int:
    argparse.ArgumentParser(prog="python -m benchmarks.rates", description=__doc__).parse_args()
    namespace.enter()
    print("| Setting | Limit | One worker | Two workers |\n| --- | ---: | ---: | ---: |")
    worst = 0.0
    for key, limit in LIMITS.items():
        # One host has one fetcher, so a worker's limit is then also the most that the server sees.
        with site.serve("three-hosts" if key.startswith("crawl") else "one-host") as served:
            rates = [measure(served, key, workers) for workers in (1, 2)]
        worst = max(worst, *(abs(rate / limit - 1) for rate in rates))
        print(f"| `{key}` | {limit:,} | {rates[0]:,.1f} | {rates[1]:,.1f} |", flush=True)
    print(f"\nThe largest deviation is {worst:.1%}.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
