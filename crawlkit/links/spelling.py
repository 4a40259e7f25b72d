"""Restores the parts of a link's original spelling whose `canonical.*` rule is switched off."""

import contextlib
import re

import can_ada

from crawlkit.urls import normal_escapes, normalize, origin_of
from topology.settings import Settings, setting

_SPACE_AND_CONTROLS = "".join(map(chr, range(33)))
_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*:)?"
    r"(?://(?:[^/?#]*@)?(?P<host>\[[^\]]*]|[^/?#:]*)(?P<port>:[0-9]+)?)?",
    re.IGNORECASE,
)
_DOT_SEGMENT = re.compile(r"(?<![^/\\])(?:\.|%2e){1,2}(?![^/\\?#])", re.IGNORECASE)
_SHIELD = "~not-a-dot-segment~"


class SpellingSettings(Settings):
    """The rules of the normal form. Requests, queues and scope go by that form regardless."""

    lowercase: bool = setting("canonical.lowercase", True, "Lower-case the scheme and host.")
    clean_dots: bool = setting(
        "canonical.clean.dot.segments", True, "Resolve `.` and `..` in a path."
    )
    normalize_escapes: bool = setting(
        "canonical.normalize.escapes", True, "Decode needless `%` escapes, and upper-case the rest."
    )
    strip_userinfo: bool = setting("canonical.strip.userinfo", True, "Remove `user:password@`.")
    strip_port: bool = setting(
        "canonical.strip.default.port", True, "Remove `:80` from http and `:443` from https."
    )
    strip_empty_query: bool = setting(
        "canonical.strip.empty.query", True, "Remove a `?` that nothing follows."
    )
    strip_fragment: bool = setting("canonical.strip.fragment", True, "Remove `#` and what follows.")


def as_written(url: str, base: can_ada.URL | None, written: str, rules: SpellingSettings) -> str:
    """A spelling of the normal `url`, which the link `written` on the page `base` led to."""
    if base is None:
        return url
    written = re.sub("[\t\n\r]", "", written.strip(_SPACE_AND_CONTROLS))
    parsed, origin = base + written, origin_of(url)
    rest = _path_and_query(base, written, rules)
    if normalize(origin + rest) != url:  # Another rule has changed it.
        rest = url[len(origin) :]
    _, mark, fragment = ("", "", "") if rules.strip_fragment else parsed.href.partition("#")
    return _origin(origin, parsed, written, rules) + rest + mark + fragment


def _origin(origin: str, parsed: can_ada.URL, written: str, rules: SpellingSettings) -> str:
    scheme, _, host = origin.partition("//")
    own = _ORIGIN.match(written)
    assert own  # Every part is optional.
    if not rules.lowercase:
        scheme = own["scheme"] or scheme
        name = own["host"] or ""
        if name.isascii() and f"{host}:".startswith(f"{name.lower()}:"):
            host = name + host[len(name) :]
    if not (rules.strip_port or parsed.port):
        host += own["port"] or ""
    if not rules.strip_userinfo and parsed.has_credentials():
        host = f"{parsed.username}:{parsed.password}".removesuffix(":") + f"@{host}"
    return f"{scheme}//{host}"


def _path_and_query(base: can_ada.URL, written: str, rules: SpellingSettings) -> str:
    parsed = base + written
    path, query = parsed.pathname or "/", parsed.search
    if not rules.clean_dots and _SHIELD not in written:
        with contextlib.suppress(ValueError):  # The dots were the host.
            shielded = base + _DOT_SEGMENT.sub(rf"\g<0>{_SHIELD}", written)
            path = shielded.pathname.replace(_SHIELD, "") or "/"
    if not (query or rules.strip_empty_query) and "?" in parsed.href.partition("#")[0]:
        query = "?"
    return normal_escapes(path + query) if rules.normalize_escapes else path + query
