"""The URLs that a style sheet loads: `@import`, `url()` and `image-set()`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crawlkit.parsing.charsets import decoded

_STRING = r"""(?: "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' )"""
_GAP = r"(?: \s++ | /\*.*?(?:\*/|\Z) )*+"
# Comments and strings are matched too, so that nothing inside them is taken for a URL.
_TOKEN = re.compile(
    rf"""(?=[/"'\\@uUiI()}}]) (?:
        /\*.*?(?:\*/|\Z) | \\. | @namespace[^;{{}}]*+
      | (?P<import> @import {_GAP} ) (?: url\(\s*+ )?+
          (?P<sheet> {_STRING} | (?<=[(\s]) (?:[^\s"'()\\;]++|\\.)++ )
      | (?<![\w-]) url\(\s*+
          (?P<url> {_STRING} | (?:[^\s"'()\\]++|\\[0-9a-f]{{1,6}}\s?|\\.)*+ ) \s*+\)?
      | (?P<string> {_STRING} ) | "[^\n]*+ | '[^\n]*+
      | (?P<set> image-set\( ) | (?P<font> @font-face ) | [()}}]
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|\n|(.))", re.DOTALL)
_CHARSET = re.compile(rb'@charset "([\w.:-]{1,40})";')


class CssUrl(NamedTuple):
    """A URL in a style sheet. `start` and `end` enclose it with its quotes."""

    reference: str
    kind: str
    start: int
    end: int


def css_urls(css: str) -> Iterator[CssUrl]:
    in_font, set_depth = False, 0
    for token in _TOKEN.finditer(css):
        group = token.lastgroup
        if group in ("sheet", "url") or (group == "string" and set_depth == 1):
            kind = "style" if group == "sheet" else "font" if in_font else "image"
            yield CssUrl(_value(token[group]), kind, *token.span(group))
        elif group == "set":
            set_depth = 1
        elif group == "font":
            in_font = True
        elif token[0] == "}":
            in_font, set_depth = False, 0
        elif set_depth:
            set_depth += (token[0] == "(") - (token[0] == ")")


def decoded_css(url: str, content: bytes, content_type: str) -> str:
    if "charset" not in content_type.lower() and (rule := _CHARSET.match(content)):
        content_type += f"; charset={rule[1].decode()}"
    return decoded(url, content, content_type, markup=False).text


def _value(written: str) -> str:
    text = written[1:-1] if written.startswith(('"', "'")) else written
    return _ESCAPE.sub(_unescaped, text) if "\\" in text else text


def _unescaped(escape: re.Match[str]) -> str:
    if not escape[1]:
        return escape[2] or ""
    code = int(escape[1], 16)
    return chr(code) if 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF else "\ufffd"
