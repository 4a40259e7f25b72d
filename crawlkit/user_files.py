"""The files that settings name, such as filter rules: where they are, and their text."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crawlkit.byte_order_marks import encoding_of
from topology.settings import ConfigError

MAX_BYTES = 16 << 20
CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
INVISIBLE = "\xa0\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
"""The no-break space, and marks without width that come along with copied text."""

_QUOTES = "'\"" + CURLY_QUOTES
_FOREIGN = {
    b"PK\x03\x04": "a spreadsheet, a document or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or a document",
    b"{\\rtf": "rich text",
}


class UnreadableError(ConfigError):
    """A file that cannot be turned into text or JSON, with the line at fault if it is known."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path, self.cause, self.line = path, cause, line

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.cause}"


def find(name: str, folders: Sequence[Path]) -> Path:
    """Look for a file in `folders`, in their `src/main/resources`, and in the working directory.

    `src/main/resources` is where a StormCrawler project keeps such files.
    """
    places = [folder / below for folder in folders for below in ("", "src/main/resources")]
    for candidate in [*(place / name for place in places), Path(name)]:
        if os.path.isfile(candidate):  # noqa: PTH113 - never raises
            return candidate
    tried = "beside the flux file or a --conf file, or in this directory"
    raise ConfigError(f"there is no file {name!r} {tried}.")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return a file's text, with `\\n` for every kind of line end. Raises `UnreadableError`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UnreadableError(path, f"cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > max_bytes:
        raise UnreadableError(path, f"is larger than the limit of {max_bytes >> 20} MiB.")
    if kind := foreign_format(data):
        raise UnreadableError(path, f"this is {kind}. Save it as plain text.")
    try:
        text = _with_newlines(data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        before = _with_newlines(error.object[: error.start].decode(error.encoding, "replace"))
        cause = "this is not UTF-8 text. Save the file as UTF-8."
        raise UnreadableError(path, cause, before.count("\n") + 1) from None
    if "\0" in text:
        cause = "there is a control character here. Save the file as plain UTF-8."
        raise UnreadableError(path, cause, text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\n\ufeff", "\n")  # Left by joining files with `cat`.


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(name: str, folders: Sequence[Path]) -> tuple[Path, Any]:
    path = find(name, folders)
    return path, parse_json(read_text(path), path)


def parse_json(text: str, path: Path) -> Any:
    """Raises `UnreadableError`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        met, cause = text[error.pos : error.pos + 1], error.msg
        if met and met in "'" + CURLY_QUOTES:
            cause = 'it needs straight double quotes (")'
        elif met in ("/", "#"):
            cause = "it cannot have comments"
        elif met in ("]", "}") and text[: error.pos].rstrip().endswith(","):
            cause = "the last item cannot have a comma after it"
        elif met and met in INVISIBLE:
            cause = f"it has the invisible character U+{ord(met):04X}"
        elif "escape" in cause:
            cause = "a backslash must be written twice"
        raise UnreadableError(path, f"this is not JSON: {cause}.", error.lineno) from None
    except (RecursionError, ValueError):
        raise UnreadableError(path, "this is nested too deeply, or has a huge number.") from None


def foreign_format(head: bytes) -> str | None:
    """Name the format if the file is an office document and not plain text."""
    return next((kind for start, kind in _FOREIGN.items() if head.startswith(start)), None)


def unquoted(text: str) -> str:
    """Without the padding and the pair of quotes that typing or pasting left around it."""
    text = text.strip().strip(INVISIBLE)
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        return text[1:-1].strip()
    return text
