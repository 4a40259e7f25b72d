"""A page's charset, as a browser decides it: mark, header, declaration, and then a guess."""

import codecs
import functools
import re
from typing import NamedTuple

import turbohtml
from turbohtml.detect import Detection, detect

from crawlkit import urls
from crawlkit.byte_order_marks import split_mark

_IN_HEADER = re.compile(r"charset\s*=\s*[\"']?([\w.:-]+)", re.IGNORECASE)
_IN_XML_DECLARATION = re.compile(rb"<\?xml[^>]{0,200}?encoding\s*=\s*[\"']([\w.:-]+)")
_XML_IN_UTF_16 = {b"<\0?\0x\0": "UTF-16LE", b"\0<\0?\0x": "UTF-16BE"}
_TOP_LEVEL_DOMAIN = re.compile(r"\.([a-z][a-z0-9-]*)$")
# The standard wants the meta tag within the first of these sizes. Browsers also find a later one.
_META_WITHIN_BYTES = (1024, 65_536)


class DecodedText(NamedTuple):
    """The text of a body, without a byte-order mark."""

    text: str
    charset: str
    """Its name in the WHATWG Encoding Standard."""
    guessed: bool


def decoded(url: str, content: bytes, content_type: str, *, markup: bool = True) -> DecodedText:
    """Only `markup` can declare its own charset: in plain text a meta tag is just text."""
    marked, unmarked = split_mark(content)
    declared = marked or _named_in(content_type[:200]) or (markup and _declared(content))
    charset = declared or _guess(url, content)
    return DecodedText(unmarked.decode(f"whatwg-{charset}"), charset, not declared)


@functools.lru_cache(maxsize=64)
def _named_in(content_type: str) -> str | None:
    label = _IN_HEADER.search(content_type)
    return charset_named(label[1]) if label else None


def charset_named(label: str) -> str | None:
    """The standard name of the charset that a label such as `latin1` stands for."""
    try:
        return turbohtml.parse(b"", encoding=label).encoding
    except LookupError:
        return None


def _declared(content: bytes) -> str | None:
    for size in _META_WITHIN_BYTES:
        if (at := content[:size].lower().rfind(b"charset")) >= 0:
            end = content.find(b">", at, at + 200) + 1 or at + 200
            find = _in_usual_meta_tag if size == _META_WITHIN_BYTES[0] else _in_meta_tag
            if charset := find(content[:end]):
                return charset
    if label := _IN_XML_DECLARATION.match(content):
        charset = charset_named(label[1].decode())
        return "UTF-8" if charset in _XML_IN_UTF_16.values() else charset  # It was read as ASCII.
    return _XML_IN_UTF_16.get(content[:6])


def _in_meta_tag(start: bytes) -> str | None:
    tree = turbohtml.parse(start, positions=False)
    return tree.encoding if tree.encoding_confidence == "certain" else None


_in_usual_meta_tag = functools.lru_cache(maxsize=64)(_in_meta_tag)  # A site's pages start alike.


def _guess(url: str, content: bytes) -> str:
    try:
        codecs.utf_8_decode(content, "strict", False)  # A body may be cut within a character.
        if b"\x1b$" not in content:  # ISO-2022-JP is ASCII with such escapes.
            return "UTF-8"
    except UnicodeDecodeError:
        pass
    domain = _TOP_LEVEL_DOMAIN.search(urls.host_of(url))
    return detect(content, Detection(tld=domain[1] if domain else None)).encoding or "UTF-8"
