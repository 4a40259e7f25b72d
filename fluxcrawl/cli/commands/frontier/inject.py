"""`fluxcrawl frontier inject`."""

import asyncio
import itertools
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from bolts.frontier_writer import FrontierWriterSettings
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.metadata import DEPTH
from crawlkit.protocols.http.addresses import HOW_TO_ALLOW, AddressFilter, AddressSettings
from crawlkit.protocols.schemes import SchemeSettings
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import MAX_LINE, parse_seed
from crawlkit.urls import PartitionMode, host_of, queue_key
from fluxcrawl.cli import logs
from fluxcrawl.cli.commands.frontier.client import read_client_config
from fluxcrawl.errors import CommandError, UsageError
from frontier_client import DEFAULT_CRAWL, FrontierUrl, KnownUrl, jsonlines
from frontier_client.grpc import wire
from frontier_client.grpc.nodes import FrontierNodes
from frontier_server.access import FrontierSettings
from topology.settings import ConfigError

Url = FrontierUrl | KnownUrl

CHUNK = 5000


def inject(args: Namespace) -> None:
    config = read_client_config(
        args, PartitionSettings, FrontierWriterSettings, SchemeSettings, AddressSettings
    )
    settings = FrontierSettings.read(config)
    batch_size = FrontierWriterSettings.read(config).batch_size
    mode = PartitionSettings.read(config).mode
    counts: Counter[str] = Counter()
    schemes = SchemeSettings.read(config).schemes
    urls = _read(args.file, schemes, mode, settings.crawl_id or DEFAULT_CRAWL, counts)
    urls = _warning_of_refusals(urls, AddressSettings.read(config))
    frontier = FrontierNodes(settings.connection)
    # The file is read while the loop stands still, so a slow pipe is not taken for a slow server.
    with asyncio.Runner() as runner:
        try:
            runner.run(frontier.connect())  # Fail before reading anything.
            while chunk := list(itertools.islice(urls, CHUNK)):
                counts.update(runner.run(_send(frontier, chunk, batch_size)))
        except ConfigError as error:
            raise UsageError(f"{error}.") from None
        finally:
            runner.run(frontier.close())
    print(
        ", ".join(
            f"{counts[outcome]} {outcome}" for outcome in ("new", "already known", "updated", "bad")
        )
    )
    if counts["bad"] == counts.total() > 0:
        raise CommandError("no line could be used.")


def _read(
    source: str, schemes: list[str], mode: PartitionMode, crawl_id: str, counts: Counter[str]
) -> Iterator[Url]:
    name = "stdin" if source == "-" else source
    for number, line in seed_lines(source):
        try:
            yield _parse(line, schemes, mode, crawl_id)
        except ValueError as error:
            counts["bad"] += 1
            logs.say(f"{name}:{number}: skipped: {str(error).rstrip('.')}.", logging.WARNING)


def _warning_of_refusals(urls: Iterator[Url], settings: AddressSettings) -> Iterator[Url]:
    """Warn at the first URL whose host is an address that workers refuse. No name is looked up."""
    addresses = AddressFilter(settings, is_seed_host=lambda _: False)
    for url in urls:
        yield url
        host = host_of((url.info if isinstance(url, KnownUrl) else url).url).strip("[]")
        address = "127.0.0.1" if f".{host}".endswith(".localhost") else host
        if (address[-1:].isdigit() or ":" in address) and _is_refused(addresses, address):
            said = f"warning: workers refuse an address such as {host}, even for an injected seed."
            logs.say(f"{said} {HOW_TO_ALLOW}", logging.WARNING)
            break
    yield from urls


def _is_refused(addresses: AddressFilter, host: str) -> bool:
    try:
        return not addresses.allows(host, host)
    except ValueError:  # It is a name.
        return False


def _parse(line: str, schemes: list[str], mode: PartitionMode, crawl_id: str) -> Url:
    if line.startswith("{") and len(line) <= MAX_LINE:
        return jsonlines.parse_line(line)
    seed, metadata = parse_seed(line, schemes)
    url = FrontierUrl(seed, queue_key(seed, mode), crawl_id, {DEPTH: ["0"]} | metadata)
    if reason := wire.refusal_reason(url):
        raise ValueError(reason)
    return url


async def _send(frontier: FrontierNodes, urls: list[Url], batch_size: int) -> dict[str, int]:
    known = [url for url in urls if isinstance(url, KnownUrl)]
    found = [url for url in urls if isinstance(url, FrontierUrl)]
    await frontier.update(known)
    new = await frontier.discover(found, batch_size)
    return {"new": new, "already known": len(found) - new, "updated": len(known)}
