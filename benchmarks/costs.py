"""What each feature, each export and `index` costs on a workload, in one run of each."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import api, jobs, steps
from benchmarks.contest import TIMEOUT_S
from benchmarks.crawlers import Fluxcrawl, program
from benchmarks.expected import expected_pages
from benchmarks.features import EVERYTHING, FEATURES
from benchmarks.race import FailedRun, run_once
from benchmarks.steps import Cost, Crawled
from benchmarks.workloads import Workload


@dataclass
class Costs:
    """By the name of the feature or step."""

    pages: int
    crawls: dict[str, Cost] = field(default_factory=dict)
    steps: dict[str, Cost] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """One failure does not cost the other rows."""
        print(f"  {name}", file=sys.stderr)
        try:
            yield
        except FailedRun as failure:
            self.failures[name] = str(failure)


def on_command_line(workload: Workload) -> Costs:
    with workload.serve() as site, tempfile.TemporaryDirectory(prefix="benchmark-") as temporary:
        expected, folder = expected_pages(site), Path(temporary, "crawl")
        costs = Costs(len(expected))
        for name, feature in FEATURES.items():
            with costs.attempt(name):
                crawler = Fluxcrawl.with_feature(feature, check_archives=False)
                figures = run_once(site, crawler, expected, TIMEOUT_S)
                costs.crawls[name] = Cost(figures.cpu_s, figures.peak_rss_mb)
        with costs.attempt("the crawl to export"):
            run_once(site, Fluxcrawl.with_feature(EVERYTHING), expected, TIMEOUT_S, folder)
            crawl = Crawled.just_now(site, expected, program(), folder)
            for step in steps.STEPS:
                with costs.attempt(step.name):
                    costs.steps[step.name] = steps.run_step(step, crawl)
    return costs


def through_service(workload: Workload) -> Costs:
    with workload.serve() as site, api.serving() as service:
        expected = expected_pages(site)
        costs = Costs(len(expected))
        service.run_job({"seeds": site.seeds, "limits": {"pages": 10}})  # The workers start up.
        for name, feature in FEATURES.items():
            with costs.attempt(name):
                _, costs.crawls[name] = jobs.run_job(service, site, expected, feature)
        with costs.attempt("the crawl to export"):
            job_id, _ = jobs.run_job(service, site, expected, EVERYTHING)
            crawl = Crawled.just_now(site, expected, program(), service.folder_of(job_id))
            for step in steps.STEPS:
                if step.query or step is steps.INDEX:
                    with costs.attempt(step.name):
                        costs.steps[step.name] = jobs.run_step(service, job_id, step, crawl)
    return costs
