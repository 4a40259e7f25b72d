"""Serves the API and the web UI."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from fastapi import FastAPI

from fluxcrawl.cli import logs
from fluxcrawl.errors import CommandError
from fluxcrawl.service import crawl_requests
from fluxcrawl.service.api.app import make_app
from fluxcrawl.service.api.idempotency import ClaimCleaner
from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.jobs.changes import finish_changes
from fluxcrawl.service.jobs.cleanup import JobCleaner
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.dropped_links import forget_answers
from fluxcrawl.service.jobs.quota_enforcer import FoundUrlCounter, QuotaEnforcer
from fluxcrawl.service.state import api_keys
from fluxcrawl.service.state.clock_steps import StepCorrector
from topology.settings import split_address

MAX_HEAD_BYTES = 256 << 10  # A query may hold the longest URL, escaped.


def _is_news(record: logging.LogRecord) -> bool:
    """Drops uvicorn's complaint about a failed download.

    Such a response is left incomplete on purpose, and its cause has been logged already.
    """
    return "without completing response" not in str(record.msg)


class ApiServer(uvicorn.Server):
    """A uvicorn server that leaves the handling of signals to the service."""

    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # A signed link's path is a secret.
            server_header=False,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        for name in ("uvicorn", "python_multipart"):  # They warn of each malformed call.
            logging.getLogger(name).setLevel(logging.ERROR)
        logging.getLogger("uvicorn.error").addFilter(_is_news)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are for the whole service, which then stops us.


@contextlib.asynccontextmanager
async def serving(coordinator: Coordinator) -> AsyncIterator[None]:
    with _listening(ApiSettings.read(coordinator.config).address) as listener:
        server = ApiServer(make_app(coordinator, await _operator_key(coordinator)))
        origin = coordinator.store.secret_key.origin
        logs.say(f"Jobs are encrypted with the secret key in {origin}. Keep a copy of it.")
        if (key_file := coordinator.folder.key_file).exists():
            logs.say(f"A copy of the folder with {key_file.name} in it reveals jobs' passwords.")
        coordinator.repeat_while_leading(ClaimCleaner(coordinator.store))
        coordinator.repeat_while_leading(JobCleaner(coordinator))
        coordinator.repeat_while_leading(QuotaEnforcer(coordinator))
        coordinator.repeat_while_leading(FoundUrlCounter(coordinator))
        coordinator.repeat_while_leading(lambda: finish_changes(coordinator))
        coordinator.repeat_while_leading(lambda: forget_answers(coordinator.store))
        coordinator.repeat_while_leading(StepCorrector(coordinator))
        async with crawl_requests.start(coordinator):
            running = asyncio.create_task(server.serve([listener]))
            host, port = listener.getsockname()[:2]
            logs.say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/")
            try:
                yield
            finally:
                server.should_exit = True
                await running


def _listening(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CommandError(f"cannot listen on {address}: {cause}. Try another --address.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


async def _operator_key(coordinator: Coordinator) -> str:
    chosen = os.environ.get(api_keys.VARIABLE, "").strip()
    if generated := await api_keys.settle_operator_key(coordinator.store, chosen):
        logs.say(f"The operator's key is shown only this once:\n\n    {generated}\n")
    elif not chosen:
        logs.say(
            f"The operator's key is as before. To replace it, start with {api_keys.VARIABLE} set."
        )
    elif len(chosen) < api_keys.SHORTEST_SAFE_KEY:
        logs.say(
            f"{api_keys.VARIABLE} is short enough to be guessed, so anyone's wrong keys can lock "
            f"it out. Use {api_keys.SHORTEST_SAFE_KEY} characters or more.",
            logging.WARNING,
        )
    return chosen
