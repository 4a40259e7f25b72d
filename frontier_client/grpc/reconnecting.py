"""Keeps a connection to one frontier, and retries calls until an outage is over."""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from frontier_client.grpc import wire
from frontier_client.grpc.connection import GrpcConnection, credentials, describe
from frontier_client.grpc.failover import Failover, UnreachableError
from frontier_client.grpc.health import ConnectionHealth, log, pause_s
from frontier_client.grpc.pending_writes import PutDiscoveredStream, PutUrlsStream
from frontier_client.grpc.queue_settings import QueueSetting, QueueSettingCache
from frontier_client.interface import FrontierError
from frontier_client.settings import ClientTlsSettings

T = TypeVar("T")
Code = grpc.StatusCode

HANDSHAKE_TIMEOUT_S = 5.0
RESTORE_PATIENCE_S = 1.0
"""How long calls wait for the queue settings after a failover. The store has all but the latest."""
_OUTAGES = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
_UNCLEAR = (Code.UNKNOWN, Code.INTERNAL, Code.CANCELLED)  # Any exception in Java gives one.


class CallRefusedError(FrontierError):
    """The server answered with an error that a retry would not fix."""

    def __init__(self, address: str, error: grpc.aio.AioRpcError) -> None:
        super().__init__(f"the frontier at {address} answered: {describe(error)}")
        self.code = error.code()


