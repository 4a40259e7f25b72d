"""The list of a crawl folder's parts, by which a missing or altered one is noticed."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgspec

from crawlstore import damage, pages
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder, MalformedError, read_json, write_json
from crawlstore.retention.record import Deleted

FORMAT_VERSION = 1

SizeAndMtime = tuple[int, int]
"""A file's size and the time of its last change."""


class Inventory(msgspec.Struct):
    """The files that a folder should have, by their paths relative to it."""

    format: int = FORMAT_VERSION
    rows: dict[str, int] = {}
    """For each page file, the row number that it must at least have reached."""
    archives: dict[str, SizeAndMtime] = {}
    databases: dict[str, SizeAndMtime] = {}
    """As the last run left them. It is empty during a run, and after a kill."""
    losses: list[str] = []
    """Descriptions of damage that has cost pages, kept until those are restored."""
    has_failed: bool = False
    """The last run ended with an error, which a damaged file may have caused."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_json(path, cls, FORMAT_VERSION, "inventory") or cls()

    def write(self, folder: CrawlFolder) -> None:
        write_json(folder.inventory, self)

    def update(self, folder: CrawlFolder) -> bool:
        """Add the page files and closed archives that are new. Returns whether there were any."""
        until = Deleted.read_or_empty(folder).archives_until
        self.archives = {
            name: stat for name, stat in self.archives.items() if not _has_expired(stat, until)
        }
        known = len(self.rows) + len(self.archives)
        for file in folder.page_files():
            if (name := _name(folder, file)) not in self.rows and (last := pages.last_row(file)):
                self.rows[name] = last
        for file in folder.warc.glob("*.warc.gz"):
            name = _name(folder, file)
            stat = None if name in self.archives else size_and_mtime(file)
            if stat and not _has_expired(stat, until):
                self.archives[name] = stat
        return len(self.rows) + len(self.archives) > known

    def may_be_damaged(self, folder: CrawlFolder, file: Path) -> bool:
        name = _name(folder, file)
        noted = self.databases.get(name) or self.archives.get(name)
        has_changed = noted not in (None, size_and_mtime(file))
        return has_changed or (self.has_failed and file.suffix == ".sqlite")


class InventoryUpdater:
    """Keeps a folder's inventory up to date during a run."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._folder, self._inventory = folder, Inventory.read(folder.inventory)
        self._inventory.databases, self._next_look_s = {}, 0.0
        self._inventory.update(folder)
        self._inventory.write(folder)

    def update(self, elapsed_s: float) -> None:
        if elapsed_s >= self._next_look_s:
            self._next_look_s = elapsed_s + min(max(elapsed_s / 10, 0.2), 10)
            with contextlib.suppress(StoreError):  # The workers report what is wrong with a file.
                if self._inventory.update(self._folder):
                    self._inventory.write(self._folder)

    def close(self, *, has_failed: bool) -> None:
        """Note how the run has left the folder."""
        folder, inventory = self._folder, self._inventory
        inventory.update(folder)
        inventory.has_failed = has_failed
        for name, least in inventory.rows.items():
            if (file := folder.path / name).is_file():
                inventory.rows[name] = max(least, pages.last_row(file))
        for file in databases(folder):
            if stat := size_and_mtime(file):
                inventory.databases[_name(folder, file)] = stat
        inventory.write(folder)


def databases(folder: CrawlFolder) -> list[Path]:
    """The SQLite files that a crawl writes."""
    names = ["hosts*", "traps*", "outlinks*", "bodies*", "duplicates"]
    names += ["pages/*", "frontier/frontier"]
    return [file for name in names for file in sorted(folder.path.glob(f"{name}.sqlite"))]


def size_and_mtime(file: Path) -> SizeAndMtime | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def check_pages(folder: CrawlFolder) -> None:
    """Reports each page file that is gone or has lost rows."""
    expected = dict.fromkeys(_implied_by_numbering(folder), 0)
    for path in folder.inventories():
        listed = _read_or_report(path)
        expected |= listed.rows
        for finding in listed.losses:
            damage.report(finding)
    for name, least in expected.items():
        file = folder.path / name
        if not file.is_file():
            damage.report(f"{file} is missing")
        elif (last := pages.last_row(file)) < least or not (least or file.stat().st_size):
            damage.report(f"{file} {'has lost its last pages' if last else 'is empty or damaged'}")


def check_archives(folder: CrawlFolder) -> None:
    """Reports each WARC file that has become shorter, or is gone other than by retention."""
    for path in folder.inventories():
        for name, noted in _read_or_report(path).archives.items():
            stat = size_and_mtime(file := folder.path / name)
            if stat is None and _has_expired(noted, Deleted.read(folder).archives_until):
                continue
            if stat is None or stat[0] < noted[0]:
                damage.report(f"{file} is {'cut short' if stat else 'missing'}")


def _has_expired(archive: SizeAndMtime, until: float) -> bool:
    return archive[1] / 1e9 <= until


def _read_or_report(path: Path) -> Inventory:
    try:
        return Inventory.read(path)
    except MalformedError:
        damage.report(f"{path} is damaged")
        return Inventory()


def _implied_by_numbering(folder: CrawlFolder) -> Iterator[str]:
    """A folder of 0.1.0 has no inventory, but `store-1.sqlite` tells of a `store-0.sqlite`."""
    for file in () if folder.inventories() else folder.page_files():
        if (task := re.fullmatch(r"(store)-(\d+)", file.stem)) and folder.frontier():
            yield from (f"pages/{task[1]}-{n}.sqlite" for n in range(int(task[2])))


def _name(folder: CrawlFolder, file: Path) -> str:
    return file.relative_to(folder.path).as_posix()
