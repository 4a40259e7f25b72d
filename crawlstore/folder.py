"""The crawl folder: its layout, its format version and its lock."""

import contextlib
import itertools
import os
import re
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from crawlkit import disk
from crawlkit.file_lock import try_lock
from crawlstore import damage
from crawlstore.database import StoreError, explained, require_version
from crawlstore.retention.settings import RetentionSettings
from topology.settings import Problem, Settings, group, setting

FORMAT_VERSION = 1

T = TypeVar("T")


class MalformedError(StoreError):
    """A small file of the folder is not the JSON that it should be."""


class FolderSettings(Settings):
    directory: str = setting(
        "crawl.dir", "crawl", "The folder that a crawl writes to and resumes from."
    )
    writer: str = setting(
        "crawl.writer.name",
        "",
        "Tells a Kafka worker's files from the others'. Unset, it takes a name that is free.",
    )

    restore_archives: bool = setting(
        "crawl.restore.archives",
        True,
        "Fetch again the pages of a WARC file that is missing or damaged. Switch it off if you "
        "move WARC files out of a folder that is still in use.",
    )

    retention: RetentionSettings = group(RetentionSettings)

    @property
    def folder(self) -> "CrawlFolder":
        path = Path(os.path.expanduser(self.directory))  # noqa: PTH111 - `Path` may raise.
        return CrawlFolder(path, self.writer)

    def problems(self) -> Iterator[Problem]:
        if not self.directory.strip():
            yield Problem("crawl.dir (--out) is empty. Name a folder.", key="crawl.dir")


class CrawlManifest(msgspec.Struct):
    """The content of `crawl.json`: what one run must tell the next."""

    format: int = FORMAT_VERSION
    frontier: str | None = None
    """The embedded frontier's directory, relative to the folder if it is inside."""
    finished: bool = False
    """Whether the last run ended by itself."""
    reach: str = ""
    """The scope and depth of a crawl by 0.1.0, which kept no other settings."""
    parsed_with: str = ""
    """A digest of the settings that the stored pages were read with."""
    called_with: str = ""
    """A digest of the user's functions that have been called for them."""
    has_unknown_settings: bool = False
    """Some pages were read with settings that the folder does not know."""
    extractors: list[str] = []
    """Every extractor that the folder's settings have ever named."""
    has_settings: bool = False
    """Whether `settings.json` has been written."""
    seed_urls: list[str] = []
    seed_files: list[str] = []
    """Every seed file ever given, to read again after a loss. A pipe is `-`."""
    must_rejudge: bool = False
    """The frontier was rebuilt, and has yet to get the links that were queued."""
    schedule: str = ""
    """The last run's revisit intervals; empty if it had none."""
    dropped_links: dict[str, int] = {}


class CrawlFolder:
    """The paths of a crawl's files. Each Kafka worker has its own `writer` name in them."""

    def __init__(self, path: Path, writer: str = "") -> None:
        self.path = path
        self._suffix = f"-{_file_name(writer)}" if writer else ""
        self.warc = path / "warc"
        self.pages = path / "pages"
        self.hosts = path / f"hosts{self._suffix}.sqlite"
        self.cookies = path / f"cookies{self._suffix}.sqlite"
        self.link_log = path / f"outlinks{self._suffix}.sqlite"
        self.bodies = path / f"bodies{self._suffix}.sqlite"
        self.default_frontier = path / "frontier"
        self.links = path / "links.sqlite"
        self.ranks = path / "ranks.sqlite"
        self.blacklist = path / "blacklist.sqlite"
        self.index = path / "index"
        self.settings = path / "settings.json"
        self.unread_seeds = path / f"seeds{self._suffix}.json"
        self.inventory = path / f"inventory{self._suffix}.json"
        self.retention = path / "retention.json"
        self.damaged = path / "damaged"
        self._manifest = path / "crawl.json"
        self._lock = path / "lock"

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._manifest) or self._has_results()  # noqa: PTH113 - Never raises.

    def inventories(self) -> list[Path]:
        """The inventories of all writers."""
        return sorted(self.path.glob("inventory*.json"))

    def host_logs(self) -> list[Path]:
        """The host logs of all writers."""
        return sorted(self.path.glob("hosts*.sqlite"))

    def link_logs(self) -> list[Path]:
        """The link logs of all writers."""
        return sorted(self.path.glob("outlinks*.sqlite"))

    @property
    def records_marker(self) -> Path:
        """Exists once a page has records. Without it, `status` need not read the pages' content."""
        return self.pages / "has-records"

    def page_files(self) -> list[Path]:
        """The page files of all writers."""
        return sorted(self.pages.glob("*.sqlite"))

    def page_file(self, component: str, task: int) -> Path:
        return self.pages / f"{_file_name(component)}-{task}{self._suffix}.sqlite"

    def read_manifest(self) -> CrawlManifest:
        try:
            manifest = read_json(self._manifest, CrawlManifest, FORMAT_VERSION, "manifest")
        except MalformedError:
            if not self._has_results():
                raise
            manifest = None
        if manifest or not self._has_results():
            return manifest or CrawlManifest()
        damage.report(f"{self._manifest} is missing or damaged")
        return CrawlManifest(frontier="frontier" if self.default_frontier.is_dir() else None)

    def _has_results(self) -> bool:
        return os.path.isfile(self.settings) and os.path.isdir(self.pages)  # noqa: PTH112, PTH113

    def write_manifest(self, manifest: CrawlManifest) -> None:
        write_json(self._manifest, manifest, draft=self.path / f"crawl{self._suffix}.new")

    def frontier(self) -> Path | None:
        name = self.read_manifest().frontier
        return self.path / name if name else None

    @contextlib.contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Create the folder if need be, and lock it. A `shared` lock admits other shared ones."""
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
        """Reserve a writer name, reusing that of a worker on this machine that has ended."""
        machine = _file_name(socket.gethostname())
        for slot in itertools.count():
            path = self.path / "writers" / f"{machine}-{slot}"
            with explained(path):
                path.parent.mkdir(exist_ok=True)
                file = path.open("a+", encoding="utf-8")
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


def read_json(path: Path, kind: type[T], version: int, what: str) -> T | None:
    """Read a small JSON file and check the version in its `format`. None if it is absent."""
    if not os.path.isfile(path):  # noqa: PTH113 - `is_file` can raise.
        return None
    try:
        with explained(path):
            raw = msgspec.json.decode(path.read_bytes(), type=dict)
        require_version(path, int(raw["format"]), version)
        return msgspec.convert(raw, kind)
    except (ValueError, KeyError, TypeError) as error:
        raise MalformedError(f"{path} is not a crawl's {what}: {error}.") from None


def write_json(path: Path, content: object, draft: Path | None = None) -> None:
    """Replace a JSON file atomically, so that a crash leaves either the old or the new one."""
    draft = draft or path.with_suffix(".new")
    with explained(path):
        with draft.open("wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
            disk.sync_file(file)
        disk.replace(draft, path)


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)
