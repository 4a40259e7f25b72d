"""What happens on a 429 or 503: the whole host is paused.

The pause lasts as long as Retry-After asks. Without that header it starts at a minute, and doubles
each time that the host refuses again. The scheduler holds the host's requests until it ends, and
`bolts.QueueRegulatorBolt` blocks the host's queue in the frontier. The URL is retried, and the
refusal does not count against it (see `outcomes.of_response`).

This module does no I/O, and is told the time.
"""

import math
import random
from collections.abc import Callable
from datetime import UTC

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first, number
from topology import clock
from topology.backoff import backoff_s
from topology.lru import LruCache
from topology.settings import Settings, setting

LATEST = (2**63 - 1) // 1000
"""The last second that still fits 64 bits as milliseconds."""
MAX_HOSTS = 100_000


class BackoffSettings(Settings):
    max_retry_after_s: float = setting(
        "urlfrontier.max.retry.after", 86400.0, "Cap on Retry-After, in seconds; negative is none."
    )
    status_codes: tuple[int, ...] = setting(
        "urlfrontier.backoff.status.codes",
        (429, 503),
        "HTTP codes that pause a host. They do not count against the URL.",
        minimum=300,
        maximum=999,
    )
    base_s: float = setting(
        "urlfrontier.backoff.base.secs",
        60.0,
        "The first pause when there is no Retry-After; 0 leaves only Retry-After.",
    )
    factor: float = setting("urlfrontier.backoff.factor", 2.0, "Growth of each further pause.")
    max_s: float = setting("urlfrontier.backoff.max.secs", 86400.0, "The longest such pause.")
    decay_s: float = setting(
        "urlfrontier.backoff.decay.secs",
        1800.0,
        "Seconds after a pause ends until the next one starts again from the base.",
    )
    jitter: float = setting(
        "urlfrontier.backoff.jitter", 0.1, "A pause is longer by up to this random fraction."
    )
    on_exceptions: bool = setting(
        "urlfrontier.backoff.on.exceptions", False, "Also pause after a failed connection or read."
    )


def retry_after_s(header: str, now: float) -> float | None:
    """Seconds, or a date in any of the three forms of RFC 9110 section 5.6.7."""
    header = header.strip()
    if len(header) > 64:
        return None
    if header.isascii() and header.isdigit():
        return int(header) if 0 < int(header) <= LATEST else None
    from email.utils import parsedate_to_datetime  # Slow to import, and seldom needed.

    try:
        date = parsedate_to_datetime(header)
        wait_s = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - clock.to_system(now)
    except (ValueError, OverflowError):
        return None
    return wait_s if wait_s > 0 else None


class Backoff:
    """Remembers each host's last pause, and works out the next one."""

    def __init__(
        self, settings: BackoffSettings, chance: Callable[[], float] = random.random
    ) -> None:
        self._settings = settings
        self._chance = chance
        self._hosts = LruCache[object, tuple[int, float]](MAX_HOSTS)
        """For each host, how many pauses in a row had no Retry-After, and when the last ends."""

    def pause_until(self, host: object, signals: Metadata, now: float) -> float | None:
        """When the host's pause ends, or None if these signals ask for none."""
        settings = self._settings
        asked_s = None
        if keys.EXCEPTION in signals:
            if not settings.on_exceptions:
                return None
        elif (code := number(signals, keys.STATUS_CODE)) in settings.status_codes:
            asked_s = retry_after_s(first(signals, keys.RETRY_AFTER), now)
        else:
            if code == 200 and host in self._hosts and now >= self._hosts[host][1]:
                del self._hosts[host]  # It serves pages again.
            return None
        if asked_s and settings.max_retry_after_s >= 0:
            asked_s = min(asked_s, settings.max_retry_after_s)

        pauses, end = self._hosts.get(host, (0, -math.inf))
        if now > end + max(settings.decay_s, 0):
            pauses = 0
        if asked_s:
            pause_s = asked_s
        else:
            if settings.base_s <= 0:
                return None
            if now < end:
                # The request was sent before the pause began, so the pause does not grow.
                return end
            # A page that is always refused says nothing new about its host.
            pauses = max(pauses, 1) if keys.REPEAT in signals else pauses + 1
            longest_s = max(settings.base_s, settings.max_s)
            pause_s = backoff_s(pauses - 1, settings.base_s, longest_s, max(settings.factor, 1))
        stretch = 1 + max(settings.jitter, 0) * self._chance()
        end = max(end, min(now + pause_s * stretch, LATEST))
        self._hosts.put(host, (pauses, end))
        return end
