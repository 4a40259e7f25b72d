"""Finds a body among the bytes after a head (RFC 9112 sections 6.3 and 7.1)."""

import re

from crawlkit.protocols.http.head import ResponseHead

LONGEST_LINE = 64 * 1024
MOST_TRAILERS = 100
_SIZE = re.compile(rb"[ \t]*([0-9A-Fa-f]{1,16})[ \t]*(?:;.*|\r?)", re.DOTALL)


class Framing:
    """Finds the end of a body. This base class is for a body that ends with its connection."""

    ended = False
    whole = False
    """The last chunk has come, though not yet the end of its trailers."""
    broken = False
    """The framing made no sense, so the rest of the body cannot be found."""
    surplus = False
    """Bytes came after the end."""
    failure: Exception | None = None
    """What broke it, if that is known."""

    def feed(self, data: bytes) -> bytes:
        """The part of `data` that is body."""
        return data


class Counted(Framing):
    """A body whose length Content-Length gives."""

    def __init__(self, length: int) -> None:
        self._left = length

    def feed(self, data: bytes) -> bytes:
        left = self._left
        self._left -= len(data)
        self.ended, self.surplus = self._left <= 0, self._left < 0
        return data[:left]


class Chunked(Framing):
    def __init__(self) -> None:
        self._left = 0  # Of the present chunk.
        self._line = b""
        self._after_chunk = False
        self._trailers = 0

    def feed(self, data: bytes) -> bytes:
        parts, at = [], 0
        while at < len(data) and not (self.ended or self.broken):
            if self._left:
                parts.append(part := data[at : at + self._left])
                self._left -= len(part)
                at += len(part)
                continue
            end = data.find(b"\n", at)
            self._line += data[at:] if end < 0 else data[at:end]
            at = len(data) if end < 0 else end + 1
            if len(self._line) > LONGEST_LINE:
                self.broken = True
            elif end >= 0:
                self._take(self._line)
                self._line = b""
        self.surplus = self.ended and at < len(data)
        return b"".join(parts)

    def _take(self, line: bytes) -> None:
        blank = line in (b"\r", b"")
        if self.whole:
            self._trailers += not blank
            self.ended, self.broken = blank, self._trailers > MOST_TRAILERS
        elif self._after_chunk:
            self._after_chunk, self.broken = False, not blank
        elif size := _SIZE.fullmatch(line):
            self._left = int(size[1], 16)
            self._after_chunk, self.whole = True, not self._left
        else:
            self.broken = True


def framing_of(head: ResponseHead) -> Framing:
    if head.length is not None:
        return Counted(head.length)
    return Chunked() if head.chunked else Framing()
