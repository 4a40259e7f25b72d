"""Reads a status line and headers as leniently as browsers do."""

import re

import msgspec

from crawlkit.protocols.http.response import FetchError, WrongVersion
from crawlkit.protocols.http.versions import HTTP_1, HTTP_2

LARGEST_HEAD = 256 * 1024

_MOST_DIGITS = 18
_END = re.compile(rb"\n\r?\n")
_START = re.compile(rb"\s*.{0,4}?(?=HTTP)", re.IGNORECASE | re.DOTALL)
_STATUS = re.compile(r"HTTP(?:/(\d(?:\.\d)?))?[ \t]*(?:([1-9]\d\d)(?!\d)|\r?$)", re.IGNORECASE)
_FIELD = re.compile(r"\n([^\s:]++)[ \t]*+:[ \t]*+(.*[^ \t\r\n]|)")
_HTTP2_SETTINGS = re.compile(rb"\0..\x04\0{5}", re.DOTALL)  # How an HTTP/2 server begins.
_NOTED = frozenset(
    ("connection", "content-encoding", "content-length", "set-cookie", "transfer-encoding")
)


class ResponseHead(msgspec.Struct, frozen=True):
    """A response's status and headers, and what they say about reading its body."""

    version: str
    """As ALPN and `WARC-Protocol` name it."""
    status: int
    headers: list[tuple[str, str]]
    codings: str
    cookies: list[str]
    length: int | None
    chunked: bool
    keep_alive: bool

    @property
    def ends_at_close(self) -> bool:
        return self.length is None and not self.chunked and self.version.startswith("http/")


class HeadReader:
    def __init__(self, method: str = "GET") -> None:
        self._method = method
        self._buffer = b""
        self._searched = 0
        self._room = LARGEST_HEAD

    def feed(self, data: bytes) -> tuple[ResponseHead, bytes] | None:
        """The final response's head and the bytes after it, once it is all there."""
        self._buffer += data
        while self._at_status_line() and (end := _END.search(self._buffer, self._searched)):
            self._room -= end.end()
            if self._room < 0:
                break
            head = _parse(self._buffer[: end.start()].decode("latin-1"), self._method)
            rest, self._buffer, self._searched = self._buffer[end.end() :], b"", 0
            if head.status >= 200:
                return head, rest
            self._buffer = rest
        if len(self._buffer) > self._room:
            raise FetchError("bad response", f"more than {LARGEST_HEAD} bytes of headers")
        if self._buffer[:4].upper() == b"HTTP":
            self._searched = len(self._buffer) - 2
        return None

    def _at_status_line(self) -> bool:
        """Skips blank lines and a few stray bytes, such as a byte-order mark."""
        if self._buffer.startswith(b"HTTP"):
            return True
        if start := _START.match(self._buffer):
            self._buffer = self._buffer[start.end() :]
            return True
        if _HTTP2_SETTINGS.match(self._buffer):
            raise WrongVersion(HTTP_2, "the server speaks only HTTP/2", is_declined=True)
        if len(self._buffer.lstrip()) >= 8:
            raise FetchError("bad response", f"not HTTP: {self._buffer[:40]!r}")
        return False


def _parse(text: str, method: str) -> ResponseHead:
    first = text.partition("\n")[0]
    if not (status_line := _STATUS.match(first)):
        raise FetchError("bad response", f"bad status line: {first[:80]!r}")
    if "\n " in text or "\n\t" in text:  # Folded lines (RFC 9112 section 5.2).
        text = first + "\n" + re.sub(r"\r?\n[ \t]+", " ", text[len(first) + 1 :]).lstrip()
    version = HTTP_1 if status_line[1] == "1.1" else "http/1.0"
    return head_of(version, int(status_line[2] or 200), _FIELD.findall(text), method)


def head_of(version: str, status: int, headers: list[tuple[str, str]], method: str) -> ResponseHead:
    noted: dict[str, list[str]] = {}
    for name, value in headers:
        if (name := name.lower()) in _NOTED:
            noted.setdefault(name, []).append(value)

    transfer = ",".join(noted.get("transfer-encoding", ())).lower()
    connection = ",".join(noted.get("connection", ())).lower()
    empty = status < 200 or status in (204, 304) or method == "HEAD"
    chunked = not empty and "chunked" in transfer
    return ResponseHead(
        version,
        status,
        headers,
        ",".join((*noted.get("content-encoding", ()), transfer)).strip(","),
        noted.get("set-cookie", []),
        0 if empty else None if chunked else _length(noted.get("content-length", [])),
        chunked,
        "close" not in connection and (version != "http/1.0" or "keep-alive" in connection),
    )


def _length(values: list[str]) -> int | None:
    """None for a missing or senseless length, where the body runs until the connection closes."""
    if len(values) == 1 and values[0].isdecimal() and len(values[0]) <= _MOST_DIGITS:
        return int(values[0])
    words = {word.strip() for word in ",".join(values).split(",")}
    if len(words) > 1:  # Browsers refuse this too: it is how responses are smuggled.
        raise FetchError("bad response", "Content-Length headers that disagree")
    word = words.pop()
    return int(word) if word.isdecimal() and len(word) <= _MOST_DIGITS else None
