"""Crawl requests: a site's pages by a deadline, as a file and a notification."""

import contextlib
from collections.abc import AsyncIterator

from fluxcrawl.service.coordinator import Coordinator


@contextlib.asynccontextmanager
async def start(coordinator: Coordinator) -> AsyncIterator[None]:
    yield
