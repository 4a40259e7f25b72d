"""A URL inside the fetcher, and the requests made for it."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from crawlkit.discovery.robots_sitemaps import FOUND_SITEMAP
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.fetching.host_queues import ContextSlot, Host
from crawlkit.fetching.response_handling import FetchState
from crawlkit.metadata import RETRY_COUNT
from crawlkit.robots.rules import Rules


class _Expiring(Protocol):
    @property
    def expired(self) -> bool: ...


T = TypeVar("T", bound=_Expiring)


@dataclass(slots=True)
class FetchItem(FetchState, Generic[T]):
    """A URL that waits in the fetcher or is being fetched, with its ticket and its context."""

    ticket: T
    paced: bool = True
    sitemaps: tuple[str, ...] = ()
    """The sitemaps that robots.txt names, if they are to be followed."""
    guess: str = ""
    """The usual place of a sitemap, while the URL waits for the request that tries it."""
    unanswered: str = ""
    """The URL of the last request that met a dying connection, which may be robots.txt's."""
    owned_since: float = 0.0
    """The latest time at which a fetcher on another worker may have been at the URL's host."""
    # The scheduler fills these in.
    context: FetchContext = field(init=False)
    slot: ContextSlot = field(init=False)
    round: int = 0

    def note_sitemaps(self, rules: Rules) -> None:
        """Take the sitemaps that robots.txt names, or else a `guess` to try first."""
        context, sitemaps = self.context, rules.sitemaps
        if not context.robots_sitemaps.wanted(self.metadata):
            return
        if not sitemaps and self.answer is None:
            guess = context.usual_sitemaps.guess_for(self.target, self.metadata, rules)
            self.guess, sitemaps = guess.to_request, guess.found
        if sitemaps:
            self.sitemaps, self.metadata = sitemaps, self.metadata | {FOUND_SITEMAP: ["true"]}

    def with_sitemaps(self, outputs: list[Any]) -> list[Any]:
        """The URL's outcome, after the links to those sitemaps."""
        if not self.sitemaps or self.answer is not None:
            return outputs
        announced = self.context.robots_sitemaps.links(self.target, self.sitemaps, outputs[-1])
        return [*announced, *outputs]

    def count_retry(self) -> None:
        """Count a retry if the last request got no response.

        It is not counted otherwise, since bans and back-off take its response for a second one.
        """
        if self.unanswered == self.target:
            self.metadata = self.metadata | {RETRY_COUNT: ["1"]}


class ActiveRequest(NamedTuple, Generic[T]):
    """A request in flight, for an item's URL or for the robots.txt or guess that it waits for."""

    host: Host[FetchItem[T]]
    item: FetchItem[T]
    url: str
    for_robots: bool
    started: float
    visited: Host[FetchItem[T]] | None = None
    """Another host, if a redirect of robots.txt leads there."""
