"""The language that a text is written in."""

import itertools

from crawlkit.parsing.language_model import identifier

MIN_LETTERS = 20
_SAMPLES = 4
# Most texts are plain from a glance. The others get a longer look.
_GLANCE_CHARACTERS, _LOOK_CHARACTERS = 60, 400
_CERTAIN = 0.9


def language_of(text: str) -> str:
    """An ISO 639 code such as `en`, or empty if the text is too short to tell."""
    glance, look = _samples(text, _GLANCE_CHARACTERS), _samples(text, _LOOK_CHARACTERS)
    if len(list(itertools.islice(filter(str.isalpha, look), MIN_LETTERS))) < MIN_LETTERS:
        return ""
    code, probability = identifier().classify(glance)
    if probability < _CERTAIN and look != glance:
        code, _ = identifier().classify(look)
    return "" if code == "zxx" else str(code)  # ISO 639's "not a language".


def _samples(text: str, characters: int) -> str:
    """From all over the page, because its start is often a menu in another language."""
    if len(text) <= _SAMPLES * characters:
        return text
    step = len(text) // _SAMPLES
    middles = range((step - characters) // 2, _SAMPLES * step, step)
    return " ".join(text[start : start + characters] for start in middles)
