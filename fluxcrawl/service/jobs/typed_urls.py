"""The URLs that a person may mean by what they type. It does no I/O."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from urllib.parse import quote

from crawlkit.urls import host_of, normalize

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_KEPT = "!$%&'()*+,/:;=?@[]|~^"


def whole_urls(
    typed: str, origins: Iterable[str], canonical: Callable[[str], str | None]
) -> list[str]:
    """The likeliest first. Without a scheme, it may start with a host or be a path on `origins`."""
    meant = [text := typed.strip()]
    if not _SCHEME.match(text):
        has_host = text.startswith("//") or not text.startswith("/")
        meant = [f"{scheme}://{text.lstrip('/')}" for scheme in ("https", "http") if has_host]
        meant += (origin + text.removeprefix("/") for origin in origins)
    spellings = (
        spelling
        for url in meant
        for form in (url, unicodedata.normalize("NFC", url))
        for spelling in (normalize(form), canonical(form))
    )
    # A URL that is no URL may have been a seed, and was stored as it came.
    return list(dict.fromkeys(filter(None, [*spellings, typed])))


def url_parts(typed: str) -> list[str]:
    """How a part of a URL may be spelled in the stored one, where all is ASCII."""
    text = typed.strip()
    cases = (text, text.lower(), text.capitalize(), text.upper())
    forms = (unicodedata.normalize(form, case) for form in ("NFC", "NFD") for case in cases)
    parts = [text, *(quote(form, _KEPT, errors="replace") for form in forms)]
    url = None if text.isascii() else normalize(text if _SCHEME.match(text) else f"http://{text}")
    if url and "xn--" in host_of(url):
        parts.append(url.partition("://")[2].removesuffix("/"))
    return list(dict.fromkeys(part.lower() for part in parts))
