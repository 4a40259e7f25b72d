"""Tells a firewall's challenge, such as a CAPTCHA or a script to run, from a page.

A challenge is only ever reported. Nothing here answers one.
"""

import re

from crawlkit.records import Page

_DECLARING_HEADERS = {
    ("cf-mitigated", "challenge"),  # Cloudflare
    ("x-amzn-waf-action", "challenge"),  # AWS WAF
    ("x-amzn-waf-action", "captcha"),
    ("x-vercel-mitigated", "challenge"),
    ("sg-captcha", "challenge"),  # SiteGround
}
_CHALLENGE_BYTES, _MARKED_BYTES = 50_000, 12_000
_CHALLENGE_TITLE = re.compile(
    rb"<title>\s*(?:(?:solve the |please complete the )?captcha(?: check| challenge| required)?"
    rb"|just a moment|robot check"
    rb"|are you (?:a )?(?:robot|human)|(?:please )?verify (?:that )?you are (?:a )?human"
    rb"|attention required! \| cloudflare|human verification"
    rb"|client challenge|ddos-guard|pardon our interruption)[\s.?!]*</title>",  # The first: Fastly.
    re.IGNORECASE,
)
# Only tags of the challenge itself. These vendors also put scripts into the pages that they let by.
_VENDOR_TAG = re.compile(
    rb"""<(?:script|iframe|div)\s[^<>]{0,200}?(?:
        id=["'](?:sec-if-cpt-container|px-captcha|anubis_challenge)["']  # Akamai, HUMAN, Anubis
      | \.captcha-delivery\.com/  # DataDome
    ) | <iframe\s[^<>]{0,200}?/_Incapsula_Resource\?  # Imperva""",
    re.VERBOSE,
)
# A challenge says a sentence or two. A page with more text than this is about one.
_CHALLENGE_CHARS = 1000
_MARKUP = re.compile(
    rb"<(script|style|svg)\b.*?(?:</\1|\Z)|<[^>]*>?|\s{2,}", re.IGNORECASE | re.DOTALL
)
_PUZZLE = re.compile(rb"<(?:script|form|iframe|img)\b", re.IGNORECASE)
_RELATIVE_LINK = re.compile(
    rb"""<a\s[^<>]{0,500}href\s*=\s*["']?+(?![a-z]+:|//|#|/cdn-cgi/)[^"'\s>]""", re.IGNORECASE
)


def is_challenge(page: Page) -> bool:
    """Whether a response is a challenge, or looks like one."""
    if is_declared(page):
        return True
    content = page.content
    if len(content) >= _CHALLENGE_BYTES:
        return False
    if not _CHALLENGE_TITLE.search(content, 0, 2000) and not (
        len(content) < _MARKED_BYTES and _VENDOR_TAG.search(content)
    ):
        return False
    return page.http_status >= 300 or len(_MARKUP.sub(b"", content)) < _CHALLENGE_CHARS


def is_declared(page: Page) -> bool:
    """Whether a firewall says in a header that this is its challenge."""
    return page.http_status != 200 and any(
        (name.lower(), value.lower()) in _DECLARING_HEADERS for name, value in page.headers
    )


def is_only_a_puzzle(page: Page) -> bool:
    return bool(_PUZZLE.search(page.content)) and not _RELATIVE_LINK.search(page.content)
