"""A host's delay: how long it is, and the rule that enforces it.

`HostLimits` works the delay out from the settings and the Crawl-delay of robots.txt. `HostPace`
enforces it: no request starts before `ready_at`, which is the end of the last request plus the
delay, or the end of a pause if that is later. Every request waits for a `HostPace`: the fetcher's
in `host_queues`, and a browser's in `protocols.browser.pacing`.

This module does no I/O, and is told the time.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from topology.settings import Problem, Settings, group, setting

DEFAULT_DELAY_S = 1.0
# A server may stamp a request a moment after we have seen the end of its response.
MARGIN_S = 0.003
_BY_KEY = "fetcher.maxThreads."


class RobotsPacingSettings(Settings):
    enabled: bool = setting(
        "urlfrontier.robots.crawl.delay.enabled",
        False,
        "Send a Crawl-delay above `fetcher.max.crawl.delay` to the frontier as the queue's delay.",
    )
    max_s: int = setting(
        "urlfrontier.robots.delay.max.secs", 86400, "The longest Crawl-delay that is honoured."
    )
    decay_s: float = setting(
        "urlfrontier.robots.delay.decay.secs",
        1800.0,
        "Seconds for which a delay that was sent is neither lowered nor sent again.",
    )


class PolitenessSettings(Settings):
    delay_s: float | None = setting(
        "fetcher.server.delay",
        None,
        "Seconds from the end of one request to a host to the start of the next. Unset, it is 1, "
        "or `fetcher.server.min.delay` with several threads a queue. Once set, a Crawl-delay can "
        "only lengthen it.",
        minimum=0,
        maximum=86400,
    )
    min_delay_s: float = setting(
        "fetcher.server.min.delay",
        0.0,
        "The default delay when `fetcher.threads.per.queue` is above 1, and the least that a "
        "Crawl-delay can ask for.",
        minimum=0,
        maximum=86400,
    )
    force_delay: bool = setting(
        "fetcher.server.delay.force", False, "Do not let a Crawl-delay shorten the default delay."
    )
    connections: int = setting(
        "fetcher.threads.per.queue",
        1,
        "Requests to one host at once. A host that has a delay gets one at a time.",
        minimum=1,
    )
    connections_by_key: dict[str, int] = setting(
        "fetcher.maxThreads.*",
        {},
        "`fetcher.maxThreads.REGEX`: the same, for the queue keys that match it in full.",
        minimum=1,
    )
    ignore_crawl_delay: bool = setting(
        "fetcher.ignore.crawl.delay", False, "Do not honour Crawl-delay. For sites of your own."
    )
    max_crawl_delay_s: float = setting(
        "fetcher.max.crawl.delay",
        30.0,
        "The limit that `fetcher.max.crawl.delay.force` applies; negative is none.",
    )
    force_max: bool = setting(
        "fetcher.max.crawl.delay.force",
        False,
        "Report a Crawl-delay above the limit in `robots.crawl.delay`, and, unless robots pacing "
        "is on, cut it to the limit. When false, it is honoured in full.",
    )
    pacing: RobotsPacingSettings = group(RobotsPacingSettings)

    def problems(self) -> Iterator[Problem]:
        for key in self.connections_by_key:
            try:
                re.compile(key[len(_BY_KEY) :])
            except re.error as error:
                yield Problem(f"{key} does not end in a regular expression: {error}.", key=key)

    def connections_for(self, key: str) -> int:
        own = self.connections_by_key.items()
        matching = (count for name, count in own if re.fullmatch(name[len(_BY_KEY) :], key))
        return next(matching, self.connections)

    def delay_for(self, crawl_delay_s: float | None, connections: int = 0) -> float:
        """Return the seconds between requests to a host whose robots.txt has this Crawl-delay."""
        ours = self.delay_s
        if ours is None:
            ours = DEFAULT_DELAY_S if (connections or self.connections) == 1 else self.min_delay_s
        if crawl_delay_s is None or self.ignore_crawl_delay:
            return ours
        theirs = min(crawl_delay_s, self.pacing.max_s if self.pacing.max_s > 0 else 86400)
        if self.excess(crawl_delay_s) and not self.pacing.enabled:
            theirs = self.max_crawl_delay_s
        ours_holds = self.force_delay or self.delay_s is not None
        return max(ours if ours_holds else self.min_delay_s, theirs)

    def excess(self, crawl_delay_s: float | None) -> int | None:
        """A Crawl-delay above the forced limit, in whole seconds."""
        if self.ignore_crawl_delay:
            return None
        if crawl_delay_s and self.force_max and 0 <= self.max_crawl_delay_s < crawl_delay_s:
            return min(math.ceil(crawl_delay_s), 2**63 - 1)
        return None


@dataclass(slots=True)
class HostLimits:
    """The delay and concurrency that the settings and robots.txt give one host."""

    politeness: PolitenessSettings
    connections: int
    own_delay_s: float
    learnt: bool = False
    """Whether a robots.txt has replaced the default delay yet."""

    @classmethod
    def for_host(cls, politeness: PolitenessSettings, key: str) -> Self:
        """Return the limits that hold until the host's robots.txt has been read."""
        connections = politeness.connections_for(key)
        return cls(politeness, connections, politeness.delay_for(None, connections))

    def learn_crawl_delay(self, crawl_delay_s: float | None) -> float:
        """Take a robots.txt's Crawl-delay, and return the delay that the settings make of it."""
        delay_s = self.politeness.delay_for(crawl_delay_s, self.connections)
        self.learn(delay_s)
        return delay_s

    def learn(self, delay_s: float) -> None:
        """Take a site's delay. Where several sites share a queue, the longest holds."""
        self.own_delay_s = max(self.own_delay_s, delay_s) if self.learnt else delay_s
        self.learnt = True


@dataclass(slots=True)
class HostPace:
    """Says when the next request to one host may start, and how many may run at once.

    The caller waits until the pace is not `full` and `ready_at` has come. It then calls `start`,
    and `finish` however the request ends.
    """

    delay_s: float
    connections: int = 1
    held_until: float = 0.0
    last_end: float = 0.0
    suspensions: int = 0
    """While this is above 0, no request may start."""
    _gap_kept_until: float = 0.0
    _active: int = 0
    _alone: bool = False

    @property
    def ready_at(self) -> float:
        return max(self.held_until, self._gap_kept_until, self._gap_end)

    @property
    def _gap_end(self) -> float:
        return self.last_end + (self.delay_s and self.delay_s + MARGIN_S)

    @property
    def busy(self) -> bool:
        return self._active > 0 or self.suspensions > 0

    @property
    def is_serial(self) -> bool:
        # Spacing the starts of overlapping requests would not space their arrivals.
        return self.delay_s > 0 or self.connections == 1

    @property
    def full(self) -> bool:
        most = 1 if self._alone or self.is_serial else self.connections
        return self._active >= most or self.suspensions > 0

    def hold(self, until: float) -> None:
        """Pause the host until this time, unless it is already paused for longer."""
        self.held_until = max(self.held_until, until)

    def keep_gap(self) -> None:
        """Keep the present delay after the last request, even if the next asks for less."""
        self._gap_kept_until = max(self._gap_kept_until, self._gap_end)

    def start(self, *, alone: bool = False) -> None:
        self._active += 1
        self._alone = alone

    def finish(self, now: float, *, alone: bool = False) -> None:
        self._active -= 1
        self._alone &= self.busy and not alone
        self.last_end = now

    def request(self, now: float, ahead: int) -> float:
        """The earliest that a request can start with `ahead` others waiting before it."""
        return max(now, self.ready_at) + self.delay_s * (ahead + self._active)
