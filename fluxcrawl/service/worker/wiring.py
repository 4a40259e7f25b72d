"""Turns the topology of a flux file into one that serves many jobs."""

import functools
from dataclasses import replace

from bolts import stores
from bolts.fetch_client import FetcherSettings
from bolts.fetcher import FetcherBolt
from bolts.page_store import PageStoreBolt
from bolts.partitioner import PartitionerBolt
from bolts.queue_regulator import QueueRegulatorBolt
from bolts.status_updater import StatusUpdaterBolt
from crawlkit.fetching.host_backoff import BackoffSettings
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.politeness import RobotsPacingSettings
from crawlkit.fetching.rate_limits import WorkerRateSettings
from crawlstore.folder import FolderSettings
from flux.loading import building
from flux.loading.document import FluxDocument, MemberDef, ObjectDef, StreamDef
from fluxcrawl.service.state.backends import SharedStateStore
from fluxcrawl.service.worker import reuse
from fluxcrawl.service.worker.job_bolt import JobBolt
from fluxcrawl.service.worker.per_job_bolt import PerJobBolt
from fluxcrawl.service.worker.per_job_spout import PerJobSpout
from fluxcrawl.service.worker.shared_fetcher import SharedFetcher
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
    store = SharedStateStore(plain.name, plain.config)
    nodes = [replace(node, make=functools.partial(_for_jobs, node, store)) for node in plain.nodes]
    return replace(plain, nodes=nodes)


def problems(document: FluxDocument) -> list[str]:
    """The reasons why a flux file that is valid for a crawl cannot serve jobs, if there are any."""
    plain, found = building.build(document), []
    spouts = [node for node in plain.nodes if isinstance(node.sample, Spout)]
    if [(type(node.sample), node.parallelism) for node in spouts] != [(FrontierSpout, 1)]:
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
    of_fetcher = [
        declared
        for declared in FetcherSettings.declarations()
        if declared.key in _SHARED_BY_FETCHER
    ]
    return [declared for group in groups for declared in group.declarations()] + of_fetcher


def with_reuse(document: FluxDocument) -> FluxDocument:
    """Adds the bolts of `reuse`: one before the fetcher to read the cache, and one after to fill
    it.
    """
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
    inward = [stream for stream in document.streams if stream.target == fetcher]
    streams = [stream for stream in document.streams if stream.target != fetcher]
    streams += [stream._replace(source=REUSE) for stream in streams if stream.source == fetcher]
    streams += [stream._replace(target=REUSE) for stream in inward]
    streams += [stream._replace(source=REUSE, stream_id="unknown") for stream in inward[:1]]
    for stream_id in ("default", "status"):
        streams.append(
            StreamDef(fetcher, KEEPER, stream_id, GroupingType.LOCAL_OR_SHUFFLE, (), None, at)
        )
    members: dict[str, MemberDef] = {}
    for name, existing in document.members.items():
        if name == fetcher:
            members |= {
                REUSE: member(reuse.ReuseBolt),
                name: existing,
                KEEPER: member(reuse.CacheWriterBolt),
            }
        members.setdefault(name, existing)
    return replace(document, members=members, streams=streams)


def _ids_of(kind: type, topology: Topology) -> list[str]:
    return [node.id for node in topology.nodes if isinstance(node.sample, kind)]


def _for_jobs(node: Node, store: SharedStateStore) -> Component:
    sample = node.sample
    if isinstance(sample, PartitionerBolt | QueueRegulatorBolt):  # They need no job's settings.
        return node.make()
    if isinstance(sample, FrontierSpout):
        return PerJobSpout(node.make, sample, store)  # type: ignore[arg-type]
    assert isinstance(sample, Bolt)
    bolt = node.make() if isinstance(sample, FetcherBolt | JobBolt) else None
    if isinstance(bolt, FetcherBolt):
        bolt = SharedFetcher(bolt)
    elif not isinstance(bolt, JobBolt):
        bolt = PerJobBolt(node.make, sample)  # type: ignore[arg-type]
    bolt.shared = store
    return bolt


def offered_stores(document: FluxDocument) -> dict[str, list[str]]:
    """The stores that jobs may name, which are the store bolts of the service's flux file.

    Each name comes with the ids of the bolts that a job leaves out unless it names that store.
    """
    return {node.id: [node.id] for node in building.build(document).nodes if _is_store(node)}


def _is_store(node: Node) -> bool:
    return any(kind.__module__ == stores.__name__ for kind in type(node.sample).__mro__)
