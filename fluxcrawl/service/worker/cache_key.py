"""Tells whether two jobs would be sent the same answers, and may so share what they are sent."""

import hashlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from crawlkit.metadata import DEPTH, number
from crawlkit.protocols.http.credentials import CredentialSettings
from crawlkit.records import Page

IN_SESSION = "fetch.in.session"

# Keys by their start. An unknown one counts, since a protocol may declare its own.
_SHAPING = (
    *("http.", "https.", "ftp", "file.", "protocols", "render.", "robots."),
    *("fetcher.middlewares", "sitemap.discovery"),
)
_HARMLESS = ("http.timeout", "http.pool.", "http.dns.", "http.credentials.", "robots.cache.")


def cache_key(config: Mapping[str, Any]) -> str | None:
    """A hash of the settings that shape responses, such as agent, proxies and address filters.

    It is None for a job with credentials, whose responses are never shared.
    """
    own = CredentialSettings.read(config)
    shaping = {
        key: value
        for name, value in config.items()
        if (key := name.lower()).startswith(_SHAPING) and not key.startswith(_HARMLESS)
    }
    secrets = (own.headers, own.has_credentials, shaping.get("ftp.credentials"))
    if any(secrets):
        return None
    return hashlib.sha256(repr(sorted(shaping.items())).encode(errors="replace")).hexdigest()[:16]


class LoginDetector:
    """Notices when a seed may have signed the job in, as a magic link does.

    The pages that its cookie then opens must not be reused for other clients.
    """

    def __init__(self) -> None:
        self.is_open = False

    def observe(self, page: Page) -> None:
        if number(page.metadata, DEPTH) <= 0 and page.header("set-cookie"):
            url = urlsplit(page.url)
            self.is_open |= url.path != "/" or bool(url.query or url.username)
