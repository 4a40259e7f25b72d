"""Whether the API stays quick while jobs run, and whether a large export needs more memory.

Exit 0: both targets hold. 1: one does not. 2: the benchmark cannot run here.
"""

import argparse
import asyncio
import contextlib
import itertools
import statistics
import time

from benchmarks import namespace, report, site
from benchmarks.api import PORT, Service, serving
from benchmarks.prerequisites import SetupError
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Content, PageWriter, Visit

MOST_SLOWDOWN = 10
MOST_GROWTH = 1.2
PAUSE_S = 0.01


def latencies_ms(service: Service, ids: list[str], seconds: float) -> list[float]:
    """Of what dashboards poll: each job and its errors, and the list of jobs."""
    paths = [path for job_id in ids for path in (f"/jobs/{job_id}", f"/jobs/{job_id}/errors")] + [
        "/jobs"
    ]
    taken, end = [], time.monotonic() + seconds
    for path in itertools.cycle(paths):
        start = time.monotonic()
        if start > end:
            break
        service.open("GET", path).read()
        taken.append((time.monotonic() - start) * 1000)
        time.sleep(PAUSE_S)
    return taken


def slowdown(jobs: int, seconds: float) -> float:
    with site.serve() as served, serving() as service:
        ids = [service.call("POST", "/jobs", {"seeds": served.seeds})["id"] for _ in range(jobs)]
        while not all(job["counts"]["fetched"] for job in service.jobs()):
            time.sleep(0.5)
        before = sum(job["counts"]["fetched"] for job in service.jobs())
        busy = latencies_ms(service, ids, seconds)
        after = service.jobs()
        if any(job["state"] != "running" for job in after):
            raise SetupError("A job ended during the measurement. Lower --seconds.")
        rate = (sum(job["counts"]["fetched"] for job in after) - before) / seconds

        for job_id in ids:
            service.call("POST", f"/jobs/{job_id}/stop")
        while not all(job["ended_at"] for job in service.jobs()):
            time.sleep(0.5)
        time.sleep(3)  # The workers close the jobs' files.
        idle = latencies_ms(service, ids, seconds)

    print("| Service | Calls | Median, ms | p99, ms |\n| --- | ---: | ---: | ---: |")
    for name, taken in ("Idle", idle), (f"{jobs} jobs, {rate:,.0f} pages/s", busy):
        print(f"| {name} | {len(taken):,} | {statistics.median(taken):.1f} | {_p99(taken):.1f} |")
    return _p99(busy) / _p99(idle)


def _p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def growth(rows: int) -> float:
    """Peak memory during an export, over that during one of a tenth of the size."""
    print("| Rows | MB sent | Seconds | Peak memory, MB |\n| ---: | ---: | ---: | ---: |")
    with serving() as service:
        jobs = {count: _stored_job(service, count) for count in (rows // 10, rows)}
        peaks = [_export(service, job_id, count) for count, job_id in jobs.items()]
    return peaks[1] / peaks[0]


def _stored_job(service: Service, rows: int) -> str:
    """Its pages are written straight to its folder, since crawling them would take an hour."""
    seed = f"http://127.0.0.1:{PORT}/healthz"
    job_id = service.run_job({"seeds": [seed]})
    packed = Content(title="A page", text="Some words of a page. " * 40).pack()
    file = CrawlFolder(service.folder_of(job_id)).page_file("benchmark", 0)
    with contextlib.closing(PageWriter(file)) as writer:
        for start in range(1, rows, 10_000):
            urls = (f"{seed}/{number}" for number in range(start, min(start + 10_000, rows)))
            visits = [Visit(url, job_id, 1, "FETCHED", 200, packed=packed) for url in urls]
            asyncio.run(writer.write(visits))
    return job_id


def _export(service: Service, job_id: str, rows: int) -> float:
    service.reconnect()
    start, lines, size, peak = time.monotonic(), 0, 0, 0.0
    response = service.open("GET", f"/jobs/{job_id}/export")
    while chunk := response.read(1 << 20):
        lines, size = lines + chunk.count(b"\n"), size + len(chunk)
        peak = max(peak, service.processes.rss_mb())
    if lines != rows:
        raise SystemExit(f"The export has {lines:,} rows, not {rows:,}.")
    print(f"| {rows:,} | {size / 1e6:,.0f} | {time.monotonic() - start:.1f} | {peak:.0f} |")
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("--jobs", type=int, default=20, help="each crawls the manuals")
    parser.add_argument("--seconds", type=float, default=20, help="of calls, busy and idle")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the export")
    args = parser.parse_args()
    namespace.enter()
    slower = slowdown(args.jobs, args.seconds)
    print(f"\nThe busy p99 is {slower:.1f} times the idle one. Target: under {MOST_SLOWDOWN}.\n")
    larger = growth(args.rows)
    print(f"\nTen times the rows take {larger:.2f} times the memory. Target: under {MOST_GROWTH}.")
    return int(slower >= MOST_SLOWDOWN or larger >= MOST_GROWTH)


if __name__ == "__main__":
    report.run(main)
