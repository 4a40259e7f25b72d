"""Turns the topology of a flux file into one that serves many jobs."""

import dataclasses
import functools

import flux
from bolts.fetcher import FetcherBolt
from bolts.partitioner import PartitionerBolt
from bolts.queue_regulator import QueueRegulatorBolt
from fluxcrawl.service.boards import SharedBoard
from fluxcrawl.service.pipeline.bolt import PerJobBolt
from fluxcrawl.service.pipeline.spout import PerJobSpout
from topology import Bolt, Spout
from topology.components import Component
from topology.graph import Node, Topology

# These work by host, whichever job a URL belongs to.
_SHARED = (FetcherBolt, PartitionerBolt, QueueRegulatorBolt)


def build(document: flux.FluxDocument) -> Topology:
    plain = flux.build(document)
    board = SharedBoard(plain.name, plain.config)
    nodes = [
        dataclasses.replace(node, make=functools.partial(_for_jobs, node, board))
        for node in plain.nodes
    ]
    return dataclasses.replace(plain, nodes=nodes)


def _for_jobs(node: Node, board: SharedBoard) -> Component:
    sample = node.sample
    if isinstance(sample, _SHARED):
        return node.make()
    if isinstance(sample, Spout):
        return PerJobSpout(node.make, sample, board)  # type: ignore[arg-type]
    assert isinstance(sample, Bolt)
    return PerJobBolt(node.make, sample, board)  # type: ignore[arg-type]
