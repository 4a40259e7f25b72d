"""What a crawl with credentials keeps in its folder. It holds no secret."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawlkit import disk
from crawlkit.protocols.http.sessions import MAX_HOSTS, ControlPage
from crawlkit.urls import domain_of, host_of
from crawlstore import hosts
from crawlstore.database import explained, reading
from crawlstore.folder import CrawlFolder, MalformedError, read_json
from topology.lru import LruCache

FORMAT_VERSION = 1
MAX_LOGIN_PAGES = 32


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


class LoginPages:
    """The URLs that have led a function to a login form. They do so only without a session."""

    def __init__(self, folder: CrawlFolder) -> None:
        self._files = ControlPageFiles(folder)
        self._by_site = LruCache[str, list[ControlPage]](MAX_HOSTS)

    def __contains__(self, url: str) -> bool:
        return (url, False) in self._pages(_forms_of(url))

    def add(self, url: str) -> None:
        if url not in self:
            name = _forms_of(url)
            pages = [ControlPage(url, False), *self._pages(name)][:MAX_LOGIN_PAGES]
            self._files.save(name, self._by_site.put(name, pages))

    def _pages(self, name: str) -> list[ControlPage]:
        pages = self._by_site.use(name)
        return self._by_site.put(name, self._files.load(name)) if pages is None else pages


def _forms_of(url: str) -> str:
    return f"forms of {domain_of(host_of(url))}"


def seed_hosts(host_log: Path) -> Iterator[str]:
    """The hosts of all seeds that the crawl was ever given."""
    if host_log.exists():
        with reading(host_log, hosts.FORMAT_VERSION) as sql:
            if sql:
                yield from (host for (host,) in sql.execute("SELECT host FROM seed_hosts"))
