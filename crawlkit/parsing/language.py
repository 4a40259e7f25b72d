"""The language that a text is written in."""

import functools
from typing import Any

MIN_LETTERS = 20
_SAMPLES, _SAMPLE_CHARACTERS = 4, 400


def language_of(text: str) -> str:
    """An ISO 639 code such as `en`, or empty if the text is too short to tell."""
    if len(text) > _SAMPLES * _SAMPLE_CHARACTERS:
        # From all over the page, because its start is often a menu in another language.
        starts = range(0, len(text), len(text) // _SAMPLES)
        text = " ".join(text[at : at + _SAMPLE_CHARACTERS] for at in starts)
    if sum(map(str.isalpha, text)) < MIN_LETTERS:
        return ""
    code = str(_identifier().classify(text)[0])
    return "" if code == "zxx" else code  # ISO 639's "not a language".


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
