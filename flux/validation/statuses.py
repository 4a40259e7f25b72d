"""Finds the streams on which a fetched page would end without a status.

A frontier hands a URL out until it hears how the URL ended. A bolt of the user's is trusted to
report a page if any of its streams leads to a status updater.
"""

from collections.abc import Iterator
from typing import NamedTuple

from topology.graph import Topology
from topology.settings import Problem

# Classes are named and not imported, so that a topology loads only its own.
_SPOUT = "spouts.frontier.FrontierSpout"
_FETCHER = "bolts.fetcher.FetcherBolt"
_UPDATER = "bolts.status_updater.StatusUpdaterBolt"
_FORKS = {
    _FETCHER: ("default", "status"),
    "bolts.listing.ListingBolt": ("default", "status"),
    "bolts.parser.ParserBolt": ("default", "status"),
    "bolts.shunt.ShuntBolt": ("default", "tika"),
}
"""The bolts that send a page down only one of these streams, so that each needs a status."""


class _DeadEnd(NamedTuple):
    bolt: str
    stream: str | None
    """None if the bolt has no stream at all."""


def missing_statuses(topology: Topology) -> Iterator[Problem]:
    paths = _Paths(topology)
    updater = next((node.id for node in topology.nodes if paths.is_a(node.id, _UPDATER)), None)
    to = repr(updater) if updater else "a bolts.StatusUpdaterBolt"
    indexer = f"an indexer, if only a bolts.DummyIndexerBolt, whose stream 'status' leads to {to}"
    for bolt, stream in dict.fromkeys(paths.dead_ends()):
        if stream is None:
            fix = f"Also send them to {indexer}."
        elif stream != "status":
            fix = f"Lead its stream {stream!r} to {indexer}."
        elif updater:
            grouping = "grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}"
            fix = f"Add the stream {{from: {bolt}, to: {updater}, {grouping}}}."
        else:
            fix = f"Lead its stream 'status' to {to}."
        yield Problem(f"pages that end at {bolt!r} would get no status. {fix}", component=bolt)


class _Paths:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._found: dict[str, list[_DeadEnd]] = {}

    def is_a(self, name: str, class_name: str) -> bool:
        bases = type(self._topology.node(name).sample).__mro__
        return any(f"{base.__module__}.{base.__name__}" == class_name for base in bases)

    def dead_ends(self) -> Iterator[_DeadEnd]:
        """Those behind each fetcher that a frontier feeds."""
        fed = [node.id for node in self._topology.nodes if self.is_a(node.id, _SPOUT)]
        for name in fed:
            targets = {edge.target for edge in self._topology.edges if edge.source == name}
            fed += sorted(targets.difference(fed))
            # The stream `archive` has every response, so it can stand for both the others.
            if self.is_a(name, _FETCHER) and self._after(name, "archive"):
                yield from self._at(name)

    def _at(self, name: str) -> list[_DeadEnd]:
        if name not in self._found:
            self._found[name] = []  # A page that goes round a cycle gets another chance.
            self._found[name] = self._search(name)
        return self._found[name]

    def _search(self, name: str) -> list[_DeadEnd]:
        if self.is_a(name, _UPDATER):
            return []
        for class_name, streams in _FORKS.items():
            if self.is_a(name, class_name):
                return [end for stream in streams for end in self._after(name, stream)]
        outputs = self._topology.node(name).sample.outputs
        choices = (self._after(name, stream) for stream in outputs)
        return min(choices, key=_effort, default=[_DeadEnd(name, None)])

    def _after(self, name: str, stream: str) -> list[_DeadEnd]:
        """Every reader of a stream gets each page, so one that reports it is enough."""
        edges = (e for e in self._topology.edges if (e.source, e.stream) == (name, stream))
        ends = min((self._at(edge.target) for edge in edges), key=_effort, default=None)
        if ends is None or (ends and stream == "status"):
            return [_DeadEnd(name, stream)]
        return ends


def _effort(ends: list[_DeadEnd]) -> tuple[bool, int, int]:
    """Orders the ways to mend a graph. A missing `status` stream is the likeliest mistake."""
    return bool(ends), sum(end.stream != "status" for end in ends), len(ends)
