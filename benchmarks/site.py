"""The reference work: three of Debian's manuals, served on loopback."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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

    @property
    def seeds(self) -> list[str]:
        return [f"{base}index.html" for base in self.folders]

    def source(self, url: str) -> Path | None:
        """The file that is served at a URL, if there is one."""
        for base, folder in self.folders.items():
            if url.startswith(base):
                file = folder / unquote(url.removeprefix(base).partition("?")[0])
                return file if file.is_file() else None
        return None


@contextmanager
def serve(layout: str = "three-hosts", copies: int = 1) -> Iterator[Site]:
    """Serve the manuals. The caller must be in a namespace: see `benchmarks.namespace`."""
    if missing := [name for name, root in MANUALS.items() if not (root / "index.html").exists()]:
        raise SetupError(
            f"Manuals are missing. Run: sudo apt-get install --reinstall {' '.join(missing)}\n"
            "(Slim images drop /usr/share/doc: remove that rule from /etc/dpkg/dpkg.cfg.d first.)"
        )
    if not namespace.is_isolated():
        raise SetupError(
            "The manuals link to outside hosts, so they are served only where loopback is the "
            "only network. Use benchmarks.namespace.enter() or isolated()."
        )
    port = free_port()
    folders = {
        LAYOUTS[layout].format(copy=copy, number=number, port=port, package=package): folder
        for copy in range(copies)
        for number, (package, folder) in enumerate(MANUALS.items(), start=1)
    }
    with serve_folders(folders) as log:
        yield Site(folders, log)
