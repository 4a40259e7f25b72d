"""Each host's delay and pauses: as it asks for them, and as they pass to its next fetcher.

That may be this one after a restart, through the archive, or another worker's.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from crawlkit.fetching.bans import Ban
from crawlkit.fetching.fetch_context import FetchContext
from crawlkit.fetching.fetch_request import FetchItem
from crawlkit.fetching.host_queues import ContextSlot, Host
from crawlkit.fetching.politeness import HostPace
from crawlkit.robots.rules import RobotsArchive, Rules

MAX_COUNTED = 10_000


class HostArchive(RobotsArchive, Protocol):
    """Stores each host's pauses, bans and robots.txt, so that they outlast a restart."""

    last_run_ended: float

    def held_until(self, key: str) -> float: ...

    def holds(self, now: float) -> dict[str, float]: ...

    def hold(self, key: str, until: float, gap_s: float | None = None) -> None: ...

    def note_ban(self, key: str, cause: str, until: float) -> None: ...

    def note_activity(self, until: float) -> None: ...


class HostLimitsListener(Protocol):
    """Hears what each host asks for, so that a fetcher on another machine can learn it."""

    def note_pause(self, key: str, until: float) -> None: ...

    def note_crawl_delay(self, key: str, asked_s: float) -> None: ...


class HostLimits:
    """Sets the pace of one scheduler's hosts, and stores what is slower than usual."""

    def __init__(self, usual_delay_s: float, archive: HostArchive) -> None:
        self.usual_delay_s = usual_delay_s
        self.listener: HostLimitsListener | None = None
        self._archive = archive
        self._paused: dict[str, float] = {}
        self._inherited: dict[str, float] = {}

    def new_pace(self, key: str) -> HostPace:
        return HostPace(self.usual_delay_s, held_until=self._archive.held_until(key))

    def slot(self, host: Host[Any], context: FetchContext) -> ContextSlot:
        if context not in host.slots:
            slot = host.slots[context] = ContextSlot.for_host(context.settings.politeness, host.key)
            host.share_crawl_delays()
            if ended := self._archive.last_run_ended:
                host.pace.hold(ended + slot.own_delay_s)
        return host.slots[context]

    def take_over(self, host: Host[Any], item: FetchItem[Any]) -> None:
        """Keep the delay after the last request that another fetcher may have made."""
        if not item.paced:
            item.slot.learn(0)
        elif item.owned_since:
            host.pace.hold(item.owned_since + item.slot.own_delay_s)
        host.pace.hold(self._inherited.get(host.key, 0.0))

    def learn(self, host: Host[Any], item: FetchItem[Any], rules: Rules) -> float:
        """Take the Crawl-delay of robots.txt. Returns the delay that the settings make of it."""
        asked_s, slot = rules.crawl_delay_s, item.slot
        delay_s = slot.learn_crawl_delay(asked_s)
        host.pace.hold(item.owned_since and item.owned_since + delay_s)
        if asked_s and asked_s > slot.asked_s:
            slot.asked_s = asked_s
            host.share_crawl_delays()
        if self.listener:
            longest_s = max((each.asked_s for each in host.slots.values()), default=0.0)
            self.listener.note_crawl_delay(host.key, longest_s)
        return delay_s

    def pause(self, host: Host[Any], until: float, *, is_asked: bool = True) -> None:
        host.pace.hold(until)
        if self.listener and is_asked:
            self.listener.note_pause(host.key, host.pace.held_until)
        self._archive.hold(host.key, host.pace.ready_at)
        if len(self._paused) < MAX_COUNTED:
            self._paused[host.key] = host.pace.held_until

    def ban(self, host: Host[Any], ban: Ban) -> None:
        self.pause(host, ban.until)
        self._archive.note_ban(host.key, ban.cause, ban.until)

    def note_request(self, host: Host[Any], end_by: float) -> None:
        """This is stored beforehand, so that a successor keeps the delay if we are killed."""
        self._archive.note_activity(end_by)
        if (delay_s := host.pace.delay_s) > self.usual_delay_s:
            self._archive.hold(host.key, end_by + delay_s, delay_s)

    def note_end(self, key: str, pace: HostPace) -> None:
        if pace.delay_s > self.usual_delay_s:
            self._archive.hold(key, pace.ready_at)

    def count_paused(self, now: float) -> int:
        self._paused = {key: until for key, until in self._paused.items() if until > now}
        return len(self._paused)

    def holds(self, now: float) -> dict[str, float]:
        """The pauses and long delays in force, which a host's next fetcher must keep."""
        holds = self._archive.holds(now)
        return holds | {
            k: until for k, until in self._inherited.items() if until > holds.get(k, now)
        }

    def inherit(self, holds: Mapping[str, float]) -> None:
        """Keep another fetcher's `holds`, for the URLs that are added from now on."""
        for key, until in holds.items():
            self._inherited[key] = max(until, self._inherited.get(key, 0.0))

    def forget_ended(self, now: float) -> None:
        self._inherited = {key: until for key, until in self._inherited.items() if until > now}
