"""Serves the API and the web UI."""

import contextlib
from collections.abc import AsyncIterator

from fluxcrawl.service.coordinator import Coordinator


@contextlib.asynccontextmanager
async def serving(coordinator: Coordinator) -> AsyncIterator[None]:
    yield
