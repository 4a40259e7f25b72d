"""Remembers, roughly and in fixed memory, which URLs this server has passed on to Redis."""

from array import array
from collections.abc import Hashable

WORDS = 1 << 21
"""16 MiB. A fuller filter gives more false hits, and each costs one look-up."""


class BloomFilter:
    """An item's four bits are in one word, which makes a test one read."""

    def __init__(self, words: int = WORDS) -> None:
        self._words = array("Q", [0]) * words

    def add(self, item: Hashable) -> bool:
        """Returns whether it may have been added before."""
        code = hash(item)
        bits = 1 << (code & 63) | 1 << (code >> 6 & 63) | 1 << (code >> 12 & 63)
        bits |= 1 << (code >> 18 & 63)
        index = (code >> 24) % len(self._words)
        before = self._words[index]
        self._words[index] = before | bits
        return before & bits == bits
