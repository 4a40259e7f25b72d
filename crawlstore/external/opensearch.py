"""OpenSearch and Elasticsearch, through the bulk API that they share."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawlkit.metadata import Metadata
from crawlkit.records import Document
from crawlkit.stormcrawler.indexing import IndexerSettings, IndexMapping
from crawlstore.database import StoreError, require_version
from crawlstore.external.interface import StoreSettings, must_be
from crawlstore.external.items import FORMAT_VERSION, StoreItem
from crawlstore.external.rest import RestStore, error_for, is_plain_url
from crawlstore.processing.blacklist import MARK
from frontier_client.interface import DEFAULT_CRAWL
from topology.settings import Problem, group, setting, split_words

_SUPERSEDED, _BAD_DOCUMENT = 409, 400
# Status 400 also tells of a closed index, an alias without a write index or a missing pipeline.
_FAULT_OF_PAGE = re.compile(r"(mapper|document)_parsing_exception|.*immense term")
_DELETIONS_KEPT = "10m"  # Shorter than in other stores, as these take up the server's heap.


class OpenSearchSettings(StoreSettings):
    address_list: tuple[str, ...] = setting(
        "opensearch.addresses", (), "The URLs of one or more OpenSearch or Elasticsearch nodes."
    )
    own_addresses: tuple[str, ...] = setting(
        "opensearch.indexer.addresses", (), "If set, these replace `opensearch.addresses`."
    )
    index: str = setting("opensearch.indexer.index.name", "content", "The index for pages.")
    user: str | None = setting("opensearch.user", None, "For basic authentication.")
    password: str | None = setting("opensearch.password", None, "Its password.", secret=True)
    indexer: IndexerSettings = group(IndexerSettings)

    @property
    def addresses(self) -> list[str]:
        return split_words(self.own_addresses or self.address_list)

    def problems(self) -> Iterator[Problem]:
        if not self.addresses or not all(map(is_plain_url, self.addresses)):
            what = "URLs such as http://localhost:9200. A password goes in opensearch.password"
            key = "opensearch.indexer.addresses" if self.own_addresses else "opensearch.addresses"
            yield must_be(key, what)
        if ":" in (self.user or ""):
            yield must_be("opensearch.user", "a name alone. A password goes in opensearch.password")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", self.index):
            yield must_be("opensearch.indexer.index.name", "lower-case letters, digits, _, . and -")


class OpenSearchStore(RestStore[OpenSearchSettings]):
    """Indexes the fields that the `indexer.*` settings choose. Pages cannot be read back."""

    name = "opensearch"
    settings_class = OpenSearchSettings

    def __init__(self, settings: OpenSearchSettings) -> None:
        super().__init__(settings)
        self._mapping = IndexMapping(settings.indexer)

    def item(self, document: Document, crawl_id: str, time: float) -> StoreItem:
        entry = None if MARK in document.metadata else self._mapping.entry(document)
        if entry is None:  # An earlier visit may have been indexed.
            return self.deletion(document.url, document.metadata, crawl_id, time)
        value = msgspec.json.encode(entry.fields)
        return StoreItem(_id(entry.id, crawl_id), document.url, crawl_id, time, value)

    def deletion(self, url: str, metadata: Metadata, crawl_id: str, time: float) -> StoreItem:
        return StoreItem(_id(self._mapping.id_of(url, metadata), crawl_id), url, crawl_id, time)

    async def connect(self) -> None:
        self.open_session(self.settings.addresses, self.settings.user, self.settings.password)

    async def prepare(self) -> None:
        index, url_field = self.settings.index, self.settings.indexer.url_field
        if (await self.request("HEAD", index, expected=[404])).status != 404:
            await self._check_format()
            return
        mappings = {
            "_meta": {"fluxcrawl_format": FORMAT_VERSION},
            "date_detection": False,  # Or a first title of 2024-01-01 would refuse all others.
            "properties": {url_field: {"type": "keyword"}} if url_field else {},
        }
        new = {"mappings": mappings, "settings": {"gc_deletes": _DELETIONS_KEPT}}
        response = await self.request("PUT", index, new, expected=[400])
        if response.status == 400 and b"resource_already_exists" not in response.body:
            raise StoreError(response.error_text())

    async def _check_format(self) -> None:
        """Refuse an index of a later format.

        An index that another program made has no format, and a login may be allowed only to write.
        Both pass.
        """
        response = await self.request("GET", f"{self.settings.index}/_mapping", expected=[403])
        for index in response.json().values() if response.status == 200 else ():
            found = index.get("mappings", {}).get("_meta", {}).get("fluxcrawl_format", 0)
            require_version(Path(self.settings.index), found, FORMAT_VERSION)

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        lines = []
        for item in items:
            target = {"_id": item.key, "version": item.microseconds, "version_type": "external_gte"}
            lines.append(msgspec.json.encode({"index" if item.value else "delete": target}))
            lines += [item.value] if item.value else []
        response = await self.request(
            "POST",
            f"{self.settings.index}/_bulk",
            b"\n".join([*lines, b""]),
            content_type="application/x-ndjson",
        )
        refused = {}
        for item, outcome in zip(items, response.json()["items"], strict=True):
            [result] = outcome.values()
            if "error" in result and result["status"] != _SUPERSEDED:
                cause = f"{result['error'].get('type')}: {result['error'].get('reason')}"
                if result["status"] != _BAD_DOCUMENT or not _FAULT_OF_PAGE.match(cause):
                    raise error_for(result["status"])(cause)
                refused[item.key] = cause
        return refused


def _id(name: str, crawl_id: str) -> str:
    """A document's id. In the default crawl, it is the id that StormCrawler gives."""
    return name if crawl_id == DEFAULT_CRAWL else f"{crawl_id}:{name}"
