"""`fluxcrawl run`: deploy a topology."""

import argparse

from fluxcrawl.commands import options
from fluxcrawl.deployment import deploy
from fluxcrawl.errors import UsageError
from fluxcrawl.saved_settings import Resumption, SavedSettings
from fluxcrawl.seeding import SeedSource


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "run", "deploy the topology of a flux file", run)
    parser.add_argument(
        "flux", type=options.own_or_shipped, metavar="FLUX", help="a flux file, or a bundle"
    )
    parser.add_argument("--until-idle", action="store_true", help="end when nothing is due soon")
    parser.add_argument(
        "--components", metavar="A,B", help="on Kafka: run only these spouts and bolts here"
    )
    options.add_seeds_option(parser)
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    document = options.read_document(args.flux, args)
    if args.components:
        document = document.with_config({"topology.kafka.components": args.components})
    options.validated(document)
    seeds = SeedSource([], args.seeds, document.config)
    if args.seeds and not seeds.has_any():
        raise UsageError(f"there is no seed in {', '.join(args.seeds)}.")
    # The command says it all, so what the folder has saved is replaced and not built upon.
    to_save = Resumption(SavedSettings(), document, args.conf, args.flux).to_save(document, "run")
    deploy(document, seeds, to_save, until_idle=args.until_idle)
