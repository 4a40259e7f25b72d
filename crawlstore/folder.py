"""The crawl folder: its layout, its format version and its lock."""

import contextlib
import itertools
import os
import re
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawlstore.database import StoreError, explained, require_version
from crawlstore.locks import try_lock
from topology.settings import Problem, Settings, setting

FORMAT_VERSION = 1


class FolderSettings(Settings):
    directory: str = setting(
        "crawl.dir", "crawl", "The folder that a crawl writes to and resumes from."
    )
    writer: str = setting(
        "crawl.writer.name",
        "",
        "Tells a Kafka worker's files from the others'. Unset, it takes a name that is free.",
    )

    @property
    def folder(self) -> "CrawlFolder":
        path = Path(os.path.expanduser(self.directory))  # noqa: PTH111 - `Path` may raise.
        return CrawlFolder(path, self.writer)

    def problems(self) -> Iterator[Problem]:
        if not self.directory.strip():
            yield Problem("crawl.dir (--out) is empty. Name a folder.", key="crawl.dir")


class Manifest(msgspec.Struct):
    format: int = FORMAT_VERSION
    frontier: str | None = None
    """The embedded frontier's directory, relative to the folder if it is inside."""
    finished: bool = False
    """Whether the last run ended by itself."""
    reach: str = ""
    """The last run's scope and depth."""
    schedule: str = ""
    """The last run's revisit intervals; empty if it had none."""
    dropped_links: dict[str, int] = {}


class CrawlFolder:
    def __init__(self, path: Path, writer: str = "") -> None:
        self.path = path
        self._suffix = f"-{_file_name(writer)}" if writer else ""
        self.warc = path / "warc"
        self.pages = path / "pages"
        self.hosts = path / f"hosts{self._suffix}.sqlite"
        self.default_frontier = path / "frontier"
        self.links = path / "links.sqlite"
        self.ranks = path / "ranks.sqlite"
        self.blacklist = path / "blacklist.sqlite"
        self.index = path / "index"
        self._manifest = path / "crawl.json"
        self._lock = path / "lock"

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._manifest)  # noqa: PTH113 - `is_file` can raise.

    def host_logs(self) -> list[Path]:
        """Those of all writers."""
        return sorted(self.path.glob("hosts*.sqlite"))

    def page_files(self) -> list[Path]:
        """Those of all writers."""
        return sorted(self.pages.glob("*.sqlite"))

    def page_file(self, component: str, task: int) -> Path:
        return self.pages / f"{_file_name(component)}-{task}{self._suffix}.sqlite"

    def read_manifest(self) -> Manifest:
        if not self.exists:
            return Manifest()
        try:
            with explained(self._manifest):
                raw = msgspec.json.decode(self._manifest.read_bytes(), type=dict)
            require_version(self.path, int(raw["format"]), FORMAT_VERSION)
            return msgspec.convert(raw, Manifest)
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"{self._manifest} is not a crawl's manifest: {error}.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        draft = self.path / f"crawl{self._suffix}.new"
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
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Create the folder if need be, and keep out all crawls but those that share it too."""
        with explained(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("a+")
        with lock:
            if not try_lock(lock, shared=shared):
                raise StoreError(
                    f"{self.path} is in use by another crawl. Stop that, or choose another folder."
                )
            yield

    @contextlib.contextmanager
    def free_writer_name(self) -> Iterator[str]:
        """That of a worker that ran on this machine and has ended, if there is one."""
        machine = _file_name(socket.gethostname())
        for slot in itertools.count():
            path = self.path / "writers" / f"{machine}-{slot}"
            with explained(path):
                path.parent.mkdir(exist_ok=True)
                file = path.open("a+")
            with file:
                if not try_lock(file):
                    continue
                with explained(path):
                    file.seek(0)
                    # Random, since folders from machines with one name may be merged.
                    if not (name := file.read()):
                        name = f"{machine}-{secrets.token_hex(4)}"
                        file.write(name)
                        file.flush()
                yield name
                return


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)
