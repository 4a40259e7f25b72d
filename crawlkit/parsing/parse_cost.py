"""Tells the HTML that may take much time or memory to parse from that whose size bounds both.

The parser cannot be interrupted, and its time is quadratic in stray end tags and in what lies
beyond its greatest depth. So a page with many tags is first fed to it in small pieces, and timed.
"""

import random
import re
import time

import turbohtml

# A page below either of these cannot take much more than a second, and nearly all pages are.
SMALL_BYTES, FEW_TAGS = 100_000, 25_000
LARGE_BYTES = 8 << 20
MAX_TAGS = 120_000
"""A tag can take 2 kB, where it reopens the formatting that earlier ones left unclosed."""
MAX_TRIAL_S = 0.3
"""Ten times what an ordinary page of `MAX_TAGS` takes."""

_WINDOW, _ONE_IN = 512, 16
_PIECE = 8192
_SLOW_SELECTOR = re.compile(r":|~(?!=)|[^\s,>+]\s+[^\s,>+][^,]*[^\s,>+]\s+[^\s,>+]")


def may_be_slow(html: bytes) -> bool:
    if not SMALL_BYTES <= len(html) <= LARGE_BYTES:
        return len(html) > LARGE_BYTES
    if len(html) > 1 << 20 and b"<selectedcontent" in _as_ascii(html):
        return True  # Each holds a copy of an option, which can come to 120 times the page's size.
    if _estimated_tags(html) < FEW_TAGS:
        return False
    return html.count(b"<") > MAX_TAGS or _is_slow_in_trial(html)


def may_be_slow_selector(selector: str) -> bool:
    """One that looks at an element's siblings, its descendants or a chain of its ancestors."""
    return _SLOW_SELECTOR.search(selector) is not None


def _estimated_tags(html: bytes) -> int:
    stride = _WINDOW * _ONE_IN
    starts = range(random.randrange(stride), len(html), stride)  # So that nothing can hide between.
    return _ONE_IN * b"".join([html[at : at + _WINDOW] for at in starts]).count(b"<")


def _is_slow_in_trial(html: bytes) -> bool:
    # This parser has no scripting mode, in which `noscript` holds text as `noembed` does.
    html = _as_ascii(html).replace(b"noscript", b"noembed")
    parser, deadline = (
        turbohtml.IncrementalParser(positions=False),
        time.thread_time() + MAX_TRIAL_S,
    )
    for at in range(0, len(html), _PIECE):
        parser.feed(html[at : at + _PIECE].decode("latin-1"))
        if time.thread_time() > deadline:
            return True
    return False


def _as_ascii(html: bytes) -> bytes:
    return html.replace(b"\0", b"").lower()  # UTF-16 is half zeros.
