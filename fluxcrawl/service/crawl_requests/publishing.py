"""Puts a request's result behind a link: on S3 if that works in time, or else on the service."""

import asyncio
import logging
import socket
import time

from crawlstore.database import StoreError
from crawlstore.external.interface import OutageError
from crawlstore.external.s3 import Bucket
from crawlstore.folder import CrawlFolder
from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.crawl_requests import files
from fluxcrawl.service.crawl_requests.entries import CrawlRequest, RequestResult, ResultContents
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.process_pool import BusyError, ProcessPool, ProcessPoolError
from fluxcrawl.service.state import download_links
from topology.settings import split_address

log = logging.getLogger(__name__)

DOWNLOADS = "/downloads/requests"
SMALL_BYTES = 16 << 20


class Publisher:
    """Uploads results and makes their links, and deletes the uploads when requests are removed."""

    def __init__(self, coordinator: Coordinator, settings: RequestSettings) -> None:
        self._store = coordinator.store
        self._settings = settings
        self._public_url = settings.public_url.rstrip("/") or _own_url(coordinator)
        self._bucket = Bucket(settings.s3) if settings.s3.bucket else None
        # Apart from each other and from downloads, so that no deadline waits in their queues.
        self._counting, self._uploading, self._deleting = (
            ProcessPool(4),
            ProcessPool(4),
            ProcessPool(1),
        )

    async def close(self) -> None:
        for pool in (self._counting, self._uploading, self._deleting):
            await pool.close()

    async def contents(self, folder: CrawlFolder, stored_bytes: int) -> ResultContents:
        if stored_bytes < SMALL_BYTES:  # It is counted sooner than a process starts.
            return await asyncio.to_thread(files.contents_of, folder)
        return await self._counting.run(files.contents_of, folder)

    async def publish(
        self,
        request: CrawlRequest,
        folder: CrawlFolder,
        contents: ResultContents,
        *,
        upload_s: float,
        link_s: float,
    ) -> RequestResult:
        if self._bucket and await self._upload(request, folder, contents, upload_s):
            expires = int(time.time()) + int(link_s)  # S3 counts in whole seconds.
            url = await asyncio.to_thread(self._bucket.link, self._key(request), int(link_s))
        else:
            expires = int(time.time() + link_s)
            token = await download_links.sign(self._store, {"request": request.id}, expires)
            url = f"{self._public_url}{DOWNLOADS}/{token}"
        return RequestResult(url, expires, contents)

    async def withdraw(self, request: CrawlRequest) -> None:
        """Deletes a result from S3.

        It does so even if the link points to the service, since an upload that was given up may
        still have arrived.
        """
        if not (self._bucket and request.result):
            return
        try:
            await self._deleting.run(files.delete, self._settings.s3, self._key(request))
        except OutageError:
            raise
        except StoreError as error:
            log.warning("%s stays on S3: %s", self._key(request), error)

    async def _upload(
        self, request: CrawlRequest, folder: CrawlFolder, contents: ResultContents, limit_s: float
    ) -> bool:
        place = self._settings.s3, self._key(request)
        try:
            async with asyncio.timeout(limit_s):
                await self._uploading.run(
                    files.upload, *place, folder, request.format, contents.marks
                )
        except (StoreError, TimeoutError, BusyError, ProcessPoolError) as error:
            cause = str(error) or f"it took more than {limit_s:.0f} s."
            log.warning(
                "Crawl request %s gets a link to the service, as the upload to S3 failed: %s",
                *(request.id, cause),
            )
            return False
        return True

    def _key(self, request: CrawlRequest) -> str:
        return f"{self._settings.s3_prefix}{request.id}.{request.format}"


def _own_url(coordinator: Coordinator) -> str:
    host, port = split_address(ApiSettings.read(coordinator.config).address)
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
