"""Deletes the oldest closed WARC files."""

import contextlib
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from crawlstore.database import StoreError, explained
from crawlstore.folder import CrawlFolder
from crawlstore.inventory import size_and_mtime
from crawlstore.retention.record import Deleted
from crawlstore.retention.settings import Limit
from crawlstore.rows import timestamp
from crawlstore.warc.deduplication import ACROSS_FILES
from crawlstore.warc.files import WarcWriter
from crawlstore.warc.members import stored_bytes, stored_records
from crawlstore.warc.originals import Originals
from crawlstore.warc.policies import FileNames

log = logging.getLogger(__name__)


def delete_archives(folders: Sequence[CrawlFolder], limit: Limit, now: float) -> None:
    """The folders share the size limit. An open file counts towards it, but is never deleted."""
    files = [
        (stat[1] / 1e9, stat[0], file, folder)
        for folder in folders
        for pattern in ("*.warc.gz", "*.warc.gz.open")
        for file in folder.warc.glob(pattern)
        if (stat := size_and_mtime(file))
    ]
    excess = sum(size for _, size, *_ in files) - limit.size
    expired = defaultdict[CrawlFolder, dict[Path, float]](dict)
    for changed, size, file, folder in sorted(files, key=lambda entry: entry[:3]):
        if excess <= 0 and changed > now - limit.age_s:
            break
        if file.suffix != ".open":
            expired[folder][file] = changed
            excess -= size
    for folder, changes in expired.items():
        others = [file for _, _, file, home in files if home is folder and file not in changes]
        _keep_originals(folder, list(changes), others)
        deleted = Deleted.read_or_empty(folder)
        deleted.archives_until = max(deleted.archives_until, *changes.values())
        deleted.write(folder)
        # Revisits go before their originals, in case of a kill.
        for file in sorted(changes, key=lambda file: -changes[file] * _refers_to_others(file)):
            with explained(file):
                file.unlink(missing_ok=True)
            log.info("Retention deleted %s, last written at %s.", file, timestamp(changes[file]))


def _keep_originals(folder: CrawlFolder, expired: list[Path], others: list[Path]) -> None:
    """Copy the expired bodies that other files' revisit records need to a new file.

    Only files from before retention was switched on have such records.
    """
    if not (dependent := list(filter(_refers_to_others, others))):
        return
    needed = []
    with Originals(expired) as originals:
        for file in dependent:
            for record in stored_records(file, report=False):
                if "warc-refers-to" in record.fields and (body := originals.of(record.fields, 0)):
                    needed.append((body.path, body.offset, body.length))
                    originals.forget(record.fields)
    names = _KeptNames(min(expired))
    with contextlib.closing(WarcWriter(folder.warc, sys.maxsize, names=names)) as writer:
        writer.append([stored_bytes(*member) for member in sorted(needed)])
    if names.last:
        # It expires just after the last file that may need it. Before, it would be made again.
        newest_ns = max((size_and_mtime(file) or (0, time.time_ns()))[1] for file in dependent)
        with explained(folder.warc):
            os.utime(folder.warc / names.last, (newest_ns / 1e9 + 1e-3,) * 2)


class _KeptNames(FileNames):
    """Gives a name that sorts where `replaced` did, as a URL's last capture wins with readers."""

    def __init__(self, replaced: Path) -> None:
        self._start = replaced.name.removesuffix(".warc.gz").partition("-kept-")[0]
        self.last = ""

    def next_name(self) -> str:
        self.last = f"{self._start}-kept-{self._ending()}.warc.gz"
        return self.last


def _refers_to_others(file: Path) -> bool:
    with (
        contextlib.suppress(StoreError),
        contextlib.closing(stored_records(file, report=False)) as records,
    ):
        first = next(records, None)
        return bool(first and ACROSS_FILES["revisits"].encode() in first.block)
    return False
