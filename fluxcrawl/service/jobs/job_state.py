"""Works out a job's state. It is never stored, but follows from four entries in the state store.

- The `Job` has the state that its owner wants. Coordinators write it.
- An `IdleReport` says that the job has nothing in flight and takes no more URLs.
- A `FailureReport` says that one of the job's components cannot go on.
- A `ChangeReport` says that its changed settings are in force. Until then it takes no URLs.

An idle or failure report counts only for the revision of the job that it was written for, so
starting a job again or adding seeds voids the earlier ones. The API adds one rule, which needs the
job's pages: a finished job of which no URL was answered is shown as failed. See
`progress.ProgressTracker.of`.
"""

import enum

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.state.store import StateEntry, StateStore


class State(enum.StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    FAILED = "failed"
    STOPPED = "stopped"


def state_of(store: StateStore, job: Job) -> State:
    if failure_report_of(store, job):
        return State.FAILED
    if job.desired_state == "running":
        idle = idle_report_of(store, job)
        return State.FINISHED if idle and not idle.is_for_change else State.RUNNING
    return State.PAUSED if job.desired_state in ("paused", "over quota") else State.STOPPED


def wants_urls(store: StateStore, job: Job, now: float) -> bool:
    is_running = state_of(store, job) is State.RUNNING
    return is_running and not job.is_overdue(now) and not is_changing(store, job)


class IdleReport(StateEntry, frozen=True, kw_only=True):
    """The spout's report that it takes no more of a job's URLs, and has none in flight."""

    kind = "rest"  # Its name in stored state.

    revision: int
    since: float
    complete: bool
    """Whether every URL within its limits was tried. Not if it was cut short, or a host stalled."""
    due_at: float | None = None
    """If it ended because nothing was due for long: when its next URL could have been tried."""
    is_for_change: bool = False
    """Whether the job only waits for its changed settings. Once they are in force, this is void."""


class FailureReport(StateEntry, frozen=True, kw_only=True):
    """Why a job cannot go on. The worker that meets the error writes it."""

    kind = "mishap"  # Its name in stored state.

    revision: int
    reason: str


class AppliedRules(StateEntry, frozen=True, kw_only=True):
    """A worker node's report that its folder follows a job's new rules. Its id is `JOB-NODE`."""

    kind = "applied-rules"

    rules_revision: int


class ChangeReport(StateEntry, frozen=True, kw_only=True):
    """The leader's report that a job's changed settings are in force."""

    kind = "change"

    settings_revision: int


def settings_in_force(store: StateStore, job: Job) -> int:
    """The `settings_revision` that the job's components are to run with."""
    report = store.get(ChangeReport, job.id) if job.settings_revision else None
    return report.settings_revision if report else 0


def is_changing(store: StateStore, job: Job) -> bool:
    return job.settings_revision != settings_in_force(store, job)


def idle_report_of(store: StateStore, job: Job) -> IdleReport | None:
    report = store.get(IdleReport, job.id)
    if not (report and report.revision == job.revision):
        return None
    return report if report.is_for_change == is_changing(store, job) else None


def failure_report_of(store: StateStore, job: Job) -> FailureReport | None:
    report = store.get(FailureReport, job.id)
    return report if report and report.revision == job.revision else None
