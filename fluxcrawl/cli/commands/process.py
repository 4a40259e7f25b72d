"""`fluxcrawl process`: run processors over the pages of a crawl folder."""

import argparse
import logging
from pathlib import Path

from crawlkit.extras import require
from crawlstore.folder import CrawlFolder
from crawlstore.processing.blacklist import Blacklist, BlacklistSettings
from crawlstore.processing.plugins import configured
from crawlstore.processing.runs import process_folder
from crawlstore.processing.stock import STOCK_PROCESSORS, processor_classes
from crawlstore.search.layout import read_layout
from fluxcrawl import results
from fluxcrawl.cli import logs, plugins
from fluxcrawl.cli.commands import options
from fluxcrawl.crawling.saved_settings import read_folder_config
from fluxcrawl.errors import UsageError

log = logging.getLogger(__name__)


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "process", "run processors over stored pages", run)
    parser.add_argument("directory", type=Path, metavar="DIR", help="a crawl folder")
    parser.add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help=f"{', '.join(STOCK_PROCESSORS)}, or your own module.Class",
    )
    options.add_settings_options(parser)


def run(args: argparse.Namespace) -> None:
    folder = results.open_folder(args.directory)
    with plugins.explained():
        classes = processor_classes(args.names, plugins.class_loader(args))
        config = read_folder_config(
            folder, args.conf, args.overrides, [cls.settings_class() for cls in classes]
        )
        processors = configured(classes, config, plugins.folders_of(args))
        blacklisting = Blacklist in classes
        nothing_listed = blacklisting and BlacklistSettings.read(config) == BlacklistSettings()
        if nothing_listed and not folder.blacklist.exists():
            raise UsageError("there is nothing to blacklist. Add -c blacklist.urls=URL.")
        pages, changed = process_folder(folder, processors)
    logs.say(f"Pages processed: {pages:,}. Changed: {changed:,}.")
    for processor in processors:
        if isinstance(processor, Blacklist) and (unseen := processor.unseen):
            # Or a typo, or a URL that redirects, would pass for a page that is taken down.
            log.warning(
                "Listed URLs that are no page of this crawl: %d, such as %s. "
                "`fluxcrawl status DIR URL` says what became of one.",
                len(unseen),
                min(unseen),
            )
    if read_layout(folder) and blacklisting:
        _remove_blacklisted(folder)
    elif read_layout(folder) and changed:
        logs.say(f"To search what has changed, run: fluxcrawl index {folder.path}")


def _remove_blacklisted(folder: CrawlFolder) -> None:
    require("tantivy", "search", "removing pages from the index")
    from crawlstore.search.building import remove_blacklisted

    logs.say(f"Removed from the index: {remove_blacklisted(folder):,}.")
