"""Creates, checks, lists and removes a topology's topics, and asks who is running it."""

import asyncio
import contextlib
import functools
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from topology.graph import Topology
from topology.kafka.assignment import MemberMetadata
from topology.kafka.membership import read_metadata
from topology.kafka.replication import replication_for
from topology.kafka.topics import Topics
from topology.records import FatalError, RefusedError

log = logging.getLogger(__name__)

T = TypeVar("T")

DEAD_LETTERS_KEPT_MS = 7 * 86_400_000
LARGEST_RECORD = 900_000
BATCH_OVERHEAD = 512
_SET_ON_TOPIC = 1  # Kafka's DYNAMIC_TOPIC_CONFIG, as the source of a setting.

TopicSpec = tuple[int, dict[str, str]]
"""A new topic's partitions and configuration."""


class TopicInfo(NamedTuple):
    name: str
    partitions: int
    replicas: int
    config: dict[str, str]


def explain(error: BaseException) -> str:
    match error:
        case errors.NodeNotReadyError():
            return (
                "Kafka answered, but the address that it gives for its broker cannot be reached "
                "from here. Check the broker's advertised.listeners."
            )
        case errors.InvalidSessionTimeoutError():
            return (
                "Kafka refuses our topology.kafka.session.secs. It must lie between the broker's "
                "group.min.session.timeout.ms (usually 6 s) and group.max.session.timeout.ms."
            )
        case errors.InconsistentGroupProtocolError():
            return "workers of another release of fluxcrawl run this topology. Stop them first."
    return f"cannot use Kafka: {error!r}"


def silence_library_logs() -> None:
    """The Kafka libraries log every retry as an error. We log the failures that matter."""
    for library in map(logging.getLogger, ("aiokafka", "faust", "mode")):
        library.setLevel(library.level or logging.CRITICAL + 1)


@contextlib.contextmanager
def _causes() -> Iterator[list[str]]:
    """Collect aiokafka's reasons for not connecting, such as a bad password. It only logs them."""
    logger, causes = logging.getLogger("aiokafka"), []
    level = logger.level

    def keep(record: logging.LogRecord) -> bool:
        if (
            isinstance(record.args, tuple)
            and record.args
            and isinstance(record.args[-1], Exception)
        ):
            causes.append(str(record.args[-1]).rstrip(".") or "no answer")
        return record.levelno >= level

    logger.addFilter(keep)
    logger.setLevel(min(level, logging.WARNING))
    try:
        yield causes
    finally:
        logger.removeFilter(keep)
        logger.setLevel(level)


@contextlib.asynccontextmanager
async def connect(topology: Topology, patience_s: float) -> AsyncIterator["Admin"]:
    silence_library_logs()
    settings = topology.settings.kafka
    give_up, next_warning = time.monotonic() + patience_s, 0.0
    while True:
        client = AIOKafkaAdminClient(**settings.client_options())
        try:
            with _causes() as causes:
                await asyncio.wait_for(client.start(), 10)
            break
        except (errors.KafkaError, OSError) as error:
            await client.close()
            where = f"Kafka at {', '.join(settings.brokers)}"
            if not isinstance(error, errors.KafkaConnectionError | OSError):
                raise FatalError(f"{where} refused us: {error}") from error
            cause = causes[-1] if causes else "no answer"
            if time.monotonic() >= give_up:
                raise FatalError(
                    f"cannot reach {where}: {cause}. Check that it is running, and that "
                    f"topology.kafka.brokers and .security.protocol ({settings.protocol}) fit it."
                ) from error
            if time.monotonic() >= next_warning:
                next_warning = time.monotonic() + 30
                log.warning("Waiting for %s: %s.", where, cause)
            await asyncio.sleep(0.5)
    try:
        yield Admin(client, topology)
    finally:
        await client.close()


async def persistently(
    topology: Topology, patience_s: float, action: Callable[["Admin"], Awaitable[T]]
) -> T:
    """Repeat `action` while it meets a broker that has just died, or has yet to hear some news."""
    give_up = math.inf
    while True:
        try:
            async with connect(topology, patience_s) as broker:
                give_up = min(give_up, time.monotonic() + patience_s)
                return await action(broker)
        except (errors.KafkaError, TimeoutError) as error:
            if not getattr(error, "retriable", True) or time.monotonic() > give_up:
                raise
        await asyncio.sleep(0.25)


