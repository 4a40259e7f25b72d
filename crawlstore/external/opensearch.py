"""OpenSearch and Elasticsearch, through the bulk API that they share."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from crawlkit.stormcrawler.indexing import IndexEntry
from crawlstore.database import StoreError, require_version
from crawlstore.external.indexes import IndexSettings, IndexStore
from crawlstore.external.interface import must_be
from crawlstore.external.items import FORMAT_VERSION, StoreItem
from crawlstore.external.rest import error_for, is_plain_url
from topology.settings import Problem, setting, split_words

_SUPERSEDED, _BAD_DOCUMENT = 409, 400
# Status 400 also tells of a closed index, an alias without a write index or a missing pipeline.
_FAULT_OF_PAGE = re.compile(r"(mapper|document)_parsing_exception|.*immense term")
_DELETIONS_KEPT = "10m"  # Shorter than in other stores, as these take up the server's heap.
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}


class OpenSearchSettings(IndexSettings):
    address_list: tuple[str, ...] = setting(
        "opensearch.addresses",
        (),
        "The URLs of OpenSearch or Elasticsearch nodes. A bare host means `http://HOST:9200`.",
    )
    own_addresses: tuple[str, ...] = setting(
        "opensearch.indexer.addresses", (), "If set, these replace `opensearch.addresses`."
    )
    index: str = setting("opensearch.indexer.index.name", "content", "The index for pages.")
    user: str | None = setting("opensearch.user", None, "For basic authentication.")
    password: str | None = setting("opensearch.password", None, "Its password.", secret=True)
    own_user: str | None = setting(
        "opensearch.indexer.user", None, "If set, this replaces `opensearch.user`."
    )
    own_password: str | None = setting(
        "opensearch.indexer.password", None, "Likewise for the password.", secret=True
    )

    @property
    def addresses(self) -> list[str]:
        given = self.own_addresses or self.address_list
        return list(map(_url_of, split_words(entry.replace(";", ",") for entry in given)))

    def problems(self) -> Iterator[Problem]:
        if not self.addresses or not all(map(is_plain_url, self.addresses)):
            what = "URLs such as http://localhost:9200. A password goes in opensearch.password"
            key = "opensearch.indexer.addresses" if self.own_addresses else "opensearch.addresses"
            yield must_be(key, what)
        if ":" in (self.own_user or self.user or ""):
            key = "opensearch.indexer.user" if self.own_user else "opensearch.user"
            yield must_be(key, "a name alone. A password goes in opensearch.password")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", self.index):
            yield must_be("opensearch.indexer.index.name", "lower-case letters, digits, _, . and -")


class OpenSearchStore(IndexStore[OpenSearchSettings]):
    """Indexes pages with the time of their visit as the version, so that the latest wins."""

    name = "opensearch"
    settings_class = OpenSearchSettings

    def __init__(self, settings: OpenSearchSettings) -> None:
        super().__init__(settings)
        self._record_fields: set[str] = set()
        self._mapped: set[str] = set()

    def fields(self, entry: IndexEntry) -> dict[str, Any]:
        if not entry.records:
            return entry.fields
        field = self.settings.indexer.records_field
        self._record_fields.update(
            f"{field}.{extractor}.{name}"
            for extractor, records in entry.records.items()
            for record in records
            for name in record
        )
        return entry.fields | {field: entry.records}

    async def connect(self) -> None:
        settings = self.settings
        login = settings.own_user or settings.user, settings.own_password or settings.password
        self.open_session(settings.addresses, *login)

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

    async def _map_record_fields(self) -> None:
        """Declare new fields as text. An index that another program made may guess a date from
        the first value, and then refuse other pages. A mapping of the user's own stays.
        """
        for name in sorted(self._record_fields - self._mapped):
            mapping = {"properties": {name: _TEXT}}
            path = f"{self.settings.index}/_mapping"
            await self.request("PUT", path, mapping, expected=[400, 403])
            self._mapped.add(name)

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        await self._map_record_fields()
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


def _url_of(address: str) -> str:
    """StormCrawler also takes `host` and `host:port`."""
    if "://" in address:
        return address
    return f"http://{address}" if re.search(r":\d+(/|$)", address) else f"http://{address}:9200"
