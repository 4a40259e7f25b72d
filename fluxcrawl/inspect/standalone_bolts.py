"""Opens single bolts of a topology and feeds them by hand, with no spout and no frontier."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fluxcrawl.errors import CommandError
from topology import ManualBolt, clock
from topology.components import Component, Context
from topology.graph import Node, Topology
from topology.runtime.bolt_runners import runner_for

C = TypeVar("C", bound=Component)


class _Ticket:
    """Collects what a bolt does with one tuple."""

    def __init__(self, timeout_s: float) -> None:
        self.deadline = clock.now() + timeout_s
        self.outputs: list[Any] = []
        self.failure = ""
        self.ended = asyncio.Event()

    @property
    def expired(self) -> bool:
        return bool(self.failure) or clock.now() >= self.deadline

    def emit(self, output: Any) -> None:
        self.outputs.append(output)

    def ack(self, note: str = "") -> None:
        self.ended.set()

    def fail(self, reason: str, *, own_fault: bool = True) -> None:
        self.failure = reason
        self.ended.set()

    def when_last(self, then: Callable[[], None]) -> None:
        then()  # Nothing runs downstream.

    def watched(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        return work  # There is no supervisor.

    def crash(self, error: Exception) -> None:
        raise error  # There is no replay either, so the command ends with it.


class StandaloneBolts(contextlib.AsyncExitStack):
    """Opens bolts on demand, and closes them at the end of its `async with` block."""

    def __init__(self, topology: Topology) -> None:
        super().__init__()
        self._topology = topology
        self._ticket = _Ticket(0)

    def nodes(self, kind: type[Component]) -> list[Node]:
        return [node for node in self._topology.nodes if isinstance(node.sample, kind)]

    async def start(self, kind: type[C], node: Node | None = None) -> C:
        """Opens the topology's own bolt of this kind, or else a stock one."""
        topology = self._topology
        node = node or next(iter(self.nodes(kind)), Node(kind.__name__, kind))
        bolt = topology.instantiate(node)
        assert isinstance(bolt, kind)
        bolt.context = Context(
            component=node.id,
            config=topology.config,
            load_class=topology.load_class,
            folders=topology.folders,
            abort=lambda error: self._ticket.fail(str(error)),
        )
        await bolt.open()
        self.push_async_callback(bolt.close)
        return bolt

    async def run(self, bolt: ManualBolt, record: Any) -> list[Any]:
        """Gives the bolt one record, and returns all that it emits for it."""
        timeout_s = self._topology.settings.timeout_s
        ticket = self._ticket = _Ticket(timeout_s)
        runner_for(bolt, timeout_s).run(record, ticket)
        try:
            await asyncio.wait_for(ticket.ended.wait(), timeout_s)
        except TimeoutError:
            ticket.fail(f"no result in {timeout_s:g} s (topology.message.timeout.secs)")
        if ticket.failure:
            raise CommandError(f"{bolt.context.component}: {ticket.failure.rstrip('.')}.")
        return ticket.outputs
