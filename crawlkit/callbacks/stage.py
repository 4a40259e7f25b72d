"""Calls the user's function for a page, and turns what it yields into records and links.

The name of a link's function, and its `data`, travel in the link's metadata. So any worker can call
it, in this run or a later one.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crawlkit import metadata as keys
from crawlkit.callbacks.error_secrets import without_secrets
from crawlkit.callbacks.functions import described, loaded
from crawlkit.callbacks.page import NextRequest, WebPage
from crawlkit.callbacks.settings import KEY, CallbackSettings
from crawlkit.extraction.record_values import restored, storable
from crawlkit.links.link_requests import to_link
from crawlkit.metadata import Metadata, first
from crawlkit.parsing.time_limit import OverdueError
from crawlkit.records import Document, Page
from crawlkit.urls import mark_of, normalize
from topology.settings import ConfigError, Problem, SettingsError

MAX_DATA_BYTES = 1 << 18
NOT_CALLED = "none"
"""The version of a page that no function leads to."""


class Yielded(NamedTuple):
    """All that one call of a function has produced."""

    records: list[dict[str, Any]]
    links: dict[str, Metadata]
    unusable: list[str]
    failure: str = ""
    """The user's line and the exception there. Nothing that was yielded before it counts."""


class Callbacks:
    """The functions of one crawl."""

    def __init__(self, settings: CallbackSettings, folders: Sequence[Path]) -> None:
        """Raises `SettingsError`."""
        try:
            self._functions = loaded(settings.entry, settings.code, tuple(folders))
        except ConfigError as error:
            raise SettingsError([Problem(f"{KEY}: {error}", key=KEY)]) from None
        self.digest = self._functions.digest[:20]

    def version(self, metadata: Metadata) -> str:
        """It is the same for two calls with the same code, function and `data`.

        What follows its dot stands for the last two alone.
        """
        call = first(metadata, keys.CALLBACK), first(metadata, keys.CALLBACK_DATA)
        return f"{self.digest[:10]}.{hashlib.sha256(ascii(call).encode()).hexdigest()[:10]}"

    def apply(self, document: Document, *parsed: Any) -> tuple[Document, Yielded]:
        """`call` for a crawl's page, which gains its records, and its links as the only ones."""
        metadata = dict(document.metadata)
        is_unreached = metadata.pop(keys.UNREACHED, None)
        if is_unreached or keys.REQUISITE in metadata:
            metadata |= {keys.CALLED: [NOT_CALLED]} if is_unreached else {}
            return document.replace(metadata=metadata), Yielded([], {}, [])
        yielded, records = self.call(document, *parsed), document.records
        if yielded.records:
            name = self._name_for(document).rpartition(".")[2]
            records = records | {name: records.get(name, []) + yielded.records}
        metadata[keys.CALLED] = [self.version(metadata)]
        links = {(normalize(link) or link) + mark_of(link): "" for link in yielded.links}
        return document.replace(metadata=metadata, records=records, links=links), yielded

    def call(self, page: Page, *parsed: Any) -> Yielded:
        """`parsed` is what the parser has of the page, as `WebPage` takes it."""
        found, requests = Yielded([], {}, []), []
        try:
            data = restored(json.loads(first(page.metadata, keys.CALLBACK_DATA, "{}")))
            function = self._functions.named(self._name_for(page))
            for item in (items := _items(function(WebPage(page, data, *parsed)))):
                try:
                    if isinstance(item, NextRequest):
                        requests.append(item.request)
                        self._add_link(page, item, found)
                    elif item is not None:
                        found.records.append(_record(item))
                except (TypeError, ValueError) as error:
                    if throw := getattr(items, "throw", None):
                        throw(error)  # Its traceback then has the line of the `yield`.
                    raise
        except (Exception, SystemExit, OverdueError) as error:
            return Yielded([], {}, [], without_secrets(described(error), error, requests))
        return found

    def _name_for(self, page: Page) -> str:
        return first(page.metadata, keys.CALLBACK, self._functions.entry_name)

    def _add_link(self, page: Page, item: NextRequest, found: Yielded) -> None:
        if normalize(item.request.url) is None:
            found.unusable.append(item.request.url)
            return
        link, metadata = to_link(item.request, page)
        if item.then and (name := self._functions.name_of(item.then)) != self._functions.entry_name:
            metadata = metadata | {keys.CALLBACK: [name]}
        if item.data:
            data = json.dumps(storable(item.data), ensure_ascii=False)
            if (size := len(data.encode())) > MAX_DATA_BYTES:
                raise ValueError(f"`data` takes {size:,} bytes, of {MAX_DATA_BYTES:,} at most")
            metadata = metadata | {keys.CALLBACK_DATA: [data]}
        found.links.setdefault(link, metadata)


def _items(result: Any) -> Iterator[Any]:
    """A function may yield its items, or return one, a list of them, or nothing."""
    is_many = isinstance(result, Iterable) and not isinstance(result, Mapping | NextRequest | str)
    return iter(result if is_many else [result])


def _record(item: Any) -> dict[str, Any]:
    if not isinstance(item, Mapping):
        kind = type(item).__name__
        raise TypeError(f"yield a dict, or what page.follow or page.submit returns, not a {kind}")
    return storable(item)
