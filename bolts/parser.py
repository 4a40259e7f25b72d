"""Turns pages into documents, and reports their links."""

from collections.abc import Iterator

from crawlkit.content.reader import Reader
from crawlkit.content.settings import ParserSettings
from crawlkit.records import Document, Outlinks, Page, StatusUpdate
from crawlkit.scope import DROPPED
from topology import Bolt
from topology.graph import Topology
from topology.settings import Problem, SettingsError


class ParserBolt(Bolt):
    """What no parser can read passes through as a document without text."""

    outputs = {"default": Document, "status": Outlinks | StatusUpdate}
    settings: ParserSettings

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        try:
            Reader(self.settings, topology.folders, topology.load_class)
        except SettingsError as error:
            yield from error.problems

    async def open(self) -> None:
        self._reader = Reader(self.settings, self.context.folders, self.context.load_class)

    def process(self, page: Page) -> Iterator[Document | Outlinks | StatusUpdate]:
        reading = self._reader.read(page)
        for rule in reading.withheld.values():
            DROPPED.inc(rule)
        if reading.surplus:
            DROPPED.inc("links per page", by=reading.surplus)
        yield from filter(None, (reading.outlinks, reading.update, reading.document))
