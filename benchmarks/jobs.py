"""The features, exports and index, through jobs of a service that is already running."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

from benchmarks import steps, verify
from benchmarks.api import Service
from benchmarks.crawlers import Fluxcrawl
from benchmarks.expected import Page
from benchmarks.features import Feature
from benchmarks.race import FailedRun
from benchmarks.site import Site
from benchmarks.steps import Cost, Crawled, Step

Result = TypeVar("Result")


def run_job(
    service: Service, site: Site, expected: Mapping[str, Page], feature: Feature
) -> tuple[str, Cost]:
    """Returns the job's id too."""
    config = dict(feature.settings)
    job = {"seeds": site.seeds, "extractors": config.pop("extractors", {}), "config": config}
    site.log.reset()
    job_id, cost = _metered(service, lambda: service.run_job(job))
    log, folder = site.log.read(), service.folder_of(job_id)
    checker = Fluxcrawl.with_feature(feature, check_archives=False)
    _require(verify.same_pages(log, expected) + checker.faults(folder, log, expected))
    return job_id, cost


def run_step(service: Service, job_id: str, step: Step, crawl: Crawled) -> Cost:
    service.reconnect()
    if step is steps.INDEX:
        return _index(service, job_id, crawl)
    with tempfile.TemporaryDirectory(prefix="benchmark-step-") as temporary:
        out = Path(temporary, step.output)
        with out.open("wb") as file:
            route = f"/jobs/{job_id}/export?{step.query}"
            _, cost = _metered(
                service, lambda: shutil.copyfileobj(service.open("GET", route), file)
            )
        _require(step.faults(out, crawl))
    return cost


def _index(service: Service, job_id: str, crawl: Crawled) -> Cost:
    """A job's first search builds its index."""

    def search(query: str) -> list[str]:
        route = f"/jobs/{job_id}/search?{urlencode({'q': query})}"
        while (answer := service.call("GET", route))["indexing"]:
            pass  # The service itself waits before it answers.
        return [hit["url"] for hit in answer["items"]]

    _, cost = _metered(service, lambda: search("page"))
    _require(steps.unfound(search, crawl.expected))
    return cost


def _metered(service: Service, work: Callable[[], Result]) -> tuple[Result, Cost]:
    processes = service.processes
    processes.reset_peak_rss()
    before = processes.cpu_s()
    result = work()
    return result, Cost(processes.cpu_s() - before, processes.peak_rss_mb())


def _require(faults: list[str]) -> None:
    if faults:
        raise FailedRun("\n".join(faults))
