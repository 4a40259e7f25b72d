"""What a command with a `metrics.address` does for Prometheus, beside its workers."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator

from crawlstore.folder import FolderSettings
from frontier_server.access import FrontierSettings
from topology.graph import Topology
from topology.runtime.disk_metrics import watch_disk

LEAVING_S = 3.0


@contextlib.contextmanager
def monitoring(topology: Topology) -> Iterator[None]:
    """Measure the disk and the brokers, and announce the worker. It starts a thread."""
    if not (address := topology.settings.metrics_address):
        yield
        return
    watch_disk("crawl", FolderSettings.read(topology.config).folder.path)
    frontier, has_ended, has_failed = (
        FrontierSettings.read(topology.config),
        threading.Event(),
        True,
    )
    if frontier.directory:
        watch_disk("frontier", frontier.directory)
        yield
        return
    from frontier_client.grpc.announcing import announce  # Loads grpc.

    async def watch() -> None:
        leaving = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(announce(frontier.connection, address, topology.name, leaving))
            ]
            if topology.settings.kafka.brokers:
                from topology.kafka.broker_metrics import watch_brokers

                tasks.append(group.create_task(watch_brokers(topology)))
            while not has_ended.is_set():
                await asyncio.sleep(0.1)
            if not has_failed:  # A worker that failed stays listed, so that an alert fires.
                leaving.set()
                await asyncio.wait(tasks[:1], timeout=LEAVING_S)
            for task in tasks:
                task.cancel()

    thread = threading.Thread(target=asyncio.run, args=[watch()], name="monitoring", daemon=True)
    thread.start()
    try:
        yield
        has_failed = False
    finally:
        has_ended.set()
        thread.join(2 * LEAVING_S)
