"""Short signatures that tell how much two texts share: MinHash over runs of words."""

import functools
import hashlib
import operator
import re
import zlib
from typing import Any

from crawlkit.parsing.words import WordSpacer

NEAR = 0.85
"""Texts that share this much of their shingles are near duplicates."""
SHINGLE_WORDS = 4
MAX_CHARACTERS = 1_000_000

# Crawl folders keep fingerprints, so a change to anything here is a new format.
_HASHES, _BANDS = 128, 16
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han.
_WORD = rf"[^\W{_UNSPACED}]+|[{_UNSPACED}]"
_AT_ONCE = 4096


def fingerprint(text: str) -> bytes:
    """Empty for a text without words. Letter case and punctuation do not count."""
    import numpy as np

    words = _spacer().spaced(text[:MAX_CHARACTERS].lower()).split()
    if not words:
        return b""
    factors = _odd_factors()
    codes = np.fromiter(map(zlib.crc32, words), np.uint64, len(words))
    width = min(SHINGLE_WORDS, len(words))
    shingles = np.zeros(len(words) - width + 1, np.uint64)
    for offset in range(width):
        shingles = (shingles + codes[offset : offset + len(shingles)]) * factors[offset]
        shingles ^= shingles >> np.uint64(32)
    least = [
        np.multiply.outer(factors, shingles[at : at + _AT_ONCE]).min(axis=1)
        for at in range(0, len(shingles), _AT_ONCE)
    ]
    # The top bits of a minimum are mostly zero, and the bottom ones poorly mixed.
    return bytes((np.min(least, axis=0) >> np.uint64(24)).astype("<u2").tobytes())


def similarity(one: bytes, other: bytes) -> float:
    """Estimates the share of their shingles that both texts have, from 0 to 1."""
    if not (one and other):
        return 0.0
    same: int = sum(map(operator.eq, memoryview(one).cast("H"), memoryview(other).cast("H")))
    return same / _HASHES


def bands(signature: bytes) -> list[int]:
    """Look-up keys. Near duplicates share one 99 times in 100, and unrelated texts hardly ever."""
    size = 2 * _HASHES // _BANDS
    return [
        int.from_bytes(hashlib.blake2b(signature[at : at + size], digest_size=7).digest())
        for at in range(0, len(signature), size)
    ]


@functools.cache
def _spacer() -> WordSpacer:
    return WordSpacer(re.compile(_WORD).findall)


@functools.cache
def _odd_factors() -> Any:
    import numpy as np

    return np.frombuffer(hashlib.shake_128(b"shingles").digest(8 * _HASHES), "<u8") | np.uint64(1)
