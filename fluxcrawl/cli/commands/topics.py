"""`fluxcrawl topics`: list or remove the Kafka topics of a topology."""

import argparse
import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from flux.files import resource
from flux.loading.building import build
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.tables import table
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.service.state.store import StateUnavailableError
from topology.graph import Topology
from topology.records import RefusedError

if TYPE_CHECKING:
    from topology.kafka.admin import Admin


def register(commands: options.Commands) -> None:
    group = options.add_command(commands, "topics", "list or delete a topology's Kafka topics", run)
    actions = group.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = options.add_command(actions, "list", "show each topic's size and retention", run)
    deleting = options.add_command(actions, "delete", "delete those that hold nothing lasting", run)
    deleting.add_argument(
        "--jobs", action="store_true", help="also delete a service's jobs, keys and pages, for good"
    )
    for parser in (listing, deleting):
        parser.add_argument(
            "flux",
            type=options.own_or_shipped,
            nargs="?",
            metavar="FLUX",
            help="default: the standard topology",
        )
        options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    document = options.read_document(args.flux or resource("crawler.flux"), args)
    topology = build(options.validated(document))
    if not topology.settings.kafka.brokers:
        raise UsageError("name the brokers: -c topology.kafka.brokers=HOST:PORT.")
    for line in asyncio.run(_perform(topology, args)):
        print(line)


async def _perform(topology: Topology, args: argparse.Namespace) -> list[str]:
    from aiokafka.errors import KafkaError  # Slow to load.

    from topology.kafka import admin

    try:
        async with admin.connect(topology, patience_s=0) as broker:
            if args.action == "delete":
                return await _delete(broker, topology, with_jobs=args.jobs)
            rows = [
                [name, str(partitions), str(replicas), _retention(config)]
                for name, partitions, replicas, config in await broker.existing()
            ]
            return [*table([["", "partitions", "replicas", "retention"], *rows])] if rows else []
    except KafkaError as error:
        raise CommandError(admin.explain(error)) from error
    except StateUnavailableError as error:
        raise CommandError(str(error)) from error


async def _delete(broker: "Admin", topology: Topology, *, with_jobs: bool) -> list[str]:
    from fluxcrawl.service.replication.topics import lasting, name_of

    if members := await broker.members():
        raise CommandError(f"{len(members)} workers still run {topology.name}. Stop them first.")
    names = [topic.name for topic in await broker.existing()]
    if with_jobs and name_of(topology, "jobs") in names and (hosts := await _live_hosts(topology)):
        raise CommandError(f"the service still runs on {', '.join(hosts)}. Stop it first.")
    kept = [] if with_jobs else [name for name in names if name in lasting(topology)]
    doomed = [name for name in names if name not in kept]
    await broker.delete(doomed)
    return [
        *(f"Deleted {name}" for name in doomed),
        *(f"Kept {name}, which holds a service's data. --jobs deletes it too." for name in kept),
    ]


async def _live_hosts(topology: Topology) -> list[str]:
    from fluxcrawl.service.nodes.listing import nodes
    from fluxcrawl.service.state.backends import make_state_store

    store = make_state_store(topology.name, topology.config, with_key=False)
    try:
        await store.open()
    except RefusedError:
        return []  # No service can be using such a topic.
    try:
        return sorted({node.beat.host for node in nodes(store) if node.alive})
    finally:
        await store.close()


def _retention(config: Mapping[str, str]) -> str:
    if config.get("cleanup.policy") == "compact":
        return "compacted"
    milliseconds = int(config.get("retention.ms", -1))
    return "none" if milliseconds < 0 else f"{milliseconds / 3_600_000:g} h"
