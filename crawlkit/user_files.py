"""The files that settings name, such as filter rules: where they are, and their text."""

import codecs
from collections.abc import Sequence
from pathlib import Path

MAX_BYTES = 16 << 20


class UserFileError(ValueError):
    """The message names the file, and the line if there is one."""


def find(name: str, folders: Sequence[Path]) -> Path:
    """Beside the flux file, where a StormCrawler project keeps it, or in the working directory."""
    places = [it / below for it in folders for below in ("", "src/main/resources")]
    for candidate in [*(place / name for place in places), Path(name)]:
        if candidate.is_file():
            return candidate
    raise UserFileError(f"there is no file {name!r} beside the flux file or in this directory.")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UserFileError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise UserFileError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserFileError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
