"""What the tools work on: a crawl folder's own frontier, and the URLs that the options select."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

from crawlkit.links.filters.conditions import url_condition
from crawlkit.metadata import Metadata
from crawlstore.folder import CrawlFolder
from flux.errors import Location
from flux.loading.yaml_syntax import parse
from fluxcrawl.errors import UsageError
from frontier_server import EmbeddedFrontier
from frontier_server.lock import locked
from topology.settings import ConfigError


def condition(args: Namespace) -> Callable[[str, Metadata], bool]:
    clauses = [parse(text, Location("--where", None), []).plain() for text in args.where]
    clauses += [{"pattern": pattern} for pattern in args.pattern]
    try:
        return url_condition(clauses, [Path()])
    except ConfigError as error:
        raise UsageError(str(error)) from None


@contextlib.contextmanager
def own_frontier(folder: CrawlFolder, *, dry_run: bool = False) -> Iterator[EmbeddedFrontier]:
    """Open a folder's frontier. A running crawl is refused, since it could undo the change."""
    directory = folder.frontier()
    if directory is None or not directory.is_dir():
        raise UsageError(f"this needs an embedded frontier, and {folder.path} has none.")
    with contextlib.ExitStack() as stack:
        if not dry_run:
            stack.enter_context(folder.locked())
            stack.enter_context(locked(directory))
        frontier = EmbeddedFrontier(directory, read_only=dry_run, sync=True)
        with frontier.store:
            yield frontier


def counted(count: int, noun: str = "URL") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
