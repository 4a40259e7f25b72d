"""Each client's storage quota, and how much of it is used.

A client uses what it has uploaded, the URLs that its jobs have found, and what their folders take
on the node where that is most. So a quota bounds each disk, and a further coordinator, with its
copy of the pages, costs no client.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.skipped_seeds import SkippedSeeds
from fluxcrawl.service.nodes.heartbeats import Heartbeat
from fluxcrawl.service.state.allowances import allowance_of
from fluxcrawl.service.state.api_keys import OPERATOR
from fluxcrawl.service.state.store import StateEntry, StateStore
from fluxcrawl.sizes import as_size
from topology.settings import Settings, setting

# No frontier says what one crawl takes. The embedded one needs 160 bytes for a URL of 65.
FOUND_URL_BYTES = 200


class QuotaSettings(Settings):
    default_bytes: int = setting(
        "service.max.storage.bytes",
        10_000_000_000,
        "The storage quota of a key that has none of its own. The operator has no limit.",
        minimum=0,
    )


class FoundUrls(StateEntry, frozen=True, kw_only=True):
    """About how many URLs a job has in the frontier besides its seeds. Its id is the job's."""

    kind = "found-urls"
    count: int


class QuotaError(Exception):
    """A client has no storage left. The message is shown to it."""


class Quotas:
    def __init__(self, store: StateStore, config: Mapping[str, Any]) -> None:
        self._store = store
        self._default_bytes = QuotaSettings.read(config).default_bytes

    def of(self, client_id: str) -> int:
        own = allowance_of(self._store, client_id).quota_bytes
        return self._default_bytes if own is None else own

    def used(self) -> Counter[str]:
        """Bytes by client."""
        beats, used = self._store.all(Heartbeat).values(), Counter[str]()
        newest = max((beat.sent for beat in beats), default=0)
        for beat in beats:
            if beat.sent + beat.lasts_s > newest:  # A dead node never hears of a deletion.
                used |= Counter(beat.stored_bytes)
        for job in self._store.all(Job).values():
            if job.desired_state != "deleted":
                found = self._store.get(FoundUrls, job.id)
                used[job.owner] += (
                    job.uploaded_bytes + (found.count if found else 0) * FOUND_URL_BYTES
                )
        for entry in self._store.all(SkippedSeeds).values():
            if (
                given_to := self._store.get(Job, entry.job_id)
            ) and given_to.desired_state != "deleted":
                used[given_to.owner] += len(entry.pack.data)
        return used

    def exhausted(self) -> set[str]:
        """The clients that have jobs, and no storage left."""
        return {owner for owner, used in self.used().items() if self._is_full(owner, used)}

    def require_room(self, client_id: str) -> None:
        if self._is_full(client_id, self.used()[client_id]):
            raise QuotaError(self.explanation(client_id))

    def explanation(self, client_id: str) -> str:
        return (
            f"The key's storage quota of {as_size(self.of(client_id))} is used up. Delete jobs, or "
            "have the operator raise it."
        )

    def _is_full(self, client_id: str, used: int) -> bool:
        return client_id != OPERATOR and used >= self.of(client_id)
