"""Crawl requests: a client asks for a site's pages by a deadline, and gets a file and a message.

Each request has a job of the same id. Start at `plan`, which decides the next step, and
`request_runner`, which takes it. `publishing` makes the link to the result, and `notifier` sends it
by email, text message or callback.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluxcrawl.service.jobs.coordinator import Coordinator


@contextlib.asynccontextmanager
async def start(coordinator: "Coordinator") -> AsyncIterator[None]:
    # Imported late, so that reading the settings, or making a file in a child process, stays light.
    from fluxcrawl.service.crawl_requests.request_runner import RequestRunner
    from fluxcrawl.service.state.download_links import signing_key

    await signing_key(coordinator.store)  # Now, so that all agree on it before a client asks.
    async with contextlib.aclosing(RequestRunner(coordinator)) as runner:
        coordinator.repeat_while_leading(runner)
        yield
