"""A URL inside the fetcher, and the requests made for it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from crawlkit.fetching.host_queues import Host, Lane
from crawlkit.metadata import Metadata
from crawlkit.records import Page

if TYPE_CHECKING:
    from crawlkit.fetching.fetch_context import Profile
    from crawlkit.protocols.http.sessions import SessionCheck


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
    sitemaps: tuple[str, ...] = ()
    """Those that robots.txt names, if they are wanted."""
    answer: Page | None = None
    """The URL's own response, while `target` is a further request that it called for."""
    is_control: bool = False
    """That request checks for a ban or a lost session. Otherwise it follows a redirect back."""
    session_check: "SessionCheck | None" = None
    unanswered: str = ""
    """The URL of the last request that met a dying connection, which may be robots.txt's."""
    # The plan fills these in.
    profile: "Profile" = field(init=False)
    lane: Lane = field(init=False)
    round: int = 0


class Turn(NamedTuple, Generic[T]):
    """A request that is in flight."""

    host: Host[Job[T]]
    job: Job[T]
    url: str
    for_robots: bool
    started: float
    visited: Host[Job[T]] | None = None
    """Another host, if a redirect of robots.txt leads there."""
