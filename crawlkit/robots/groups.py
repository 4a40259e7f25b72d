"""Picks our group out of a robots.txt (RFC 9309 section 2.2.1).

Protego would build every rule for every agent, which is quadratic, and match names by prefix.
"""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

from crawlkit.byte_order_marks import split_mark

_LINE = re.compile(r"[ \t]*([A-Za-z]+(?:[ _-](?:agent|delay|map))?)[ \t]*[: \t](.*)", re.IGNORECASE)
_TOKEN = re.compile(r"\s*(\*(?!\S)|[A-Za-z_-]*)")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]")


class AgentGroup(NamedTuple):
    """The lines of a robots.txt that apply to our agent, and the file's sitemaps."""

    rules: list[str]
    sitemaps: list[str]


def group_for(body: bytes, names: Sequence[str]) -> AgentGroup:
    """The lines for the first of `names` that has a group, or else those for `*`."""
    wanted = [*(name.lower() for name in names), "*"]
    rules: dict[str, list[str]] = {}
    addressed: set[str] = set()
    sitemaps, in_rules = [], False
    for line in re.split(r"[\r\n]+", _text(body)):
        if not (match := _LINE.match(line.partition("#")[0])):
            continue
        field, value = re.sub(r"[ _-]", "", match[1].lower()), match[2].strip()
        if field == "useragent":
            addressed, in_rules = set() if in_rules else addressed, False
            for name in (name for name in wanted if _addresses(value.lower(), name)):
                addressed.add(name)
                rules.setdefault(name, [])
        elif field in ("sitemap", "sitemaps"):
            sitemaps.append(value)
        else:
            in_rules |= field.startswith(("allow", "dis", "crawl"))
            for name in addressed if value else ():
                rules[name].append(match[0])
    return AgentGroup(next((rules[name] for name in wanted if name in rules), []), sitemaps)


def _addresses(value: str, name: str) -> bool:
    """Whether a User-agent line is meant for `name`. Both are in lower case."""
    if _TOKEN.fullmatch(name):
        return bool((token := _TOKEN.match(value)) and token[1] == name)
    # RFC 9309 has no names such as `acme bot 2`, so sites write all of it, or its first token.
    # `acme mirror` is another crawler.
    written = " ".join(re.split(r"[/(;]", value)[0].split())
    token = _TOKEN.match(name)
    return bool(written) and written in (" ".join(name.split()), token and token[1])


def _text(body: bytes) -> str:
    charset, body = split_mark(body)
    if charset.startswith("UTF-16"):
        return body.decode(charset, errors="replace")
    for length in (2, 1):  # What is left of a damaged byte-order mark.
        body = body.removeprefix(codecs.BOM_UTF8[:length])
    # Whatever the encoding, these are the bytes that the site's URLs are made of.
    return _HIGH_BYTES.sub(lambda byte: b"%%%02X" % ord(byte[0]), body).decode("ascii")
