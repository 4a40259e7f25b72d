"""Checks that a topology which leaves long Crawl-delays to the frontier would really keep them."""

from collections.abc import Iterator

from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.politeness import PolitenessSettings
from crawlkit.fetching.urls_per_host import QueueWindowSettings
from crawlkit.metadata import CRAWL_DELAY, MetadataSettings, make_transfer
from crawlkit.records import QueueSignal
from frontier_server.access import FrontierSettings
from topology import Problem, Settings
from topology.graph import Edge, Topology
from topology.groupings import GroupingType
from topology.settings import SettingsError, group

_ENABLED_KEY = "urlfrontier.robots.crawl.delay.enabled"


class _PacingSettings(Settings):
    frontier: FrontierSettings = group(FrontierSettings)
    politeness: PolitenessSettings = group(PolitenessSettings)
    partition: PartitionSettings = group(PartitionSettings)
    hand_outs: QueueWindowSettings = group(QueueWindowSettings)
    metadata: MetadataSettings = group(MetadataSettings)


def pacing_problems(topology: Topology) -> list[Problem]:
    """Every component that asks gets equal problems, so that each is reported only once."""
    try:
        settings = _PacingSettings.read(topology.config)
    except SettingsError as error:
        return error.problems
    anchor = topology.nodes[0].id
    if not settings.politeness.pacing.enabled:
        if len(settings.frontier.nodes) == 1:
            return []
        message = (
            "with several frontier addresses, a block reaches only the node that served the URL, "
            "and robots pacing cannot be switched on."
        )
        return [Problem(message, "urlfrontier.address", anchor, warning=True)]
    given = {key.lower() for key in topology.config}
    broken = [
        *_broken_rules(settings),
        *_broken_metadata_transfer(settings, topology),
        *_unwired(topology),
    ]
    return [
        Problem(
            f"robots pacing is unsafe: {message}", key if key in given else _ENABLED_KEY, anchor
        )
        for key, message in broken
    ]


def regulated_edges(topology: Topology) -> list[Edge]:
    """The `queue` streams that lead to a regulator."""
    regulators = {
        node.id for node in topology.nodes if getattr(node.sample, "regulates_queues", False)
    }
    return [edge for edge in topology.edges if edge.target in regulators and edge.stream == "queue"]


def keyed_by_queue(edge: Edge) -> bool:
    return (edge.grouping.type, edge.grouping.fields) == (GroupingType.FIELDS, ("key",))


def _broken_rules(settings: _PacingSettings) -> Iterator[tuple[str, str]]:
    politeness = settings.politeness
    rules = [
        (
            "urlfrontier.address",
            len(settings.frontier.nodes) == 1,
            "a delay reaches only one of several frontiers",
            "a single address, and list other servers of that frontier in "
            "urlfrontier.fallback.addresses",
        ),
        (
            "fetcher.max.crawl.delay.force",
            politeness.force_max,
            "the fetcher would not report long delays",
            "true",
        ),
        (
            "fetcher.max.crawl.delay",
            politeness.max_crawl_delay_s >= 0,
            "without a limit no delay counts as long",
            "0 or more",
        ),
        (
            "partition.url.mode",
            settings.partition.mode == "byHost",
            "a Crawl-delay belongs to one host",
            "byHost",
        ),
        (
            "urlfrontier.max.urls.per.bucket",
            settings.hand_outs.per_queue == 1,
            "a frontier's delay separates hand-outs, not the URLs within one",
            "1",
        ),
        (
            "urlfrontier.robots.delay.max.secs",
            politeness.pacing.max_s > 0,
            "every delay would be capped to nothing",
            "1 or more",
        ),
    ]
    for key, holds, harm, fix in rules:
        if not holds:
            yield key, f"{harm}. Set {key} to {fix}."


def _broken_metadata_transfer(
    settings: _PacingSettings, topology: Topology
) -> Iterator[tuple[str, str]]:
    """Try the real transfer class, which may ignore the settings altogether."""
    custom = settings.metadata.transfer_class
    own_class = f", or change {custom} (metadata.transfer.class)" if custom else ""
    try:
        transfer = make_transfer(settings.metadata, topology.load_class)
        stored = transfer.to_store({CRAWL_DELAY: ["86399"]}).get(CRAWL_DELAY)
        inherited = transfer.for_links("https://probe.invalid/", {CRAWL_DELAY: ["86399"]})
        leaks = any(key.lower() == CRAWL_DELAY for key in inherited)
    except Exception as error:
        yield "metadata.transfer.class", f"metadata.transfer.class cannot be probed: {error}"
        return
    if stored != ["86399"]:
        fix = f"Add it to metadata.persist{own_class}."
        yield "metadata.persist", f"{CRAWL_DELAY} would never reach the regulator. {fix}"
    if leaks:
        fix = f"Take it, and any wildcard that matches it, out of metadata.transfer{own_class}."
        yield "metadata.transfer", f"links to other hosts would inherit {CRAWL_DELAY}. {fix}"


def _unwired(topology: Topology) -> Iterator[tuple[str, str]]:
    wired = {edge.source for edge in regulated_edges(topology) if keyed_by_queue(edge)}
    updaters = {
        node.id
        for node in topology.nodes
        if getattr(node.sample, "outputs", {}).get("queue") is QueueSignal
    }
    if not wired or updaters - wired:
        yield (
            _ENABLED_KEY,
            "no regulator hears of the delays. Add a bolts.QueueRegulatorBolt, and lead the "
            "status updater's stream 'queue' to it with a FIELDS grouping on key.",
        )
