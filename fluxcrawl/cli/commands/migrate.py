"""`fluxcrawl migrate`: write a project that runs here from one of StormCrawler's."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import flux
from crawlkit.shell import quoted
from flux.migration import project
from flux.migration.components import of_kind
from flux.migration.data_files import SEEDS
from flux.migration.draft import Draft
from flux.migration.settings import frontier_addresses
from fluxcrawl.cli.commands import options
from fluxcrawl.errors import CommandError

_THIS_MACHINE = ("localhost:", "127.", "[::1]:")


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "migrate", "write a project that runs here from a StormCrawler project", run
    )
    parser.epilog = (
        "The original is not changed. Settings given here go into the new flux file, and "
        "${ENV-NAME} stays as it is."
    )
    parser.add_argument("flux", type=Path, metavar="FLUX", help="the project's flux file")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the new project's folder"
    )
    parser.add_argument("--filter", type=Path, metavar="FILE", help="properties for ${name}")
    options.add_settings_options(parser)


def run(args: argparse.Namespace) -> None:
    draft = project.migrate(args.flux, args.conf, args.overrides, args.filter)
    project.write(draft, args.out)
    name = args.flux.name
    has_variables = "${ENV-" in str(draft.files[name])
    errors, warnings = [], []
    with contextlib.chdir(args.out):  # Files must be found without the old project.
        try:
            warnings = flux.validate(flux.read_flux(name, environment=has_variables))
        except flux.FluxError as error:
            errors = str(error).splitlines()
    print(f"Wrote {', '.join(sorted(draft.files))} in {args.out}.")
    _section("Changed", draft.changes)
    _section("Left for you to do", draft.to_do)
    _section("Warnings about the new project", warnings)
    _section("Errors in the new project", errors)
    _section("To run it", _commands(draft, args.out, name, has_variables))
    if errors:
        raise CommandError(
            f"{args.out / name} is written, but runs only once its errors are mended."
        )


def _section(title: str, items: Iterable[object]) -> None:
    if lines := [f"  {item}" for item in items]:
        print("", title, *lines, sep="\n")


def _commands(draft: Draft, folder: Path, name: str, has_variables: bool) -> Iterator[str]:
    yield quoted("cd", folder)
    addresses = frontier_addresses(draft)
    if len(addresses) == 1 and addresses[0].startswith(_THIS_MACHINE):
        yield f"fluxcrawl frontier serve --dir frontier --address {quoted(addresses[0])} &"
    command = ["fluxcrawl", "run", name, "--until-idle", *["--env-filter"] * has_variables]
    if SEEDS in draft.files and not of_kind(draft, "spouts.FileSpout"):
        command += ["--seeds", SEEDS]
    yield quoted(*command)
