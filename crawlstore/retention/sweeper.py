"""Applies the retention settings beside a run."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from crawlkit.file_lock import try_lock
from crawlstore.database import StoreError, explained
from crawlstore.folder import CrawlFolder
from crawlstore.retention.settings import RetentionSettings

log = logging.getLogger(__name__)

ARCHIVES_EVERY_S = 10.0
VISITS_EVERY_S = 3600.0
"""Finding old visits reads the whole page store."""

Folders = Callable[[], Sequence[CrawlFolder]]


class RetentionSweeper:
    """Deletes from `folders`, which are in `root`. Of the workers that share it, one at a time."""

    def __init__(
        self,
        settings: RetentionSettings,
        root: Path,
        folders: Folders,
        keeps_visits: Callable[[CrawlFolder], bool] = lambda _: False,
    ) -> None:
        self._settings = settings
        self._lock = root / "retention.lock"
        self._folders = folders
        self._keeps_visits = keeps_visits
        self._is_on = settings.archives.is_set or settings.visits.is_set

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Sweep in a thread while inside the block."""
        stop = threading.Event()

        def repeat() -> None:
            visits_due = 0.0
            while self._is_on and not stop.is_set():
                with_visits = time.monotonic() >= visits_due
                if self.sweep(stop.is_set, with_visits=with_visits) and with_visits:
                    visits_due = time.monotonic() + VISITS_EVERY_S
                stop.wait(ARCHIVES_EVERY_S)

        thread = threading.Thread(target=repeat, name="retention", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def sweep(self, should_stop: Callable[[], bool], *, with_visits: bool = True) -> bool:
        """False if another worker is at it."""
        if not self._is_on:
            return True
        from crawlstore.retention.archives import delete_archives  # Most runs delete nothing.
        from crawlstore.retention.visits import delete_visits

        archives, visits = self._settings.archives, self._settings.visits
        try:
            with explained(self._lock), self._lock.open("a+") as lock:
                if not try_lock(lock):
                    return False
                folders = self._folders()
                if archives.is_set:
                    delete_archives(folders, archives, time.time())
                if visits.is_set and with_visits:
                    folders = [folder for folder in folders if not self._keeps_visits(folder)]
                    delete_visits(folders, visits, time.time(), should_stop)
        except StoreError as error:
            log.warning("Retention could not finish, and will try again: %s", error)
        return True
