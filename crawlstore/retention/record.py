"""What retention has deleted from a folder."""

from collections.abc import Iterable
from typing import Self

import msgspec

from crawlstore import damage
from crawlstore.folder import CrawlFolder, MalformedError, read_json, write_json
from crawlstore.rows import timestamp

FORMAT_VERSION = 1


class Deleted(msgspec.Struct):
    """The content of `retention.json`. It is written before each deletion, in case of a kill."""

    format: int = FORMAT_VERSION
    archives_until: float = 0
    """The last change of the newest WARC file that was deleted. The older ones are gone too."""
    visits_until: float = 0
    """Before this time, only the visits that a URL's later state rests on are left."""

    @classmethod
    def read(cls, folder: CrawlFolder) -> Self:
        try:
            return read_json(folder.retention, cls, FORMAT_VERSION, "retention record") or cls()
        except MalformedError:
            damage.report(f"{folder.retention} is damaged")
            return cls()

    @classmethod
    def read_or_empty(cls, folder: CrawlFolder) -> Self:
        with damage.tolerated():
            return cls.read(folder)

    @classmethod
    def in_any(cls, folders: Iterable[CrawlFolder]) -> Self:
        records = [cls(), *map(cls.read, folders)]
        return cls(
            archives_until=max(record.archives_until for record in records),
            visits_until=max(record.visits_until for record in records),
        )

    def write(self, folder: CrawlFolder) -> None:
        write_json(folder.retention, self)

    @property
    def archives_note(self) -> str:
        """A sentence for whoever misses a WARC file. It is empty if none was deleted."""
        until = self.archives_until
        return f"Retention has deleted the WARC files up to {timestamp(until)}." if until else ""

    @property
    def visits_note(self) -> str:
        until = self.visits_until
        said = "Retention has deleted the visits before {} that later ones replaced."
        return said.format(timestamp(until)) if until else ""
