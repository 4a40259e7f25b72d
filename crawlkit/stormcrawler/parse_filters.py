"""StormCrawler's parse filters and JSoup filters. Each is built from its `params`."""

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.budget import ExtractionBudget
from crawlkit.extraction.costs import Size
from crawlkit.extraction.values import written
from crawlkit.metadata import Metadata, first
from crawlkit.mistakes import expression, flag, keyed, within
from crawlkit.parsing.structured_data.json_ld import as_list, script_values
from crawlkit.patterns import user_regex
from crawlkit.stormcrawler import xpath_dialects
from crawlkit.urls import domain_of, host_of, normalize
from crawlkit.user_files import read_json
from topology.settings import ConfigError


@dataclass
class FilteredPage:
    """The page that the parse filters read, and the metadata and links that they add to it."""

    body: PageBody
    text: str
    metadata: Metadata
    hrefs: list[str] = field(default_factory=list)
    allowance: ExtractionBudget = field(default_factory=ExtractionBudget)
    _added: set[str] = field(default_factory=set)

    def add(self, key: str, values: Iterable[str]) -> bool:
        """A value from an earlier visit is replaced, or the key would grow with every revisit."""
        if taken := self.allowance.take(values):
            self.metadata[key] = self.metadata[key] + taken if key in self._added else taken
            self._added.add(key)
        return bool(taken)


@dataclass(frozen=True)
class ParseFilter:
    """One configured parse filter, with the XPath expressions that it evaluates."""

    apply: Callable[[FilteredPage], None]
    expressions: Sequence[xpath_dialects.FilterXPath] = ()

    def cost(self, size: Size) -> int:
        """Estimate the cost of the filter's slowest call into a library."""
        return max((member.cost(size) for member in self.expressions), default=0)


Params = dict[str, Any]
Dialect = Callable[[str], xpath_dialects.FilterXPath]


def _expressions(dialect: Dialect, params: Params) -> dict[str, list[xpath_dialects.FilterXPath]]:
    compiled = {}
    for key, texts in params.items():
        with within(f"param {key!r:.80}"):
            compiled[key.lower()] = [dialect(expression(text).strip()) for text in as_list(texts)]
    return compiled


def _xpath(dialect: Dialect, params: Params, _folders: Sequence[Path]) -> ParseFilter:
    expressions = _expressions(dialect, params)

    def apply(found: FilteredPage) -> None:
        for key, alternatives in expressions.items():
            for values in alternatives:
                if found.add(key, values(found.body)):
                    break

    return ParseFilter(apply, [member for group in expressions.values() for member in group])


def _links(dialect: Dialect, params: Params, _folders: Sequence[Path]) -> ParseFilter:
    expressions = [member for group in _expressions(dialect, params).values() for member in group]

    def apply(found: FilteredPage) -> None:
        for values in expressions:
            found.hrefs += found.allowance.take(values(found.body))

    return ParseFilter(apply, expressions)


def _json_ld(params: Params, _folders: Sequence[Path]) -> ParseFilter:
    pointers = {}
    for key, pointer in params.items():
        if not (isinstance(pointer, str) and pointer.startswith("/")):
            raise ConfigError(f"param {key!r:.80} must be a JSON pointer, as in /offers/0/price.")
        steps = pointer.split("/")[1:]
        pointers[key.lower()] = [step.replace("~1", "/").replace("~0", "~") for step in steps]

    def apply(found: FilteredPage) -> None:
        html = found.body.html
        for data in itertools.islice(script_values(html.tree, []) if html else (), 1):
            for key, steps in pointers.items():
                value = functools.reduce(_child, steps, data)
                if value not in (None, "") and not isinstance(value, dict | list):
                    found.add(key, [written(value)])

    return ParseFilter(apply)


