"""Folders of pages served on loopback, and the three Debian manuals as such a site."""

import gzip
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from benchmarks import namespace
from benchmarks.nginx import AccessLog, free_port, serve_folders
from benchmarks.prerequisites import SetupError

MANUALS = {
    "postgresql-doc-15": Path("/usr/share/doc/postgresql-doc-15/html"),
    "python3.11-doc": Path("/usr/share/doc/python3.11/html"),
    "sqlite3-doc": Path("/usr/share/doc/sqlite3"),
}

# Each layout is the base URL of a manual.
LAYOUTS = {
    "three-hosts": "http://127.0.{copy}.{number}:{port}/",
    "one-host": "http://127.0.{copy}.1:{port}/{package}/",
}


@dataclass(frozen=True)
class Site:
    folders: Mapping[str, Path]  # By base URL.
    log: AccessLog
    gzipped: bool = False  # Whether the files are stored, and sent, as `page.html.gz`.

    @property
    def seeds(self) -> list[str]:
        return [f"{base}index.html" for base in self.folders]

    def source(self, url: str) -> Path | None:
        """The file of the HTML page that is served at a URL, if there is one."""
        for base, folder in self.folders.items():
            if url.startswith(base):
                path = unquote(url.removeprefix(base).partition("?")[0])
                file = folder / (f"{path}.gz" if self.gzipped else path)
                return file if path.endswith(".html") and file.is_file() else None
        return None

    def html(self, url: str) -> bytes | None:
        if (file := self.source(url)) is None:
            return None
        return gzip.decompress(file.read_bytes()) if self.gzipped else file.read_bytes()


@contextmanager
def serving(folders: Mapping[str, Path], *, gzipped: bool = False) -> Iterator[Site]:
    """Serve each folder at its base URL. The caller must be in a namespace."""
    if not namespace.is_isolated():
        raise SetupError(
            "The pages link to outside hosts, so they are served only where loopback is the "
            "only network. Use benchmarks.namespace.enter() or isolated()."
        )
    with serve_folders(folders, gzipped=gzipped) as log:
        yield Site(folders, log, gzipped)


def serve(
    layout: str = "three-hosts", copies: int = 1, packages: Collection[str] = MANUALS
) -> AbstractContextManager[Site]:
    """Serve the manuals of these Debian packages."""
    if missing := [name for name in packages if not (MANUALS[name] / "index.html").exists()]:
        raise SetupError(
            f"Manuals are missing. Run: sudo apt-get install --reinstall {' '.join(missing)}\n"
            "(Slim images drop /usr/share/doc: remove that rule from /etc/dpkg/dpkg.cfg.d first.)"
        )
    base, port = LAYOUTS[layout], free_port()
    return serving(
        {
            base.format(copy=copy, number=number, port=port, package=package): MANUALS[package]
            for copy in range(copies)
            for number, package in enumerate(packages, start=1)
        }
    )
