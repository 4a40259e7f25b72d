"""The options that several commands share."""

import argparse
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import flux
from flux import bundle
from flux.files import resource
from flux.loading.document import FluxDocument
from fluxcrawl.cli import logs
from frontier_client.settings import full_address

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    # An abbreviation that works today could not survive a later option.
    parser = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
    parser.set_defaults(run=run, parser=parser)
    return parser


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings and logs")
    group.add_argument(
        "--conf",
        action="append",
        default=[],
        type=own_or_shipped,
        metavar="FILE",
        help="a YAML settings file; may be repeated",
    )
    group.add_argument(
        "-c",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting, whose value is YAML; may be repeated",
    )
    group.add_argument(
        "--log-level",
        action="extend",
        type=logs.level_choices,
        metavar="[PACKAGE=]LEVEL",
        help="debug, info, warning or error; overall or for one package",
    )
    group.add_argument(
        "--log-format",
        choices=("text", "json"),
        type=str.lower,
        default="text",
        help="default: text",
    )


def add_flux_options(parser: argparse.ArgumentParser) -> None:
    add_settings_options(parser)
    group = parser.add_argument_group("substitution in the flux file")
    group.add_argument("--filter", type=Path, metavar="FILE", help="properties for ${name}")
    group.add_argument(
        "--env-filter", action="store_true", help="fill ${ENV-NAME} from the environment"
    )


def add_seeds_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seeds",
        action="append",
        default=[],
        metavar="FILE",
        help="a URL a line, optionally with tab-separated key=value pairs, or a CSV with a url "
        "column; plain, gzip, or - for standard input",
    )


def add_parse_option(parser: argparse.ArgumentParser) -> None:
    def with_whole_path(text: str) -> str:
        file, _, name = text.rpartition(":")
        return f"{Path(file).expanduser().absolute()}:{name}" if file.endswith(".py") else text

    parser.add_argument(
        "--parse",
        type=with_whole_path,
        metavar="FILE.py:FUNCTION",
        help="call your function with each seed's page, and follow only what it yields",
    )


def read_document(
    path: Path, args: argparse.Namespace, defaults: Mapping[str, Any] | None = None
) -> FluxDocument:
    path, bundled = bundle.unpack(path) if bundle.is_archive(path) else (path, None)
    return flux.read_flux(
        path,
        bundled=bundled,
        defaults=defaults or {},
        conf_files=args.conf,
        overrides=args.overrides,
        properties=args.filter,
        environment=args.env_filter,
    )


def validated(document: FluxDocument) -> FluxDocument:
    for warning in flux.validate(document):
        logs.say(warning, logging.WARNING)
    return document


def own_or_shipped(text: str) -> Path:
    """A file's path. One under `configs/` that does not exist falls back to the installed copy."""
    path = Path(text)
    if path.parts[:1] != ("configs",) or os.path.lexists(path):
        return path
    shipped = resource("").joinpath(*path.parts[1:])
    return shipped if os.path.isfile(shipped) else path  # noqa: PTH113 - `is_file` can raise.


def frontier_address(text: str) -> str:
    try:
        return full_address(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isascii() and text.isdigit() and int(text) >= minimum):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {minimum} or more")
        return int(text)

    return whole_number
