"""What a job is, and which state it is in. Its id is its crawl id."""

import enum
from collections.abc import Mapping
from typing import Any, Literal

from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.state.store import Board, Entry

Wish = Literal["running", "paused", "stopped", "deleted"]


class State(enum.StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    FAILED = "failed"
    STOPPED = "stopped"


class Job(Entry, frozen=True, kw_only=True):
    """What its owner asked for. Coordinators write it."""

    kind = "job"
    name: str
    owner: str
    """The id of the client whose key made it."""
    created: float
    config: dict[str, Any] = {}
    """Its settings, on top of the service's. They never change."""
    left_out: list[str] = []
    """The ids of the topology's bolts that are not for this job, such as stores."""
    submitted: dict[str, Any] = {}
    """The request that made it, to show again, without secrets or seeds."""
    ends_at: float | None = None
    """When it counts as finished, whatever is left."""
    reuse_s: float = 0
    """A response that another job got so recently takes the place of a request. 0 is never."""
    wish: Wish = "running"
    revision: int = 1
    """Goes up with each wish and each addition of seeds. Reports on an earlier one are void."""

    def is_overdue(self, now: float) -> bool:
        return self.ends_at is not None and self.ends_at <= now


class Rest(Entry, frozen=True, kw_only=True):
    """The spout's report that it takes no more of a job's URLs, and has none in flight."""

    kind = "rest"
    revision: int
    since: float
    complete: bool
    """Every URL within its limits was tried. Not so if it was cut short, or a host stalled."""
    due_at: float | None = None
    """If it ended because nothing was due for long: when its next URL could have been tried."""


class Mishap(Entry, frozen=True, kw_only=True):
    """Why a job cannot go on. Whoever finds out writes it."""

    kind = "mishap"
    revision: int
    reason: str


def rest_of(board: Board, job: Job) -> Rest | None:
    rest = board.get(Rest, job.id)
    return rest if rest and rest.revision == job.revision else None


def mishap_of(board: Board, job: Job) -> Mishap | None:
    mishap = board.get(Mishap, job.id)
    return mishap if mishap and mishap.revision == job.revision else None


def state_of(board: Board, job: Job) -> State:
    if mishap_of(board, job):
        return State.FAILED
    if job.wish == "running":
        return State.FINISHED if rest_of(board, job) else State.RUNNING
    return State.PAUSED if job.wish == "paused" else State.STOPPED


def wants_urls(board: Board, job: Job, now: float) -> bool:
    return state_of(board, job) is State.RUNNING and not job.is_overdue(now)


def config_of(job: Job, service: Mapping[str, Any]) -> dict[str, Any]:
    """All settings that hold for a job."""
    own = job.config | {
        "crawl.dir": str(ServiceFolder.of(service).job(job.id).path),
        "urlfrontier.crawlid": job.id,
    }
    replaced = set(map(str.lower, own))
    return {key: value for key, value in service.items() if key.lower() not in replaced} | own
