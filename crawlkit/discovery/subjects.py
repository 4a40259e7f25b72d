"""How close some words are to a subject, from 0 to 1."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

MAX_CHARACTERS = 100_000
"""Of a longer text, only the start is scored."""
SHORTEST_PAGE = 200
"""In words. On a shorter page, one mention would count for too much."""

# Chinese and Japanese have no spaces, so there each character is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"  # Slow to compile, so `re` does that on first use.
_FILLERS = """
    about after all also and any are been before being between both but can could did doe each for
    from had has have her here him his how html http into its just may more most must new not now
    one only other our out over page same see she should some such than that the their them then
    there these they thi those through two under use used using very was were what when where which
    while who will with would you your"""
_STOP_WORDS = frozenset(_FILLERS.split())


def words_of(text: str) -> list[str]:
    """Without case or a final s, so that most plurals match."""
    words = re.findall(_WORD, unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold())
    return [word[:-1] if word[-1] == "s" and len(word) > 3 else word for word in words]


class SubjectScorer(Protocol):
    def of_page(self, words: list[str]) -> float: ...

    def of_link(self, words: list[str]) -> float: ...


class KeywordScorer:
    """A page scores 0.5 if one word in a hundred is a mention. A link needs only one."""

    def __init__(self, keywords: Sequence[str]) -> None:
        self._phrases = {_spaced(words_of(keyword)) for keyword in keywords}

    def of_page(self, words: list[str]) -> float:
        mentions = self._mentions(words)
        return mentions / (mentions + max(len(words), SHORTEST_PAGE) / 100)

    def of_link(self, words: list[str]) -> float:
        return float(self._mentions(words) > 0)

    def _mentions(self, words: list[str]) -> int:
        return sum(map(_spaced(words).count, self._phrases))


def _spaced(words: list[str]) -> str:
    """Each word has a space of its own on either side, so that only whole ones match."""
    return f" {'  '.join(words)} "


class SampleScorer:
    """A page scores the cosine between its words and those of the nearest sample."""

    def __init__(self, samples: Sequence[list[str]]) -> None:
        self._samples = [self.weights(words) for words in samples]
        self._importance: dict[str, float] = {}
        for sample in self._samples:
            most = max(sample.values())
            for word, weight in sample.items():
                self._importance[word] = max(self._importance.get(word, 0), (weight / most) ** 2)

    def of_page(self, words: list[str]) -> float:
        page = self.weights(words)
        return max(
            sum(page[word] * sample[word] for word in page.keys() & sample.keys())
            for sample in self._samples
        )

    def of_link(self, words: list[str]) -> float:
        return max((self._importance.get(word, 0.0) for word in words), default=0.0)

    @staticmethod
    def weights(words: list[str]) -> dict[str, float]:
        """A vector of length 1, without the words that are found in any text."""
        counts = {
            word: count
            for word, count in Counter(words).items()
            if word not in _STOP_WORDS and not word.isdigit() and (len(word) > 2 or word > "\u3040")
        }
        length = math.hypot(*counts.values())
        return {word: count / length for word, count in counts.items()}
