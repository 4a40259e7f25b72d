"""Tells whether two jobs would be sent the same answers, and may so share what they are sent."""

import hashlib
from collections.abc import Mapping
from typing import Any

from crawlkit.http.credentials import CredentialSettings

# Keys by their start. An unknown one counts, since a protocol may declare its own.
_SHAPING = (
    *("http.", "https.", "ftp", "file.", "protocols", "render.", "robots."),
    *("fetcher.middlewares", "sitemap.discovery"),
)
_HARMLESS = ("http.timeout", "http.pool.", "http.dns.", "http.credentials.", "robots.cache.")


def viewpoint(config: Mapping[str, Any]) -> str | None:
    """Equal for equal agents, proxies, address filters and so on. None if it logs in anywhere."""
    own = CredentialSettings.read(config)
    shaping = {
        key: value
        for name, value in config.items()
        if (key := name.lower()).startswith(_SHAPING) and not key.startswith(_HARMLESS)
    }
    secrets = (own.headers, own.query, own.cookies, own.user, shaping.get("ftp.credentials"))
    if any(secrets):
        return None
    return hashlib.sha256(repr(sorted(shaping.items())).encode(errors="replace")).hexdigest()[:16]
