"""What a page's text says about it, before and after rendering."""

import itertools
import re

# Keeping the text and adding five times as much scores just below this.
CLOAKED_BELOW = 0.3
COMPARED_CHARS = 100_000

_SCRIPT = re.compile(rb"<script[\s>]", re.I)
# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def has_script(content: bytes) -> bool:
    return _SCRIPT.search(content) is not None


def differs_widely(plain: str, rendered: str) -> bool:
    """By Dice's coefficient over pairs of words: unrelated texts share many single ones."""
    before, after = _word_pairs(plain), _word_pairs(rendered)
    return 2 * len(before & after) < CLOAKED_BELOW * (len(before) + len(after))


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(itertools.pairwise(_WORD.findall(text[:COMPARED_CHARS].lower())))
