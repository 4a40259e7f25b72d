"""`fluxcrawl check`: validate a flux file without running it."""

import argparse

from flux.files import resource
from flux.validation.description import describe
from fluxcrawl.cli.commands import options


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "check", "validate a flux file; show its graph and the settings in effect", run
    )
    parser.add_argument(
        "flux",
        type=options.own_or_shipped,
        nargs="?",
        default=resource("crawler.flux"),
        metavar="FLUX",
        help="a flux file or a bundle (default: the standard topology)",
    )
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    print(describe(options.validated(options.read_document(args.flux, args))))
