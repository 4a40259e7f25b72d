"""The patterns that say whom a client may have notified. It does no I/O."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from crawlkit.urls import parse
from fluxcrawl.service.crawl_requests.entries import Notice

ANYONE = "*"
_DOMAIN = r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
MAILBOX = rf"[A-Za-z0-9_+'-]+(\.[A-Za-z0-9_+'-]+)*@{_DOMAIN}"
NUMBER = r"\+[1-9][0-9]{6,14}"
_FORMS = (
    "Write me@example.com, *@example.com, +15555550123, +1555*, a callback's URL such as "
    "https://example.com/hooks/, or * for anyone"
)


def web_url(text: str) -> str | None:
    """The URL as a browser would send it, or None if it is not http or https, or has a login."""
    url = parse(text) if text.isprintable() else None
    if url is None or url.protocol not in ("http:", "https:") or url.has_credentials():
        return None
    return url.href.partition("#")[0]


def bare_number(text: str) -> str:
    return re.sub(r"[ ().-]", "", text)


def pattern_of(written: str) -> str:
    """A pattern in the form in which it is compared. Raises `ValueError` if it is none."""
    text = written.strip()
    if "*" not in text and (url := web_url(text)):
        return url
    if re.fullmatch(rf"{NUMBER}|\+[1-9][0-9]{{0,13}}\*", number := bare_number(text)):
        return number
    text = f"*{text}" if text.startswith("@") else text
    if re.fullmatch(rf"\*|\*@{_DOMAIN}|{MAILBOX}", text):
        return text.lower()
    raise ValueError(f"{written[:100]!r} is no recipient. {_FORMS}")


def is_allowed(notice: Notice, patterns: Iterable[str]) -> bool:
    return any(pattern == ANYONE or _matches(notice, pattern) for pattern in patterns)


def _matches(notice: Notice, pattern: str) -> bool:
    to = notice.to
    if notice.channel == "email":
        return pattern in (to.lower(), f"*@{to.lower().partition('@')[2]}")
    if to == pattern:
        return True
    if notice.channel == "sms":
        return pattern.endswith("*") and to.startswith(pattern[:-1])
    # A server may decode `..%2F`, and so leave the allowed path.
    if "?" in pattern or "/" not in pattern or ".." in unquote(to.partition("?")[0]):
        return False
    return to.startswith((f"{pattern.removesuffix('/')}/", f"{pattern}?"))
