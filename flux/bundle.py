"""A bundle: a flux file and all that it needs from its own machine, in one zip file.

The flux file's folder is the root of the archive. The manifest and outside includes are in a hidden
folder, which cannot clash with the user's files because hidden files are not packed.
"""

import atexit
import contextlib
import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from crawlkit import disk
from flux.errors import Location, error_at

FORMAT_VERSION = 1
MAX_BYTES = 100 << 20
MAX_FILES = 10_000
LIMITS = f"{MAX_BYTES >> 20} MiB and {MAX_FILES:,} files"
OWN_FOLDER = ".fluxcrawl"
MANIFEST = f"{OWN_FOLDER}/bundle.json"

# RuntimeError is an encrypted member, or a compression that Python lacks.
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_MAKE_ONE = "Make one with 'fluxcrawl bundle'."


class BundleManifest(msgspec.Struct):
    format: int
    flux: str
    includes: dict[str, str] = {}
    """Which member each include stands for, as found when the bundle was made."""


class _Version(msgspec.Struct):
    """The one field of the manifest that every later format must keep."""

    format: int


class UnpackedBundle(NamedTuple):
    flux: Path
    includes: dict[str, Path]


def is_safe_name(name: str) -> bool:
    """Whether it stays inside the folder that it is unpacked in, on any system."""
    parts = set(name.split("/"))
    return parts.isdisjoint({"", ".", ".."}) and not re.search(r"[\\:\0-\x1f\ud800-\udfff]", name)


def is_archive(path: Path) -> bool:
    """Whether it is a zip file, by content, as a mounted file may have any name.

    A pipe is not read, since that would consume it.
    """
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    return False


def is_bundle(path: Path) -> bool:
    if is_archive(path):
        with contextlib.suppress(OSError, *_CORRUPTION_ERRORS), zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    return False


def write(path: Path, manifest: BundleManifest, files: Mapping[str, Path]) -> None:
    """Write a bundle. The same files give the same bytes, and a failure keeps an older bundle."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_member(MANIFEST), msgspec.json.encode(manifest))
            for name, source in sorted(files.items()):
                executable = bool(source.stat().st_mode & stat.S_IXUSR)
                archive.writestr(_member(name, executable=executable), source.read_bytes())
        disk.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def unpack(path: Path) -> UnpackedBundle:
    """Unpack into a private folder that lasts as long as this process, so outlasting workers."""
    at = Location(str(path))
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _checked_manifest(archive, at)
            scratch = tempfile.mkdtemp(prefix="fluxcrawl-")
            atexit.register(shutil.rmtree, scratch, ignore_errors=True)
            root = Path(scratch, path.name)  # So that messages say `job.zip/job.flux:3`.
            for member in archive.infolist():
                target = archive.extract(member, root)
                if member.external_attr >> 16 & stat.S_IXUSR:
                    Path(target).chmod(0o700)
    except (*_CORRUPTION_ERRORS, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise error_at(at, f"the bundle is damaged: {error}. Copy or make it again.") from None
    includes = {name: root / member for name, member in manifest.includes.items()}
    return UnpackedBundle(root / manifest.flux, includes)


def _member(name: str, *, executable: bool = False) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    return member


def _checked_manifest(archive: zipfile.ZipFile, at: Location) -> BundleManifest:
    members, names = archive.infolist(), set(archive.namelist())
    if MANIFEST not in names:
        raise error_at(at, f"this zip file is not a bundle: it has no {MANIFEST}. {_MAKE_ONE}")
    # `zipfile` reads no more of a member than the size that it declares.
    sizes = [member.file_size for member in members if member.filename != MANIFEST]
    too_large = sum(sizes) > MAX_BYTES or archive.getinfo(MANIFEST).file_size > 1 << 20
    if too_large or len(members) > MAX_FILES + 1:
        raise error_at(at, f"the bundle unpacks to more than the limit of {LIMITS}.")
    text = archive.read(MANIFEST)
    if (found := msgspec.json.decode(text, type=_Version).format) > FORMAT_VERSION:
        known = f"this fluxcrawl reads up to {FORMAT_VERSION}"
        raise error_at(at, f"the bundle has format {found}, and {known}. Upgrade fluxcrawl.")
    for member in members:
        name = member.filename
        if not is_safe_name(name.removesuffix("/")) or stat.S_ISLNK(member.external_attr >> 16):
            raise error_at(at, f"the member {name!r} could lead outside the bundle. {_MAKE_ONE}")
    manifest = msgspec.json.decode(text, type=BundleManifest)
    for name in (manifest.flux, *manifest.includes.values()):
        if name not in names:
            raise error_at(at, f"the bundle names {name!r}, and does not hold it. {_MAKE_ONE}")
    return manifest
