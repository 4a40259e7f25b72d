"""What StormCrawler's MemorySpout becomes when a MemoryStatusUpdater feeds it."""

from collections.abc import Iterator
from typing import Any

from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.seeds.lines import parse_seed
from crawlkit.urls import queue_key
from frontier_client import FrontierUrl
from frontier_client.interface import DEFAULT_CRAWL
from spouts.frontier import FrontierSpout, FrontierSpoutSettings
from spouts.inputs import split_arguments
from spouts.seeds import bad_seeds
from topology import Problem
from topology.graph import Topology
from topology.settings import group


class SeededSettings(FrontierSpoutSettings):
    schemes: SchemeSettings = group(SchemeSettings)
    partition: PartitionSettings = group(PartitionSettings)


class SeededFrontierSpout(FrontierSpout):
    """A frontier spout that first adds the seeds in its arguments to the frontier.

    StormCrawler's queue in memory would grow with the crawl and be lost with the process.
    """

    settings: SeededSettings

    def __init__(self, *args: Any) -> None:
        _, self._lines = split_arguments(args)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from super().check(topology, name)
        yield from bad_seeds(self._lines, self.settings.schemes)

    async def open(self) -> None:
        await super().open()
        settings, crawl_id = self.settings, self._crawl_id or DEFAULT_CRAWL
        for line in self._lines:
            url, metadata = parse_seed(line, settings.schemes.schemes)
            seed = FrontierUrl(url, queue_key(url, settings.partition.mode), crawl_id, metadata)
            await self._frontiers[self._frontiers.node_for(seed.key)].discover([seed])
