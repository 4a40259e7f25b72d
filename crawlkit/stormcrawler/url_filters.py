"""StormCrawler's urlfilters.json: a chain of its stock classes, which rewrite or reject links."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from crawlkit import metadata as keys
from crawlkit.metadata import Metadata, first, number
from crawlkit.records import Outlinks
from crawlkit.stormcrawler import rule_files
from crawlkit.stormcrawler.java_regex import java_replacer
from crawlkit.urls import domain_of, host_of, normalize
from crawlkit.user_files import find

_PACKAGE = re.compile(r"(org\.apache|com\.digitalpebble)\.stormcrawler\.filtering\.")
_ROOT = "org.apache.stormcrawler.filtering.URLFilters"

T = TypeVar("T")


class LinkSource(NamedTuple):
    """The page that a link is on. For a seed, `url` is empty."""

    url: str
    metadata: Metadata
    redirect: bool
    to_sitemap: bool


UrlFilter = Callable[[LinkSource, str], str | None]


class _Params:
    """Names match in any letter case. It knows which were asked for, to report the others."""

    def __init__(self, given: Any, folders: Sequence[Path], notices: list[str]) -> None:
        if not isinstance(given, dict):
            raise ValueError('"params" must be a JSON object')
        self._given, self._values = given, rule_files.lowered(given)
        self._asked: dict[str, str] = {}
        self.folders, self.notices = folders, notices

    def has(self, name: str) -> bool:
        self._asked[name.lower()] = name
        return self._values.get(name.lower()) is not None

    def get(self, name: str, default: T) -> T:
        value = self._values[name.lower()] if self.has(name) else default
        try:
            return msgspec.convert(value, type(default), strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None

    def all(self) -> dict[str, Any]:
        self._asked |= {name.lower(): name for name in self._given}
        return self._given

    def unread(self) -> list[str]:
        """Raises `ValueError` for a misspelling."""
        names = [name for name in self._given if name.lower() not in self._asked]
        for name in names:
            if close := difflib.get_close_matches(name[:100].lower(), self._asked, 1, 0.85):
                meant = self._asked[close[0]]
                raise ValueError(f"there is no parameter {name!r:.80}. Write {meant!r}")
        return names

    def file(self, name: str, default: str) -> Path:
        return find(self.get(name, default), self.folders)


class FilterChain:
    def __init__(self, name: str, folders: Sequence[Path]) -> None:
        """Raises `ConfigError`."""
        file = rule_files.JsonFile(find(name, folders))
        roots = file.content.items() if isinstance(file.content, dict) else ()
        listed = next(
            (value for key, value in roots if _PACKAGE.sub("", key) == "URLFilters"), None
        )
        if not isinstance(listed, list):
            raise rule_files.RuleError(f'{file.path}:1: write {{"{_ROOT}": [...]}}.')
        self._steps: list[tuple[str, UrlFilter]] = []
        self.limits_hosts = False
        self.notices: list[str] = []
        """Warnings about the parts of the files that have no effect."""
        for entry in listed:
            fields = _Params(entry if isinstance(entry, dict) else {}, folders, self.notices)
            with file.at(rule_files.lowered(entry).get("class", "class")):
                self._add(fields, f"{file.path}:{file.line}")

    def _add(self, fields: _Params, place: str) -> None:
        name = _stock_name(fields.get("class", "").strip())
        label = fields.get("name", "") or name.rpartition(".")[2]
        params = _Params(fields.get("params", dict[str, Any]()), fields.folders, self.notices)
        fields.unread()  # JSON has no comments, so people add keys of their own.
        if name in _IDLE:
            self.notices.append(f"{place}: {name} has no effect here: {_IDLE[name]}.")
            return
        self._steps.append((label, _CLASSES[name](params)))
        self.limits_hosts |= _CLASSES[name] is _host
        if unread := params.unread():
            self.notices.append(f"{place}: {name} does not read {', '.join(unread):.200}.")

    def apply(self, page: Outlinks, url: str, *, is_sitemap: bool = False) -> tuple[str, str]:
        """A normal link of `page` as rewritten, and the filter that rejects it, if any."""
        source = LinkSource(page.url, page.metadata, page.redirect, is_sitemap)
        for name, step in self._steps:
            result = step(source, url)
            if result and result != url:
                result = normalize(result)
            if not result:
                return url, name
            url = result
        return url, ""


def _stock_name(name: str) -> str:
    if not name:
        raise ValueError('each filter needs a "class"')
    short, known = _PACKAGE.sub("", name), [*_CLASSES, *_IDLE]
    if short not in known:
        close = difflib.get_close_matches(short[:100], known, n=1)
        fix = f"Did you mean {close[0]}?" if close else "Write your own rule in filters.links"
        raise ValueError(f"{name} is not one of StormCrawler's URL filters. {fix}")
    return short


def _keeping(test: Callable[[LinkSource, str], bool]) -> UrlFilter:
    return lambda source, url: url if test(source, url) else None


def _basic(params: _Params) -> UrlFilter:
    max_length, repeats = params.get("maxLength", -1), params.get("maxPathRepetition", 3)

    def passes(_source: LinkSource, url: str) -> bool:
        pieces = url.rstrip("/").split("/")
        repeating = 1 < repeats <= max(Counter(filter(None, pieces)).values()) and len(pieces) > 4
        return not (repeating or 0 < max_length < len(url))

    return _keeping(passes)


def _normalizer(params: _Params) -> UrlFilter:
    """The rest of its work is part of the normal form."""
    for name in ("removeAnchorPart", "checkValidURI", "hostIDNtoASCII"):
        params.get(name, True)
    unmangle, hashes = params.get("unmangleQueryString", True), params.get("removeHashes", False)
    unwanted = {str(name).strip() for name in params.get("queryElementsToRemove", list[Any]())}

    def is_wanted(pair: str) -> bool:
        name, _, value = pair.partition("=")
        return name not in unwanted and not (hashes and re.fullmatch("[0-9a-fA-F]{32}", value))

    def rewritten(_source: LinkSource, url: str) -> str:
        head, mark, query = url.partition("?")
        directory, _, name = head.rpartition("/")
        if unmangle and not mark and "&" in name and "=" in name:
            name, _, query = name.partition("&")
        if unwanted or hashes:
            name, *in_path = name.split(";")
            pairs = filter(is_wanted, filter(None, [*query.split("&"), *in_path]))
            query = "&".join(sorted(pairs, key=lambda pair: pair.partition("=")[0]))
        return f"{directory}/{name}?{query}" if query else f"{directory}/{name}"

    return rewritten


def _self(_params: _Params) -> UrlFilter:
    return _keeping(lambda source, url: source.redirect or url.lower() != source.url.lower())


def _depth(params: _Params) -> UrlFilter:
    default = params.get("maxDepth", -1)

    def passes(source: LinkSource, _url: str) -> bool:
        limit = number(source.metadata, keys.MAX_DEPTH, default)
        too_deep = 0 <= limit <= number(source.metadata, keys.DEPTH)
        return source.redirect or not source.url or not too_deep

    return _keeping(passes)


def _host(params: _Params) -> UrlFilter:
    by_host = params.get("ignoreOutsideHost", False)
    by_domain = params.get("ignoreOutsideDomain", False)

    def passes(source: LinkSource, url: str) -> bool:
        ours, theirs = host_of(source.url or url), host_of(url)
        return ours == theirs or not (
            by_host or (by_domain and domain_of(ours) != domain_of(theirs))
        )

    return _keeping(passes)


def _matcher(spec: dict[str, Any]) -> Callable[[Metadata], bool]:
    operation = str(spec.get("operation", "OR")).upper()
    filters = spec.get("filters", {key: value for key, value in spec.items() if key != "operation"})
    if operation not in ("AND", "OR") or not isinstance(filters, dict):
        raise ValueError("operation must be AND or OR, and filters a map")

    def has(key: str, value: str) -> Callable[[Metadata], bool]:
        return lambda metadata: value in map(str.lower, metadata.get(key, ()))

    tests = [
        _matcher(value) if isinstance(value, dict) else has(key.lower(), str(value).lower())
        for key, value in filters.items()
    ]
    joined = all if operation == "AND" and tests else any
    return lambda metadata: joined(test(metadata) for test in tests)


def _metadata(params: _Params) -> UrlFilter:
    matches = _matcher(params.all())
    return _keeping(lambda source, _url: not matches(source.metadata))


def _regex_filter(params: _Params) -> UrlFilter:
    if params.has("urlFilters"):
        rules = [rule_files.regex_rule(str(rule)) for rule in params.get("urlFilters", list[Any]())]
    else:
        path = params.file("regexFilterFile", "default-regex-filters.txt")
        rules = list(rule_files.read_regex_rules(path, params.notices))
    if not any(rule.accepts for rule in rules):
        raise ValueError("no rule starts with +, so every link would be rejected")
    accepts = rule_files.first_hit(rules)
    return _keeping(lambda _source, url: accepts(url))


def _regex_normalizer(params: _Params) -> UrlFilter:
    if params.has("urlNormalizers"):
        listed = msgspec.convert(params.get("urlNormalizers", list[Any]()), list[dict[str, str]])
        if not all(entry.get("pattern") for entry in listed):
            raise ValueError("each of urlNormalizers needs a pattern")
        replacers = [
            java_replacer(entry["pattern"], entry.get("substitution", "")) for entry in listed
        ]
    else:
        path = params.file("regexNormalizerFile", "default-regex-normalizers.xml")
        replacers = rule_files.read_replacers(path, params.notices)

    def rewritten(_source: LinkSource, url: str) -> str:
        for replace in replacers:
            url = replace(url)
        return url

    return rewritten


def _fast(params: _Params) -> UrlFilter:
    rules = rule_files.FastFilter(params.file("file", "fast.urlfilter.json"))
    return _keeping(lambda source, url: rules.accepts(url, source.metadata))


def _sitemap(_params: _Params) -> UrlFilter:
    def passes(source: LinkSource, _url: str) -> bool:
        is_listed = first(source.metadata, "foundsitemap") == "true"
        is_sitemap = keys.is_sitemap(source.metadata)
        return not is_listed or is_sitemap or source.redirect or source.to_sitemap

    return _keeping(passes)


_CLASSES: dict[str, Callable[[_Params], UrlFilter]] = {
    "basic.BasicURLFilter": _basic,
    "basic.BasicURLNormalizer": _normalizer,
    "basic.SelfURLFilter": _self,
    "depth.MaxDepthFilter": _depth,
    "host.HostURLFilter": _host,
    "metadata.MetadataFilter": _metadata,
    "regex.RegexURLFilter": _regex_filter,
    "regex.RegexURLNormalizer": _regex_normalizer,
    "regex.FastURLFilter": _fast,
    "sitemap.SitemapFilter": _sitemap,
}
_IDLE = {
    "robots.RobotsFilter": "the fetcher checks every URL against robots.txt",
    "adaptive.AdaptiveURLNormalizer": "list the parameters in canonical.drop.parameters",
}
