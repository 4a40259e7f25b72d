"""Chooses what goes into a bundle."""

import re
from collections.abc import Iterator
from pathlib import Path

from crawlkit.protocols.http.credentials import COOKIE_FILE
from flux import bundle
from flux.errors import Location, error_at, shown
from flux.loading.document import FluxDocument
from flux.loading.filter_files import filter_files

# Folders to leave out are recognised by one of these entries, whatever their name.
_MARKERS = {
    "pyvenv.cfg": "a virtual environment",
    "conda-meta": "a virtual environment",
    "CACHEDIR.TAG": "a cache",
    "crawl.json": "a crawl folder",
    "frontier.sqlite": "a frontier",
}
_COOKIES = re.compile(r".*cookies[^.]*\.(txt|sqlite(-wal|-shm)?)", re.IGNORECASE)


class BundleContents:
    """The files to pack for a document, and those beside them that are left out."""

    def __init__(self, document: FluxDocument, output: Path) -> None:
        """Raises `FluxError` if the files are too many or too large."""
        self.files: dict[str, Path] = {}
        """The files to pack, by their name in the bundle."""
        self.left_out: dict[Path, str] = {}
        """The files and folders that are not packed, each with the reason."""
        self.sizes: dict[str, int] = {}
        self._bytes = 0
        self._output = output.resolve()
        flux_file = Path(document.files[0])
        self._at = Location(str(flux_file))
        self._home = flux_file.parent.resolve()
        self._prefixes = {self._home: ""}
        self._cookie_files = {
            Path(str(value)).name
            for key, value in document.config.items()
            if key.lower() == COOKIE_FILE
        }

        self._add(flux_file.name, flux_file)
        self._add_folder("", self._home)
        includes = {
            name: self._add_include(file, document) for name, file in document.includes.items()
        }
        for name, file in filter_files(document).items():
            self._add_filter_file(name, file)
        self.manifest = bundle.BundleManifest(bundle.FORMAT_VERSION, flux_file.name, includes)

    def _add_include(self, file: Path, document: FluxDocument) -> str:
        folder = file.parent.resolve()
        if folder not in self._prefixes:
            self._prefixes[folder] = (
                f"{folder.relative_to(self._home).as_posix()}/"
                if folder.is_relative_to(self._home)
                else f"{bundle.OWN_FOLDER}/includes/{len(self._prefixes)}/"
            )
            # An include may lie in a home folder or in /etc, whose other files are not ours.
            if _supplies_a_class(folder, document):
                self._add_folder(self._prefixes[folder], folder)
        name = self._prefixes[folder] + file.name
        self._add(name, folder / file.name)
        return name

    def _add_filter_file(self, name: str, file: Path) -> None:
        """Unless it is packed already, pack it beside the flux file, where it is sought first."""
        inside = Path(name).as_posix()
        if not bundle.is_safe_name(inside):
            self.left_out[file] = "named by a path outside the bundle, so workers need it there"
        elif f"src/main/resources/{inside}" not in self.files:
            self._add(inside, file)

    def _add_folder(self, prefix: str, folder: Path) -> None:
        for file in self._walk(folder, (folder,)):
            self._add(prefix + file.relative_to(folder).as_posix(), file)

    def _walk(self, folder: Path, trail: tuple[Path, ...]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if reason := self._why_not(path, trail):
                self.left_out[path] = reason
            elif path.is_dir():
                yield from self._walk(path, (*trail, path.resolve()))
            else:
                yield path

    def _why_not(self, path: Path, trail: tuple[Path, ...]) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if path.name in ("__pycache__", "node_modules") or path.suffix == ".pyc":
            return "a cache"
        if path.is_dir():
            if any(passed.is_relative_to(path.resolve()) for passed in trail):
                return "a link to a folder above it"
            return next((why for name, why in _MARKERS.items() if (path / name).exists()), None)
        if not path.is_file():
            return "not a regular file"
        if path.name in self._cookie_files or _COOKIES.fullmatch(path.name):
            return "cookies, which are secret"
        return "a bundle" if path.resolve() == self._output or bundle.is_bundle(path) else None

    def _add(self, name: str, file: Path) -> None:
        if name in self.files:
            return
        if not bundle.is_safe_name(name):
            raise error_at(self._at, f"{shown(file)!r} cannot be unpacked everywhere. Rename it.")
        self.left_out.pop(self._home / name, None)
        self.files[name], self.sizes[name] = file, file.stat().st_size
        self._bytes += self.sizes[name]
        if self._bytes > bundle.MAX_BYTES or len(self.files) > bundle.MAX_FILES:
            largest = shown(self.files[max(self.sizes, key=self.sizes.__getitem__)])
            raise error_at(
                self._at,
                f"the files beside it exceed a bundle's limit of {bundle.LIMITS}; the largest so "
                f"far is {largest}. Give the flux file a folder with only what it needs.",
            )


def _supplies_a_class(folder: Path, document: FluxDocument) -> bool:
    definitions = [
        *document.components.values(),
        *(member.definition for member in document.members.values()),
        *(stream.custom for stream in document.streams if stream.custom),
    ]
    for definition in definitions:
        module = folder.joinpath(*re.split("[.:]", definition.class_name)[:-1])
        if module != folder and (Path(f"{module}.py").is_file() or any(module.glob("*.py"))):
            return True
    return False
