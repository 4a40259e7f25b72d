"""Tells a slip of the fingers from a different name.

A misspelt key stops a crawl from starting, so likeness alone is not enough: `smtp.timeout` is
much like `http.timeout`. Each word has to be within a slip or two of its counterpart.
"""

import re
from collections.abc import Iterable

_MOST_SLIPS = 2
_LONG_WORD = 6  # From this length on, a word is still itself after two slips.


def nearest(written: str, known: Iterable[str]) -> str | None:
    """The known name of which `written` is a misspelling, if there is one."""
    slips, name = min(((_slips(written, name), name) for name in known), default=(0, None))
    return name if slips <= _MOST_SLIPS else None


def _slips(written: str, name: str) -> int:
    too_many = _MOST_SLIPS + 1
    if _letters(written) == _letters(name):
        return 0
    words, wanted = written.lower().split("."), name.lower().split(".")
    if len(words) != len(wanted):
        return too_many
    total = 0
    for word, right in zip(words, wanted, strict=True):
        allowed = _MOST_SLIPS if max(len(word), len(right)) >= _LONG_WORD else 1
        slips = next((n for n in range(allowed + 1) if _within(word, right, n)), too_many)
        total += slips
        if total > _MOST_SLIPS:
            break
    return total


def _letters(name: str) -> str:
    return re.sub(r"[-_., ]", "", name.lower())


def _within(a: str, b: str, slips: int) -> bool:
    """Whether so many added, dropped, changed or swapped letters turn `a` into `b`."""
    if a == b:
        return True
    if slips == 0 or abs(len(a) - len(b)) > slips:
        return False
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if same is None:
        return True
    a, b = a[same:], b[same:]
    repairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1:2] + a[:1] + a[2:], b)]
    return any(_within(x, y, slips - 1) for x, y in repairs)
