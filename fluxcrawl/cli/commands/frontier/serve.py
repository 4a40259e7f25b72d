"""`fluxcrawl frontier serve`."""

import asyncio
import contextlib
import gc
import logging
from argparse import Namespace
from pathlib import Path

from flux.validation.validator import read_config
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.stop_signals import call_in_loop_on_signal
from frontier_server.backends import StoreLocation, describe
from frontier_server.grpc.server import ServerSettings, serving
from frontier_server.grpc.worker_list import WorkerList
from frontier_server.store_metrics import StoreMetrics
from topology.config import EngineSettings
from topology.runtime.disk_metrics import watch_disk
from topology.runtime.metrics_server import serve_metrics

log = logging.getLogger(__name__)


def serve(args: Namespace) -> None:
    config = read_config(args.conf, args.overrides, [ServerSettings, EngineSettings])
    metrics_address = EngineSettings.read(config).metrics_address
    settings = ServerSettings.read(config)
    locations = [*settings.shared_stores, *([args.dir] if args.dir else [])]
    if len(locations) != 1:
        raise UsageError(
            "give either --dir DIR, or -c frontier.postgres.url=postgresql://HOST/DATABASE, "
            "or -c frontier.redis.url=redis://HOST:PORT."
        )
    try:
        from uvloop import run
    except ImportError:
        from asyncio import run  # type: ignore[assignment]
    run(_until_stopped(locations[0], args.address, settings, metrics_address))


async def _until_stopped(
    location: StoreLocation,
    listen: tuple[str, int],
    settings: ServerSettings,
    metrics_address: str | None,
) -> None:
    stop = asyncio.Event()
    call_in_loop_on_signal(stop.set)
    async with contextlib.AsyncExitStack() as stack:
        workers = WorkerList()
        if metrics_address:
            if isinstance(location, Path):
                watch_disk("frontier", location)
            source = StoreMetrics(location).snapshot
            try:
                stack.enter_context(serve_metrics(metrics_address, source, targets=workers.targets))
            except OSError as error:
                raise CommandError(str(error)) from None
        address = await stack.enter_async_context(serving(location, *listen, settings, workers))
        # A group of puts is thousands of short-lived objects: keep the collector off them.
        gc.freeze()
        gc.set_threshold(50_000)
        log.info("Serving the frontier in %s at %s.", describe(location), address)
        await stop.wait()
    log.info("The frontier has stopped.")
