"""Keeps a connection to one frontier server, and sees calls through its outages."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from frontier_client.grpc import wire
from frontier_client.grpc.connection import Connection, credentials, describe
from frontier_client.grpc.health import Health, log, pause_s
from frontier_client.grpc.pending_writes import BatchOutbox, SingleOutbox
from frontier_client.grpc.queue_settings import StandingOrders, Subject
from frontier_client.interface import FrontierError
from frontier_client.settings import TlsSettings

T = TypeVar("T")
Code = grpc.StatusCode

GREETING_S = 5.0
_OUTAGES = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
_UNCLEAR = (Code.UNKNOWN, Code.INTERNAL, Code.CANCELLED)  # Any exception in Java gives one.


class Refused(FrontierError):
    def __init__(self, address: str, error: grpc.aio.AioRpcError) -> None:
        super().__init__(f"the frontier at {address} answered: {describe(error)}")
        self.code = error.code()


class Link:
    """Connects at the first call. Use it from one event loop."""

    def __init__(
        self,
        address: str,
        tls: TlsSettings,
        *,
        timeout_s: float,
        fail_fast: bool,
        escape_underscores: bool,
    ) -> None:
        self.address = address
        self.timeout_s = timeout_s
        self.health = Health(address)
        self.orders = StandingOrders()
        self.singles = SingleOutbox(self.health, timeout_s, fail_fast)
        self.batches = BatchOutbox(self.health, timeout_s, fail_fast)
        self.reconnect_callbacks: list[Callable[[], object]] = []
        self._credentials = credentials(tls)
        self._fail_fast = fail_fast
        self._escape_underscores = escape_underscores
        self._connection: Connection | None = None
        self._news = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._ended: str | None = None

    def start(self) -> None:
        if self._ended:
            raise FrontierError(self._ended)
        if self._keeper is None:
            self._keeper = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        self._end(f"the client of the frontier at {self.address} is closed.")
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def connection(self) -> Connection:
        """Wait for a connection on which the standing orders are in force."""
        while True:
            self.start()
            if self._connection and self._connection.intact():
                return self._connection
            self._news.clear()
            await self._news.wait()

    async def ask(
        self, rpc: str, request: Callable[[wire.Spelling], Message], timeout_s: float = 0
    ) -> Any:
        """Make a unary call. `request` is built anew for each attempt."""
        return await self.persist(
            lambda via: via.rpc[rpc](request(via.spell), timeout=timeout_s or self.timeout_s)
        )

    async def order(self, subject: Subject, value: float) -> None:
        """Set a delay, block or limit, now and on every later connection."""
        self.orders.set(subject, value)
        # A retry must not undo a later call, so it sends whatever was asked for last.
        await self.persist(lambda via: self._send(via, subject, self.orders.get(subject, value)))

    async def persist(self, attempt: Callable[[Connection], Awaitable[T]]) -> T:
        """Repeat `attempt` until it succeeds, or fails in a way that waiting will not mend."""
        failures = 0
        while True:
            connection = await self.connection()
            try:
                return await attempt(connection)
            except asyncio.CancelledError:
                if not closed_under_us(connection):
                    raise
            except grpc.aio.AioRpcError as error:
                if error.code() in _OUTAGES or not connection.intact():
                    connection.fail(describe(error))
                    continue
                if not self._may_pass(error, failures):
                    raise Refused(self.address, error) from None
                self.health.note("call", f"answered: {describe(error).rstrip('.')}. Trying again")
                await asyncio.sleep(pause_s(failures))
                failures += 1

    async def _send(self, via: Connection, subject: Subject, value: float) -> None:
        try:
            request = subject.request(value, via.spell, via.ahead_s)
            await via.rpc[subject.rpc](request, timeout=self.timeout_s)
        except grpc.aio.AioRpcError as error:
            # URLFrontier 2.4 and 2.5 set a limit, and then reset the call instead of answering.
            reset = error.code() == Code.CANCELLED and via.intact()
            if not (reset and subject.rpc == "SetCrawlLimit"):
                raise

    def _may_pass(self, error: grpc.aio.AioRpcError, failures: int) -> bool:
        if self._fail_fast:
            return False
        if error.code() in _UNCLEAR:
            return failures < 3
        return error.code() == Code.RESOURCE_EXHAUSTED  # Our server's for a full disk.

    async def _keep_connected(self) -> None:
        failures = 0
        try:
            while True:
                began = time.monotonic()
                reason = await self._use_one_connection()
                if self._fail_fast:
                    self._end(f"cannot reach the frontier at {self.address}: {reason}.")
                    return
                self.health.lost(reason)
                failures = failures + 1 if time.monotonic() - began < GREETING_S else 0
                await asyncio.sleep(pause_s(failures))
        except Exception as error:
            # Callers must not be left waiting for a keeper that is gone.
            self._end(f"the client of the frontier at {self.address} failed: {error!r}")
            raise

    async def _use_one_connection(self) -> str:
        """Returns why it failed."""
        connection = Connection(self.address, self._credentials)
        try:
            await connection.greet(min(GREETING_S, self.timeout_s), self._escape_underscores)
            await self._restore_orders(connection)
            await self._call_back()
            async with asyncio.TaskGroup() as tasks:
                streams = [
                    tasks.create_task(b.run(connection)) for b in (self.singles, self.batches)
                ]
                self._announce(connection)
                await asyncio.wait([connection.failure])
                for stream in streams:
                    stream.cancel()
        except grpc.aio.AioRpcError as error:
            connection.fail(describe(error))
        finally:
            await connection.close()
        return connection.failure.result()

    async def _restore_orders(self, connection: Connection) -> None:
        async def restore(subject: Subject, value: float) -> None:
            try:
                await self._send(connection, subject, value)
            except grpc.aio.AioRpcError as error:
                # A server may refuse a limit on a queue that it no longer has.
                if error.code() in _OUTAGES or not connection.intact():
                    raise

        orders = iter(self.orders.in_force())
        while some := list(itertools.islice(orders, 64)):
            await asyncio.gather(*itertools.starmap(restore, some))

    async def _call_back(self) -> None:
        if self.health.down_since is not None:
            for callback in self.reconnect_callbacks:
                asyncio.get_running_loop().call_soon(callback)
            await asyncio.sleep(0)  # They run now, before anything is sent.

    def _announce(self, connection: Connection) -> None:
        if not connection.batching:
            log.info("The frontier at %s lacks PutDiscovered: URLs go one by one.", self.address)
        self.health.connected()
        self._connection = connection
        self._news.set()

    def _end(self, reason: str) -> None:
        self._ended = self._ended or reason
        self.singles.abandon(FrontierError(reason))
        self.batches.abandon(FrontierError(reason))
        self._news.set()


def closed_under_us(connection: Connection) -> bool:
    """Closing a channel raises CancelledError in its callers, though nobody cancelled them."""
    task = asyncio.current_task()
    return connection.failure.done() and task is not None and not task.cancelling()
