"""A topology as data: components, the streams between them, and their configuration."""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topology.components import Component, settings_class
from topology.config import EngineSettings
from topology.groupings import Grouping, GroupingType


@dataclass(frozen=True)
class Node:
    """A spout or a bolt in a topology."""

    id: str
    make: Callable[[], Component]
    """Builds a new instance for each task."""
    parallelism: int | None = 1
    """None gives one task to each worker."""

    @functools.cached_property
    def sample(self) -> Component:
        """An instance that is never opened, to read declarations from."""
        return self.make()


@dataclass(frozen=True)
class Edge:
    """A stream from one component to a bolt, with the grouping that picks the receiving task."""

    source: str
    target: str
    grouping: Grouping
    stream: str = "default"


@dataclass(frozen=True)
class Topology:
    name: str
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    config: Mapping[str, Any] = field(default_factory=dict)
    load_class: Callable[[str], type] = pkgutil.resolve_name
    folders: Sequence[Path] = ()
    fingerprint: Mapping[str, str] = field(default_factory=dict)
    """A digest of each setting that all workers should share. They are published on Kafka."""

    @functools.cached_property
    def settings(self) -> EngineSettings:
        return EngineSettings.read(self.config)

    def node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.id == name)

    def tasks(self, node: Node) -> int:
        """How many tasks a component has. On Kafka this is the most that it can have."""
        if self.settings.kafka.brokers and self.on_every_worker(node):
            return max(node.parallelism or 1, self.settings.kafka.partitions)
        return node.parallelism or self.settings.workers

    def on_every_worker(self, node: Node) -> bool:
        """Whether each worker gets a task of this component.

        On Kafka that includes a bolt whose inputs are all LOCAL_OR_SHUFFLE, so that its tuples
        never have to leave their process.
        """
        inputs = {edge.grouping.type for edge in self.edges if edge.target == node.id}
        local = bool(self.settings.kafka.brokers) and inputs == {GroupingType.LOCAL_OR_SHUFFLE}
        return node.parallelism is None or local

    def instantiate(self, node: Node) -> Component:
        component = node.make()
        component.settings = settings_class(type(component)).read(self.config)
        return component
