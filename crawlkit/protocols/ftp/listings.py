"""Reads FTP directory listings. Names stay bytes, since servers use any encoding."""

import re
from collections.abc import Iterator

from crawlkit.protocols.file_trees import DirectoryEntry

_MLSD_TYPE = re.compile(rb"(?:^|;)type=([^;]*)", re.IGNORECASE)
# The columns before the size vary, and the month can be in any language.
_UNIX = re.compile(
    rb"([-dl])\S{9,10}(?: +\S+){1,6}? +\d+ +"
    rb"(?:\S+ +\d\d?|\d{4}-\d\d-\d\d) +(?:\d\d?:\d\d|\d{4}) (.+)"
)
_DOS = re.compile(rb"\d\d[-/]\d\d[-/]\d{2,4} +\d\d:\d\d ?(?:[AP]M)? +(<DIR>|[\d,]+) +(.+)")


def entries(listing: bytes, *, mlsd: bool) -> Iterator[DirectoryEntry]:
    """Lines that name no file or directory, such as `total 12`, are passed over."""
    read = _mlsd_entry if mlsd else _list_entry
    for line in listing.splitlines():
        entry = read(line)
        if entry and entry.name not in (b"", b".", b"..") and b"/" not in entry.name:
            yield entry


def _mlsd_entry(line: bytes) -> DirectoryEntry | None:
    """RFC 3659 section 7.2."""
    facts, _, name = line.partition(b" ")
    kind = found[1].lower() if (found := _MLSD_TYPE.search(facts)) else b"file"
    return None if kind in (b"cdir", b"pdir") else DirectoryEntry(name, kind == b"dir")


def _list_entry(line: bytes) -> DirectoryEntry | None:
    if found := _UNIX.fullmatch(line):
        kind, name = found.groups()
        # A symlink passes for a file. If it is a directory, fetching it redirects.
        return DirectoryEntry(name.partition(b" -> ")[0] if kind == b"l" else name, kind == b"d")
    if found := _DOS.fullmatch(line):
        return DirectoryEntry(found[2], found[1] == b"<DIR>")
    return None
