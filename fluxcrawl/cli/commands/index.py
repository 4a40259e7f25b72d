"""`fluxcrawl index`: build or update the search index of a crawl folder."""

import argparse
from pathlib import Path

from crawlkit.extras import require
from crawlstore.processing.plugins import configured
from crawlstore.search.settings import SearchSettings
from fluxcrawl import results
from fluxcrawl.cli import logs, plugins
from fluxcrawl.cli.commands import options
from fluxcrawl.cli.tables import counts
from fluxcrawl.crawling.saved_settings import read_folder_config


def register(commands: options.Commands) -> None:
    parser = options.add_command(commands, "index", "build or update the search index", run)
    parser.add_argument("directory", type=Path, metavar="DIR", help="a crawl folder")
    options.add_settings_options(parser)


def run(args: argparse.Namespace) -> None:
    require("tantivy", "search", "indexing")
    from crawlstore.search.building import update_index
    from crawlstore.search.indexer import IndexOutcome

    folder = results.open_folder(args.directory)
    with plugins.explained():
        config = read_folder_config(folder, args.conf, args.overrides, [SearchSettings])
        settings = SearchSettings.read(config)
        classes = settings.scorer_classes(plugins.class_loader(args))
        scorers = configured(classes, config, plugins.folders_of(args))
        pages, removed, outcomes = update_index(folder, settings, scorers)
    written, unchanged = (
        outcomes.pop(IndexOutcome.WRITTEN, 0),
        outcomes.pop(IndexOutcome.UNCHANGED, 0),
    )
    changes = f"{written:,} written, {unchanged:,} unchanged, {removed:,} removed"
    left_out = counts("Left out", {str(why): count for why, count in outcomes.items()})
    logs.say("\n".join([f"Pages in the index: {pages:,} ({changes}).", *left_out]))
