"""Parses a page as `ParserBolt` does, but keeps the links that it withholds, with their reasons."""

import asyncio
import contextlib
import math

from crawlkit.parsing.reader import PageParser, ParseResult
from crawlkit.parsing.sandbox import ParserSandbox
from crawlkit.parsing.sandbox_process import ParserArguments, StartError
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page
from fluxcrawl.errors import CommandError
from topology.graph import Topology


async def read(topology: Topology, page: Page) -> ParseResult:
    settings = ParserSettings.read(topology.config)
    arguments = ParserArguments(settings, topology.folders, topology.load_class)
    reader = PageParser(*arguments)
    if screened := reader.screen(page):
        return screened
    if parsed := reader.parse_in_worker(page):
        return reader.complete(parsed)
    limit_s = settings.sandbox.limit_s(len(page.content), topology.settings.timeout_s)
    with contextlib.closing(ParserSandbox()) as sandbox:
        try:
            parsed = await asyncio.wrap_future(sandbox.parse(arguments, page, limit_s, math.inf, 0))
        except StartError as error:
            raise CommandError(str(error)) from None
    assert parsed is not None  # Only a deadline can leave a page unread.
    return reader.complete(parsed)
