"""HBase, through its REST server: one row a page, with its body."""

import base64
import contextlib
import hashlib
import re
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from crawlstore.database import StoreError
from crawlstore.external.interface import READ_AHEAD, RefusalError, StoreSettings, must_be
from crawlstore.external.items import StoreItem, visit_of
from crawlstore.external.rest import RestStore, is_plain_url
from crawlstore.pages import Visit
from topology.settings import Problem, setting

_FAMILY, _JSON, _BODY = "page", b"page:json", b"page:body"
_FOREVER = ("FOREVER", str(2**31 - 1))


class HBaseSettings(StoreSettings):
    url: str = setting("hbase.url", "", "The URL of an HBase REST server.")
    table: str = setting("hbase.table", "pages", "The table for pages, or `NAMESPACE:TABLE`.")

    def problems(self) -> Iterator[Problem]:
        if not is_plain_url(self.url):
            yield must_be("hbase.url", "a URL such as http://localhost:8080, with no password")
        if not re.fullmatch(r"(\w+:)?\w[\w.-]*", self.table, re.ASCII):
            yield must_be("hbase.table", "made of letters, digits, dots, dashes and underscores")


class HBaseStore(RestStore[HBaseSettings]):
    """Cells and deletions carry the page's own time, so the newest wins in any order."""

    name = "hbase"
    settings_class = HBaseSettings
    keeps_bodies = True
    largest_item = 10_000_000  # HBase's default limit for a cell is just above.

    async def connect(self) -> None:
        self.open_session([self.settings.url], None, None)
        schema = await self.request("GET", f"{self.settings.table}/schema", expected=[404])
        self._has_table = schema.status != 404
        families = schema.json()["ColumnSchema"] if self._has_table else []
        self._family: dict[str, str] = next((f for f in families if f["name"] == _FAMILY), {})
        if self._has_table and not self._family:
            raise StoreError(f"the table {self.settings.table} has no column family {_FAMILY!r}")

    async def prepare(self) -> None:
        table = self.settings.table
        if self._family.get("TTL", "FOREVER") not in _FOREVER:
            raise StoreError(f"the table {table} would drop old pages. Set its TTL to FOREVER")
        if not self._has_table:
            schema = {"name": table, "ColumnSchema": [{"name": _FAMILY}]}
            await self.request("POST", f"{table}/schema", schema)

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        table = self.settings.table
        if rows := [_row(item, item.value) for item in items if item.value is not None]:
            # The rows name themselves, so the one in the path is ignored.
            response = await self.request("PUT", f"{table}/rows", {"Row": rows}, expected=[400])
            if response.status == 400:
                raise RefusalError(response.error_text())
        for item in items:
            if item.value is None:
                await self.request(
                    "DELETE", f"{table}/{_row_key(item)}/{_FAMILY}/{_timestamp_ms(item)}"
                )
        return {}

    async def read(self) -> AsyncGenerator[Visit, None]:
        table, start = self.settings.table, b"0"
        if not self._has_table:
            raise StoreError(f"there is no table {table}")
        # A scanner for each piece: the server would drop one that a slow reader leaves idle.
        while rows := await self._scan(start):
            start = base64.b64decode(rows[-1]["key"]) + b"\0"
            for row in rows:
                yield visit_of(base64.b64decode(row["Cell"][0]["$"]))

    async def _scan(self, start: bytes) -> Any:
        wanted = {"startRow": _text(start), "column": [_text(_JSON)], "batch": READ_AHEAD}
        path = f"{self.settings.table}/scanner"
        opened = await self.request("POST", path, wanted | {"caching": READ_AHEAD})
        scanner = f"{path}/{opened.location.rpartition('/')[2]}"
        response = await self.request("GET", scanner)
        with contextlib.suppress(StoreError):
            await self.request("DELETE", scanner)
        return response.json()["Row"] if response.body else []


def _row_key(item: StoreItem) -> str:
    """A hash, so that one site's pages do not all land on one server."""
    return hashlib.sha256(item.key.encode()).hexdigest()


def _timestamp_ms(item: StoreItem) -> int:
    return item.microseconds // 1000


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _row(item: StoreItem, value: bytes) -> dict[str, Any]:
    cells = [
        {"column": _text(column), "timestamp": _timestamp_ms(item), "$": _text(data)}
        for column, data in ((_JSON, value), (_BODY, item.body))
    ]
    return {"key": _text(_row_key(item).encode()), "Cell": cells}
