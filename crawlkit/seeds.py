"""Reads seed lists: a URL a line, optionally followed by tab-separated `key=value` pairs."""

import codecs
import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit.metadata import MAX_DEPTH, Metadata, first
from crawlkit.protocols.schemes import WEB, how_to_enable
from crawlkit.urls import normalize, parse

MAX_LINE = 65536


class Seed(NamedTuple):
    url: str
    metadata: Metadata


class SeedError(ValueError):
    """A line that is not a seed, or a file that cannot be read."""


def parse_seed(line: str, schemes: Collection[str] = WEB) -> Seed:
    """`schemes` are those that are enabled."""
    if len(line) > MAX_LINE:
        raise SeedError(f"the line is longer than {MAX_LINE} characters")
    written, *pairs = (cell.strip().strip('"') for cell in line.strip().split("\t"))
    if "\ufffd" in written:
        raise SeedError("the line is not UTF-8 text; save the file as UTF-8")
    url = normalize(written)
    if url is None:
        bare = "://" not in written and "@" not in written and {".", ":"} & set(written)
        prefixed = f"http{'' if ':' in written else 's'}://{written}"
        fix = f"; write {prefixed}" if bare and normalize(prefixed) else ""
        shown = written.rpartition("@")[2]  # What comes before may be a password.
        raise SeedError(f"{shown[:200]!r} is not an http or https URL{fix}")
    scheme = url.partition(":")[0]
    if scheme not in schemes:
        raise SeedError(f"{scheme}: URLs are not enabled; {how_to_enable(scheme, schemes)}")
    if "@" in written and (parsed := parse(written)) and parsed.has_credentials():
        place = (
            "ftp.credentials" if scheme.startswith("ftp") else "http.basicauth.user and .password"
        )
        raise SeedError(f"a login in a URL would end up in exports; put it in {place}")
    if " " in written:
        raise SeedError("the URL holds a space; write %20 for it, or a tab before key=value")
    metadata: Metadata = {}
    for pair in filter(None, pairs):
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise SeedError(f"{pair[:80]!r} after the URL is not key=value")
        metadata.setdefault(key.strip().lower(), []).append(value.strip())
    if not first(metadata, MAX_DEPTH, "0").removeprefix("-").isdecimal():
        raise SeedError(f"{MAX_DEPTH} must be a whole number")
    return Seed(url, metadata)


def numbered_lines(source: str) -> Iterator[tuple[int, str]]:
    """Stream a plain or gzip file, or `-` for standard input, without blank and `#` lines."""
    try:
        with _open_text(source) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 2), ""), start=1):
                rest = line
                while len(rest) > MAX_LINE and not rest.endswith("\n"):
                    rest = text.readline(MAX_LINE + 2)
                # Files joined with `cat` have byte-order marks in the middle.
                content = line.lstrip("\ufeff").strip()
                if content and not content.startswith("#"):
                    yield number, content
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SeedError(f"cannot read {source}: {cause}") from error


@contextlib.contextmanager
def _open_text(source: str) -> Iterator[io.TextIOWrapper]:
    # Not sys.stdin itself: a thread still blocked on it at exit would abort the interpreter.
    stdin = source == "-"
    with open(sys.stdin.fileno() if stdin else Path(source), "rb", closefd=not stdin) as file:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        yield io.TextIOWrapper(stream, "utf-16" if wide else "utf-8", errors="replace")
