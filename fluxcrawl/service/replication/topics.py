"""The two compacted topics, for jobs and for pages: their names, and how they must be set up."""

import logging
import secrets
import zlib
from typing import Literal, NamedTuple, get_args

from aiokafka.errors import KafkaError

from fluxcrawl.service.state.store import StateEntry, StateStore, StateUnavailableError
from topology import FatalError
from topology.graph import Topology
from topology.kafka import admin
from topology.kafka.topics import Topics
from topology.records import RefusedError

log = logging.getLogger(__name__)

Subject = Literal["jobs", "pages"]

_HOUR_MS = 3_600_000
_JOBS_COMPACTED_MS = _HOUR_MS // 6
_CONFIGS: dict[Subject, dict[str, int]] = {
    # Only closed segments are compacted, and each start reads all heartbeats that are not.
    "jobs": {
        "segment.ms": _JOBS_COMPACTED_MS,
        "max.compaction.lag.ms": _JOBS_COMPACTED_MS,
        "max.message.bytes": 8 << 20,
    },
    # A deleted job's pages go within a day, even if they are few among many.
    "pages": {"segment.ms": _HOUR_MS, "max.compaction.lag.ms": 24 * _HOUR_MS},
}
# A node that is cut off for longer would never hear of a deletion.
_DELETIONS_KEPT_MS = 7 * 24 * _HOUR_MS


class PagePartitions(StateEntry, frozen=True, kw_only=True):
    """How many partitions of the pages topic are used. The first such entry holds for good.

    A node that went by its own settings might write pages where a coordinator does not look.
    """

    kind = "page-partitions"
    count: int


class PagesTopic(NamedTuple):
    name: str
    partitions: int
    max_bytes: int

    def partition_for(self, job_id: str, task: int) -> int:
        """A job's tasks write to different partitions, and so do a task's jobs.

        Each task keeps to one, so that a small job makes few files at the coordinators.
        """
        return (zlib.crc32(job_id.encode()) + task) % self.partitions


def name_of(topology: Topology, subject: Subject) -> str:
    return f"{Topics(topology).group}.{subject}"


def lasting(topology: Topology) -> list[str]:
    return [name_of(topology, subject) for subject in get_args(Subject)]


async def prepare_pages(topology: Topology, store: StateStore) -> PagesTopic:
    settings = topology.settings.kafka
    if not store.all(PagePartitions):
        await store.put(PagePartitions(id=secrets.token_hex(8), count=settings.partitions))
    count = next(iter(store.all(PagePartitions).values())).count
    fitting = await prepare(topology, "pages", settings.connect_s, count)
    return PagesTopic(name_of(topology, "pages"), count, min(fitting, admin.LARGEST_RECORD))


async def prepare(
    topology: Topology, subject: Subject, patience_s: float, partitions: int = 1
) -> int:
    """Create or grow the topic if need be, and check it. Returns the largest record that fits."""
    name = name_of(topology, subject)
    config = {key: str(value) for key, value in _CONFIGS[subject].items()}
    config |= {"cleanup.policy": "compact", "delete.retention.ms": str(_DELETIONS_KEPT_MS)}
    try:
        async with admin.connect(topology, patience_s) as broker:
            (topic,) = await broker.ensure_topics({name: (partitions, config)})
            topic = await broker.grown(topic, partitions)
    except KafkaError as error:
        kind = StateUnavailableError if error.retriable else FatalError
        raise kind(admin.explain(error)) from error
    if not topic.config:
        raise RefusedError(f"Kafka does not show how {name} is set up. Allow DescribeConfigs.")
    if (policy := topic.config.get("cleanup.policy")) != "compact":
        raise RefusedError(
            f"the topic {name} has cleanup.policy={policy}, so Kafka would drop {subject} as "
            "they age. Set it to compact."
        )
    if topic.partitions < partitions:
        raise RefusedError(
            f"the topic {name} needs {partitions} partitions, and has {topic.partitions}. Allow "
            "Alter on it, or add them with Kafka's own tools."
        )
    if topic.replicas < (needed := topology.settings.kafka.replication or 1):
        raise RefusedError(
            f"the topic {name} has {topic.replicas} replicas, and topology.kafka.replication is "
            f"{needed}. Add replicas with Kafka's own tools."
        )
    if subject == "jobs" and int(topic.config.get("segment.ms", 0)) > _HOUR_MS:
        log.warning("Old heartbeats will slow each start. Give %s a segment.ms of 600000.", name)
    return int(topic.config.get("max.message.bytes", 1 << 20)) - admin.BATCH_OVERHEAD


async def hasten_compaction(topology: Topology, patience_s: float) -> None:
    """Has Kafka drop replaced records of the jobs topic soon, however few they are."""
    name, key = name_of(topology, "jobs"), "max.compaction.lag.ms"
    try:
        async with admin.connect(topology, patience_s) as broker:
            await broker.lower_setting(name, key, _JOBS_COMPACTED_MS)
    except KafkaError as error:
        if error.retriable:
            raise StateUnavailableError(admin.explain(error)) from error
        log.warning(
            "%s may hold passwords in plain text until Kafka compacts it. Give it a %s of %d; "
            "this node could not (%s).",
            *(name, key, _JOBS_COMPACTED_MS, type(error).__name__),
        )
