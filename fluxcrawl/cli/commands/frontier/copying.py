"""`fluxcrawl frontier copy`."""

import re
import time
from argparse import Namespace
from pathlib import Path

from flux.validation.validator import read_config
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import frontier_in
from fluxcrawl.errors import UsageError
from frontier_server import copying
from frontier_server.backends import StoreLocation, describe
from frontier_server.settings import POSTGRES_SCHEMES, REDIS_SCHEMES, ServerSettings
from topology.config import EngineSettings

REPORT_EVERY_S = 5.0
# As a directory, a mistyped URL or libpq's other form would have its password in a file's name.
_MEANT_FOR_DATABASE = re.compile(
    r"://|^(postgres(ql)?|rediss?):|(^|\s)(host|dbname|user|password)\s*=", re.IGNORECASE
)


def copy(args: Namespace) -> None:
    origins = [_location(text, args) for text in args.sources]
    origins = [_frontier_of(place) if isinstance(place, Path) else place for place in origins]
    destinations = [_location(text, args) for text in args.targets]
    reported_at = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= REPORT_EVERY_S:
            reported_at = time.monotonic()
            logs.say(f"Copied {done:,} of {total:,} URLs.")

    copied = copying.copy(origins, destinations, report)
    for number, (place, count) in enumerate(zip(destinations, copied.urls, strict=True), 1):
        shard = f", shard {number} of {len(destinations)}" if len(destinations) > 1 else ""
        print(f"Copied {count:,} URLs to {describe(place)}{shard}.")
    if len(destinations) > 1:
        print("Serve the shards at addresses that sort, as text, in this order.")
    if copied.paused:
        print("The copy is paused, as its source is. `fluxcrawl frontier resume` ends that.")


def _location(text: str, args: Namespace) -> StoreLocation:
    """A directory, a URL, or a server's settings file. An error never quotes a URL."""
    files, overrides = list(args.conf), list(args.overrides)
    if text.startswith(POSTGRES_SCHEMES + REDIS_SCHEMES):
        kind = "postgres" if text.startswith(POSTGRES_SCHEMES) else "redis"
        config = read_config(files, overrides, [ServerSettings, EngineSettings])
        settings = ServerSettings.read(config | {f"frontier.{kind}.url": text})
        return settings.postgres if kind == "postgres" else settings.redis
    if _MEANT_FOR_DATABASE.search(text):
        raise UsageError("a frontier's URL starts with postgresql:// or redis://.")
    path = Path(text).expanduser()
    if not (path.is_file() or path.suffix in (".yaml", ".yml")):
        return path
    if path.suffix == ".sqlite":
        raise UsageError(f"name the directory that {path} is in.")
    config = read_config([*files, path], overrides, [ServerSettings, EngineSettings])
    if len(named := ServerSettings.read(config).shared_stores) != 1:
        raise UsageError(f"{path} must set either frontier.postgres.url or frontier.redis.url.")
    return named[0]


def _frontier_of(folder: Path) -> Path:
    return frontier_in(folder, "Name a crawl's folder or a server's --dir, or a database's URL.")
