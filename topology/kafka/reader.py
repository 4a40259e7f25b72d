"""Reads the tuples that are sent to a worker, with a Faust agent for each stream that it takes.

Faust stops all its topics for a rebalance. So its consumer has a group of its own, where none
happens, and keeps one partition of each topic for life.
"""

import asyncio
import getpass
import logging
import os
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import faust
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from aiokafka.errors import KafkaError
from faust.assignor import PartitionAssignor
from faust.types import TP

from topology.kafka.clients import OnRecord
from topology.kafka.settings import KafkaSettings

FAUST_PREFIX = "FLUXCRAWL_FAUST_"


class TupleReader:
    """Passes on each record that reaches one partition of some topics from now on."""

    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        topics: Collection[str],
        partition: int,
        on_record: OnRecord,
    ) -> None:
        self._settings = settings
        self._partitions = [TP(topic, partition) for topic in topics]
        self._on_record = on_record
        self._read_up_to: dict[Any, int] = {}
        self._is_started = self._is_reassigned = False
        self._app = self._make_app(group)
        for name in topics:
            topic = self._app.topic(name, value_type=bytes, acks=False)
            self._app.agent(topic, name=name)(self._agent())

    async def start(self) -> None:
        """Returns once it has found the end of each partition, so that it misses nothing later."""
        if self._partitions:
            await self._app.start()
            while self._app.rebalancing or not self._app.consumer.assignment():
                await asyncio.sleep(0.05)
            for partition in self._partitions:
                await self._app.consumer.position(partition)
            self._is_started, self._is_reassigned = True, False

    async def stop(self) -> None:
        if self._partitions:
            await self._app.stop()

    @property
    def failure(self) -> BaseException | None:
        reason: BaseException | None = self._app.crash_reason
        if self._is_started and self._is_reassigned:
            reason = KafkaError("the reader lost its place in its partitions")
        return reason

    def lag(self) -> dict[str, int]:
        """Unread records by topic, as of the broker's last answer."""
        lag = {partition.topic: 0 for partition in self._partitions}
        for partition, offset in self._read_up_to.items():
            end = self._app.monitor.tp_end_offsets.get(partition) or offset
            lag[partition.topic] = max(end - offset, 0)
        return lag

    def _agent(self) -> Callable[[Any], Any]:
        async def agent(stream: Any) -> None:
            async for event in stream.events():
                message = event.message
                if message.offset >= self._read_up_to.get(message.tp, 0):  # Faust may seek back.
                    self._read_up_to[message.tp] = message.offset + 1
                    self._on_record(message.topic, message.partition, message.offset, message.value)

        return agent

    def _make_app(self, group: str) -> Any:
        ours = [(topic, [partition]) for topic, partition in self._partitions]
        reader, session_s = self, max(2 * self._settings.session_s, 15)

        class Assignor(PartitionAssignor):  # type: ignore[misc]
            name = "fluxcrawl"

            def metadata(self, topics: Any) -> Any:
                return ConsumerProtocolMemberMetadata(0, sorted(topics), b"")

            def assign(self, cluster: Any, members: Any) -> Any:
                return dict.fromkeys(members, ConsumerProtocolMemberAssignment(0, ours, b""))

            def on_assignment(self, assignment: Any) -> None:
                reader._is_reassigned = True

        class App(faust.App):  # type: ignore[misc]
            logger = logging.getLogger("faust.app")

            def _init_fixups(self) -> list[Any]:
                return []  # Or DJANGO_SETTINGS_MODULE would make it start Django.

        return App(
            group,
            broker=[f"kafka://{broker}" for broker in self._settings.brokers],
            broker_credentials=self._credentials(),
            # Faust lets variables such as BROKER_URL override these, and APP_ENV_PREFIX the prefix.
            env_prefix=FAUST_PREFIX,
            env={key: value for key, value in os.environ.items() if key.startswith(FAUST_PREFIX)},
            loop=asyncio.get_running_loop(),
            PartitionAssignor=Assignor,
            store="memory://",
            datadir=Path(tempfile.gettempdir(), f"fluxcrawl-{_user()}"),  # Only ever empty folders.
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            autodiscover=False,
            key_serializer="raw",
            value_serializer="raw",
            consumer_auto_offset_reset="latest",
            broker_session_timeout=session_s,
            broker_request_timeout=session_s,
            broker_max_poll_records=20,
            broker_max_poll_interval=2_000_000,  # The supervisor sees to a worker that hangs.
            stream_recovery_delay=0,
        )

    def _credentials(self) -> Any:
        settings = self._settings
        context = settings.ssl_context()
        if not settings.protocol.startswith("SASL"):
            return context and faust.SSLCredentials(context)
        return faust.SASLCredentials(
            username=settings.username,
            password=settings.password,
            mechanism=settings.mechanism,
            ssl_context=context,
        )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "nobody"
