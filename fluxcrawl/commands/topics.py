"""`fluxcrawl topics`: list or remove the Kafka topics of a topology."""

import argparse
import asyncio
from pathlib import Path

import flux
from fluxcrawl.commands import options
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.tables import table
from topology.graph import Topology


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "topics", "list or delete a topology's Kafka topics", run
    )
    parser.add_argument("action", choices=("list", "delete"))
    parser.add_argument("flux", type=Path, metavar="FLUX")
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    topology = flux.build(options.validated(options.read_document(args.flux, args)))
    if not topology.settings.kafka.brokers:
        raise UsageError("name the brokers: -c topology.kafka.brokers=HOST:PORT.")
    for line in asyncio.run(_perform(topology, args.action)):
        print(line)


async def _perform(topology: Topology, action: str) -> list[str]:
    from aiokafka.errors import KafkaError  # Slow to load.

    from topology.kafka import admin

    try:
        async with admin.connect(topology, patience_s=0) as broker:
            if action == "list":
                rows = [
                    [name, str(partitions), str(replicas), _hours(config.get("retention.ms"))]
                    for name, partitions, replicas, config in await broker.existing()
                ]
                return (
                    [*table([["", "partitions", "replicas", "retention"], *rows])] if rows else []
                )
            if seats := await broker.seats():
                raise CommandError(
                    f"{len(seats)} workers still run {topology.name}. Stop them first."
                )
            return [f"Deleted {name}" for name in await broker.delete()]
    except KafkaError as error:
        raise CommandError(admin.explain(error)) from error


def _hours(milliseconds: str | None) -> str:
    return "none" if milliseconds in (None, "-1") else f"{int(milliseconds or 0) / 3_600_000:g} h"
