"""What it means for a page to have changed."""

import hashlib
from typing import Any, Protocol

import msgspec

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first


class ParsedContent(Protocol):
    """A document, or what is stored of one."""

    @property
    def metadata(self) -> Metadata: ...
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def main_text(self) -> str: ...
    @property
    def records(self) -> dict[str, list[dict[str, Any]]]: ...
    @property
    def digest(self) -> str: ...


def signature_of(page: ParsedContent) -> str:
    """Return a hash of what a reader or an extractor sees, so that changed markup does not count.

    For a page without text, it is a hash of the bytes.
    """
    if configured := first(page.metadata, keys.SIGNATURE):
        return configured
    words = " ".join((page.main_text or page.text).split())
    return fingerprint([page.title, words or page.title or page.digest, page.records])


def fingerprint(value: object) -> str:
    encoded = msgspec.msgpack.encode(value, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:20]
