"""What a node does besides its roles because it is one of many."""

import contextlib

from flux.loading.document import FluxDocument
from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.replication import housekeeping, topics
from fluxcrawl.service.replication.page_publisher import with_shipping
from fluxcrawl.service.replication.replicator import Replica
from fluxcrawl.service.state.store import Board
from topology.graph import Topology
from topology.kafka.admin import LARGEST_RECORD


class Member:
    def __init__(self, topology: Topology, board: Board, stack: contextlib.AsyncExitStack) -> None:
        """What it starts runs until `stack` is closed."""
        self._topology, self._board, self._stack = topology, board, stack
        self._folder = ServiceFolder.of(topology.config)

    async def join(self) -> None:
        await housekeeping.claim(self._folder, self._board)
        patience_s = self._topology.settings.kafka.connect_s
        fitting = await topics.prepare(self._topology, "pages", patience_s)
        self._max_bytes = min(fitting, LARGEST_RECORD)
        await self._stack.enter_async_context(housekeeping.sweeping(self._folder, self._board))

    def for_workers(self, document: FluxDocument) -> FluxDocument:
        return with_shipping(document, topics.name_of(self._topology, "pages"), self._max_bytes)

    async def replica(self) -> Replica:
        replica = Replica(self._topology, self._board, self._max_bytes)
        await self._stack.enter_async_context(replica.following())
        return replica
