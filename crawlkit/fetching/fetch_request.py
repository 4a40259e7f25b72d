"""A URL inside the fetcher, and the requests made for it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from crawlkit.fetching.host_queues import ContextSlot, Host
from crawlkit.metadata import Metadata
from crawlkit.records import Page

if TYPE_CHECKING:
    from crawlkit.fetching.fetch_context import FetchContext
    from crawlkit.protocols.http.sessions import SessionCheck


class _Expiring(Protocol):
    @property
    def expired(self) -> bool: ...


T = TypeVar("T", bound=_Expiring)


@dataclass(slots=True)
class FetchItem(Generic[T]):
    """A URL that waits in the fetcher or is being fetched.

    Its request must start by `start_by` and end by `end_by`, so that its tuple does not time out.
    """

    url: str
    """The URL as the frontier knows it."""
    target: str
    """The normalised URL to request next."""
    metadata: Metadata
    start_by: float
    end_by: float
    ticket: T
    allowed: bool = False
    """robots.txt has been consulted, or there is none to consult."""
    paced: bool = True
    sitemaps: tuple[str, ...] = ()
    """The sitemaps that robots.txt names, if they are to be followed."""
    answer: Page | None = None
    """The URL's own response, while `target` is a further request that it called for."""
    is_control: bool = False
    """Whether that request checks for a ban or a lost session, and does not follow a redirect."""
    session_check: "SessionCheck | None" = None
    unanswered: str = ""
    """The URL of the last request that met a dying connection, which may be robots.txt's."""
    # The scheduler fills these in.
    context: "FetchContext" = field(init=False)
    slot: ContextSlot = field(init=False)
    round: int = 0


class ActiveRequest(NamedTuple, Generic[T]):
    """A request in flight, for an item's URL or for the robots.txt that the URL waits for."""

    host: Host[FetchItem[T]]
    item: FetchItem[T]
    url: str
    for_robots: bool
    started: float
    visited: Host[FetchItem[T]] | None = None
    """Another host, if a redirect of robots.txt leads there."""
