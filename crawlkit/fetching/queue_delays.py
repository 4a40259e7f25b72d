"""Which delays and blocks to send to the frontier. No I/O, and the time is passed in."""

from crawlkit.fetching.politeness import RobotsPacingSettings
from crawlkit.metadata import CRAWL_DELAY, Metadata, number
from topology.lru import LruCache

MAX_QUEUES = 100_000


class QueueDelays:
    """Decides when to send a Crawl-delay to the frontier.

    Sites that share a queue may disagree, so the highest delay holds for a whole window.
    """

    def __init__(self, settings: RobotsPacingSettings) -> None:
        self._settings = settings
        self._sent = LruCache[object, tuple[int, float]](MAX_QUEUES)

    def to_send(self, queue: object, signals: Metadata, now: float) -> int | None:
        asked_s = number(signals, CRAWL_DELAY)
        if not (self._settings.enabled and 0 < asked_s < 2**63):
            return None
        delay_s = min(asked_s, self._settings.max_s)
        sent_s, holds_until = self._sent.get(queue, (0, now))
        if delay_s <= sent_s and now < holds_until:
            return None
        self._sent.put(queue, (delay_s, now + self._settings.decay_s))
        return delay_s


class QueueBlocks:
    """Decides how long to block a queue in the frontier.

    A frontier lets a block replace a longer one, so we never ask for less than we did before.
    """

    def __init__(self) -> None:
        self._ends = LruCache[object, float](MAX_QUEUES)

    def to_send(self, queue: object, until: float, now: float) -> float | None:
        if until <= now:
            return None
        return self._ends.put(queue, max(until, self._ends.get(queue, until)))
