"""Presents a tree of files, on a disk or an FTP server, as a web server would."""

import functools
import html
import mimetypes
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from crawlkit.records import Page
from crawlkit.urls import origin_of

CHUNK = 1 << 18

_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")


class DirectoryEntry(NamedTuple):
    name: bytes
    is_directory: bool


def path_of(url: str) -> bytes | None:
    """The decoded path of a normalised URL, or None if decoding would change its meaning."""
    written = url[len(origin_of(url)) :].partition("?")[0]
    names = [unquote_to_bytes(name) for name in written.split("/")]
    # A line break would end an FTP command and start another.
    if any(b"/" in name or name in (b".", b"..") or _CONTROL.search(name) for name in names):
        return None
    return b"/".join(names)


def redirect_page(url: str, path: bytes) -> Page:
    return Page(url, http_status=301, headers=[("Location", origin_of(url) + _escaped(path))])


def file_page(url: str, path: bytes, content: bytes, truncated: str) -> Page:
    extension = posixpath.splitext(path)[1].decode("latin-1").lower()
    content_type = _media_types().get(extension, "application/octet-stream")
    return Page(url, content, headers=[("Content-Type", content_type)], truncated=truncated)


def listing_page(
    url: str, path: bytes, entries: Iterable[DirectoryEntry], limit: int, truncated: str = ""
) -> Page:
    """It has no link to the parent, so that a crawl stays below where it began."""
    lines = [f"<!doctype html>\n<title>Index of {_as_text(path)}</title>\n<ul>\n".encode()]
    size = len(lines[0])
    for entry in entries:
        name = entry.name + b"/" * entry.is_directory
        line = f'<li><a href="./{_escaped(name)}">{_as_text(name)}</a>\n'.encode()
        if (size := size + len(line)) > limit:
            truncated = "length"
            break
        lines.append(line)
    content = b"".join([lines[0], *sorted(lines[1:])])[:limit]
    headers = [("Content-Type", "text/html; charset=utf-8")]
    return Page(url, content, headers=headers, truncated=truncated)


def _escaped(path: bytes) -> str:
    # Leaves what a link written by hand would leave, so that a file has one URL.
    return quote(path, safe="/!$'()*+,:=@")


def _as_text(name: bytes) -> str:
    return html.escape(name.decode(errors="replace"))


@functools.cache
def _media_types() -> dict[str, str]:
    """Python's own table and not the system's, so that every worker gives the same answer."""
    missing = {".xhtml": "application/xhtml+xml", ".md": "text/markdown", ".gz": "application/gzip"}
    return mimetypes.MimeTypes().types_map[True] | missing
