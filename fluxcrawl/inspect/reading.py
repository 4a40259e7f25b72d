"""Reads a page as the parser does, but keeps the links that it withholds, with their reasons."""

import asyncio
import contextlib
import math

from crawlkit.parsing.reader import Reader, Reading
from crawlkit.parsing.sandbox import Quarantine
from crawlkit.parsing.sandbox_process import Recipe, StartError
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page
from fluxcrawl.errors import CommandError
from topology.graph import Topology


async def read(topology: Topology, page: Page) -> Reading:
    settings = ParserSettings.read(topology.config)
    recipe = Recipe(settings, topology.folders, topology.load_class)
    reader = Reader(*recipe)
    if screened := reader.screen(page):
        return screened
    if reading := reader.parse_in_worker(page):
        return reader.complete(reading)
    limit_s = settings.quarantine.limit_s(len(page.content), topology.settings.timeout_s)
    with contextlib.closing(Quarantine()) as quarantine:
        try:
            reading = await asyncio.wrap_future(
                quarantine.parse(recipe, page, limit_s, math.inf, 0)
            )
        except StartError as error:
            raise CommandError(str(error)) from None
    assert reading is not None  # Only a deadline can leave a page unread.
    return reader.complete(reading)
