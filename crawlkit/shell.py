"""Writes the commands that a message tells the user to run."""

import re
import shlex
import sys


def quoted(*words: object) -> str:
    """The words as the user's shell needs them."""
    if sys.platform == "win32":  # cmd.exe knows no single quotes.
        return " ".join(
            word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"' for word in map(str, words)
        )
    return shlex.join(map(str, words))
