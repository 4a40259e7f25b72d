"""`fluxcrawl bundle`: pack a flux file and its neighbours, to start workers from."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from flux import bundle
from flux.bundle_contents import BundleContents
from flux.errors import shown
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.tables import table
from fluxcrawl.errors import UsageError


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "bundle", "pack a flux file, its includes and the files beside it", run
    )
    parser.epilog = (
        f"A bundle holds up to {bundle.LIMITS}. Settings and substitutions given here serve only "
        "to check the flux file: give them again to the command that runs the bundle."
    )
    parser.add_argument(
        "flux", type=options.own_or_shipped, metavar="FLUX", help="the flux file to pack"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="such as job.zip"
    )
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    output: Path = args.output
    if bundle.is_archive(args.flux):
        raise UsageError(f"{args.flux} is packed already. Give the flux file itself.")
    if output.exists() and not bundle.is_bundle(output):
        raise UsageError(f"{output} exists and is not a bundle. Remove it, or choose another name.")
    if not output.parent.is_dir():
        raise UsageError(f"there is no folder {output.parent} to write {output.name} in.")
    packing = BundleContents(options.validated(options.read_document(args.flux, args)), output)
    bundle.write(output, packing.manifest, packing.files)
    logs.say("\n".join(_report(packing, output)))
    if args.conf or args.overrides or args.filter or args.env_filter:
        logs.say("Settings from the command line are not in it. Give them again when you run it.")


def _report(packing: BundleContents, output: Path) -> Iterator[str]:
    yield "Packed"
    yield from table([[name, f"{size:,} B"] for name, size in sorted(packing.sizes.items())])
    if packing.left_out:
        yield "Left out"
        yield from table([[shown(path), why] for path, why in packing.left_out.items()])
    yield f"Wrote {output} ({output.stat().st_size:,} bytes)."
