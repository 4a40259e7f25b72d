"""A body as pieces of text, whatever its compression and encoding."""

import codecs
import contextlib
import itertools
import re
import zlib
from collections.abc import Iterator

from crawlkit.byte_order_marks import encoding_of, split_mark

GZIP_MAGIC = b"\x1f\x8b"
PIECE_BYTES = 65536
MAX_TEXT = 16384
"""Characters kept of a field or a line. One that has this many may be incomplete."""

_GZIP_STEP = 4096
_DECLARED = re.compile(rb"<\?xml[^>]{0,100}?encoding\s*=\s*[\"']([\w-]{1,40})")
# Only these declared charsets are used, because Python also has codecs that are not charsets. A
# declaration of UTF-16 that can be read as ASCII is wrong.
_LEGACY_CHARSETS = ("iso8859", "cp", "koi8", "gb", "big5", "euc", "shift_jis")


class UnpackedText:
    """Iterates over a body's text in pieces, unpacking gzip, and stops at `limit_bytes`.

    Each piece takes little time. Afterwards, `cut` says whether the text was incomplete.
    """

    def __init__(self, content: bytes, limit_bytes: int) -> None:
        self._content = content
        self._limit_bytes = limit_bytes
        self.cut = False

    def __iter__(self) -> Iterator[str]:
        pieces = self._within_limit()
        head = b""
        while len(head) < 200 and (piece := next(pieces, None)) is not None:
            head += piece
            yield ""
        decoder = codecs.getincrementaldecoder(_charset(head))(errors="replace")
        yield from map(decoder.decode, itertools.chain([head], pieces))

    def _within_limit(self) -> Iterator[bytes]:
        content, room = self._content, self._limit_bytes
        for piece in self._gunzip() if content.startswith(GZIP_MAGIC) else _slices(content):
            yield piece[:room]
            room -= len(piece)
            if room < 0:
                self.cut = True
                return

    def _gunzip(self) -> Iterator[bytes]:
        stream, self.cut = zlib.decompressobj(31), True
        with contextlib.suppress(zlib.error):  # What came before the damage still counts.
            for data in _slices(self._content, _GZIP_STEP):
                rest = data
                while rest:
                    if stream.eof:
                        stream = zlib.decompressobj(31)
                    piece = stream.decompress(rest, PIECE_BYTES)
                    rest = stream.unused_data if stream.eof else stream.unconsumed_tail
                    self.cut = not stream.eof
                    yield piece


def _slices(content: bytes, size: int = PIECE_BYTES) -> Iterator[bytes]:
    return (content[start : start + size] for start in range(0, len(content), size))


def _charset(head: bytes) -> str:
    encoding, (marked, _) = encoding_of(head), split_mark(head)
    if marked or encoding.startswith("utf-16"):
        return encoding
    with contextlib.suppress(LookupError):
        declared = _DECLARED.search(head, 0, 1024)
        name = codecs.lookup(declared[1].decode()).name if declared else ""
        if name.startswith(_LEGACY_CHARSETS):
            return name
    return "utf-8"
