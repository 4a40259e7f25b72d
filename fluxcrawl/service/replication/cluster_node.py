"""What a node does, besides its roles, because it is part of a cluster."""

import contextlib
from collections.abc import Callable

from flux.loading.document import FluxDocument
from fluxcrawl.service.replication import housekeeping, topics
from fluxcrawl.service.replication.leadership import Leadership
from fluxcrawl.service.replication.page_publisher import with_page_publisher
from fluxcrawl.service.replication.replicator import Replicator
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateStore
from topology.graph import Topology


class ClusterNode:
    """Prepares the pages topic and the node's folder, and connects the roles to that topic."""

    def __init__(
        self, topology: Topology, store: StateStore, stack: contextlib.AsyncExitStack
    ) -> None:
        """What it starts runs until `stack` is closed."""
        self._topology, self._store, self._stack = topology, store, stack
        self._folder = ServiceFolder.of(topology.config)

    async def join(self) -> None:
        await housekeeping.claim(self._folder, self._store)
        self._pages = await topics.prepare_pages(self._topology, self._store)
        await self._stack.enter_async_context(
            housekeeping.removing_deleted_jobs(self._folder, self._store)
        )

    async def stand_for_leader(self, node_id: str) -> Callable[[], bool]:
        """Join the coordinators' group. Returns what tells whether this node leads."""
        leadership = Leadership(self._topology, node_id)
        await self._stack.enter_async_context(leadership.standing())
        return leadership.leads

    def for_workers(self, document: FluxDocument) -> FluxDocument:
        return with_page_publisher(document, self._pages)

    async def replicator(self) -> Replicator:
        replicator = Replicator(self._topology, self._store, self._pages)
        await self._stack.enter_async_context(replicator.following())
        return replicator
