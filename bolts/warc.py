"""Archives responses in WARC files."""

import asyncio

from crawlkit.records import Page
from crawlstore import warc_files
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from crawlstore.warc_records import response_record
from topology import ManualBolt, Ticket, setting
from topology.batching import Batcher


class WarcSettings(FolderSettings):
    rotate_bytes: int = setting(
        "warc.rotation.bytes", 1_000_000_000, "Start a new WARC file after this size.", minimum=1
    )


class WarcBolt(ManualBolt):
    settings: WarcSettings
    fatal_errors = (StoreError,)

    async def open(self) -> None:
        directory = self.settings.folder.warc
        self._writer = warc_files.WarcWriter(directory, self.settings.rotate_bytes)
        self._batcher = Batcher("warc", self._write, self.context, size=200)
        # Reading a dead writer's file takes seconds, which the crawl need not wait for.
        self._recovery = asyncio.create_task(asyncio.to_thread(warc_files.recover, directory))

    def accept(self, page: Page, ticket: Ticket) -> None:
        self._batcher.add(response_record(page), ticket.ack)

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        self._writer.close()
        await self._recovery

    async def _write(self, records: list[bytes]) -> None:
        await asyncio.to_thread(self._writer.append, records)
