"""Java's regular expressions and replacement texts, as far as RE2 can follow them."""

import re
from collections.abc import Callable

from crawlkit.patterns import user_regex
from topology.settings import ConfigError

_POSIX = re.compile(
    "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit"
)
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|$)|\\[pPx]\{\w+\}|\\u[0-9a-fA-F]{4}|\\.|\[\^?\]?|&&|\{\d+,?\d*\}\+?|[*+?]\+"
    r"|\(\?<(?=\w)|.",
    re.DOTALL,
)


def java_regex(pattern: str) -> re.Pattern[str]:
    """A possessive quantifier is read as a greedy one. Raises `ConfigError`."""
    parts, in_class = [], False
    for token in _TOKEN.findall(pattern):
        if in_class and (token == "&&" or token.startswith("[")):
            # RE2 would take these for plain characters, and match something else.
            raise ConfigError(f"{pattern!r:.200} has a class inside a class, which RE2 lacks")
        parts.append(_translated(token, in_class))
        in_class = token != "]" if in_class else token.startswith("[")
    return user_regex("".join(parts))


def _translated(token: str, in_class: bool) -> str:
    if token[:3] in (r"\p{", r"\P{") and _POSIX.fullmatch(name := token[3:-1].lower()):
        members = f"[:{'^' if token[1] == 'P' else ''}{name}:]"
        return members if in_class else f"[{members}]"
    if token.startswith(r"\u"):
        return rf"\x{{{token[2:]}}}"
    if in_class:
        return token
    if len(token) > 1 and token[0] in "*+?{" and token.endswith("+"):
        return token[:-1]
    return {"(?<": "(?P<", r"\Z": r"\z", r"\h": r"[ \t]"}.get(token, token)


def java_replacer(pattern: str, replacement: str) -> Callable[[str], str]:
    """Replaces every match. In `replacement`, `$1` and `${name}` are groups."""
    regex = java_regex(pattern)
    pieces: list[str | int] = []
    for escaped, digit, name, plain in re.findall(r"\\(.)|\$(\d)|\$\{(\w+)\}|(.)", replacement):
        group = int(digit) if digit else regex.groupindex.get(name, -1) if name else None
        if plain == "$" or (group is not None and not 0 <= group <= regex.groups):
            raise ConfigError(f"{replacement!r:.200} names a group that its pattern lacks")
        pieces.append(escaped or plain if group is None else group)

    def expanded(match: re.Match[str]) -> str:
        return "".join(piece if isinstance(piece, str) else match[piece] or "" for piece in pieces)

    return lambda text: regex.sub(expanded, text)
