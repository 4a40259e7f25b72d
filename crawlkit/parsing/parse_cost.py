"""Tells the HTML that may take much time or memory to parse from that whose size bounds both.

Each stray end tag is looked for in all open elements, so many of both take quadratic time.
"""

import random
import re
from collections import Counter

# A smaller page cannot take more than a second, and most pages are spared the check.
SMALL_BYTES = 100_000
LARGE_BYTES = 4 << 20
MAX_UNMATCHED_TAGS = 30_000
MAX_TAGS = 120_000
"""A tag can take 2 kB, where it reopens the formatting that earlier ones left unclosed."""

_WINDOW, _ONE_IN = 2048, 32
_TAG = re.compile(rb"<(/?[a-z][^\s/>]*)")
_SLOW_SELECTOR = re.compile(r":|~(?!=)|[^\s,>+]\s+[^\s,>+][^,]*[^\s,>+]\s+[^\s,>+]")
_NEED_NO_END = frozenset(
    b"area br col dd dt hr img input li link meta option p td th tr wbr".split()
)


def may_be_slow(html: bytes) -> bool:
    if not SMALL_BYTES <= len(html) <= LARGE_BYTES:
        return len(html) > LARGE_BYTES
    if len(html) > 1 << 20 and b"<selectedcontent" in html.replace(b"\0", b"").lower():
        return True  # Each holds a copy of an option, which can come to 120 times the page's size.
    stride = _WINDOW * _ONE_IN
    starts = range(random.randrange(stride), len(html), stride)  # So that nothing can hide between.
    windows = [html[at : at + _WINDOW] for at in starts]
    if b"".join(windows).count(b"<") * _ONE_IN <= MAX_UNMATCHED_TAGS:  # As on nearly every page.
        return False
    if html.count(b"<") > MAX_TAGS:
        return True
    return sum(map(_unmatched, windows)) * _ONE_IN > MAX_UNMATCHED_TAGS


def may_be_slow_selector(selector: str) -> bool:
    """One that looks at an element's siblings, its descendants or a chain of its ancestors."""
    return _SLOW_SELECTOR.search(selector) is not None


def _unmatched(window: bytes) -> int:
    window = window.replace(b"\0", b"").lower()  # UTF-16 is half zeros.
    balance: Counter[bytes] = Counter()
    for tag, count in Counter(_TAG.findall(window)).items():
        balance[tag.lstrip(b"/")] += -count if tag.startswith(b"/") else count
    return sum(
        abs(count) for name, count in balance.items() if count < 0 or name not in _NEED_NO_END
    )
