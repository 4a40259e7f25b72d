"""Runs the roles of one `fluxcrawl serve` until a signal, or until one of them cannot go on."""

import asyncio
import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from crawlstore.folder import FolderSettings
from crawlstore.retention.sweeper import RetentionSweeper
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.cli import logs
from fluxcrawl.crawling.monitoring import monitoring
from fluxcrawl.errors import CommandError
from fluxcrawl.service.crawl_requests.entries import CrawlRequest
from fluxcrawl.service.nodes.heartbeats import Heartbeat, HeartbeatSender, Role, new_node_id
from fluxcrawl.service.nodes.rates import RateMeter
from fluxcrawl.service.nodes.storage import StorageMeter
from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore, StateUnavailableError
from fluxcrawl.service.worker import wiring
from fluxcrawl.service.worker.folder_work import FolderWork
from fluxcrawl.stop_signals import call_in_loop_on_signal
from topology.local.supervisor import Supervisor

if TYPE_CHECKING:
    from fluxcrawl.service.replication.cluster_node import ClusterNode

WORKERS_NICENESS = 5


async def run(document: FluxDocument, roles: Collection[Role]) -> None:
    node = _Node(document, roles)
    running = asyncio.create_task(node.run())

    def stop() -> None:
        if node.started:
            node.stop()
        else:
            running.cancel()  # It may be waiting for the brokers.

    call_in_loop_on_signal(stop)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await running
    except StateUnavailableError as error:
        raise CommandError(str(error)) from error


class _Node:
    """One `fluxcrawl serve` process. It opens the state store, and then starts its roles."""

    def __init__(self, document: FluxDocument, roles: Collection[Role]) -> None:
        self.started = False
        self._document, self._roles = document, roles
        self._id = new_node_id()
        self._topology = build(document)
        self._stopping = asyncio.Event()
        self._stack = contextlib.AsyncExitStack()
        self._supervisor: Supervisor | None = None

    def stop(self) -> None:
        self._stopping.set()
        if self._supervisor:
            self._supervisor.stop()

    async def run(self) -> None:
        async with self._stack:
            store = make_state_store(self._document.name, self._document.config)
            await store.open()
            self._stack.push_async_callback(store.close)
            on_kafka = self._topology.settings.kafka.brokers
            cluster = await self._join_cluster(store) if on_kafka else None
            if "worker" in self._roles:
                document = cluster.for_workers(self._document) if cluster else self._document
                self._supervisor = Supervisor(functools.partial(wiring.build, document))
                work = FolderWork(self._document, store, self._id, alone=not cluster)
                await self._stack.enter_async_context(work.running())
            leads = await self._leadership(store, cluster)
            storage = StorageMeter(ServiceFolder.of(self._document.config), store)
            await self._stack.enter_async_context(storage.measuring())
            await self._stack.enter_async_context(self._heartbeats(store, leads, storage).beating())
            if "coordinator" in self._roles:
                await self._coordinate(store, leads, cluster)
            else:
                logs.say(f"Working for {self._document.name} on {', '.join(on_kafka)}.")
            self._stack.enter_context(self._sweeper(store).running())
            self.started = True
            if self._supervisor:
                await self._work(self._supervisor)
            else:
                await self._stopping.wait()

    async def _work(self, supervisor: Supervisor) -> None:
        def supervise() -> None:
            # On Linux this holds for one thread and the processes that it starts, so the API
            # stays quick while the workers fill every core.
            if sys.platform == "linux" and "coordinator" in self._roles:
                os.nice(WORKERS_NICENESS)
            supervisor.run(None, beside=monitoring(supervisor.topology))

        with ThreadPoolExecutor(1, "supervisor") as thread:
            await asyncio.get_running_loop().run_in_executor(thread, supervise)

    def _sweeper(self, store: StateStore) -> RetentionSweeper:
        config = self._document.config
        folder = ServiceFolder.of(config)
        return RetentionSweeper(
            FolderSettings.read(config).retention,
            folder.root.path,
            lambda: [folder.job(path.name) for path in folder.jobs.glob("*")],
            # A crawl request's file is made anew from the visits that its job had at the time.
            keeps_visits=lambda job: store.get(CrawlRequest, job.path.name) is not None,
        )

    async def _join_cluster(self, store: StateStore) -> "ClusterNode":
        from fluxcrawl.service.replication.cluster_node import ClusterNode

        node = ClusterNode(self._topology, store, self._stack)
        await node.join()
        return node

    async def _leadership(
        self, store: StateStore, cluster: "ClusterNode | None"
    ) -> Callable[[], bool]:
        """Returns what tells whether this node leads."""
        is_coordinator = "coordinator" in self._roles
        if not cluster:  # The folder's lock keeps out other nodes, so any that is listed is dead.
            for earlier in list(store.all(Heartbeat)):
                await store.delete(Heartbeat, earlier)
        elif is_coordinator:
            return await cluster.stand_for_leader(self._id)
        return lambda: is_coordinator

    def _heartbeats(
        self, store: StateStore, leads: Callable[[], bool], storage: StorageMeter
    ) -> HeartbeatSender:
        settings, supervisor = self._topology.settings, self._supervisor
        meter = RateMeter(self._topology, settings.workers if supervisor else 0)
        return HeartbeatSender(
            store,
            self._id,
            self._roles,
            lambda: meter.read(supervisor.metrics() if supervisor else {}, time.monotonic()),
            leads,
            storage.by_client,
            session_s=settings.kafka.session_s,
        )

    async def _coordinate(
        self, store: StateStore, leads: Callable[[], bool], cluster: "ClusterNode | None"
    ) -> None:
        from fluxcrawl.service.api.server import serving  # A worker does without FastAPI.
        from fluxcrawl.service.jobs.coordinator import Coordinator

        replicator = await cluster.replicator() if cluster else None
        coordinator = Coordinator(
            self._document, store, leads, replicator.catch_up if replicator else None
        )
        self._stack.push_async_callback(coordinator.close)
        if replicator:
            coordinator.repeat_while_leading(replicator.purge)
        await self._stack.enter_async_context(serving(coordinator))
