"""Tells a misspelt name from a different name.

A misspelt key stops a crawl from starting, so likeness alone is not enough: `smtp.timeout` is much
like `http.timeout`. Each word has to be within an edit or two of its counterpart.
"""

import re
from collections.abc import Iterable

_MAX_EDITS = 2
_LONG_WORD = 6  # From this length on, a word is still recognisable after two edits.


def nearest(written: str, known: Iterable[str]) -> str | None:
    """The known name of which `written` is a misspelling, if there is one."""
    edits, name = min(((_edit_distance(written, name), name) for name in known), default=(0, None))
    return name if edits <= _MAX_EDITS else None


def _edit_distance(written: str, name: str) -> int:
    too_many = _MAX_EDITS + 1
    if _letters(written) == _letters(name):
        return 0
    words, wanted = written.lower().split("."), name.lower().split(".")
    if len(words) != len(wanted):
        return too_many
    total = 0
    for word, right in zip(words, wanted, strict=True):
        allowed = _MAX_EDITS if max(len(word), len(right)) >= _LONG_WORD else 1
        edits = next((n for n in range(allowed + 1) if _within(word, right, n)), too_many)
        total += edits
        if total > _MAX_EDITS:
            break
    return total


def _letters(name: str) -> str:
    return re.sub(r"[-_., ]", "", name.lower())


def _within(a: str, b: str, edits: int) -> bool:
    """Whether so many added, dropped, changed or swapped letters turn `a` into `b`."""
    if a == b:
        return True
    if edits == 0 or abs(len(a) - len(b)) > edits:
        return False
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if same is None:
        return True
    a, b = a[same:], b[same:]
    repairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1:2] + a[:1] + a[2:], b)]
    return any(_within(x, y, edits - 1) for x, y in repairs)
