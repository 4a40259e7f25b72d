"""Users' regular expressions, in RE2, whose time is linear in the text whatever the pattern."""

import re
from typing import cast


class PatternError(ValueError):
    pass


def user_regex(pattern: str, *, ignore_case: bool = False) -> re.Pattern[str]:
    """It has the methods of `re`'s patterns, and refuses text with lone surrogates."""
    import re2  # Most crawls have no pattern, and need not load it.

    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not ignore_case
    try:
        return cast(re.Pattern[str], re2.compile(pattern, options))
    except (re2.error, UnicodeError) as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        unsupported = re.search(r"\(\?<?[=!]|\\[1-9]", pattern)
        hint = ". Look-arounds and back-references are not supported" if unsupported else ""
        raise PatternError(f"{pattern!r:.200} is not a regular expression: {cause}{hint}") from None
