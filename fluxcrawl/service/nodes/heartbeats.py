"""Each node writes heartbeats to the state store. Coordinators also elect their leader by them."""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Literal

from fluxcrawl.service.nodes.rates import NodeLoad, TopologyRates
from fluxcrawl.service.state.store import StateEntry, StateStore, StateUnavailableError

log = logging.getLogger(__name__)

Role = Literal["coordinator", "worker"]

LONGEST_PAUSE_S = 2.0
LEASE_SHARE = 0.8
FORGOTTEN_S = 3600


class Heartbeat(StateEntry, frozen=True, kw_only=True):
    """A node's latest sign of life, with its load and any claim to be the leader."""

    kind = "node"
    host: str
    roles: list[Role]
    started: float
    sent: float
    lasts_s: float
    """After so many seconds without another heartbeat, the node counts as dead."""
    claims_lead: bool = False
    load: NodeLoad = NodeLoad()
    flow: TopologyRates = TopologyRates()


class Election:
    """Leader election by lease. It does no I/O.

    A node writes its claim first and reads the others' afterwards, so of two that claim, at least
    one sees the other. A lease runs from before a heartbeat is written, and silence from after it
    was read, each by the node's own clock. So a leader has stopped before anyone takes it for dead.
    """

    def __init__(self, node_id: str) -> None:
        self._id = node_id
        self._until = -math.inf
        self._heard: dict[str, tuple[Heartbeat, float]] = {}
        self._is_next = False

    def leads(self, now: float) -> bool:
        return now < self._until

    def claims(self, now: float) -> bool:
        return self.leads(now) or self._is_next

    def count(self, beats: Mapping[str, Heartbeat], began: float, now: float) -> None:
        """`beats` were read after our own, whose writing began at `began`."""
        known, own = self._heard, beats.get(self._id)
        self._heard = {
            name: known[name] if name in known and known[name][0].sent == beat.sent else (beat, now)
            for name, beat in beats.items()
            if name != self._id and "coordinator" in beat.roles
        }
        others = [beat for beat, heard in self._heard.values() if began < heard + beat.lasts_s]
        contested = any(beat.claims_lead for beat in others)
        # An unbroken lease has kept every rival from getting one, so their claims do not matter.
        if own and own.claims_lead and (self.leads(now) or not contested):
            self._until = began + LEASE_SHARE * own.lasts_s
        self._is_next = not contested and all(self._id < beat.id for beat in others)


class HeartbeatSender:
    """Writes this node's heartbeats, and takes part in the election with each one."""

    def __init__(
        self,
        store: StateStore,
        roles: Collection[Role],
        measure: Callable[[], tuple[NodeLoad, TopologyRates]],
        *,
        session_s: float,
        alone: bool,
    ) -> None:
        """`alone` says that the folder's lock keeps out other nodes, so this one always leads."""
        self._store, self._measure, self._alone = store, measure, alone
        self._pause_s = min(session_s / 5, LONGEST_PAUSE_S)
        now = time.time()
        self._first = Heartbeat(
            id=f"{int(now * 1000):011x}{secrets.token_hex(2)}",  # The oldest is first in line.
            host=socket.gethostname(),
            roles=sorted(roles),
            started=now,
            sent=now,
            lasts_s=session_s,
        )
        self._election = Election(self._first.id)

    def leads(self) -> bool:
        return self._alone or self._election.leads(time.monotonic())

    @contextlib.asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        for earlier in list(self._store.all(Heartbeat)) if self._alone else ():
            await self._store.delete(Heartbeat, earlier)
        await self._beat()
        task = asyncio.create_task(self._keep_beating())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            self._election = Election(self._first.id)
            with contextlib.suppress(StateUnavailableError):  # Then the others wait us out.
                await self._store.delete(Heartbeat, self._first.id)

    async def _keep_beating(self) -> None:
        led, complaint = self._alone, ""
        while True:
            about_to_lead = self._election.claims(time.monotonic()) and not self.leads()
            await asyncio.sleep(self._pause_s / (10 if about_to_lead else 1))
            try:
                await self._beat()
                if complaint:
                    log.info("The service's state can be reached again.")
                complaint = ""
            except StateUnavailableError as error:
                if not complaint:
                    log.warning("Waiting for the service's state: %s", error)
                complaint = str(error)
            except Exception:  # Without heartbeats, the node would seem dead and never lead again.
                log.exception("A heartbeat failed.")
            if led != (led := self.leads()):
                log.info("This coordinator %s.", "leads" if led else "no longer leads")

    async def _beat(self) -> None:
        store, (load, flow), began = self._store, self._measure(), time.monotonic()
        stands = "coordinator" in self._first.roles
        claims = stands and (self._alone or self._election.claims(began))
        await store.put(
            self._first.replace(sent=time.time(), claims_lead=claims, load=load, flow=flow)
        )
        if stands:
            self._election.count(store.all(Heartbeat), began, time.monotonic())
        for beat in list(store.all(Heartbeat).values()):
            if beat.sent < time.time() - FORGOTTEN_S and self.leads():
                await store.delete(Heartbeat, beat.id)
