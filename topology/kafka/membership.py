"""A worker's place in the consumer group, and the lease that comes with it.

A Kafka consumer gives up its partitions at every rebalance, and does not tell when the broker last
confirmed its membership. We need the opposite of both, so this sends the group protocol's four
requests itself. It runs in a thread, so that a slow bolt delays no heartbeat.
"""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import AIOKafkaClient, errors
from aiokafka.client import CoordinationType
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from aiokafka.protocol.group import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    SyncGroupRequest,
)

from topology import clock
from topology.kafka.assignment import WIRE_VERSION, Assignment, MemberMetadata, assign
from topology.kafka.settings import KafkaSettings
from topology.kafka.topics import Topics

PROTOCOL = f"fluxcrawl-{WIRE_VERSION}"
HEARTBEAT_S = 0.5
RETRY_S = 0.1
LEASE_SHARE = 0.8
"""A lease lasts this much of a session, so that it ends before Kafka expels its holder."""
REBALANCE_SESSIONS = 3
"""A rebalance may take this many sessions, since it waits for a dead member's to end."""


class Lease:
    """The right to run our tasks. It runs out before the group can give them to another worker.

    It may be renewed after it has run out. The group forgets a member that it has expelled, so a
    heartbeat that succeeds proves that our tasks never had a successor.
    """

    def __init__(self, session_s: float) -> None:
        self._session_s = session_s
        self._stable_at = self._until = 0.0

    @property
    def valid(self) -> bool:
        return time.monotonic() < self._until

    def renew(self, sent: float, *, rebalancing: bool) -> None:
        """The coordinator has answered a request that was `sent` then, and knew us."""
        if not rebalancing:
            self._stable_at = max(self._stable_at, sent)
        # A member that misses a rebalance is expelled, however many heartbeats it sends.
        missed = self._stable_at + LEASE_SHARE * REBALANCE_SESSIONS * self._session_s
        self._until = max(self._until, min(sent + LEASE_SHARE * self._session_s, missed))

    def revoke(self) -> None:
        self._until = 0.0


def read_metadata(packed: bytes) -> MemberMetadata:
    user_data = ConsumerProtocolMemberMetadata.decode(packed).user_data
    return msgspec.msgpack.decode(user_data, type=MemberMetadata)


class _Coordinator:
    """A connection to whichever broker coordinates the group at the moment."""

    def __init__(self, settings: KafkaSettings, topics: Topics, timeout_s: float) -> None:
        options = settings.client_options() | {"request_timeout_ms": int(timeout_s * 1000)}
        self.client = AIOKafkaClient(**options)
        self._topics = topics
        self._node: int | None = None
        self._is_bootstrapped = False

    async def send(self, request: Any) -> Any:
        """The reply, or None if the coordinator is down or has moved."""
        try:
            if not self._is_bootstrapped:
                await self.client.bootstrap()
                self._is_bootstrapped = True
                await self.client.set_topics([self._topics.control])
            if self._node is None:
                group = self._topics.group
                self._node = await self.client.coordinator_lookup(CoordinationType.GROUP, group)
            reply = await self.client.send(self._node, request)
            error = errors.for_code(reply.error_code)
            if error.retriable and error is not errors.MemberIdRequired:
                raise error()
            return reply
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            self._node = None
            if self._is_bootstrapped:
                await self.client.force_metadata_update()
            return None


