"""Users' regular expressions, in RE2, whose time is linear in the text whatever the pattern."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

from topology.settings import ConfigError


def user_regex(pattern: str, *, ignore_case: bool = False) -> re.Pattern[str]:
    """Compile a pattern with RE2.

    The result has the methods of `re`'s patterns, but refuses text with lone surrogates.
    """
    import re2  # Most crawls have no pattern, and need not load it.

    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not ignore_case
    try:
        return cast(re.Pattern[str], re2.compile(pattern, options))
    except (re2.error, UnicodeError) as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        unsupported = re.search(r"\(\?<?[=!]|\\[1-9]", pattern)
        hint = ". Look-arounds and back-references are not supported" if unsupported else ""
        raise ConfigError(f"{pattern!r:.200} is not a regular expression: {cause}{hint}") from None


class PatternSet:
    """Searches a text for many patterns in one pass. Each comes from `user_regex`."""

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._parts = list(_compiled_parts(patterns, 0))

    def first_in(self, text: str) -> int | None:
        """The index of the first pattern that is found anywhere in `text`."""
        encoded = text.encode()
        for start, part in self._parts:
            if found := part(encoded):
                return start + int(min(found))
        return None


def _compiled_parts(patterns: Sequence[Any], start: int) -> Iterator[tuple[int, Any]]:
    """Each part's first index and its search. There are several if RE2 finds a set too large."""
    import re2

    if len(patterns) == 1:  # It may be too large for any set.
        yield start, lambda text: [0] if patterns[0].search(text) else None
    elif patterns:
        together = re2.Set.SearchSet(patterns[0].options)
        for pattern in patterns:
            together.Add(pattern.pattern)
        try:
            together.Compile()
        except re2.error:
            half = len(patterns) // 2
            yield from _compiled_parts(patterns[:half], start)
            yield from _compiled_parts(patterns[half:], start + half)
        else:
            yield start, together.Match