def _child(value: Any, step: str) -> Any:
    if isinstance(value, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(value):
        return value[int(step)]
    return value.get(step) if isinstance(value, dict) else None


def _key(params: Params, name: str, default: str = "") -> str:
    with within(f"param {name!r}"):
        return expression(params[name]).strip().lower() if params.get(name) else default


def _domain(params: Params, _folders: Sequence[Path]) -> ParseFilter:
    params = keyed(params, ("key", "byHost"), "{}")
    key, by_host = _key(params, "key", "domain"), flag(params, "byHost")

    def apply(found: FilteredPage) -> None:
        if url := normalize(found.body.page.url):
            found.metadata[key] = [host_of(url) if by_host else domain_of(host_of(url))]

    return ParseFilter(apply)


def _format(params: Params, _folders: Sequence[Path]) -> ParseFilter:
    keyed(params, (), "{}")
    known = re.compile("html|pdf|word|excel|powerpoint|^(?:video|image|audio)(?=/)")

    def apply(found: FilteredPage) -> None:
        page = found.body.page
        declared = first(found.metadata, "parse.content-type", page.header("content-type"))
        media_type = declared.partition(";")[0].strip().lower()
        if match := known.search("html" if found.body.kind == "html" else media_type):
            found.metadata["format"] = [match[0]]
        else:
            found.metadata["format"] = ["other" if media_type else "unknown"]

    return ParseFilter(apply)


def _split_at_commas(params: Params, _folders: Sequence[Path]) -> ParseFilter:
    with within("param 'keys'"):
        listed = as_list(keyed(params, ("keys",), "{}").get("keys", []))
        keys = [expression(key).lower() for key in listed]

    def apply(found: FilteredPage) -> None:
        for key in keys:
            if text := first(found.metadata, key):
                words = filter(None, map(str.strip, text.split(",")))
                found.metadata[key] = found.allowance.take(words)

    return ParseFilter(apply)


def _signature(params: Params, _folders: Sequence[Path]) -> ParseFilter:
    params = keyed(params, ("useText", "keyName", "keyNameCopy"), "{}")
    key, copy = _key(params, "keyName", "signature"), _key(params, "keyNameCopy")
    use_text = flag(params, "useText")

    def apply(found: FilteredPage) -> None:
        if copy and (old := first(found.metadata, key)):
            found.metadata[copy] = [old]
        page = found.body.page
        text = found.text if found.text.strip() else page.url
        data = text.encode(errors="replace") if use_text else page.content
        found.metadata[key] = [hashlib.md5(data, usedforsecurity=False).hexdigest()]

    return ParseFilter(apply)


def _collections(params: Params, folders: Sequence[Path]) -> ParseFilter:
    params = keyed(params, ("key", "file"), "{}")
    key = _key(params, "key", "collections")
    path, content = read_json(expression(params.get("file", "collections.json")), folders)
    collections = []
    with within(str(path)):
        listed = keyed(content, ("collections",), '{"collections": []}').get("collections", [])
        for number, entry in enumerate(as_list(listed), start=1):
            with within(f"collection {number}"):
                collections.append(_collection(entry))

    def apply(found: FilteredPage) -> None:
        url = found.body.page.url
        if names := [name for name, contains in collections if contains(url)]:
            found.metadata[key] = names

    return ParseFilter(apply)


def _collection(entry: Any) -> tuple[str, Callable[[str], bool]]:
    lists = "includePatterns", "excludePatterns"
    entry = keyed(entry, ("name", *lists), '{"name": "news", "includePatterns": [".*/news/.*"]}')
    included, excluded = (
        [user_regex(expression(pattern)) for pattern in as_list(entry.get(key, []))]
        for key in lists
    )

    def contains(url: str) -> bool:
        wanted = any(pattern.fullmatch(url) for pattern in included)
        return wanted and not any(pattern.fullmatch(url) for pattern in excluded)

    with within("name"):
        return expression(entry.get("name")), contains


def _debug(_params: Params, _folders: Sequence[Path]) -> ParseFilter:
    """StormCrawler's writes every tree to one temporary file, which has no bound."""

    def apply(found: FilteredPage) -> None:
        if (html := found.body.html) and (root := html.undone(keep_added=True).root):
            found.add("debug.dom", [found.body.markup(root)])

    return ParseFilter(apply)


Factory = Callable[[Params, Sequence[Path]], ParseFilter]

JSOUP_FILTERS: dict[str, Factory] = {
    "jsoup.XPathFilter": functools.partial(_xpath, xpath_dialects.xsoup),
    "jsoup.LinkParseFilter": functools.partial(_links, xpath_dialects.xsoup),
    "jsoup.LDJsonParseFilter": _json_ld,
}
PARSE_FILTERS: dict[str, Factory] = {
    "parse.filter.XPathFilter": functools.partial(_xpath, xpath_dialects.dom_xpath),
    "parse.filter.LinkParseFilter": functools.partial(_links, xpath_dialects.dom_xpath),
    "parse.filter.LDJsonParseFilter": _json_ld,
    "parse.filter.DomainParseFilter": _domain,
    "parse.filter.MimeTypeNormalization": _format,
    "parse.filter.CommaSeparatedToMultivaluedMetadata": _split_at_commas,
    "parse.filter.MD5SignatureParseFilter": _signature,
    "parse.filter.CollectionTagger": _collections,
    "parse.filter.DebugParseFilter": _debug,
}
