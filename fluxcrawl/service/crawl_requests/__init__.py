"""Crawl requests: a site's pages by a deadline, as a file and a notification."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluxcrawl.service.jobs.coordinator import Coordinator


@contextlib.asynccontextmanager
async def start(coordinator: "Coordinator") -> AsyncIterator[None]:
    # Here, so that reading the settings, or making a file in an errand, imports none of it.
    from fluxcrawl.service.crawl_requests.request_runner import RequestRunner
    from fluxcrawl.service.state.download_links import signing_key

    await signing_key(coordinator.store)  # Now, so that all agree on it before a client asks.
    async with contextlib.aclosing(RequestRunner(coordinator)) as runner:
        coordinator.repeat_while_leading(runner)
        yield
