"""Spouts for seeds that stand in files, or in the flux file itself."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any

from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.records import CrawlUrl, Postponed, Status, StatusUpdate
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import Seed, parse_seed
from spouts.finite import FiniteSpout, Item
from spouts.inputs import named_paths, split_arguments
from topology import Problem
from topology.graph import Topology
from topology.records import record_types
from topology.settings import ConfigError

log = logging.getLogger(__name__)


class _SeedSpout(FiniteSpout):
    """Emits seeds to be fetched or, with the argument `true`, on `status` for a frontier."""

    outputs = {"default": CrawlUrl, "status": StatusUpdate}
    settings: SchemeSettings
    fatal_errors = (ConfigError,)

    def __init__(self, *args: Any) -> None:
        self._discovered, self._names = split_arguments(args)

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        wired = {(edge.source, edge.stream) for edge in topology.edges}
        stream, other = ("status", "false") if self._discovered else ("default", "true")
        if (name, stream) not in wired:
            yield Problem(
                f"the seeds of {name!r} leave on its stream {stream!r}, which leads nowhere. "
                f"Add that stream, or give the spout the argument {other}."
            )
        for node in topology.nodes:
            postpones = Postponed in record_types(node.sample.outputs.get("status"))
            if postpones and not self._discovered and (node.id, "status") not in wired:
                yield Problem(
                    f"URLs that {node.id!r} hands back for later would be lost. Lead its stream "
                    "'status' to a status updater, if only a bolts.DummyStatusBolt.",
                    warning=True,
                )

    def items(self) -> Iterator[Item]:
        for url, metadata in self._seeds():
            if self._discovered:
                yield StatusUpdate(url, metadata, Status.DISCOVERED)
            else:
                yield CrawlUrl(url, metadata)

    def _seeds(self) -> Iterator[Seed]:
        raise NotImplementedError


class FileSpout(_SeedSpout):
    """Reads seeds from files, or from a folder and a pattern. Its tasks share out the lines."""

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from super().check(topology, name)
        try:
            paths = named_paths(self._names, topology.folders)
        except ConfigError as error:
            yield Problem(str(error))
            return
        if not paths or any(path.is_dir() for path in paths):
            yield Problem(f"give {name!r} seed files, or a folder and a pattern such as '*.txt'.")

    def _seeds(self) -> Iterator[Seed]:
        context = self.context
        for path in named_paths(self._names, context.folders):
            lines = seed_lines(str(path))
            for number, line in itertools.islice(lines, context.task, None, context.tasks):
                try:
                    yield parse_seed(line, self.settings.schemes)
                except ConfigError as error:
                    log.warning("%s:%d: skipped: %s.", path, number, error)


class MemorySpout(_SeedSpout):
    """Emits the seeds that are given as its arguments."""

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        yield from super().check(topology, name)
        yield from bad_seeds(self._names, self.settings)

    def _seeds(self) -> Iterator[Seed]:
        share = self._names[self.context.task :: self.context.tasks]
        return (parse_seed(line, self.settings.schemes) for line in share)


def bad_seeds(lines: list[str], settings: SchemeSettings) -> Iterator[Problem]:
    for line in lines:
        try:
            parse_seed(line, settings.schemes)
        except ConfigError as error:
            yield Problem(f"{error}.")
