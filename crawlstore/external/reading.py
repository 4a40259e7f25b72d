"""Reads pages back from an external store."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping
from typing import Any

from crawlstore.database import StoreError
from crawlstore.external.cassandra import CassandraStore
from crawlstore.external.connection import StoreConnection
from crawlstore.external.hbase import HBaseStore
from crawlstore.external.interface import READ_AHEAD, ExternalStore
from crawlstore.external.kafka import KafkaStore
from crawlstore.external.mongodb import MongoStore
from crawlstore.external.redis import RedisStore
from crawlstore.pages import Visit

READABLE: dict[str, type[ExternalStore[Any]]] = {
    store.name: store for store in (CassandraStore, HBaseStore, KafkaStore, MongoStore, RedisStore)
}


def read_visits(name: str, config: Mapping[str, Any]) -> Iterator[Visit]:
    """Each stored page once, in no set order. It blocks, so async code must use a thread.

    Raises `SettingsError` or `MissingExtraError` at once, and `StoreError` while it is read.
    """
    if name not in READABLE:
        raise StoreError(f"pages cannot be read from {name!r}. Choose from: {', '.join(READABLE)}.")
    kind = READABLE[name]
    return _streamed(kind(kind.settings_class.read(config)))


def _streamed(store: ExternalStore[Any]) -> Iterator[Visit]:
    connection, visits = StoreConnection(store, writing=False), store.read()

    async def close() -> None:
        await visits.aclose()
        await connection.close()

    with asyncio.Runner() as loop:
        try:
            loop.run(connection.open())
            with store.explained():
                while piece := loop.run(_next_piece(visits)):
                    yield from piece
        finally:
            loop.run(close())


async def _next_piece(visits: AsyncGenerator[Visit, None]) -> list[Visit]:
    piece = []
    async for visit in visits:
        piece.append(visit)
        if len(piece) == READ_AHEAD:
            break
    return piece
