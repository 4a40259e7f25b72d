"""Corrects the times stored in an SQLite file when the system's clock has been changed.

A run writes times by its own `topology.clock`. The file notes which run that is, when it last
wrote, and how far the system's clock had been set meanwhile.
"""

import math
from sqlite3 import Connection

from topology import clock

SCHEMA = "CREATE TABLE IF NOT EXISTS clock (epoch REAL, written_at REAL, skew REAL)"

_NOTE_EVERY_S = 1.0
_LEAST_SHIFT_S = 2.0


class StoredClock:
    """Records this run's time and clock skew in a file, for the next run's `take_over`."""

    def __init__(self) -> None:
        self._noted_at = -math.inf
        self._noted_skew = 0.0

    def note(self, sql: Connection) -> None:
        """Call it with each write. It does nothing to a file that another run has taken over."""
        if (now := clock.now()) >= self._noted_at + _NOTE_EVERY_S:
            self._noted_at, self._noted_skew = now, clock.skew()
            sql.execute(
                "UPDATE clock SET written_at = ?, skew = ? WHERE epoch = ?",
                (now, self._noted_skew, clock.epoch()),
            )

    def note_last(self, sql: Connection) -> None:
        """Call this before closing, in case the system's clock was changed after the last write."""
        if abs(clock.skew() - self._noted_skew) >= _LEAST_SHIFT_S:
            self._noted_at = -math.inf
            self.note(sql)


def take_over(sql: Connection) -> float:
    """Make the file this run's. Returns the seconds that the caller must add to its times."""
    shift_s = shift_needed(sql)
    if not sql.execute("SELECT 1 FROM clock WHERE epoch = ?", (clock.epoch(),)).fetchone():
        sql.execute("DELETE FROM clock")
        sql.execute(
            "INSERT INTO clock VALUES (?, ?, ?)", (clock.epoch(), clock.now(), clock.skew())
        )
    return shift_s


def shift_needed(sql: Connection) -> float:
    """The seconds that turn the file's times into this run's.

    Between runs the system's clock rules, except that time never goes backwards.
    """
    last = sql.execute("SELECT epoch, written_at, skew FROM clock").fetchone()
    if not last or last[0] == clock.epoch():
        return 0.0
    shift_s: float = min(last[2] - clock.skew(), clock.now() - last[1])
    return shift_s if abs(shift_s) >= _LEAST_SHIFT_S else 0.0


def owners_time(sql: Connection) -> float:
    """What `clock.now` says in the run that has the file, which must still be running."""
    epoch: float = sql.execute("SELECT epoch FROM clock").fetchone()[0]
    return clock.now() - clock.epoch() + epoch if epoch else clock.now()
