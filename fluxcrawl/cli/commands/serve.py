"""`fluxcrawl serve`: a crawl service, with a REST API and a web UI."""

import argparse
import asyncio
import contextlib
import logging
from typing import TYPE_CHECKING

import flux
from flux.errors import Diagnostic, Location
from flux.files import resource
from flux.loading.document import COMMAND_LINE, FluxDocument
from flux.validation.dry_run import bad_values
from flux.validation.unknown_keys import check_keys
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.commands.crawl import default_workers, names_a_frontier
from fluxcrawl.crawling.rescheduling import with_first_interval
from fluxcrawl.errors import UsageError
from fluxcrawl.service.state.folder import ServiceFolder
from frontier_server.access import FrontierSettings
from frontier_server.lock import locked
from topology.config import EngineSettings
from topology.kafka.settings import KafkaSettings
from topology.settings import Settings, split_words

if TYPE_CHECKING:
    from fluxcrawl.service.nodes.heartbeats import Role

ROLES: tuple["Role", ...] = "coordinator", "worker"


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "serve", "take jobs over a REST API and a web UI", run)
    parser.add_argument("--dir", required=True, help="where the service keeps everything")
    parser.add_argument("--address", metavar="HOST:PORT", help="default: 127.0.0.1:8080")
    parser.add_argument(
        "--flux", type=options.own_or_shipped, metavar="FILE", help="a topology of your own"
    )
    parser.add_argument(
        "--roles",
        type=_roles,
        default=ROLES,
        metavar="A,B",
        help="on Kafka: coordinator, worker, or both (the default)",
    )
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    from fluxcrawl.service import running

    document = _document(args)
    folder = ServiceFolder.of(document.config)
    on_kafka = bool(KafkaSettings.read(document.config).brokers)
    _check_roles(args, document, on_kafka=on_kafka)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.root.locked())
        # The other kind of service knows none of this one's jobs, and would sweep them away.
        if (folder.state_file if on_kafka else folder.origin).exists():
            kind = "without" if on_kafka else "on"
            raise UsageError(f"{args.dir} belongs to a service {kind} Kafka. Choose another --dir.")
        if not (on_kafka or folder.state_file.exists()) and any(folder.jobs.glob("*")):
            raise UsageError(
                f"{folder.state_file} is missing, and a new service would delete the results in "
                f"{folder.jobs}. Put that file back, or choose another --dir."
            )
        if directory := FrontierSettings.read(document.config).directory:
            stack.enter_context(locked(directory))
        asyncio.run(running.run(document, args.roles))


def _roles(text: str) -> tuple["Role", ...]:
    words = set(split_words([text.lower()]))
    if not words or not words.issubset(ROLES):
        raise argparse.ArgumentTypeError(f"{text!r} is not coordinator, worker, or both")
    return tuple(role for role in ROLES if role in words)


def _document(args: argparse.Namespace) -> FluxDocument:
    from fluxcrawl.service.settings import ServiceSettings
    from fluxcrawl.service.worker import wiring

    defaults = {"topology.workers": default_workers(), "fetchInterval.default": -1}
    document = options.read_document(args.flux or resource("crawler.flux"), args, defaults)
    flags = {"crawl.dir": args.dir, "service.address": args.address}
    document = with_first_interval(document).with_config(
        {key: value for key, value in flags.items() if value is not None}
    )
    options.validated(document)
    _check_settings(document, ServiceSettings)
    if not names_a_frontier(document.with_config({"topology.kafka.brokers": None})):
        if KafkaSettings.read(document.config).brokers:
            raise UsageError(
                "a service on Kafka needs a frontier that all its nodes reach. Start `fluxcrawl "
                "frontier serve`, and add -c urlfrontier.address=HOST:PORT."
            )
        embedded = ServiceFolder.of(document.config).root.default_frontier
        document = document.with_config({"urlfrontier.embedded.path": str(embedded)})
    if problems := wiring.problems(document):
        raise flux.FluxError(
            *(Diagnostic(Location(document.files[0]), problem) for problem in problems)
        )
    return wiring.with_reuse(document)


def _check_settings(document: FluxDocument, settings: type[Settings]) -> None:
    """Check the `service.*` settings. No component declares them, so validation skips them."""
    ours = [entry for entry in document.entries if entry.key.lower().partition(".")[0] == "service"]
    places = {entry.key.lower(): entry.at for entry in ours}
    diagnostics = [
        Diagnostic(places.get((problem.key or "").lower()) or COMMAND_LINE, problem.message)
        for problem in bad_values(settings, document)
    ]
    if diagnostics := [*diagnostics, *check_keys(ours, list(settings.declarations()))]:
        raise flux.FluxError(*diagnostics)


def _check_roles(args: argparse.Namespace, document: FluxDocument, *, on_kafka: bool) -> None:
    if args.roles != ROLES and not on_kafka:
        raise UsageError(
            f"a {args.roles[0]} alone needs Kafka to reach the others. Add "
            "-c topology.kafka.brokers=HOST:PORT, or leave out --roles."
        )
    if args.address and "coordinator" not in args.roles:
        raise UsageError(
            "a worker serves no API. Leave out --address, or add the role coordinator."
        )
    if "worker" not in args.roles and EngineSettings.read(document.config).metrics_address:
        logs.say("Only workers have metrics, so metrics.address is not served.", logging.WARNING)
