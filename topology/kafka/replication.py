"""How many copies a new topic gets, and how many of them must have a record before it counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

SAFE_REPLICAS = 3
"""With three, one broker can be down while two still confirm each record."""


class Replication(NamedTuple):
    replicas: int
    in_sync: int

    @classmethod
    def choose(cls, wanted: int | None, brokers: int, defaults: Mapping[str, str]) -> "Replication":
        """Never less safe than the broker's `defaults`, unless `wanted` asks for fewer replicas."""
        default = int(defaults.get("default.replication.factor", 1))
        replicas = wanted or max(default, min(brokers, SAFE_REPLICAS))
        in_sync = max(int(defaults.get("min.insync.replicas", 1)), 1 + (replicas >= SAFE_REPLICAS))
        return cls(replicas, min(in_sync, replicas))

    def topic(self, name: str, partitions: int, config: Mapping[str, str]) -> Any:
        config = {**config, "min.insync.replicas": str(self.in_sync)}
        return NewTopic(name, partitions, self.replicas, topic_configs=config)


async def replication_for(admin: Any, wanted: int | None) -> Replication:
    brokers = (await admin.describe_cluster())["brokers"]
    broker = ConfigResource(ConfigResourceType.BROKER, str(brokers[0]["node_id"]))
    return Replication.choose(wanted, len(brokers), await config_of(admin, broker))


async def config_of(admin: Any, resource: Any) -> dict[str, str]:
    """A broker's or a topic's configuration. It is empty if the login may not read it."""
    [reply] = await admin.describe_configs([resource])
    [(code, *_, entries)] = reply.resources
    return {} if code else {entry[0]: entry[1] for entry in entries}
