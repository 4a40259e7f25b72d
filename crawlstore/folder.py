"""The crawl folder: its layout, its format version and its lock."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawlstore.database import StoreError, explained, require_version
from crawlstore.locks import try_lock
from topology.settings import Settings, setting

FORMAT_VERSION = 1


class FolderSettings(Settings):
    directory: str = setting(
        "crawl.dir", "crawl", "The folder that a crawl writes to and resumes from."
    )

    @property
    def folder(self) -> "CrawlFolder":
        return CrawlFolder(Path(self.directory).expanduser())


class Manifest(msgspec.Struct):
    format: int = FORMAT_VERSION
    frontier: str | None = None
    """The embedded frontier's directory, relative to the folder if it is inside."""
    finished: bool = False
    """Whether the last run ended by itself."""
    dropped_links: dict[str, int] = {}


class CrawlFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.warc = path / "warc"
        self.pages = path / "pages"
        self.hosts = path / "hosts.sqlite"
        self.default_frontier = path / "frontier"
        self._manifest = path / "crawl.json"
        self._lock = path / "lock"

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._manifest)  # noqa: PTH113 - `is_file` can raise.

    def read_manifest(self) -> Manifest:
        if not self.exists:
            raise StoreError(f"{self.path} is not a crawl folder: it has no {self._manifest.name}.")
        try:
            with explained(self._manifest):
                raw = msgspec.json.decode(self._manifest.read_bytes(), type=dict)
            require_version(self.path, int(raw["format"]), FORMAT_VERSION)
            return msgspec.convert(raw, Manifest)
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{self._manifest} is not a crawl's manifest: {error}.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        draft = self._manifest.with_suffix(".new")
        with explained(self._manifest):
            with draft.open("wb") as file:
                file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._manifest)

    def frontier(self) -> Path | None:
        name = self.read_manifest().frontier
        return self.path / name if name else None

    @contextlib.contextmanager
    def locked(self) -> Iterator[Manifest]:
        """Create the folder if need be, and keep other crawls out of it."""
        with explained(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("a")
        with lock:
            if not try_lock(lock):
                raise StoreError(
                    f"{self.path} is in use by another crawl. Stop that, or choose another folder."
                )
            yield self.read_manifest() if self.exists else Manifest()
