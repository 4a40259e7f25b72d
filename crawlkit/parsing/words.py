"""Splits a text into words several times faster than a regular expression finds them."""

import functools
from collections.abc import Callable, Sized

_ASCII = bytes(range(128))
# A pass over the text for each of more characters than this is slower than one `str.translate`.
_MOST_PASSES = 24


class WordSpacer:
    """Puts spaces between the words of a text, so that splitting at spaces gives the words.

    `split` says what a word is. It is asked once about each character, which must be a part of
    words, a word by itself as in Chinese, or a gap between words.
    """

    def __init__(self, split: Callable[[str], Sized], keep: str = "") -> None:
        """The ASCII signs in `keep` are left for the caller to deal with."""

        @functools.lru_cache(50_000)
        def spelling(character: str) -> str:
            return (character, " ", f" {character} ")[len(split(f"a{character}a")) - 1]

        self._spelling = spelling
        signs = "".join(sign if sign in keep else spelling(sign) for sign in _ASCII.decode())
        self._table = signs.encode() + bytes(range(128, 256))

    def spaced(self, text: str) -> bytes:
        """The text with spaces between its words, as UTF-8, on which these steps are quickest."""
        return respelled(text, self._spelling).encode(errors="replace").translate(self._table)


def respelled(text: str, spelling: Callable[[str], str]) -> str:
    """The text with each character outside ASCII replaced by its `spelling`."""
    if text.isascii():
        return text
    others = set(text.encode(errors="replace").translate(None, _ASCII).decode())
    changes = {old: new for old in others if (new := spelling(old)) != old}
    if len(changes) > _MOST_PASSES:
        return text.translate(str.maketrans(changes))
    for old, new in changes.items():
        text = text.replace(old, new)
    return text
