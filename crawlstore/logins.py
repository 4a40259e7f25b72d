"""What a crawl with credentials keeps in its folder. It holds no secret."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawlkit import disk
from crawlkit.protocols.http.sessions import ControlPage
from crawlstore import hosts
from crawlstore.database import explained, reading
from crawlstore.folder import CrawlFolder, MalformedError, read_json

FORMAT_VERSION = 1


class _ControlPages(msgspec.Struct):
    format: int
    pages: list[ControlPage] = []


class ControlPageFiles:
    """Stores pages that worked while logged in, in a file for each host, as one task fetches it."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._directory = folder.path / "logins"

    def load(self, host: str) -> list[ControlPage]:
        try:
            stored = read_json(self._path(host), _ControlPages, FORMAT_VERSION, "login record")
        except MalformedError:
            return []  # The next good page writes it anew.
        return stored.pages if stored else []

    def save(self, host: str, pages: list[ControlPage]) -> None:
        path = self._path(host)
        draft = path.with_suffix(".part")
        with explained(path):
            self._directory.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(_ControlPages(FORMAT_VERSION, pages)))
            disk.replace(draft, path)

    def _path(self, host: str) -> Path:
        return self._directory / f"{hashlib.sha256(host.encode()).hexdigest()[:32]}.json"


def seed_hosts(host_log: Path) -> Iterator[str]:
    """The hosts of all seeds that the crawl was ever given."""
    if host_log.exists():
        with reading(host_log, hosts.FORMAT_VERSION) as sql:
            if sql:
                yield from (host for (host,) in sql.execute("SELECT host FROM seed_hosts"))
