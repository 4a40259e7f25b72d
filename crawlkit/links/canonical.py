"""The canonical form of a URL: WHATWG parsing, and then the `canonical.*` rules."""

import fnmatch
import re
from collections.abc import Callable
from urllib.parse import unquote_plus

import can_ada

from crawlkit.links.spelling import SpellingSettings, as_written
from crawlkit.protocols.http.credentials import SecretQuerySettings
from crawlkit.urls import domain_of, host_of, normal_form, normalize, parse
from topology.settings import Settings, group, setting, split_words

# Only names that mean nothing else. The trap guard watches doubtful ones, such as `sid`.
_SESSION_NAME = "jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken|oscsid|zenid"
_SESSION_PARAMETER = re.compile(rf"(?:{_SESSION_NAME})=", re.IGNORECASE)
_SESSION_IN_PATH = re.compile(
    rf";(?:{_SESSION_NAME})=[^/;]*|/\((?:[a-z]\([a-z0-9]{{24}}\))+\)(?=/)", re.IGNORECASE
)
# It starts with a rare character, and so is a quick way to pass over most URLs.
_SESSION_FIELD = re.compile(rf"[?&;](?i:{_SESSION_NAME})=")
_INDEX_PAGE = re.compile(r"(?<=/)(?:index|default)\.(?:s?html?|php|aspx?|jsp|cfm)$", re.IGNORECASE)


class CanonicalSettings(Settings):
    spelling: SpellingSettings = group(SpellingSettings)
    secrets: SecretQuerySettings = group(SecretQuerySettings)
    strip_session_ids: bool = setting(
        "canonical.strip.session.ids", True, "Remove `jsessionid`, `PHPSESSID` and their like."
    )
    strip_www: bool = setting("canonical.strip.www", False, "Remove `www.` from a host.")
    strip_slashes: bool = setting(
        "canonical.strip.extra.slashes", False, "Turn `//` in a path into `/`."
    )
    strip_index: bool = setting(
        "canonical.strip.index.page", False, "Remove a final `index.html`, `default.aspx` or such."
    )
    sort_parameters: bool = setting(
        "canonical.sort.parameters", False, "Order a query's parameters by name."
    )
    drop_parameters: tuple[str, ...] = setting(
        "canonical.drop.parameters", (), "Query parameters to remove. `*` matches any text."
    )
    keep_parameters: tuple[str, ...] = setting(
        "canonical.keep.parameters", (), "If set, all other query parameters are removed."
    )

    def for_requisites(self) -> "CanonicalSettings":
        """Without the rules that a user wrote for the site's pages, which would break a CDN's."""
        return CanonicalSettings(
            spelling=SpellingSettings(),
            secrets=self.secrets,
            strip_session_ids=self.strip_session_ids,
        )


class Canonicalizer:
    """Rewrites URLs so that each page has only one."""

    def __init__(self, settings: CanonicalSettings) -> None:
        self._settings = settings
        self._dropped = _any_of(settings.drop_parameters)
        self._kept = _any_of(settings.keep_parameters)
        self._respells = settings.spelling != SpellingSettings()
        self._guesses = settings.strip_www or settings.strip_slashes or settings.strip_index
        # The client takes them out of text, but cannot edit a PDF, say.
        self._secrets = {f"{name}={value}" for name, value in settings.secrets.parameters}
        self._edits_queries = bool(settings.sort_parameters or self._dropped or self._kept)
        self._reads_all = self._respells or self._guesses or self._edits_queries or self._secrets

    def canonical(self, url: str, *, guess: bool = True) -> str | None:
        """None unless `url` is an absolute `scheme://` URL.

        Without `guess`, it keeps what only might be needless: `www.`, slashes and an index page.
        """
        normal = normalize(url)
        if normal and ("=" in normal or "(" in normal or self._reads_all):
            return self._finished(normal, None, url, guess=guess)
        return normal

    def normal(self, canonical: str) -> str:
        """The normal form of a canonical URL, by which it is judged, queued and requested."""
        return (self._respells and normalize(canonical)) or canonical

    def resolve(self, base: can_ada.URL, reference: str) -> str | None:
        """Like `canonical`, for a link on the page `base`."""
        try:
            url = normal_form(base + reference)
        except (ValueError, TypeError):
            return None
        if url and ("=" in url or "(" in url or self._reads_all):
            return self._finished(url, base, reference, guess=True)
        return url

    def _finished(self, url: str, base: can_ada.URL | None, written: str, *, guess: bool) -> str:
        if not (self._reads_all or "/(" in url or _SESSION_FIELD.search(url)):
            return url
        # One rule can uncover work for another. A repeated pass only ever shortens the URL.
        while (changed := self._rewritten(url, guess)) != url and (normal := normalize(changed)):
            if normal == url:
                break
            url = normal
        if self._respells:
            return as_written(url, base or parse(written), written, self._settings.spelling)
        return url

    def _rewritten(self, url: str, guess: bool) -> str:
        settings = self._settings
        head, mark, query = url.partition("?")
        if settings.strip_session_ids and (";" in head or "(" in head):
            start = head.index("/", head.index(":") + 3)
            head = head[:start] + _SESSION_IN_PATH.sub("", head[start:])
        if guess and self._guesses:
            head = self._shortened(head)
        if query and self._secrets:
            pairs = [pair for pair in query.split("&") if unquote_plus(pair) not in self._secrets]
            query = "&".join(pairs)
        if query and (
            self._edits_queries or (settings.strip_session_ids and _SESSION_PARAMETER.search(query))
        ):
            pairs = list(filter(self._is_wanted, query.split("&")))
            if settings.sort_parameters:  # Stable, since the order of one name's values may matter.
                pairs.sort(key=lambda pair: pair.partition("=")[0])
            query = "&".join(pairs)
        return head + mark + query

    def _shortened(self, head: str) -> str:
        settings = self._settings
        scheme, _, authority, path = head.split("/", 3)
        # In `www.gov.uk`, the `www` is the site's name.
        if settings.strip_www and authority.startswith("www."):
            host = host_of(head)
            authority = authority if domain_of(host) == host else authority.removeprefix("www.")
        path = re.sub("//+", "/", f"/{path}") if settings.strip_slashes else f"/{path}"
        return f"{scheme}//{authority}{_INDEX_PAGE.sub('', path) if settings.strip_index else path}"

    def _is_wanted(self, pair: str) -> bool:
        name = unquote_plus(pair.partition("=")[0])
        if not pair or (self._dropped and self._dropped(name)):
            return False
        if self._kept:
            return bool(self._kept(name))
        return not (self._settings.strip_session_ids and _SESSION_PARAMETER.match(pair))


def _any_of(names: tuple[str, ...]) -> Callable[[str], object] | None:
    """Only `*` is special: names such as `tags[]` are common."""
    patterns = [
        fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", name)) for name in split_words(names)
    ]
    return re.compile("|".join(patterns), re.IGNORECASE).match if patterns else None
