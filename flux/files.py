"""Finding the files that a flux names, and reading them as text."""

import os
from pathlib import Path

from crawlkit import user_files
from flux.errors import Location, error_at

MAX_FILE_BYTES = 1 << 20
MAVEN_RESOURCES = "src/main/resources"


def resource(name: str) -> Path:
    """The path of a file that ships with fluxcrawl, such as `crawler.flux`."""
    package = Path(__file__).resolve().parent
    in_wheel, in_checkout = package / "configs", package.parent / "configs"
    return (in_wheel if in_wheel.is_dir() else in_checkout) / name.lstrip("/")


def maven_root(folder: Path) -> Path | None:
    """The Maven project that a flux file in `folder` belongs to, as in `conf/crawler.flux`."""
    folder = folder.resolve()
    nearby = (folder, *folder.parents[:3])
    return next((root for root in nearby if os.path.isfile(root / "pom.xml")), None)  # noqa: PTH113


def include_candidates(name: str, folder: Path, *, is_resource: bool) -> list[Path]:
    """Where an include of a flux file in `folder` may be, best first."""
    root = maven_root(folder) or folder
    if is_resource:
        name = name.lstrip("/")
        own = [place / MAVEN_RESOURCES / name for place in (folder, root)]
        return [resource(name), folder / name, *own]
    # Storm looks only in the working directory, so its projects need that to come first.
    return list(dict.fromkeys([Path(name), folder / name, root / name]))


def read_text(path: Path) -> str:
    try:
        return user_files.read_text(path, MAX_FILE_BYTES)
    except user_files.UnreadableError as error:
        raise error_at(Location(str(path), error.line), error.cause) from None
