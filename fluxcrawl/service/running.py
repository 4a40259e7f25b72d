"""Runs the roles of one `fluxcrawl serve` until a signal, or until one of them cannot go on."""

import asyncio
import contextlib
import functools
import signal
import time
from collections.abc import Callable, Collection

import flux
from fluxcrawl.errors import CommandError
from fluxcrawl.service.board import Board, BoardUnavailableError
from fluxcrawl.service.boards import make_board
from fluxcrawl.service.figures import Meter
from fluxcrawl.service.heartbeats import Heart, Role
from fluxcrawl.service.pipeline import wiring
from topology.local.supervisor import Supervisor


async def run(document: flux.FluxDocument, roles: Collection[Role]) -> None:
    node = _Node(document, roles)
    running = asyncio.create_task(node.run())

    def stop() -> None:
        if node.started:
            node.stop()
        else:
            running.cancel()  # It may be waiting for the brokers.

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await running
    except BoardUnavailableError as error:
        raise CommandError(str(error)) from error


class _Node:
    def __init__(self, document: flux.FluxDocument, roles: Collection[Role]) -> None:
        self.started = False
        self._document, self._roles = document, roles
        self._topology = flux.build(document)
        self._stopping = asyncio.Event()
        self._stack = contextlib.AsyncExitStack()
        self._supervisor: Supervisor | None = None

    def stop(self) -> None:
        self._stopping.set()
        if self._supervisor:
            self._supervisor.stop()

    async def run(self) -> None:
        async with self._stack:
            board = make_board(self._document.name, self._document.config)
            await board.open()
            self._stack.push_async_callback(board.close)
            if "worker" in self._roles:
                self._supervisor = Supervisor(functools.partial(wiring.build, self._document))
            heart = self._heart(board)
            await self._stack.enter_async_context(heart.beating())
            if "coordinator" in self._roles:
                await self._coordinate(board, heart.leads)
            self.started = True
            if self._supervisor:
                await asyncio.to_thread(self._supervisor.run, None)
            else:
                await self._stopping.wait()

    def _heart(self, board: Board) -> Heart:
        settings, supervisor = self._topology.settings, self._supervisor
        meter = Meter(self._topology, settings.workers if supervisor else 0)
        return Heart(
            board,
            self._roles,
            lambda: meter.read(supervisor.metrics() if supervisor else {}, time.monotonic()),
            session_s=settings.kafka.session_s,
            alone=not settings.kafka.brokers,
        )

    async def _coordinate(self, board: Board, leads: Callable[[], bool]) -> None:
        from fluxcrawl.service.api.server import serving  # A worker does without FastAPI.
        from fluxcrawl.service.coordinator import Coordinator

        coordinator = Coordinator(self._document, board, leads)
        self._stack.push_async_callback(coordinator.close)
        await self._stack.enter_async_context(serving(coordinator))
