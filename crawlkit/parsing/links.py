"""Resolves the links of one page, within that page's limits."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

import can_ada
from w3lib.encoding import resolve_encoding

from crawlkit import urls
from crawlkit.parsing.text import exceeds, label
from crawlkit.parsing.truncation import Part

MAX_ANCHOR = 2000
MAX_LINKS, MAX_LINK_CHARACTERS = 1_000_000, 64_000_000

_DIRECTORY = re.compile(r"https?://[^?#]{1,300}/(?=[^/?#]*+(?:[?#]|$))")
# A reference that means the same on every page of a directory, as "?page=2" does not.
_PLAIN = re.compile(r"(?:https?://)?[\w./][^:]{0,300}")
_QUERY = re.compile(r"([^?#]*\?)([^#]*)(.*)", re.DOTALL)
_CLOUDFLARE = re.compile(r"https?://[^/]+/cdn-cgi/(?:l/|content\?|challenge-platform/)")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")

Resolve = Callable[[can_ada.URL, str], str | None]


class Targets(NamedTuple):
    """The absolute URLs that a page's links lead to."""

    links: dict[str, str]
    """Each target with its first anchor text, without the page itself."""
    by_reference: dict[str, str]
    unusable: list[str]
    """The references that are malformed, or name no place, as `mailto:` does not."""
    surplus: int
    """How many references were beyond the limits."""
    has_cut_anchor: bool = False

    @property
    def cuts(self) -> list[Part]:
        return [Part.LINKS] * (self.surplus > 0) + [Part.ANCHORS] * self.has_cut_anchor

    def of(self, href: str) -> str | None:
        return self.by_reference.get(href) or self.by_reference.get(href.partition("#")[0])


def resolve_all(url: str, base: str, anchors: dict[str, str], resolve: Resolve) -> Targets:
    """`anchors` has the text of each reference on the page `url`."""
    parsed_base = urls.parse(base)
    if parsed_base is None:
        return Targets({}, {}, list(anchors), 0)
    in_directory = _DIRECTORY.match(parsed_base.href)
    known = _known_in(in_directory[0], resolve) if in_directory else {}
    # Many directories have only one page, so nothing is remembered before the second.
    is_remembered, known[""] = "" in known, ""
    by_reference: dict[str, str] = {}
    unusable = []
    links: dict[str, str] = {}
    room, has_cut_anchor = MAX_LINK_CHARACTERS, False
    for reference, anchor in itertools.islice(anchors.items(), MAX_LINKS):
        if not (target := known.get(reference)):
            target = resolve(parsed_base, reference)
            if not target or ("/cdn-cgi/" in target and is_no_place(target)):
                unusable.append(reference)
                continue
            if is_remembered and len(known) < 1000 and _is_worth_keeping(reference, target):
                known[reference] = target
        by_reference[reference] = target
        if not links.get(target):
            if len(anchor) <= MAX_ANCHOR and anchor.isprintable() and "  " not in anchor:
                links[target] = anchor.strip()
            else:
                links[target] = label(anchor, MAX_ANCHOR)
                has_cut_anchor |= exceeds(anchor, MAX_ANCHOR)
        if (room := room - len(target)) < 0:
            break
    if links.pop(url, None) is None:
        links.pop(resolve(parsed_base, url) or url, None)
    surplus = len(anchors) - len(by_reference) - len(unusable)
    return Targets(links, by_reference, unusable, surplus, has_cut_anchor)


def is_no_place(url: str) -> bool:
    """Cloudflare writes these into pages: a masked `mailto:`, or a part of its bot detection."""
    return bool(_CLOUDFLARE.match(url))


def _is_worth_keeping(reference: str, target: str) -> bool:
    return len(target) < 300 and bool(_PLAIN.fullmatch(reference))


@functools.lru_cache(maxsize=32)
def _known_in(_directory: str, _resolve: Resolve) -> dict[str, str]:
    """The pages of one directory mostly have the same links."""
    return {}


@functools.lru_cache(maxsize=32)
def in_charset(resolve: Resolve, charset: str) -> Resolve:
    """`resolve`, for the links of a page in this charset."""
    if charset.startswith("UTF-"):
        return resolve
    return lambda base, reference: resolve(base, with_query_in(charset, reference))


def with_query_in(charset: str, reference: str) -> str:
    """A browser sends a query in the charset of the link's page, and old servers expect that."""
    if reference.isascii() or charset.startswith("UTF-"):
        return reference
    codec, parts = resolve_encoding(charset), _QUERY.fullmatch(reference)
    if not (codec and parts):
        return reference

    def escaped(letters: re.Match[str]) -> str:
        return quote(letters[0], safe="", encoding=codec, errors="xmlcharrefreplace")

    return parts[1] + _NOT_ASCII.sub(escaped, parts[2]) + parts[3]
