"""Chooses among the servers of one frontier, and notices when the one in use stops answering."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection, describe
from frontier_client.grpc.health import ConnectionHealth
from frontier_client.interface import FrontierError

PING_EVERY_S = 0.5
FIRST_ANSWER_S = 2.0
"""How long the first connection waits for all servers to say which frontier they hold."""
STEADY_S = 5.0
"""A server whose connection fails sooner than this is tried last the next time."""


class UnreachableError(Exception):
    """No server could be connected to. The message says why."""


class Failover:
    """Opens connections to the first of `addresses`, or to another that holds the same frontier.

    `connect` returns a connection after its handshake, or raises UnreachableError.
    """

    def __init__(
        self,
        addresses: Sequence[str],
        connect: Callable[[str], Awaitable[GrpcConnection]],
        health: ConnectionHealth,
    ) -> None:
        self._addresses = addresses
        self._connect = connect
        self._health = health
        self._own = self._current = addresses[0]
        self._identity = 0
        self._last_identities = dict.fromkeys(addresses, 0)
        self._has_met_own = False
        self._opened_at = -math.inf
        self._last: GrpcConnection | None = None
        self._standby: GrpcConnection | None = None

    async def open(self) -> GrpcConnection:
        connection, self._standby = self._standby, None
        if not connection:
            connection = await (self._reopen() if self._identity else self._open_first())
        if connection.address != self._current:
            self._health.moved(self._current, connection.address)
        self._current, self._opened_at = connection.address, time.monotonic()
        self._has_met_own |= connection.address == self._own
        self._last = connection
        return connection

    async def watch(self, connection: GrpcConnection) -> None:
        """Fail the connection once its server is silent and another answers.

        While all are silent, as under a slow store, moving would only repeat work.
        """
        while True:
            await asyncio.sleep(PING_EVERY_S)
            ping = asyncio.ensure_future(connection.ping())
            search = asyncio.ensure_future(self._find_standby())
            try:
                await asyncio.wait([ping, search], return_when=asyncio.FIRST_COMPLETED)
            finally:
                ping.cancel()
                search.cancel()
                await asyncio.wait([ping, search])
            if not ping.cancelled() and (error := ping.exception()):
                return connection.fail(describe(error))
            if not ping.cancelled():
                await self.close()
            elif self._standby:
                return connection.fail("it does not answer")

    async def check_own(self) -> None:
        """If the client began on a fallback, compare that with its own server once it is up."""
        while not self._has_met_own:
            await asyncio.sleep(FIRST_ANSWER_S)
            with contextlib.suppress(UnreachableError):
                own = await self._connect(self._own)
                await own.close()
                if own.identity != self._identity:
                    raise _mismatch(self._own, self._current)
                self._has_met_own = True

    async def close(self) -> None:
        standby, self._standby = self._standby, None
        if standby:
            await standby.close()

    async def _open_first(self) -> GrpcConnection:
        delays = dict.fromkeys(self._addresses, 0.0)
        first, *others = await self._gather(delays, self._connect, FIRST_ANSWER_S)
        try:
            for connection in (first, *others):
                if not connection.identity:
                    raise FrontierError(
                        f"the server at {connection.address} does not say which frontier it holds. "
                        "urlfrontier.fallback.addresses works only with servers of fluxcrawl."
                    )
                if connection.identity != first.identity:
                    raise _mismatch(first.address, connection.address)
        except FrontierError:
            await first.close()
            raise
        finally:
            for connection in others:
                await connection.close()
        self._identity = first.identity
        return first

    async def _reopen(self) -> GrpcConnection:
        delays = self._others()
        was_steady = time.monotonic() - self._opened_at > STEADY_S
        delays[self._current] = 0 if was_steady else max(delays.values()) + PING_EVERY_S
        return await self._fastest(delays)

    async def _find_standby(self) -> None:
        while not self._standby:
            try:
                self._standby = await self._fastest(self._others())
            except UnreachableError:
                await asyncio.sleep(PING_EVERY_S)

    def _others(self) -> dict[str, float]:
        """The other servers, each with the time until the current one stores no more of ours."""
        silent_s = time.monotonic() - self._last.answered_at if self._last else math.inf
        wait_s = max(wire.WRITE_DEADLINE_S - silent_s, 0)
        others = (address for address in self._addresses if address != self._current)
        return {address: wait_s + place * 0.05 for place, address in enumerate(others)}

    async def _fastest(self, delays: Mapping[str, float]) -> GrpcConnection:
        first, *others = await self._gather(delays, self._connect_to_same, 0)
        for connection in others:
            await connection.close()
        return first

    async def _connect_to_same(self, address: str) -> GrpcConnection:
        connection = await self._connect(address)
        self._last_identities[address] = connection.identity
        if connection.identity and len(set(self._last_identities.values())) == 1:
            # A frontier that was restored from a copy is a new one, on all its servers.
            self._identity = connection.identity
        if connection.identity != self._identity:
            await connection.close()
            reason = "it holds another frontier than the one that this client began with"
            self._health.note("identity", f"does not use the server at {address}: {reason}")
            raise UnreachableError(reason)
        return connection

    async def _gather(
        self,
        delays: Mapping[str, float],
        connect: Callable[[str], Awaitable[GrpcConnection]],
        patience_s: float,
    ) -> list[GrpcConnection]:
        """Try each address after its delay, until one has answered and `patience_s` is over."""
        opened: dict[str, GrpcConnection] = {}
        reasons: dict[str, str] = {}

        async def attempt(address: str) -> None:
            await asyncio.sleep(delays[address])
            try:
                opened[address] = await connect(address)
            except UnreachableError as error:
                reasons[address] = f"{address}: {str(error).rstrip('.')}"

        pending = {asyncio.create_task(attempt(address)) for address in delays}
        try:
            if patience_s:
                _, pending = await asyncio.wait(pending, timeout=patience_s)
            while pending and not opened:
                _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await asyncio.gather(*(connection.close() for connection in opened.values()))
            raise
        finally:
            for task in pending:
                task.cancel()
        if not opened:
            raise UnreachableError("; ".join(reasons[address] for address in delays))
        return [opened[address] for address in delays if address in opened]


def _mismatch(one: str, other: str) -> FrontierError:
    return FrontierError(
        f"the servers at {one} and {other} hold different frontiers. In "
        "urlfrontier.fallback.addresses, list only servers on the same Redis or PostgreSQL."
    )
