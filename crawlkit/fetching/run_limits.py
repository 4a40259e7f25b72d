"""Limits on how long a run may take, and how long it may make no progress."""

from collections.abc import Callable

from topology.settings import Settings, setting


class RunLimitSettings(Settings):
    run_s: float = setting(
        "crawl.max.run.secs",
        0.0,
        "Stop cleanly after this many seconds; 0 is never. For `crawl` it is 7 days.",
        minimum=0,
    )
    inactive_s: float = setting(
        "crawl.max.inactive.secs",
        0.0,
        "Stop cleanly when no URL has been finished for this many seconds; 0 is never.",
        minimum=0,
    )


class RunLimits:
    def __init__(self, settings: RunLimitSettings, finished: Callable[[], int]) -> None:
        self._settings = settings
        self._finished = finished
        self._count, self._changed_s, self._looked_s = 0, 0.0, 0.0

    def reached(self, elapsed_s: float) -> str | None:
        """Why the run should stop now."""
        run_s, inactive_s = self._settings.run_s, self._settings.inactive_s
        if 0 < run_s <= elapsed_s:
            return f"it has run for {run_s:g} s (crawl.max.run.secs)"
        if inactive_s and elapsed_s > self._looked_s + 0.2:
            self._looked_s = elapsed_s
            if (count := self._finished()) != self._count:
                self._count, self._changed_s = count, elapsed_s
            elif elapsed_s >= self._changed_s + inactive_s:
                return f"no URL has been finished for {inactive_s:g} s (crawl.max.inactive.secs)"
        return None
