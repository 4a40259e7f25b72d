"""Each node writes heartbeats to the state store."""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Collection
from typing import Literal

from fluxcrawl.service.nodes.rates import NodeLoad, TopologyRates
from fluxcrawl.service.state.store import StateEntry, StateStore, StateUnavailableError

log = logging.getLogger(__name__)

Role = Literal["coordinator", "worker"]

LONGEST_PAUSE_S = 2.0
FORGOTTEN_S = 3600


class Heartbeat(StateEntry, frozen=True, kw_only=True):
    """A node's latest sign of life, with its load and whether it leads."""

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
    stored_bytes: dict[str, int] = {}
    """What each client's jobs take on the node's disk."""


def new_node_id() -> str:
    """Ids sort by age, so the oldest coordinator leads, and a new one displaces nobody."""
    return f"{int(time.time() * 1000):011x}{secrets.token_hex(2)}"


class HeartbeatSender:
    """Writes this node's heartbeats. The leader also deletes those of nodes that are long dead."""

    def __init__(
        self,
        store: StateStore,
        node_id: str,
        roles: Collection[Role],
        measure: Callable[[], tuple[NodeLoad, TopologyRates]],
        leads: Callable[[], bool],
        stored_bytes: Callable[[], dict[str, int]] = dict,
        *,
        session_s: float,
    ) -> None:
        self._store, self._measure, self._leads = store, measure, leads
        self._stored_bytes = stored_bytes
        self._pause_s = min(session_s / 5, LONGEST_PAUSE_S)
        now = time.time()
        self._first = Heartbeat(
            id=node_id,
            host=socket.gethostname(),
            roles=sorted(roles),
            started=now,
            sent=now,
            lasts_s=session_s,
        )

    @contextlib.asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        await self._beat()
        task = asyncio.create_task(self._keep_beating())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            with contextlib.suppress(StateUnavailableError):  # Then the others wait us out.
                await self._store.delete(Heartbeat, self._first.id)

    async def _keep_beating(self) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(self._pause_s)
            try:
                await self._beat()
                if complaint:
                    log.info("The service's state can be reached again.")
                complaint = ""
            except StateUnavailableError as error:
                if not complaint:
                    log.warning("Waiting for the service's state: %s", error)
                complaint = str(error)
            except Exception:  # Without heartbeats, the node would seem dead.
                log.exception("A heartbeat failed.")

    async def _beat(self) -> None:
        store, (load, flow), leads = self._store, self._measure(), self._leads()
        await store.put(
            self._first.replace(
                sent=time.time(),
                claims_lead=leads,
                load=load,
                flow=flow,
                stored_bytes=self._stored_bytes(),
            )
        )
        for beat in list(store.all(Heartbeat).values()) if leads else ():
            if beat.sent < time.time() - FORGOTTEN_S:
                await store.delete(Heartbeat, beat.id)
