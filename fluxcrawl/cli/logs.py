"""Standard error: log lines, as text or JSON, under which a terminal shows one live line."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

_LEVELS = ("debug", "info", "warning", "error")
ERASE_LINE = "\r\x1b[K"
_LOGIN = re.compile(r"(?<=://)[^/?#\s]*@")  # A crawl may be told to keep these in its URLs.


def printable(text: str) -> str:
    """Escape control characters, so that crawled text cannot move the cursor or fake a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_terminal() -> bool:
    """Whether standard error can show a line that is redrawn."""
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, _LOGIN.sub("", text).split("\n")))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        text = _printable_lines(super().format(record)).replace("\n", "\n    ")
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{text}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": when, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(fields | {"message": _LOGIN.sub("", super().format(record))})


class _Console(logging.Handler):
    """Writes log lines to standard error, and redraws the progress line below them."""

    json = False
    is_relayed_live = False
    """Standard error is a pipe, but what reads it shows a live line."""
    reworded: Callable[[str], str] = str
    """What `say` does to its text, for a caller who is not at the command line."""
    _live = ""

    @property
    def interactive(self) -> bool:
        return not self.json and (is_terminal() or self.is_relayed_live)

    def emit(self, record: logging.LogRecord) -> None:
        self.write(self.format(record) + "\n")

    def write(self, text: str, live: str | None = None) -> None:
        erase = ERASE_LINE if self._live else ""
        self._live = self._live if live is None else live
        try:
            sys.stderr.write(f"{erase}{text}{self._live}")
            sys.stderr.flush()
        except OSError:
            pass  # A full disk or a closed terminal must not take the crawl down with it.


console = _Console()


def level_choices(text: str) -> list[tuple[str, str]]:
    """Parse `LEVEL` or `PACKAGE=LEVEL`, separated by commas."""
    choices = []
    for item in text.split(","):
        package, _, level = item.strip().rpartition("=")
        level = "warning" if level.lower() == "warn" else level.lower()
        if level not in _LEVELS:
            raise argparse.ArgumentTypeError(f"{level!r} is not one of {', '.join(_LEVELS)}")
        choices.append((package, level.upper()))
    return choices


def configure(levels: Iterable[tuple[str, str]], form: str) -> None:
    console.json = form == "json"
    console.setFormatter(_JsonFormatter() if console.json else _TextFormatter())
    logging.root.handlers = [console]
    for package, level in [("", "INFO"), *levels]:
        logging.getLogger(package).setLevel(level)


def say(text: str, level: int = logging.INFO) -> None:
    """Tell the user something, whatever the log level."""
    text = console.reworded(text)
    if console.json:
        console.handle(logging.LogRecord("fluxcrawl", level, "", 0, text, None, None))
    else:
        console.write(_printable_lines(text) + "\n")


def error(text: str) -> None:
    single = "\n" not in text and not console.json
    say(f"error: {text}" if single else text, logging.ERROR)
