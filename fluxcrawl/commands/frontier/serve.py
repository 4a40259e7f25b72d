"""`fluxcrawl frontier serve`."""

import asyncio
import contextlib
import gc
import logging
import signal
from argparse import Namespace
from pathlib import Path

from flux import read_config
from fluxcrawl.errors import CommandError
from frontier_server.server import ServerSettings, metrics, serving
from topology.config import EngineSettings
from topology.exporter import serve_metrics

log = logging.getLogger(__name__)


def serve(args: Namespace) -> None:
    config = read_config(args.conf, args.overrides, [ServerSettings, EngineSettings])
    metrics_address = EngineSettings.read(config).metrics_address
    try:
        from uvloop import run
    except ImportError:
        from asyncio import run  # type: ignore[assignment]
    run(_until_stopped(args.dir, args.address, ServerSettings.read(config), metrics_address))


async def _until_stopped(
    directory: Path, place: tuple[str, int], settings: ServerSettings, metrics_address: str | None
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        if metrics_address:
            try:
                stack.enter_context(serve_metrics(metrics_address, lambda: metrics(directory)))
            except OSError as error:
                raise CommandError(str(error)) from None
        address = await stack.enter_async_context(serving(directory, *place, settings))
        # A group of puts is thousands of short-lived objects: keep the collector off them.
        gc.freeze()
        gc.set_threshold(50_000)
        log.info("Serving the frontier in %s at %s.", directory, address)
        await stop.wait()
    log.info("The frontier has stopped.")
