"""A job as it is stored, and the settings that it runs with. See `job_state` for its state."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateEntry

DesiredState = Literal["running", "paused", "over quota", "stopped", "deleted"]
"""A job that is `over quota` is paused, and runs again by itself once its owner has room."""


class Job(StateEntry, frozen=True, kw_only=True):
    """What a job's owner asked for. Coordinators write it. Its id is also its crawl id."""

    kind = "job"
    name: str
    owner: str
    """The id of the client whose key made it."""
    created: float
    config: dict[str, Any] = {}
    """Its settings, on top of the service's. See `changes` for those that can change."""
    left_out: list[str] = []
    """The ids of the topology's bolts that are not for this job, such as stores."""
    submitted: dict[str, Any] = {}
    """The request that made it, to show again, without secrets or seeds."""
    ends_at: float | None = None
    """When it counts as finished, whatever is left."""
    reuse_s: float = 0
    """A response that another job got within so many seconds is reused. 0 means never."""
    is_trial: bool = False
    """It fetches one URL for a call that waits, and is not listed. See `trials`."""
    uploaded_bytes: int = 0
    """The size of its definition and seeds, which are kept outside its folder."""
    desired_state: DesiredState = msgspec.field(default="running", name="wish")  # Its stored name.
    revision: int = 1
    """Goes up with each change of the desired state or the settings, and with seeds to fetch."""
    settings_revision: int = 0
    """The revision at which its settings were last changed, or 0."""
    rules_revision: int = 0
    """The same for the settings by which pages are parsed and links are judged."""
    seed_count: int = 0
    has_seeds_and_links: bool = False
    """Whether all its seeds are stored, and all its links logged. Version 0.1.0 did neither."""

    def is_overdue(self, now: float) -> bool:
        return self.ends_at is not None and self.ends_at <= now


def config_of(job: Job, service: Mapping[str, Any]) -> dict[str, Any]:
    """All settings that hold for a job."""
    own = job.config | {
        "crawl.dir": str(ServiceFolder.of(service).job(job.id).path),
        "urlfrontier.crawlid": job.id,
    }
    replaced = set(map(str.lower, own))
    return {key: value for key, value in service.items() if key.lower() not in replaced} | own
