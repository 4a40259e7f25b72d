"""Deletes the oldest closed WARC files."""

import logging
from collections.abc import Sequence

from crawlstore.database import explained
from crawlstore.folder import CrawlFolder
from crawlstore.inventory import size_and_mtime
from crawlstore.retention.record import Deleted
from crawlstore.retention.settings import Limit
from crawlstore.rows import timestamp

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
    for changed, size, file, folder in sorted(files, key=lambda entry: entry[:3]):
        if excess <= 0 and changed > now - limit.age_s:
            return
        if file.suffix == ".open":
            continue
        deleted = Deleted.read_or_empty(folder)
        deleted.archives_until = max(deleted.archives_until, changed)
        deleted.write(folder)
        with explained(file):
            file.unlink(missing_ok=True)
        excess -= size
        log.info("Retention deleted %s, last written at %s.", file, timestamp(changed))
