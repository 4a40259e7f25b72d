"""A URL inside the fetcher, and the requests made for it."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from crawlkit.host_queues import Host
from crawlkit.metadata import Metadata
from crawlkit.records import StatusUpdate


class _Expiring(Protocol):
    @property
    def expired(self) -> bool: ...


T = TypeVar("T", bound=_Expiring)


@dataclass(slots=True)
class Job(Generic[T]):
    url: str
    """As the frontier knows it."""
    target: str
    """Normalised, to be requested."""
    metadata: Metadata
    start_by: float
    end_by: float
    ticket: T
    allowed: bool = False
    """robots.txt has been consulted, or there is none to consult."""
    paced: bool = True
    bounced: StatusUpdate | None = None
    """The URL's own redirect, while `target` is fetched once more with the cookie that it set."""


class Turn(NamedTuple, Generic[T]):
    """A request that is in flight."""

    host: Host[Job[T]]
    job: Job[T]
    url: str
    for_robots: bool
    started: float
