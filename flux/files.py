"""Finding the files that a flux names, and reading them as text."""

import codecs
from pathlib import Path

from flux.findings import Location, refusal

MAX_FILE_BYTES = 1 << 20


def resource(name: str) -> Path:
    """The path of a file that ships with fluxcrawl, such as `crawler.flux`."""
    package = Path(__file__).resolve().parent
    in_wheel, in_checkout = package / "configs", package.parent / "configs"
    return (in_wheel if in_wheel.is_dir() else in_checkout) / name.lstrip("/")


def include_candidates(name: str, folder: Path, *, is_resource: bool) -> list[Path]:
    """Where an include of a flux file in `folder` may be, best first."""
    if is_resource:
        name = name.lstrip("/")
        return [resource(name), folder / name, folder / "src/main/resources" / name]
    # Storm looks only in the working directory, so its projects need that to come first.
    return list(dict.fromkeys([Path(name), folder / name]))


def read_text(path: Path) -> str:
    at = Location(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(at, f"cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise refusal(at, "is larger than the limit of 1 MiB. Keep data in files of its own.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        at = at._replace(line=data.count(b"\n", 0, error.start) + 1)
        raise refusal(at, "this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
