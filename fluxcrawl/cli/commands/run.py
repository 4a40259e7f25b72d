"""`fluxcrawl run`: deploy a topology."""

import argparse
import contextlib

from crawlstore import damage
from crawlstore.folder import CrawlFolder
from flux import FluxError
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.cli.commands import options
from fluxcrawl.crawling.deployment import crawls, deploy
from fluxcrawl.crawling.saved_settings import ResumedSettings, SavedSettings, folder_of
from fluxcrawl.crawling.seeding import SeedSource
from fluxcrawl.errors import UsageError
from topology.settings import SettingsError


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "run", "deploy the topology of a flux file", run)
    parser.add_argument(
        "flux", type=options.own_or_shipped, metavar="FLUX", help="a flux file, or a bundle"
    )
    parser.add_argument("--until-idle", action="store_true", help="end when nothing is due soon")
    parser.add_argument(
        "--components", metavar="A,B", help="on Kafka: run only these spouts and bolts here"
    )
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="on Kafka: take over when the workers of the old graph or settings stop",
    )
    options.add_seeds_option(parser)
    options.add_flux_options(parser)


def run(args: argparse.Namespace) -> None:
    document = options.read_document(args.flux, args)
    if args.components:
        document = document.with_config({"topology.kafka.components": args.components})
    if args.upgrade:
        document = document.with_config({"topology.kafka.upgrade": True})
    folder = folder_of(document)
    saved = _given_to_crawl(folder, document)
    resumption = ResumedSettings(saved, document, args.conf, args.flux)
    if saved.settings:
        document = resumption.document(folder, ())
    options.validated(document)
    seeds = SeedSource([], args.seeds, document.config)
    if args.seeds and not seeds.has_any():
        raise UsageError(f"there is no seed in {', '.join(args.seeds)}.")
    deploy(document, seeds, resumption.to_save(document, "run"), until_idle=args.until_idle)


def _given_to_crawl(folder: CrawlFolder, document: FluxDocument) -> SavedSettings:
    """The saved settings that came from `crawl`. Those from an earlier `run` are dropped."""
    with damage.tolerated():  # The run is about to repair it.
        saved = SavedSettings.read_or_empty(folder)
    settings = [setting for setting in saved.settings if not setting.by_run]
    with contextlib.suppress(FluxError, SettingsError):  # Validation is about to say what is wrong.
        topology = build(document) if settings else None
        # Workers on Kafka must agree, so there each goes by its command alone.
        if topology and crawls(topology) and not topology.settings.kafka.brokers:
            return SavedSettings(settings=settings, folders=saved.folders)
    return SavedSettings()
