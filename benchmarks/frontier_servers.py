"""The frontier servers that are compared, each with the database that it needs."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from benchmarks import services
from frontier_server.backends import StoreLocation
from frontier_server.settings import PostgresFrontierSettings

SQLITE, POSTGRES, JAVA = "sqlite", "postgres", "java"
NAMES = {SQLITE: "fluxcrawl on SQLite", POSTGRES: "fluxcrawl on PostgreSQL", JAVA: "Java"}


class FrontierServer(NamedTuple):
    service: services.Service
    database: services.Service | None
    location: StoreLocation

    def cpu_s(self) -> float:
        """That of the server and of all its database's processes."""
        if self.database is None:
            return self.service.cpu_s()
        parent = psutil.Process(self.database.pid)
        total = sum(parent.cpu_times()[:4])
        for child in parent.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:2])
        return self.service.cpu_s() + total


@contextlib.contextmanager
def running(kind: str) -> Iterator[FrontierServer]:
    """An empty frontier. Every server has its default settings."""
    if kind != POSTGRES:
        with services.running("urlfrontier" if kind == JAVA else services.OUR_FRONTIER) as service:
            yield FrontierServer(service, None, service.folder)
        return
    with services.postgres() as database:
        key, url = "frontier.postgres.url", services.postgres_url(database)
        with services.running(services.OUR_FRONTIER, f"{key}={url}") as service:
            yield FrontierServer(service, database, PostgresFrontierSettings.read({key: url}))
