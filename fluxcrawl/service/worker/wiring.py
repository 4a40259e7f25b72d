"""Turns the topology of a flux file into one that serves many jobs."""

import functools
from dataclasses import replace

from bolts.fetch_client import FetcherSettings
from bolts.fetcher import FetcherBolt
from bolts.page_store import PageStoreBolt
from bolts.partitioner import PartitionerBolt
from bolts.queue_regulator import QueueRegulatorBolt
from bolts.status_updater import StatusUpdaterBolt
from crawlkit.fetching.backoff import BackoffSettings
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.politeness import RobotsPacingSettings
from crawlkit.fetching.rate_limits import WorkerRateSettings
from crawlstore.folder import FolderSettings
from flux.loading import building
from flux.loading.document import FluxDocument, MemberDef, ObjectDef, StreamDef
from fluxcrawl.service.state.backends import SharedBoard
from fluxcrawl.service.worker import reuse
from fluxcrawl.service.worker.base import JobBolt
from fluxcrawl.service.worker.bolt import PerJobBolt
from fluxcrawl.service.worker.fetcher import SharedFetcher
from fluxcrawl.service.worker.spout import PerJobSpout
from frontier_server.access import FrontierSettings
from spouts.frontier import FrontierSpout
from topology import Bolt, Spout
from topology.components import Component
from topology.config import EngineSettings
from topology.graph import Node, Topology
from topology.groupings import GroupingType
from topology.settings import Declaration

REUSE, KEEPER = "reuse", "keeper"
_SHARED_BY_FETCHER = ("fetcher.threads.number", "fetcher.queue.mode")


def build(document: FluxDocument) -> Topology:
    plain = building.build(with_reuse(document))
    board = SharedBoard(plain.name, plain.config)
    nodes = [replace(node, make=functools.partial(_for_jobs, node, board)) for node in plain.nodes]
    return replace(plain, nodes=nodes)


def problems(document: FluxDocument) -> list[str]:
    """Why a flux that is valid for a crawl cannot serve jobs."""
    plain, found = building.build(document), []
    spouts = [node for node in plain.nodes if isinstance(node.sample, Spout)]
    if [(type(it.sample), it.parallelism) for it in spouts] != [(FrontierSpout, 1)]:
        found.append(
            "jobs' URLs come from the frontier. Give the flux one spout, a spouts.FrontierSpout "
            "of parallelism 1."
        )
    if len(FrontierSettings.read(plain.config).nodes) > 1:
        found.append("a service works with one frontier. Leave one address in urlfrontier.address.")
    if len(_ids_of(FetcherBolt, plain)) != 1:
        found.append("all jobs share one fetcher. Give the flux exactly one bolts.FetcherBolt.")
    if not _ids_of(StatusUpdaterBolt, plain):
        found.append("no job could finish. Add a bolts.StatusUpdaterBolt to the flux.")
    if not _ids_of(PageStoreBolt, plain):
        found.append("jobs' results are read from the page store. Add a bolts.PageStoreBolt.")
    for name in {REUSE, KEEPER}.intersection(document.members).difference(_ids_of(JobBolt, plain)):
        found.append(f"the service adds a bolt {name!r} of its own. Give yours another id.")
    return found


def shared_keys() -> list[Declaration]:
    """The settings that hold for the whole service, whatever a job says."""
    groups = (
        *(EngineSettings, FrontierSettings, FolderSettings, PartitionSettings),
        *(BackoffSettings, WorkerRateSettings, RobotsPacingSettings, reuse.ReuseSettings),
    )
    of_fetcher = [it for it in FetcherSettings.declarations() if it.key in _SHARED_BY_FETCHER]
    return [it for group in groups for it in group.declarations()] + of_fetcher


def with_reuse(document: FluxDocument) -> FluxDocument:
    """With a bolt before the fetcher that can answer in its place, and one after that feeds it."""
    fetchers = _ids_of(FetcherBolt, building.build(document))
    if len(fetchers) != 1 or not {REUSE, KEEPER}.isdisjoint(document.members):
        return document
    fetcher = fetchers[0]
    at, parallelism = document.members[fetcher].at, document.members[fetcher].parallelism

    def member(kind: type) -> MemberDef:
        definition = ObjectDef(
            f"{kind.__module__}.{kind.__name__}", at, [], at, None, [], [], False
        )
        return MemberDef("bolt", definition, parallelism, at)

    # Grouped like the fetcher, a host's answers are on the machine where they are looked for.
    inward = [it for it in document.streams if it.target == fetcher]
    streams = [it for it in document.streams if it.target != fetcher]
    streams += [it._replace(source=REUSE) for it in streams if it.source == fetcher]
    streams += [it._replace(target=REUSE) for it in inward]
    streams += [it._replace(source=REUSE, stream_id="unknown") for it in inward[:1]]
    for stream_id in ("default", "status"):
        streams.append(
            StreamDef(fetcher, KEEPER, stream_id, GroupingType.LOCAL_OR_SHUFFLE, (), None, at)
        )
    members: dict[str, MemberDef] = {}
    for name, it in document.members.items():
        if name == fetcher:
            members |= {REUSE: member(reuse.ReuseBolt), name: it, KEEPER: member(reuse.KeeperBolt)}
        members.setdefault(name, it)
    return replace(document, members=members, streams=streams)


def _ids_of(kind: type, topology: Topology) -> list[str]:
    return [node.id for node in topology.nodes if isinstance(node.sample, kind)]


def _for_jobs(node: Node, board: SharedBoard) -> Component:
    sample = node.sample
    if isinstance(sample, PartitionerBolt | QueueRegulatorBolt):  # They need no job's settings.
        return node.make()
    if isinstance(sample, FrontierSpout):
        return PerJobSpout(node.make, sample, board)  # type: ignore[arg-type]
    assert isinstance(sample, Bolt)
    bolt = node.make() if isinstance(sample, FetcherBolt | JobBolt) else None
    if isinstance(bolt, FetcherBolt):
        bolt = SharedFetcher(bolt)
    elif not isinstance(bolt, JobBolt):
        bolt = PerJobBolt(node.make, sample)  # type: ignore[arg-type]
    bolt.shared = board
    return bolt
