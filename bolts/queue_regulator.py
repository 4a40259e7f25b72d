"""Has the frontier slow down or pause the queues whose hosts ask for it."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from bolts.pacing_rules import keyed_by_queue, pacing_problems
from crawlkit.fetching.host_backoff import Backoff, BackoffSettings
from crawlkit.fetching.host_keys import NO_HOST
from crawlkit.fetching.politeness import RobotsPacingSettings
from crawlkit.fetching.queue_delays import QueueBlocks, QueueDelays
from crawlkit.metadata import POSTPONED_UNTIL, FrontierLocation, first
from crawlkit.records import QueueSignal
from frontier_client import FrontierError
from frontier_server.access import FrontierClients, FrontierSettings
from topology import ManualBolt, Problem, Settings, Ticket, clock
from topology.batching import Batcher
from topology.graph import Topology
from topology.metrics import Counter
from topology.settings import group

QUEUE_UPDATES = Counter(
    "fluxcrawl_queue_orders_total", "Blocks and delays that the frontier confirmed.", "kind"
)


class QueueRegulatorSettings(Settings):
    frontier: FrontierSettings = group(FrontierSettings)
    backoff: BackoffSettings = group(BackoffSettings)
    pacing: RobotsPacingSettings = group(RobotsPacingSettings)


class _QueueUpdate(NamedTuple):
    queue: FrontierLocation
    block_until: float | None
    delay_s: int | None


class QueueRegulatorBolt(ManualBolt):
    """Blocks a queue after a 429 or the like, and sets its delay from robots.txt.

    Wire it to the status updater's `queue` stream, with a FIELDS grouping on `key`.
    """

    settings: QueueRegulatorSettings
    fatal_errors = (FrontierError,)
    regulates_queues = True

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from pacing_problems(topology)
        several = topology.tasks(topology.node(name)) > 1
        for index, edge in enumerate(topology.edges):
            if several and edge.target == name and not keyed_by_queue(edge):
                yield Problem(
                    f"the tasks of {name!r} could cut short each other's blocks. "
                    "Use a FIELDS grouping on key.",
                    edge=index,
                    warning=True,
                )

    async def open(self) -> None:
        self._frontiers = FrontierClients(self.settings.frontier)
        self._backoff = Backoff(self.settings.backoff)
        self._blocks = QueueBlocks()
        self._delays = QueueDelays(self.settings.pacing)
        self._watched_nodes: set[int] = set()
        # One batch at a time, so that an older update can never overwrite a newer one.
        self._updates = Batcher("orders", self._send, self.context, size=1000, wait_s=0)

    def accept(self, signal: QueueSignal, ticket: Ticket) -> None:
        queue = FrontierLocation.of(signal.metadata) or FrontierLocation(
            signal.key, signal.crawl_id, self._frontiers.node_for(signal.key)
        )
        until = delay_s = None
        if queue.key != NO_HOST:
            now = clock.now()
            pause = self._backoff.pause_until(queue, signal.metadata, now) or 0
            next_turn = float(first(signal.metadata, POSTPONED_UNTIL, "0"))
            until = self._blocks.to_send(queue, max(pause, next_turn), now)
            delay_s = self._delays.to_send(queue, signal.metadata, now)
        if until or delay_s:
            self._updates.add(_QueueUpdate(queue, until, delay_s), ticket.ack)
        else:
            ticket.ack()

    async def close(self) -> None:
        await self._updates.close()
        await self._frontiers.close()

    def _forget_delays(self) -> None:
        """Send all delays again after a reconnect. The client restores only the latest ones."""
        self._delays = QueueDelays(self.settings.pacing)

    async def _send(self, updates: list[_QueueUpdate]) -> None:
        blocks = {update.queue: update.block_until for update in updates if update.block_until}
        delays = {update.queue: update.delay_s for update in updates if update.delay_s}
        for node in {queue.node for queue in delays} - self._watched_nodes:
            self._watched_nodes.add(node)
            self._frontiers[node].on_reconnect(self._forget_delays)
        await asyncio.gather(
            *(
                self._frontiers[q.node].block(q.key, q.crawl_id, until)
                for q, until in blocks.items()
            ),
            *(
                self._frontiers[q.node].set_delay(q.key, q.crawl_id, delay_s)
                for q, delay_s in delays.items()
            ),
        )
        QUEUE_UPDATES.inc("block", by=len(blocks))
        QUEUE_UPDATES.inc("delay", by=len(delays))