class Admin:
    """Manages the topics and inspects the consumer group of one topology."""

    def __init__(self, client: Any, topology: Topology) -> None:
        self._client = client
        self._topology = topology
        self._topics = Topics(topology)

    async def group_name(self) -> str:
        """A name for the group that is unique to its cluster, whichever broker address is used."""
        return f"{(await self._client.describe_cluster())['cluster_id']} {self._topics.group}"

    async def members(self, group: str = "") -> list[MemberMetadata]:
        """The workers that the group still counts as members."""
        for retries_left in reversed(range(60)):
            try:
                groups = [group or self._topics.group]
                (reply,) = await self._client.describe_consumer_groups(groups)
                code, *_, described = reply.groups[0][:6]
                if code:
                    raise errors.for_code(code)()
                break
            except errors.KafkaError as error:  # A new broker has no coordinator at first.
                if not (error.retriable and retries_left):
                    raise
                await asyncio.sleep(0.25)
        # Members have no metadata during a rebalance. Its assignment then compares the graphs.
        return [read_metadata(metadata) for *_, metadata, _assignment in described if metadata]

    async def existing(self) -> list[TopicInfo]:
        """The topology's topics, including those that earlier versions of its graph left."""
        prefix = f"{self._topics.group}."
        described = await self._client.describe_topics()
        ours = {
            topic["topic"]: topic["partitions"]
            for topic in described
            if topic["topic"].startswith(prefix)
        }
        wanted = [ConfigResource(ConfigResourceType.TOPIC, name) for name in ours]
        replies = await self._client.describe_configs(wanted) if wanted else []
        configs = {
            name: {entry[0]: entry[1] for entry in entries}
            for reply in replies
            for code, _, _, name, entries in reply.resources
            if not code
        }
        return [
            TopicInfo(name, len(parts), len(parts[0]["replicas"]), configs.get(name, {}))
            for name, parts in sorted(ours.items())
            if parts
        ]

    async def prepare(self) -> int:
        """Create what is missing and check the rest. Returns the largest record that fits all."""
        sizes = self._topics.partitions
        found = await self.ensure_topics(
            {name: (sizes[name], self._config(name)) for name in sizes}
        )
        found = [await self.grown(topic, sizes[topic.name]) for topic in found]
        if faults := [fault for topic in found for fault in self._faults(topic)]:
            fix = "Stop the workers and run `fluxcrawl topics delete`; these hold nothing lasting."
            raise RefusedError("\n".join([*faults, fix]))
        limits = [int(topic.config.get("max.message.bytes", 1 << 20)) for topic in found]
        return min(LARGEST_RECORD, min(limits) - BATCH_OVERHEAD)

    async def ensure_topics(self, wanted: Mapping[str, TopicSpec]) -> list[TopicInfo]:
        """Create those of the topics that are missing, and describe them all."""
        for attempt in range(100):
            found = {topic.name: topic for topic in await self.existing() if topic.name in wanted}
            if len(found) == len(wanted):
                return list(found.values())
            if attempt % 20 == 0:
                await self._create({name: wanted[name] for name in wanted.keys() - found.keys()})
            await asyncio.sleep(0.1)
        raise FatalError(f"Kafka did not create {', '.join(wanted.keys() - found.keys())}.")

    async def delete(self, names: list[str]) -> None:
        if names:
            for name, code in (await self._client.delete_topics(names)).topic_error_codes:
                if code:
                    raise FatalError(f"cannot delete {name}: {errors.for_code(code).__name__}.")

    async def lower_setting(self, topic: str, key: str, most: int) -> None:
        """Lower one of a topic's settings to `most`, if it is higher."""
        resource = functools.partial(ConfigResource, ConfigResourceType.TOPIC, topic)
        (described,) = await self._client.describe_configs([resource()])
        entries = described.resources[0][4]
        if all(int(value) <= most for name, value, *_ in entries if name == key):
            return
        # AlterConfigs resets whatever it is not given.
        own = {name: value for name, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
        (altered,) = await self._client.alter_configs([resource(own | {key: str(most)})])
        if code := altered.resources[0][0]:
            raise errors.for_code(code)()

    async def grown(self, topic: TopicInfo, needed: int) -> TopicInfo:
        """The topic with the partitions that it lacked, unless this login may not add them."""
        if topic.partitions >= needed:
            return topic
        try:
            await self._client.create_partitions({topic.name: NewPartitions(needed)})
        except errors.InvalidPartitionsError:
            pass  # Another worker has just added them.
        except errors.TopicAuthorizationFailedError:
            return topic
        for _ in range(100):  # A producer refuses a partition that the brokers do not list yet.
            (described,) = await self._client.describe_topics([topic.name])
            if len(described["partitions"]) >= needed:
                break
            await asyncio.sleep(0.1)
        return topic._replace(partitions=needed)

    def _config(self, name: str) -> dict[str, str]:
        hours, dead = self._topology.settings.kafka.retention_h, name == self._topics.dead_letters
        kept_ms = str(DEAD_LETTERS_KEPT_MS if dead else int(hours * 3_600_000))
        # Retention only ever removes whole segments.
        return {"retention.ms": kept_ms, "segment.ms": kept_ms, "cleanup.policy": "delete"}

    async def _create(self, specs: Mapping[str, TopicSpec]) -> None:
        replication = await replication_for(self._client, self._topology.settings.kafka.replication)
        new = [replication.topic(name, size, config) for name, (size, config) in specs.items()]
        for name, code, *detail in (await self._client.create_topics(new)).topic_errors:
            # Another worker may be creating it too. If nobody is, we ask again.
            is_passing = errors.for_code(code).retriable
            if code not in (0, errors.TopicAlreadyExistsError.errno) and not is_passing:
                cause = next(filter(None, detail), errors.for_code(code).__name__)
                raise FatalError(f"cannot create the topic {name}: {cause}")

    def _faults(self, topic: TopicInfo) -> Iterator[str]:
        settings = self._topology.settings
        if topic.partitions < (needed := self._topics.partitions[topic.name]):
            yield f"{topic.name} has {topic.partitions} partitions, and needs {needed}."
        if topic.replicas < (needed := settings.kafka.replication or 1):
            yield f"{topic.name} has {topic.replicas} replicas, and needs {needed}."
        if 0 <= (kept_s := int(topic.config.get("retention.ms", -1)) / 1000) < settings.timeout_s:
            yield (
                f"{topic.name} keeps records for {kept_s:g} s (topology.kafka.retention.hours), "
                f"and a tuple may take {settings.timeout_s:g} s."
            )
        if "compact" in topic.config.get("cleanup.policy", ""):
            yield f"{topic.name} is compacted, and must not be."
