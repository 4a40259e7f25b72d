"""Archives responses in WARC files."""

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from crawlkit.metadata import FOR_BROWSER, REQUEST, STREAMED_BYTES
from crawlkit.records import Page
from crawlstore.database import StoreError
from crawlstore.warc import files
from crawlstore.warc import records as warc_records
from crawlstore.warc.policies import (
    FileNameFormat,
    FileNames,
    RotationPolicy,
    SyncPolicy,
    local_path,
)
from crawlstore.warc.settings import ArchiveSettings
from topology import ManualBolt, Problem, Ticket, setting
from topology.batching import Batcher
from topology.graph import Topology

T = TypeVar("T")

RETAINED_SHARE = 0.05
"""Retention deletes only whole, closed files, so each holds at most this share of its limits."""


class WarcSettings(ArchiveSettings):
    rotate_bytes: int = setting(
        "warc.rotation.bytes", 1_000_000_000, "Start a new WARC file after this size.", minimum=1
    )
    metadata_keys: tuple[str, ...] = setting(
        "warc.metadata.keys", (), "Metadata to archive, in a record after each response."
    )


class WarcBolt(ManualBolt):
    """Writes each page to a WARC file. The `with_` methods are StormCrawler's WARCHdfsBolt's."""

    settings: WarcSettings
    fatal_errors = (StoreError,)

    def __init__(self) -> None:
        self._names = FileNames()
        self._rotation: RotationPolicy | None = None
        self._batch_size = 200
        self._about: dict[str, str] = {}
        self._with_requests = False

    @property
    def tick_s(self) -> float | None:  # type: ignore[override]
        return 1.0 if self._rotate_s() < math.inf else None

    def with_file_name_format(self, names: FileNameFormat) -> None:
        self._names = _checked(names, FileNameFormat)

    def with_rotation_policy(self, policy: RotationPolicy) -> None:
        self._rotation = _checked(policy, RotationPolicy)

    def with_sync_policy(self, policy: SyncPolicy) -> None:
        self._batch_size = _checked(policy, SyncPolicy).count

    def with_header(self, fields: dict[Any, Any]) -> None:
        self._about = {str(name): str(value) for name, value in _checked(fields, dict).items()}

    def with_request_records(self) -> None:
        self._with_requests = True

    def with_fs_url(self, url: str) -> None:
        if local_path(url) != "/":
            raise ValueError("only file:/// is supported. Give the folder to withPath")

    def with_config_key(self, key: str) -> None:
        """Ignore the key. It names Hadoop's options, which a local file does not need."""

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        if self._names.path and self.settings.retention.archives.is_set:
            yield Problem(
                f"retention deletes only in the crawl folder, and {name!r} writes to "
                f"{self._names.path}. Leave out withPath, or clear that folder yourself.",
                warning=True,
            )

    async def open(self) -> None:
        names, rotation = self._names, self._rotation
        if isinstance(names, FileNameFormat) and self.context.tasks > 1:
            names.task = self.context.task
        directory = Path(names.path) if names.path else self.settings.folder.warc
        max_bytes = rotation.max_bytes if rotation else self.settings.rotate_bytes
        self._writer = files.WarcWriter(
            directory,
            int(min(max_bytes, self.settings.retention.archives.size * RETAINED_SHARE)),
            rotate_s=self._rotate_s(),
            names=names,
            about=self._about,
            index=self.settings.index(in_folder=not names.path),
        )
        self._sent_with = _request_headers(self.context.config) if self._with_requests else None
        self._batcher = Batcher("warc", self._write, self.context, size=self._batch_size)
        # Reading a dead writer's file takes seconds, which the crawl need not wait for.
        recovery = asyncio.to_thread(files.recover, directory, names.prefix)
        self._recovery = asyncio.create_task(recovery)

    def accept(self, page: Page, ticket: Ticket) -> None:
        if STREAMED_BYTES in page.metadata:
            ticket.ack()  # The fetcher has archived it.
            return
        response_id = warc_records.new_record_id()
        records: list[files.Writable] = [*warc_records.records_of(page, response_id)]
        is_plain = FOR_BROWSER not in page.metadata and REQUEST not in page.metadata
        if self._sent_with and page.url.startswith("http") and is_plain:
            records.insert(0, warc_records.request_record(page, self._sent_with(page), response_id))
        if keys := self.settings.metadata_keys:
            records.append(warc_records.metadata_record(page, keys, response_id))
        self._batcher.add(records, ticket.ack)

    def tick(self) -> None:
        if self._writer.is_old:
            self._batcher.add([])  # The file is closed in its turn, between two writes.
            self._batcher.flush()

    def flush(self) -> None:
        self._batcher.flush()

    async def close(self) -> None:
        await self._batcher.close(patience_s=None)
        self._writer.close()
        await self._recovery

    def _rotate_s(self) -> float:
        for_retention_s = self.settings.retention.archives.age_s * RETAINED_SHARE
        return min(self._rotation.max_age_s if self._rotation else math.inf, for_retention_s)

    async def _write(self, batch: list[list[files.Writable]]) -> None:
        await asyncio.to_thread(self._writer.append, [record for one in batch for record in one])


def _checked(value: T, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"the argument must be a {kind.__name__}. Name a component with 'ref'")
    return value


def _request_headers(config: Mapping[str, Any]) -> Callable[[Page], dict[str, str]]:
    """A function that rebuilds a page's request headers, without logins, cookies or secrets."""
    from crawlkit.protocols.base import Request
    from crawlkit.protocols.http.headers import Headers
    from crawlkit.protocols.http.settings import HttpSettings
    from crawlkit.urls import host_of

    private = ("http.custom.", "http.basicauth.", "http.cookies.")
    public_config = {
        key: value for key, value in config.items() if not key.lower().startswith(private)
    }
    headers = Headers(HttpSettings.read(public_config), lambda _host: False)
    public = [*headers.usual, "If-None-Match", "If-Modified-Since"]

    def sent_with(page: Page) -> dict[str, str]:
        # The validators of a fetched page are its response's, and were not in its request.
        metadata = {
            key: values
            for key, values in page.metadata.items()
            if page.http_status == 304 or key.startswith("http.")
        }
        _, own = headers.for_request(Request(page.url, metadata=metadata), host_of(page.url))
        return {
            name: value for name in public if (value := own.get(name) or headers.usual.get(name))
        }

    return sent_with
