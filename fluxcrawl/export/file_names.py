"""The path that mirrors a URL, made of names that are harmless on every common file system."""

import hashlib
import mimetypes
import re
import unicodedata
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from crawlkit.urls import mark_of, method_of

MAX_NAME_BYTES, MAX_FOLDERS_BYTES = 120, 600

# A leading dot would make `..`, `.git` or `.htaccess`. Windows drops a trailing dot or space.
_UNSAFE = re.compile(
    r'[\0-\x1f\x7f-\x9f/\\:*?"<>|\u202a-\u202e\u2066-\u2069\udc80-\udcff]|^\.|[. ]$'
)
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,7}$")
_HTML = ".html", ".htm", ".xhtml"
_MARKUP = *_HTML, ".shtml", ".xht", ".svg", ".svgz", ".xml", ".xsl", ".mht", ".mhtml"
_TYPED_BY_NAME = ".css", ".svg", ".xhtml"
"""From a disk, a browser takes these only under their own extension."""


def raw_path(url: str, content_type: str, *, offline: bool = False) -> PurePosixPath:
    """The path for a response. It gets an extension where the URL's would not tell its type."""
    folders, stem, own, query = _parts(url)
    media = content_type.partition(";")[0].strip().lower()
    implied = mimetypes.guess_extension(media) or ""
    if offline and media and not re.search("html|xml", media) and own.lower() in _MARKUP:
        # Under its own name, a browser would run the scripts in a text.
        stem, own = stem + own, implied or ".txt"
    is_misnamed = offline and implied in _TYPED_BY_NAME and own.lower() != implied
    if not own or is_misnamed or (implied == ".html" and own.lower() not in _HTML):
        stem, own = stem + own, implied
    return PurePosixPath(*folders, _safe(stem + query) + own)


def markdown_path(url: str) -> PurePosixPath:
    folders, stem, own, query = _parts(url)
    stem += "" if own.lower() in (*_HTML, ".md") else own
    return PurePosixPath(*folders, f"{_safe(stem + query)}.md")


def disambiguate(path: PurePosixPath, url: str) -> PurePosixPath:
    """Another path for a URL whose path is taken."""
    return path.with_name(f"{path.stem}~{_short_hash(url)}{path.suffix}")


def _parts(url: str) -> tuple[list[str], str, str, str]:
    """Safe folders; then the stem, extension and query of the file."""
    split = urlsplit(url)
    *segments, last = (
        unquote(segment, errors="surrogateescape") for segment in split.path.split("/")
    )
    host = split.netloc.replace(":", "_") or split.scheme
    folders, room = [], MAX_FOLDERS_BYTES
    for segment in filter(None, [host, *segments]):
        folders.append(_safe(segment))
        if (room := room - len(folders[-1].encode()) - 1) < 0:
            folders[-1] = _short_hash("/".join(segments))
            break
    own = match[0] if (match := _EXTENSION.search(last, 1)) else ""
    query = (split.query and f"@{split.query}") + (method_of(url) and f"~{mark_of(url)[1:]}")
    return folders, last.removesuffix(own) or "index", own, query


def _safe(name: str) -> str:
    name = _UNSAFE.sub(_escaped, unicodedata.normalize("NFC", name))
    if len(encoded := name.encode()) > MAX_NAME_BYTES:
        name = f"{encoded[:MAX_NAME_BYTES].decode(errors='ignore')}~{_short_hash(name)}"
    return f"_{name}" if _DEVICE.match(name) else name


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogateescape"))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
