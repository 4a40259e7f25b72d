"""Processors and scorers for commands that have no flux file."""

import argparse
import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from crawlstore.folder import CrawlFolder
from crawlstore.processing.plugins import PluginFailedError
from flux.loading.classes import load_class
from fluxcrawl.crawling.saved_settings import SavedSettings
from fluxcrawl.errors import CommandError, UsageError
from topology.settings import ConfigError

log = logging.getLogger(__name__)


def folders_of(args: argparse.Namespace) -> list[Path]:
    """Where users' classes and files may be: beside a settings file, here, or as in the crawl."""
    saved = SavedSettings.read_or_empty(CrawlFolder(args.directory)).folders
    return [*(file.parent for file in args.conf), Path(), *map(Path, saved)]


def class_loader(args: argparse.Namespace) -> Callable[[str], type]:
    return functools.partial(load_class, folders=folders_of(args))


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise UsageError(str(error)) from None
    except PluginFailedError as error:
        log.debug("It was raised here:", exc_info=error.__cause__)
        raise CommandError(f"{error}. Add --log-level debug to see where.") from None
