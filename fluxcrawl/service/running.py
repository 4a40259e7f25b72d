"""Runs the roles of one `fluxcrawl serve` until a signal, or until one of them cannot go on."""

import asyncio
import contextlib
import functools
import signal
from collections.abc import Collection
from typing import Literal

import flux
from fluxcrawl.service.api.server import serving
from fluxcrawl.service.boards import make_board
from fluxcrawl.service.coordinator import Coordinator
from fluxcrawl.service.pipeline import wiring
from topology.local.supervisor import Supervisor

Role = Literal["coordinator", "worker"]


async def run(document: flux.FluxDocument, roles: Collection[Role]) -> None:
    stopping = asyncio.Event()
    supervisor = Supervisor(functools.partial(wiring.build, document))

    def stop() -> None:
        stopping.set()
        supervisor.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with contextlib.AsyncExitStack() as stack:
        board = make_board(document.name, document.config)
        await board.open()
        stack.push_async_callback(board.close)
        if "coordinator" in roles:
            coordinator = Coordinator(document, board, leads=lambda: True)
            stack.push_async_callback(coordinator.close)
            await stack.enter_async_context(serving(coordinator))
        if "worker" in roles:
            await asyncio.to_thread(supervisor.run, None)
        else:
            await stopping.wait()
