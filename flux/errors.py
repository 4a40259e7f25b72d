"""What is wrong with a flux file, and where."""

import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Location(NamedTuple):
    """A line of a file, or a source without lines such as `-c key`."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class Diagnostic(NamedTuple):
    """An error or a warning, and the place in the configuration that it is about."""

    at: Location
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.at}: {'warning: ' if self.warning else ''}{self.message}"


class FluxError(Exception):
    """A configuration that cannot run. Its text has one line for each mistake."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error_at(at: Location, message: str) -> FluxError:
    return FluxError(Diagnostic(at, message))


def in_file_order(diagnostics: Iterable[Diagnostic], files: Sequence[str]) -> list[Diagnostic]:
    """Sort by file and line, and drop repeats. Sources that are not among `files` come last."""
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(files))}

    def position(diagnostic: Diagnostic) -> tuple[int, str, int]:
        source, line = diagnostic.at
        return ranks.get(source, len(ranks)), source, line or 0

    return sorted(dict.fromkeys(diagnostics), key=position)


def summary(error: BaseException) -> str:
    """An exception as part of a sentence."""
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(str(text).split())}".rstrip(":. ")


def raised_at(error: BaseException, folders: Iterable[Path]) -> Location | None:
    """The last line of the user's own code that an exception passed through."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
    ours = Path(__file__).parent
    for name, line in reversed(lines):
        file = Path(name)
        installed = "site-packages" in file.parts or file.is_relative_to(ours)
        if not installed and any(map(file.is_relative_to, folders)):
            return Location(shown(file), line)
    return None


def shown(path: Path) -> str:
    """A path as messages show it: relative to the working directory if it is inside."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
