"""Lets only one server or crawl use a frontier directory, since a crawl frees all its leases."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from crawlkit.file_lock import try_lock
from frontier_client import FrontierError
from frontier_server.sqlite.store import SqliteFrontierStore


class InUseError(FrontierError):
    """Another server or crawl has locked the directory."""


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Lock the directory. While that lasts, the frontier's times go by this process's clock."""
    with contextlib.ExitStack() as held:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            is_ours = try_lock(held.enter_context((directory / "server.lock").open("a+")))
        except OSError as error:
            raise FrontierError(f"cannot use {directory}: {error.strerror or error}.") from None
        if not is_ours:
            raise InUseError(f"{directory} is in use by another server or crawl.")
        _take_over_clock(directory)
        yield


def _take_over_clock(directory: Path) -> None:
    """A frontier that is missing or damaged is left as it is, for the lock's holder to report."""
    with contextlib.suppress(FrontierError):
        SqliteFrontierStore(directory, read_only=True).close()
        with SqliteFrontierStore(directory) as store:
            store.take_over_clock()
