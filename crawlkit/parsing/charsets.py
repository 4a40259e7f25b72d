"""A page's charset, as a browser decides it: mark, header, declaration, and then a guess."""

import functools
from typing import NamedTuple

from frostwork import encoding
from w3lib.encoding import http_content_type_encoding


class Source(NamedTuple):
    utf8: bytes
    """Without a byte-order mark. What claimed to be UTF-8 may still hold invalid bytes."""
    charset: str
    guessed: bool

    @property
    def text(self) -> str:
        return self.utf8.decode(errors="replace")


def decoded(url: str, content: bytes, content_type: str, *, markup: bool = True) -> Source:
    """Only `markup` can declare its own charset: in plain text a meta tag is just text."""
    charset, mark_length = encoding.bom_encoding(content) or (None, 0)
    charset = charset or _named_in(content_type[:200])
    if not charset and markup:
        # The library panics where the content ends with these five bytes.
        charset = encoding.declared_encoding(content + b">" * (content[-5:].lower() == b"<meta"))
    guessed = not charset
    charset = charset or encoding.autodetect_encoding(content, url=url)
    body = content[mark_length:]
    utf8 = body if charset == "UTF-8" else encoding.decode(body, charset).encode()
    return Source(utf8, charset, guessed)


@functools.lru_cache(maxsize=64)
def _named_in(content_type: str) -> str | None:
    label = http_content_type_encoding(content_type)
    return encoding.resolve_label(label) if label else None