class ReconnectingChannel:
    """Connects at the first call, and again after each failure. Use it from one event loop."""

    def __init__(
        self,
        addresses: Sequence[str],
        tls: ClientTlsSettings,
        *,
        timeout_s: float,
        fail_fast: bool,
        escape_underscores: bool,
    ) -> None:
        self.address = address = addresses[0]
        self.timeout_s = timeout_s
        self.health = ConnectionHealth(address)
        self.queue_settings = QueueSettingCache()
        self.singles = PutUrlsStream(self.health, timeout_s, fail_fast)
        self.batches = PutDiscoveredStream(self.health, timeout_s, fail_fast)
        self.reconnect_callbacks: list[Callable[[], object]] = []
        self._credentials = credentials(tls)
        self._fail_fast = fail_fast
        self._escape_underscores = escape_underscores
        self._connection: GrpcConnection | None = None
        self._state_changed = asyncio.Event()
        self._reconnect_task: asyncio.Task[None] | None = None
        self._ended: str | None = None
        self._fallback_count = len(addresses) - 1
        self._failover = Failover(addresses, self._connect, self.health) if addresses[1:] else None

    def start(self) -> None:
        if self._ended:
            raise FrontierError(self._ended)
        if self._reconnect_task is None:
            self._reconnect_task = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        self._end(f"the client of the frontier at {self.address} is closed.")
        if self._reconnect_task:
            self._reconnect_task.cancel()
            await asyncio.wait([self._reconnect_task])

    async def connection(self) -> GrpcConnection:
        """Wait for a live connection on which the cached queue settings have been restored."""
        while True:
            self.start()
            if self._connection and self._connection.is_alive():
                return self._connection
            self._state_changed.clear()
            await self._state_changed.wait()

    async def call(
        self, rpc: str, request: Callable[[wire.NameEscaping], Message], timeout_s: float = 0
    ) -> Any:
        """Make a unary call. `request` is built anew for each attempt."""
        return await self.retry(
            lambda connection: connection.rpc[rpc](
                request(connection.escape), timeout=timeout_s or self.timeout_s
            )
        )

    async def set_queue_setting(self, setting: QueueSetting, value: float) -> None:
        """Set a delay, block or limit, now and on every later connection."""
        self.queue_settings.set(setting, value)
        # A retry must not undo a later call, so it sends whatever was asked for last.
        await self.retry(
            lambda connection: self._send(
                connection, setting, self.queue_settings.get(setting, value)
            )
        )

    async def retry(self, attempt: Callable[[GrpcConnection], Awaitable[T]]) -> T:
        """Repeat `attempt` until it succeeds, or fails in a way that waiting will not fix."""
        failures = 0
        while True:
            connection = await self.connection()
            try:
                return await attempt(connection)
            except asyncio.CancelledError:
                if not was_closed_during_call(connection):
                    raise
            except grpc.aio.AioRpcError as error:
                if error.code() in _OUTAGES or not connection.is_alive():
                    connection.fail(describe(error))
                    continue
                if _came_too_late(error, connection):
                    await asyncio.sleep(pause_s(1))
                    continue
                if not self._is_transient(error, failures):
                    raise CallRefusedError(self.address, error) from None
                self.health.note("call", f"answered: {describe(error).rstrip('.')}. Trying again")
                await asyncio.sleep(pause_s(failures))
                failures += 1

    async def _send(self, connection: GrpcConnection, setting: QueueSetting, value: float) -> None:
        try:
            request = setting.request(value, connection.escape, connection.ahead_s)
            await connection.rpc[setting.rpc](request, timeout=self.timeout_s)
        except grpc.aio.AioRpcError as error:
            # URLFrontier 2.4 and 2.5 set a limit, and then reset the call instead of answering.
            reset = error.code() == Code.CANCELLED and connection.is_alive()
            if not (reset and setting.rpc == "SetCrawlLimit"):
                raise

    def _is_transient(self, error: grpc.aio.AioRpcError, failures: int) -> bool:
        if self._fail_fast:
            return False
        if error.code() in _UNCLEAR:
            return failures < 3
        return error.code() == Code.RESOURCE_EXHAUSTED  # Our server's disk is full.

    async def _keep_connected(self) -> None:
        failures = 0
        try:
            while True:
                began = time.monotonic()
                try:
                    reason = await self._use(
                        await (self._failover.open() if self._failover else self._connect())
                    )
                    is_hopeless = failures >= self._fallback_count
                except UnreachableError as error:
                    reason, is_hopeless = str(error), True
                if self._fail_fast and is_hopeless:
                    self._end(f"cannot reach the frontier at {self.address}: {reason}.")
                    return
                self.health.lost(reason)
                is_brief = time.monotonic() - began < HANDSHAKE_TIMEOUT_S
                failures = failures + 1 if is_brief or self._fail_fast else 0
                await asyncio.sleep(pause_s(failures))
        except FrontierError as error:
            self._end(str(error))
        except Exception as error:
            # Callers must not be left waiting for a reconnect that will never come.
            self._end(f"the client of the frontier at {self.address} failed: {error!r}")
            raise
        finally:
            if self._failover:
                await self._failover.close()

    async def _connect(self, address: str = "") -> GrpcConnection:
        connection = GrpcConnection(
            address or self.address, self._credentials, has_fallbacks=bool(self._failover)
        )
        try:
            await connection.handshake(
                min(HANDSHAKE_TIMEOUT_S, self.timeout_s), self._escape_underscores
            )
        except BaseException as error:
            await connection.close()
            if isinstance(error, grpc.aio.AioRpcError):
                raise UnreachableError(describe(error)) from None
            raise
        return connection

    async def _use(self, connection: GrpcConnection) -> str:
        """Serve calls on a connection until it fails. Returns the reason."""
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._serve(connection))]
                if failover := self._failover:
                    tasks += map(
                        group.create_task, [failover.watch(connection), failover.check_own()]
                    )
                await asyncio.wait([connection.failure])
                for task in tasks:
                    task.cancel()
        except* FrontierError as errors:
            raise errors.exceptions[0] from None
        finally:
            await connection.close()
        return connection.failure.result()

    async def _serve(self, connection: GrpcConnection) -> None:
        async with asyncio.TaskGroup() as group:
            restoring = group.create_task(self._restore_queue_settings(connection))
            await asyncio.wait([restoring], timeout=RESTORE_PATIENCE_S if self._failover else None)
            if connection.failure.done():
                return
            await self._call_back()
            for stream in (self.singles, self.batches):
                group.create_task(stream.run(connection))
            self._start_using(connection)

    async def _restore_queue_settings(self, connection: GrpcConnection) -> None:
        async def restore(setting: QueueSetting) -> None:
            while (value := self.queue_settings.get(setting, -math.inf)) > -math.inf:
                try:
                    await self._send(connection, setting, value)
                    break
                except grpc.aio.AioRpcError as error:
                    # A server may refuse a limit on a queue that it no longer has.
                    if error.code() in _OUTAGES or not connection.is_alive():
                        connection.fail(describe(error))
                    if not _came_too_late(error, connection):
                        break
                await asyncio.sleep(pause_s(1))

        latest_first = (setting for setting, _ in reversed(self.queue_settings.in_force()))
        while not connection.failure.done() and (some := list(itertools.islice(latest_first, 64))):
            await asyncio.gather(*map(restore, some))

    async def _call_back(self) -> None:
        if self.health.down_since is not None:
            for callback in self.reconnect_callbacks:
                asyncio.get_running_loop().call_soon(callback)
            await asyncio.sleep(0)  # They run now, before anything is sent.

    def _start_using(self, connection: GrpcConnection) -> None:
        if not connection.batching:
            log.info("The frontier at %s lacks PutDiscovered: URLs go one by one.", self.address)
        self.health.connected()
        self._connection = connection
        self._state_changed.set()

    def _end(self, reason: str) -> None:
        self._ended = self._ended or reason
        self.singles.abandon(FrontierError(reason))
        self.batches.abandon(FrontierError(reason))
        self._state_changed.set()


def _came_too_late(error: grpc.aio.AioRpcError, connection: GrpcConnection) -> bool:
    """Whether the call missed its deadline, which the next ping moves on."""
    return bool(connection.deadline) and error.code() == Code.ABORTED


def was_closed_during_call(connection: GrpcConnection) -> bool:
    """Whether a CancelledError came from closing the channel, and not from a real cancel."""
    task = asyncio.current_task()
    return connection.failure.done() and task is not None and not task.cancelling()
