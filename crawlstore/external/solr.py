"""Solr, through the JSON update API of one core or collection."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from crawlkit.stormcrawler.indexing import IndexEntry
from crawlstore.database import StoreError, require_version
from crawlstore.external.indexes import IndexSettings, IndexStore
from crawlstore.external.interface import RefusalError, must_be
from crawlstore.external.items import FORMAT_VERSION, StoreItem
from crawlstore.external.rest import RestResponse, is_plain_url
from topology.lru import LruCache
from topology.settings import Problem, setting, split_words

# The endings are those of the dynamic fields in Solr's default schema.
TIME_FIELD, FORMAT_FIELD, TEXT_ENDING = "fluxcrawl_time_l", "fluxcrawl_format_i", "_txt"
# Only a hard commit is durable in every setup: StormCrawler's has no update log. It opens no
# searcher, which is the costly part, and a soft commit shows the pages within a second.
_UPDATE = "update?commit=true&openSearcher=false&commitWithin=1000"
_FAULT_OF_PAGE = re.compile(r"\[doc=|Exception writing document")

# A marker in the index would show in searches. So the process remembers the time of each recent
# deletion, by server and key, for its indexers and deleters alike.
_deleted = LruCache[tuple[str, str], int](20_000)


class SolrSettings(IndexSettings):
    url_list: tuple[str, ...] = setting(
        "solr.indexer.url", (), "The URL of a Solr core or collection, on one or more nodes."
    )
    zookeeper: str | None = setting(
        "solr.indexer.zkhost", None, "Refused. For SolrCloud, list nodes in `solr.indexer.url`."
    )
    user: str | None = setting("solr.user", None, "For basic authentication.")
    password: str | None = setting("solr.password", None, "Its password.", secret=True)

    @property
    def urls(self) -> list[str]:
        return split_words(self.url_list)

    def problems(self) -> Iterator[Problem]:
        if self.zookeeper:  # StormCrawler prefers it, so a URL beside it may be of another Solr.
            yield Problem(
                "ZooKeeper is not read. Remove solr.indexer.zkhost, and list the collection's URL "
                "on each node in solr.indexer.url, as in http://node1:8983/solr/docs.",
                key="solr.indexer.zkhost",
            )
        elif not self.urls or not all(map(is_plain_url, self.urls)):
            what = "a URL such as http://localhost:8983/solr/docs. A password goes in solr.password"
            yield must_be("solr.indexer.url", what)
        if ":" in (self.user or ""):
            yield must_be("solr.user", "a name alone. A password goes in solr.password")


class SolrStore(IndexStore[SolrSettings]):
    """Indexes pages under the schema's unique key, which may be the URL or any other field."""

    name = "solr"
    settings_class = SolrSettings

    def fields(self, entry: IndexEntry) -> dict[str, Any]:
        fields: dict[str, Any] = dict(entry.fields)
        if entry.records:
            prefix = self.settings.indexer.records_field
            fields[prefix] = msgspec.json.encode(entry.records).decode()
            for extractor, records in entry.records.items():
                for name, value in (pair for record in records for pair in record.items()):
                    values = fields.setdefault(f"{prefix}_{extractor}_{name}{TEXT_ENDING}", [])
                    values += [value] if isinstance(value, str) else value
        return fields

    async def connect(self) -> None:
        self.open_session(self.settings.urls, self.settings.user, self.settings.password)
        await self._read_schema()

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        stored = await self._stored_times({self._key_of(item) for item in items})
        server = self.settings.urls[0]
        pages: dict[str, StoreItem] = {}
        gone: dict[str, int] = {}
        for item in sorted(items, key=lambda item: item.time):
            key = self._key_of(item)
            if item.microseconds < max(stored.get(key, 0), _deleted.get((server, key), 0)):
                continue
            if item.value:
                pages[key] = item
                gone.pop(key, None)
            else:
                gone[key] = item.microseconds
        documents = [self._document(key, item) for key, item in pages.items()]
        await self._require_fields({name for document in documents for name in document})
        update = {"add": documents, "delete": list(gone)}  # Solr keeps to this order.
        response = await self.request("POST", _UPDATE, update, expected=[400])
        if response.status == 400:
            cause = _cause(response)
            raise RefusalError(cause) if _FAULT_OF_PAGE.search(cause) else StoreError(cause)
        for key, microseconds in gone.items():
            _deleted.put((server, key), microseconds)
        return {}

    @property
    def _is_keyed_by_url(self) -> bool:
        return self._key_field == self.settings.indexer.url_field

    def _key_of(self, item: StoreItem) -> str:
        return item.url if self._is_keyed_by_url else item.key

    def _document(self, key: str, item: StoreItem) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.json.decode(item.value or b"")
        # Under the canonical URL, the pages that name it would overwrite each other.
        if self._is_keyed_by_url and fields.pop(f"page_{self._key_field}", None):
            fields[f"canonical_{self._key_field}"] = fields[self._key_field]
        own = {self._key_field: key, TIME_FIELD: item.microseconds, FORMAT_FIELD: FORMAT_VERSION}
        return fields | own

    async def _stored_times(self, keys: Iterable[str]) -> dict[str, int]:
        """When each stored page was fetched. A real-time get also sees what no search does yet."""
        wanted = f"{self._key_field},{TIME_FIELD},{FORMAT_FIELD}"
        # `ids` makes the answer a list. Without `expandMacros`, Solr would read ${...} in a URL.
        form = [("ids", ""), *(("id", key) for key in keys)]
        response = await self.request(
            "POST",
            f"get?{urlencode({'fl': wanted, 'expandMacros': 'false'})}",
            urlencode(form).encode(),
            content_type="application/x-www-form-urlencoded",
        )
        times = {}
        for document in response.json()["response"]["docs"]:
            require_version(Path(self.name), _number(document, FORMAT_FIELD), FORMAT_VERSION)
            times[document[self._key_field]] = _number(document, TIME_FIELD)
        return times

    async def _read_schema(self) -> None:
        response = await self.request("GET", "schema", expected=[404])
        schema = response.json().get("schema") if response.status == 200 else None
        if not schema:
            raise StoreError(f"there is no core or collection at {self._base}")
        if "uniqueKey" not in schema:
            raise StoreError("its schema has no uniqueKey, so no page could be replaced")
        self._key_field: str = schema["uniqueKey"]
        self._known = {field["name"] for field in schema["fields"]}
        self._patterns = [field["name"] for field in schema.get("dynamicFields", ())]

    def _missing(self, names: set[str]) -> set[str]:
        unknown = names - self._known
        return {name for name in unknown if not any(fnmatchcase(name, p) for p in self._patterns)}

    async def _require_fields(self, names: set[str]) -> None:
        """Add fields to the schema. Solr would guess their types from the first page, and after a
        title of 1984 refuse all that are not numbers.
        """
        url_field = self.settings.indexer.url_field
        exact = {url_field, f"page_{url_field}", f"canonical_{url_field}", TIME_FIELD, FORMAT_FIELD}
        while missing := self._missing(names):
            added = [
                {"name": name, "type": "string"}
                if name in exact
                else {"name": name, "type": "text_general", "multiValued": True}
                for name in sorted(missing)
            ]
            response = await self.request(
                "POST", "schema", {"add-field": added}, expected=[400, 403]
            )
            await self._read_schema()  # Another task may have been first.
            if self._missing(names) == missing:
                raise StoreError(
                    f"its schema needs the fields {', '.join(sorted(missing))}, which could not "
                    f"be added: {_cause(response)}"
                )


def _number(document: dict[str, Any], name: str) -> int:
    """A schema may keep the number as text, and in a list."""
    value = document.get(name, 0)
    return int(value[0] if isinstance(value, list) else value)


def _cause(response: RestResponse) -> str:
    try:
        return " ".join(response.json()["error"]["msg"].split())
    except (StoreError, LookupError, TypeError):
        return response.error_text()
