"""Changes a job's limits, scope, filters and extractors, also while it runs.

1. A coordinator stores the job with its new settings.
2. The spout takes no more URLs, and reports the job idle once none is in flight.
3. Unless only page or time limits differ, each worker node brings its folder in line with the new
   rules, and writes an `AppliedRules`. See `worker.folder_work`.
4. The leader writes the `ChangeReport`. The job goes on, with new instances of its components.
"""

import time
from collections.abc import Mapping
from typing import Any

from crawlkit.links.policy import LinkSettings
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.job_state import (
    AppliedRules,
    ChangeReport,
    idle_report_of,
    is_changing,
    settings_in_force,
)
from fluxcrawl.service.jobs.validation import ValidatedChange
from fluxcrawl.service.nodes.listing import live_workers
from fluxcrawl.service.worker import reapplying

_LIMITS_ONLY = {"crawl.max.pages", "crawl.max.pages.per.host"}
_NOT_PARSED_AGAIN = (
    "In a cluster, new extractors and content filters hold only for the pages that are yet to be "
    "fetched. Run the job again to apply them to all."
)
_STAY_QUEUED = "In a cluster, URLs that are already queued are fetched even if the scope narrows."


async def change(coordinator: Coordinator, job: Job, wanted: ValidatedChange) -> list[str]:
    """Stores the change, and returns warnings of what it does not reach."""
    before, after = _lowered(job.config), _lowered(wanted.config)
    differing = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    fields: dict[str, Any] = {"config": wanted.config, "submitted": wanted.submitted}
    if (seconds := _seconds(wanted.submitted)) != _seconds(job.submitted):
        fields["ends_at"] = seconds and time.time() + seconds
    elif not differing:
        return []
    stamps = ["settings_revision"]
    if differing - _LIMITS_ONLY:
        stamps.append("rules_revision")
        if not coordinator.is_in_cluster:
            await coordinator.quick_pool.run(reapplying.note_rules, coordinator.document, job)
    changed = await coordinator.revise(job.id, fields, stamps)
    if not coordinator.is_in_cluster:
        return []
    scope = LinkSettings.read(config_of(changed, coordinator.config)).scope.chosen
    warnings = [_NOT_PARSED_AGAIN] * bool(differing & {"extractors", "filters.content"})
    return warnings + [_STAY_QUEUED] * ("crawl.scope" in differing and scope != "any")


async def finish_changes(coordinator: Coordinator) -> None:
    """Lets each job go on whose change all workers have applied. The leader calls it repeatedly."""
    store = coordinator.store
    for job in [job for job in store.all(Job).values() if is_changing(store, job)]:
        if not idle_report_of(store, job):
            continue
        if job.rules_revision > settings_in_force(store, job):
            reports = (store.get(AppliedRules, f"{job.id}-{node}") for node in live_workers(store))
            if {report and report.rules_revision for report in reports} != {job.rules_revision}:
                continue
        await coordinator.limits(job).renew_host_limits(coordinator.frontier)
        await store.put(ChangeReport(id=job.id, settings_revision=job.settings_revision))
    for name in list(store.all(AppliedRules)):
        of_report = store.get(Job, name.partition("-")[0])
        if not (of_report and is_changing(store, of_report)):
            await store.delete(AppliedRules, name)


def _lowered(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in config.items()}


def _seconds(submitted: Mapping[str, Any]) -> float | None:
    seconds: float | None = submitted.get("limits", {}).get("seconds")
    return seconds
