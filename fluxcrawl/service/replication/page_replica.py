"""A coordinator's copy of the pages topic on disk. Its calls block, and are for one thread."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Collection

from crawlstore import pages
from crawlstore.database import explained, open_for_writing, reading
from crawlstore.folder import CrawlManifest
from crawlstore.pages import PageWriter, Visit
from fluxcrawl.service.replication import page_batches
from fluxcrawl.service.replication.compacted_topics import Record
from fluxcrawl.service.replication.page_batches import BatchKey
from fluxcrawl.service.state.folder import ServiceFolder

FORMAT_VERSION = 2
# Every key in the topic, by which a job is deleted there. A body stays until its batch is whole.
# The column `parcel` has the id of the batch.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    job TEXT, parcel TEXT, part INTEGER, parts INTEGER, body BLOB, partition INTEGER DEFAULT 0,
    UNIQUE (job, parcel, part)
);
CREATE TABLE IF NOT EXISTS place (partition INTEGER PRIMARY KEY, position INTEGER)
"""
_FROM_ONE_PARTITION = """
ALTER TABLE records ADD COLUMN partition INTEGER DEFAULT 0;
ALTER TABLE place RENAME COLUMN only TO partition
"""
_BATCH = "job = ? AND parcel = ?"
_HAS_VISIT = "SELECT 1 FROM visits WHERE url = ? AND crawl_id = ? AND time = ?"


class PageReplica:
    """Writes the topic's pages into job folders, and remembers its offsets and the keys it saw.

    Each partition has a page file of its own. So a file's rows are in the same order on every
    coordinator, which the results of crawl requests rely on.
    """

    def __init__(self, folder: ServiceFolder) -> None:
        self._folder = folder
        self._sql = open_for_writing(
            folder.replica, _SCHEMA, FORMAT_VERSION, sync=False, upgrades={1: _FROM_ONE_PARTITION}
        )

    def close(self) -> None:
        self._sql.close()

    def positions(self, partitions: int) -> list[int]:
        with explained(self._folder.replica):
            stored = dict(self._sql.execute("SELECT partition, position FROM place"))
        return [stored.get(partition, 0) for partition in range(partitions)]

    def make_folders(self, job_ids: Collection[str]) -> None:
        for folder in map(self._folder.job, job_ids):
            if not folder.exists:
                with explained(folder.path):
                    folder.path.mkdir(parents=True, exist_ok=True)
                folder.write_manifest(CrawlManifest())

    def absorb(
        self, partition: int, records: list[Record], position: int, wanted: Collection[str]
    ) -> None:
        """Stores the visits of the `wanted` jobs, and then the partition's offset `position`."""
        arrived = defaultdict[str, list[Visit]](list)
        with explained(self._folder.replica), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            for key, body in records:
                label = BatchKey.read(key)
                if body is None:
                    self._sql.execute(f"DELETE FROM records WHERE {_BATCH} AND part = ?", label[:3])
                elif parts := self._completed_by(
                    partition, label, body if label.job in wanted else None
                ):
                    arrived[label.job] += page_batches.unpack(parts)
            # The pages first. After a crash between the two, they come again and are recognised.
            for job_id, visits in arrived.items():
                self._store(job_id, partition, visits)
            self._sql.execute("REPLACE INTO place VALUES (?, ?)", (partition, position))

    def jobs(self) -> list[str]:
        """The ids of the jobs that have records in the topic."""
        query, found = "SELECT min(job) FROM records WHERE job > ?", [""]
        with explained(self._folder.replica):
            while job_id := self._sql.execute(query, found[-1:]).fetchone()[0]:
                found.append(job_id)
        return found[1:]

    def keys(self, job_id: str, limit: int) -> dict[int, list[str]]:
        """Some of a job's keys, by partition."""
        query = "SELECT partition, job, parcel, part, parts FROM records WHERE job = ? LIMIT ?"
        found = defaultdict[int, list[str]](list)
        with explained(self._folder.replica):
            for partition, *label in self._sql.execute(query, (job_id, limit)):
                found[partition].append(str(BatchKey(*label)))
        return found

    def _completed_by(self, partition: int, label: BatchKey, body: bytes | None) -> list[bytes]:
        """Notes one part of a batch. Returns all its parts if this was the last missing one."""
        sql, batch = self._sql, label[:2]
        kept = body if label.parts > 1 else None
        new = sql.execute(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", (*label, kept, partition)
        )
        if body is None or not new.rowcount:
            return []
        if label.parts == 1:
            return [body]
        held = f"FROM records WHERE {_BATCH} AND length(body)"
        if sql.execute(f"SELECT count(*) {held}", batch).fetchone()[0] < label.parts:
            return []
        parts = [part for (part,) in sql.execute(f"SELECT body {held} ORDER BY part", batch)]
        sql.execute(f"UPDATE records SET body = NULL WHERE {_BATCH}", batch)
        return parts

    def _store(self, job_id: str, partition: int, visits: list[Visit]) -> None:
        self.make_folders([job_id])
        path = self._folder.job(job_id).page_file("replica", partition)
        with contextlib.closing(PageWriter(path)) as writer:
            with reading(path, pages.FORMAT_VERSION) as sql:
                new = [
                    visit
                    for visit in visits
                    if not (sql and sql.execute(_HAS_VISIT, visit[:3]).fetchall())
                ]
            asyncio.run(writer.write(new))