class Membership:
    """Joins the group, and takes part in each rebalance. Other threads may read its attributes."""

    def __init__(
        self,
        settings: KafkaSettings,
        topics: Topics,
        metadata: MemberMetadata,
        on_change: Callable[[], object],
    ) -> None:
        """`on_change` is called in the caller's event loop, after a new assignment or a failure."""
        self.lease = Lease(settings.session_s)
        self.assignment: Assignment | None = None
        self.failure: BaseException | None = None
        self.metadata = metadata
        self.accepted: MemberMetadata | None = None
        """The `metadata` that `assignment` follows from."""
        self._settings = settings
        self._topics = topics
        self._member, self._generation = "", -1
        self._joining = False
        self._rejoin, self._stop = asyncio.Event(), asyncio.Event()
        self._loop, callers_loop = asyncio.new_event_loop(), asyncio.get_running_loop()
        self._notify = functools.partial(callers_loop.call_soon_threadsafe, on_change)
        self._thread = threading.Thread(
            target=lambda: self._loop.run_until_complete(self._run()), daemon=True
        )
        self._thread.start()

    def change(self, **fields: object) -> None:
        """Tell the group something new about this worker, which starts a rebalance."""
        self.metadata = msgspec.structs.replace(self.metadata, **fields)
        self._loop.call_soon_threadsafe(self._rejoin.set)

    async def leave(self, patience_s: float) -> None:
        """Call this only when our tasks have stopped, since others take them at once."""
        self._loop.call_soon_threadsafe(self._stop.set)
        await asyncio.to_thread(self._thread.join, patience_s)
        if not self._thread.is_alive():
            self._loop.close()

    async def _run(self) -> None:
        session_s = self._settings.session_s
        # A broker answers the requests of one connection in order, and a join may take long.
        joins = _Coordinator(self._settings, self._topics, (REBALANCE_SESSIONS + 1) * session_s)
        beats = _Coordinator(self._settings, self._topics, max(session_s / 3, 2))
        work = self._keep_joining(joins), self._keep_beating(beats), self._stop.wait()
        tasks = [asyncio.create_task(each) for each in work]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.lease.revoke()
        if not self._stop.is_set():
            self.failure = ended.pop().exception()
            self._notify()
            await self._stop.wait()
        with contextlib.suppress(errors.KafkaError):
            if self._member:
                await beats.send(LeaveGroupRequest(self._topics.group, self._member))
        await asyncio.gather(joins.client.close(), beats.client.close())

    async def _keep_joining(self, coordinator: _Coordinator) -> None:
        while True:
            self._rejoin.clear()
            self._joining = True
            with contextlib.suppress(
                errors.RebalanceInProgressError, errors.IllegalGenerationError
            ):
                self._joining = not await self._join(coordinator)
            await (asyncio.sleep(RETRY_S) if self._joining else self._rejoin.wait())

    async def _join(self, coordinator: _Coordinator) -> bool:
        group, metadata = self._topics.group, self.metadata
        session_ms = int(self._settings.session_s * 1000)
        ours = msgspec.structs.replace(metadata, previous=self.assignment, clock_skew=clock.skew())
        subscription = ConsumerProtocolMemberMetadata(0, [], msgspec.msgpack.encode(ours))
        timeouts = session_ms, REBALANCE_SESSIONS * session_ms
        protocols = [(PROTOCOL, subscription.encode())]
        joined = await coordinator.send(
            JoinGroupRequest(group, *timeouts, self._member, None, "consumer", protocols)
        )
        if joined is None:
            return False
        error = errors.for_code(joined.error_code)
        if error is errors.MemberIdRequired:
            self._member = joined.member_id
            return False
        if error is errors.UnknownMemberIdError and self.assignment is None:
            self._member, self._generation = "", -1
            return False
        _check(joined)
        self._member, self._generation = joined.member_id, joined.generation_id
        shares = []
        if joined.leader_id == self._member:
            members = [read_metadata(member[-1]) for member in joined.members]
            packed = msgspec.msgpack.encode(assign(members, time.time_ns() // 1_000_000))
            share = ConsumerProtocolMemberAssignment(0, [], packed)
            shares = [(member[0], share.encode()) for member in joined.members]
        sent = time.monotonic()
        synced = await coordinator.send(
            SyncGroupRequest(group, self._generation, self._member, None, shares)
        )
        if synced is None:
            return False
        _check(synced)
        user_data = ConsumerProtocolMemberAssignment.decode(synced.member_assignment).user_data
        self.lease.renew(sent, rebalancing=False)
        self.assignment = msgspec.msgpack.decode(user_data, type=Assignment)
        self.accepted = metadata
        self._notify()
        return True

    async def _keep_beating(self, coordinator: _Coordinator) -> None:
        reply = None
        while True:
            await asyncio.sleep(HEARTBEAT_S if reply else RETRY_S)
            if self.assignment is None:
                continue
            sent, generation, was_joining = time.monotonic(), self._generation, self._joining
            request = HeartbeatRequest(self._topics.group, generation, self._member)
            if (reply := await coordinator.send(request)) is None:
                continue
            error = errors.for_code(reply.error_code)
            if error is errors.NoError or error is errors.RebalanceInProgressError:
                self.lease.renew(sent, rebalancing=was_joining or bool(reply.error_code))
            elif error is not errors.IllegalGenerationError:
                raise error()
            if reply.error_code and generation == self._generation and not self._joining:
                self._rejoin.set()


def _check(reply: Any) -> None:
    if reply.error_code:
        raise errors.for_code(reply.error_code)()
