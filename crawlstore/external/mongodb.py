"""MongoDB: one document a page, with its body and its records, so that all change together."""

import warnings
from collections.abc import AsyncGenerator, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from crawlstore.database import StoreError
from crawlstore.external.interface import (
    DELETIONS_KEPT_S,
    READ_AHEAD,
    REQUEST_S,
    ExternalStore,
    OutageError,
    RefusalError,
    StoreSettings,
    must_be,
)
from crawlstore.external.items import StoreItem, visit_of
from crawlstore.pages import Visit
from topology.settings import Problem, setting

# A site's own objects can hold numbers, names and depths that BSON cannot.
_KEPT_AS_TEXT = "json_ld", "microdata"
# Unauthorized, AuthenticationFailed, InvalidNamespace
_WRONG_SET_UP = {13, 18, 73}
# BadValue, Overflow (nested too deeply), InvalidBSON, DollarPrefixedFieldName,
# DocumentValidationFailure, BSONObjectTooLarge, DuplicateKey, and two more for size
_BAD_DOCUMENT = {2, 15, 22, 52, 121, 10334, 11000, 17419, 17420}


class MongoSettings(StoreSettings):
    url: str = setting(
        "mongodb.url",
        "",
        "As in `mongodb://USER:PASSWORD@HOST/DATABASE`. The database is `fluxcrawl` unless named.",
        secret=True,
    )
    collection: str = setting("mongodb.collection", "pages", "The collection for pages.")

    def problems(self) -> Iterator[Problem]:
        if not self.url.startswith(("mongodb://", "mongodb+srv://")):
            yield must_be("mongodb.url", "a URL such as mongodb://localhost:27017")


class MongoStore(ExternalStore[MongoSettings]):
    """Stores pages in one collection, and markers of recent deletions in a second."""

    name, driver = "mongodb", "pymongo"
    settings_class = MongoSettings
    keeps_bodies = True
    largest_item = 16_000_000

    async def connect(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # It imports ciphers that are deprecated.
            from pymongo import AsyncMongoClient, WriteConcern
        from pymongo.errors import InvalidURI

        try:
            client: Any = AsyncMongoClient(
                self.settings.url, serverSelectionTimeoutMS=2000, socketTimeoutMS=REQUEST_S * 1000
            )
        except (ValueError, InvalidURI):  # Their messages may quote a piece of the password.
            raise StoreError("mongodb.url is malformed. Percent-encode its password") from None
        self._connections.push_async_callback(client.close)
        durable = WriteConcern("majority", j=True)
        database = client.get_default_database("fluxcrawl", write_concern=durable)
        self._pages = database[self.settings.collection]
        self._deleted = self._pages["deleted"]
        await self._pages.find_one({}, {"_id": True})

    async def prepare(self) -> None:
        if (await self._pages.options()).get("capped"):
            raise StoreError(f"{self._pages.full_name} is capped, so it would drop old pages")
        await self._deleted.create_index("noted", expireAfterSeconds=DELETIONS_KEPT_S)

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        from pymongo import DeleteOne, UpdateOne

        # Markers are written first and read last, so a deletion and an older page may race.
        noted = {"noted": datetime.now(UTC)}
        markers = [
            UpdateOne({"_id": item.key}, {"$max": {"time": item.time}, "$set": noted}, upsert=True)
            for item in items
            if item.value is None
        ]
        pages = [
            UpdateOne({"_id": item.key}, _unless_newer(item, item.value), upsert=True)
            for item in items
            if item.value is not None
        ]
        await _send(self._deleted, markers)
        await _send(self._pages, pages)
        marked = self._deleted.find({"_id": {"$in": [item.key for item in items]}})
        gone = [
            DeleteOne({"_id": marker["_id"], "time": {"$lte": marker["time"]}})
            async for marker in marked
        ]
        await _send(self._pages, gone)
        return {}

    async def read(self) -> AsyncGenerator[Visit, None]:
        # A collection that exists has an index. A crawl without pages makes only the second.
        if not (await self._pages.index_information() or await self._deleted.index_information()):
            raise StoreError(f"there is no collection {self._pages.full_name}")
        after = ""  # The server would drop a cursor that a slow reader leaves idle.
        while pages := await self._pages.find(
            {"_id": {"$gt": after}}, {"body": False}, sort=[("_id", 1)], limit=READ_AHEAD
        ).to_list():
            after = pages[-1]["_id"]
            for page in pages:
                for name in _KEPT_AS_TEXT:
                    page[name] = [msgspec.json.decode(text) for text in page.get(name) or ()]
                yield visit_of(page)

    def classify(self, error: Exception) -> type[StoreError] | None:
        from bson.errors import InvalidDocument
        from pymongo import errors

        if isinstance(error, InvalidDocument | OverflowError):
            return RefusalError
        if isinstance(error, errors.ConfigurationError | errors.InvalidName):
            return StoreError
        if not isinstance(error, errors.PyMongoError):
            return None
        code = _details(error).get("code")
        if code in _WRONG_SET_UP:
            return StoreError
        return RefusalError if code in _BAD_DOCUMENT else OutageError

    def describe(self, error: Exception) -> str:
        return str(_details(error).get("errmsg") or error).partition(" (configured timeouts")[0]


def _details(error: Exception) -> Any:
    details = getattr(error, "details", None) or {}
    return (details.get("writeErrors") or [details])[0]


def _unless_newer(item: StoreItem, value: bytes) -> list[dict[str, Any]]:
    page = msgspec.json.decode(value) | {"_id": item.key, "body": item.body}
    for name in _KEPT_AS_TEXT:
        page[name] = [msgspec.json.encode(member).decode() for member in page.get(name) or ()]
    is_newer = {"$gt": ["$time", item.time]}
    return [{"$replaceWith": {"$cond": [is_newer, "$$ROOT", {"$literal": page}]}}]


async def _send(collection: Any, requests: list[Any]) -> None:
    if requests:
        await collection.bulk_write(requests, ordered=False)
