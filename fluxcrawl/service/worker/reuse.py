"""Two bolts around the fetcher: one keeps its answers, and one gives them in place of a request.

A kept response takes the same way as a new one, so a job's own parser, filters and stores apply.
"""

import logging
import re
import time
from dataclasses import dataclass
from typing import Any

from crawlkit import metadata as keys
from crawlkit.discovery.robots_sitemaps import FOUND_SITEMAP, RobotsSitemaps
from crawlkit.fetching import outcomes
from crawlkit.fetching.fetch_context import FetchSchedulerSettings
from crawlkit.metadata import REUSED_AT, Metadata
from crawlkit.parsing.truncation import cut_parts
from crawlkit.records import CrawlUrl, Outlinks, Page, Postponed, Status, StatusUpdate
from crawlkit.urls import normalize, origin_of
from crawlstore.database import StoreError
from crawlstore.folder import FolderSettings
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.state.allowances import allowance_of, with_hosts
from fluxcrawl.service.worker.cache_key import IN_SESSION, cache_key
from fluxcrawl.service.worker.job_bolt import JobBolt
from fluxcrawl.service.worker.response_cache import CachedResponse, CacheRow, ResponseCache
from topology import Settings, Ticket, To, setting
from topology.batching import Batcher
from topology.metrics import Counter
from topology.settings import SettingsError, group

log = logging.getLogger(__name__)

REUSED = Counter("fluxcrawl_urls_reused_total", "URLs answered from another job's response.")

DENIED = "denied by robots.txt"
_PERSONAL = re.compile(r"\b(private|no-store)\b", re.IGNORECASE)


class ReuseSettings(Settings):
    limit_mb: int = setting(
        "service.reuse.max.mb",
        1024,
        "Megabytes of responses that a machine keeps for reuse; the oldest go first. 0 keeps none.",
        minimum=0,
    )


class _BoltSettings(Settings):
    reuse: ReuseSettings = group(ReuseSettings)
    storage: FolderSettings = group(FolderSettings)


@dataclass(slots=True)
class _CacheAccess:
    """How a job without credentials uses the cache.

    It reads the rows of two audiences: `everyone` with its cache key, and its `owner` alone.
    """

    everyone: str
    owner: str
    plan: FetchSchedulerSettings
    announcements: RobotsSitemaps


class _ResponseBolt(JobBolt):
    """What both bolts need: the cache, and each job's access to it."""

    settings: _BoltSettings
    fatal_errors = (StoreError,)

    async def open(self) -> None:
        await super().open()
        self._responses = ResponseCache(self.settings.storage.folder.path / "responses.sqlite")
        self.opened.callback(self._responses.close)
        self._access_by_job: dict[tuple[str, tuple[str, ...]], _CacheAccess | None] = {}

    async def review(self) -> None:
        self._access_by_job = {
            key: access for key, access in self._access_by_job.items() if self.active_job(key[0])
        }

    def _access(self, job: Job, metadata: Metadata) -> _CacheAccess | None:
        hosts = allowance_of(self.store, job.owner).hosts  # They may change while the job runs.
        if (job.id, hosts) not in self._access_by_job:
            config = config_of(job, self.context.config)
            self._access_by_job[job.id, hosts] = _cache_access(job, config, hosts)
        has_own_http_settings = any(key.startswith("http.") for key in metadata)
        return None if has_own_http_settings else self._access_by_job[job.id, hosts]

    def _is_deleted(self, job_id: str) -> bool:
        job = self.store.get(Job, job_id)
        return job is None or job.desired_state == "deleted"


class ReuseBolt(_ResponseBolt):
    """Answers a URL from the cache, or sends it to the fetcher on the stream `unknown`.

    Its other streams are wired as the fetcher's are.
    """

    outputs = {
        "unknown": CrawlUrl,
        "default": Page,
        "archive": Page,
        "status": StatusUpdate | Outlinks,
    }

    def take(self, job: Job, record: CrawlUrl, ticket: Ticket) -> None:
        access = self._access(job, record.metadata) if job.reuse_s else None
        # A URL that is back from a cookie gate needs the very request that failed before.
        at_gate = keys.BOUNCED in record.metadata
        outputs = self._replay(job, access, record) if access and not at_gate else []
        REUSED.inc(by=bool(outputs))
        for output in outputs or [record]:
            ticket.emit(output)
        ticket.ack()

    def _replay(self, job: Job, access: _CacheAccess, item: CrawlUrl) -> list[Any]:
        target, row = normalize(item.url), self._find(job, access, item.url)
        if not (target and row) or row.job == job.id:  # A job that comes back wants to revisit.
            return []
        answer, when = row.answer(), row.time
        metadata = item.metadata | {REUSED_AT: [repr(when)]}
        sitemaps: tuple[str, ...] = ()
        if answer.has_sitemaps and access.announcements.wanted(metadata):
            if not (named := self._find(job, access, _sitemaps_key(target))):
                return []  # Only the fetcher can find them again.
            sitemaps, metadata[FOUND_SITEMAP] = named.answer().sitemaps, ["true"]
        outputs: list[Any]
        if answer.denied:
            outputs = [StatusUpdate(item.url, metadata, Status.ERROR, DENIED)]
        else:
            page = Page(
                item.url, answer.content, metadata, answer.http_status, answer.headers, "", when
            )
            verdict = outcomes.of_response(page, (), access.plan.responses.redirects)
            outputs = [To("archive", page.replace(url=target)), *verdict]
        if sitemaps:
            outputs = [*access.announcements.links(target, sitemaps, outputs[-1]), *outputs]
        return outputs

    def _find(self, job: Job, access: _CacheAccess, url: str) -> CacheRow | None:
        try:
            rows = self._responses.find(url, (access.everyone, access.owner), job.reuse_s)
        except StoreError as error:
            log.warning("Not reusing %s: %s", url, error)
            return None
        row = next((found for found in rows if not self._is_deleted(found.job)), None)
        return row if row and row.packed else None


class CacheWriterBolt(_ResponseBolt):
    """Writes the fetcher's results to the cache.

    It does not read the `archive` stream, which also holds responses that the fetcher rejected.
    """

    async def open(self) -> None:
        await super().open()
        self._batcher = Batcher("responses", self._write, self.context, size=100)
        self.opened.push_async_callback(self._batcher.close)
        self._maybe_deleted = set(self._responses.jobs())
        self.opened.callback(self.store.watch(self._changed))

    def take(
        self, job: Job, record: Page | StatusUpdate | Outlinks | Postponed, ticket: Ticket
    ) -> None:
        access = self._access(job, record.metadata) if self.settings.reuse.limit_mb else None
        if not access or not (kept := _worth_keeping(record)):
            ticket.ack()
            return
        url, answer = kept
        if answer:
            answer.has_sitemaps = FOUND_SITEMAP in record.metadata
        audience = access.everyone if job.reuse_s and not _is_personal(record) else access.owner
        row = CacheRow(url, audience, job.id, time.time(), answer.pack() if answer else None)
        self._batcher.add(row, ticket.ack)

    def flush(self) -> None:
        self._batcher.flush()

    async def review(self) -> None:
        await super().review()
        try:
            for job_id in list(self._maybe_deleted):
                if not (self._is_deleted(job_id) and self._responses.forget_some(job_id)):
                    self._maybe_deleted.discard(job_id)
        except StoreError as error:
            log.warning("Cannot remove a deleted job's responses until the next start: %s", error)
            self._maybe_deleted.clear()

    def _changed(self, kind: str, entry_id: str) -> None:
        if kind == Job.kind:
            self._maybe_deleted.add(entry_id)

    async def _write(self, rows: list[CacheRow]) -> None:
        try:
            self._responses.write(rows, self.settings.reuse.limit_mb << 20)
        except StoreError as error:  # No job needs them.
            log.warning("Not keeping responses for reuse: %s", error)


def _cache_access(job: Job, config: dict[str, Any], hosts: tuple[str, ...]) -> _CacheAccess | None:
    try:
        view, plan = cache_key(with_hosts(config, hosts)), FetchSchedulerSettings.read(config)
    except SettingsError:
        return None  # The fetcher will fail the job.
    return (
        _CacheAccess(view, f"{view} {job.owner}", plan, RobotsSitemaps(plan.sitemaps))
        if view
        else None
    )


def _is_personal(record: Page | StatusUpdate | Outlinks | Postponed) -> bool:
    marked = isinstance(record, Page) and _PERSONAL.search(record.header("cache-control"))
    return bool(marked) or IN_SESSION in record.metadata


def _sitemaps_key(url: str) -> str:
    return f"sitemaps of {origin_of(url)}"


def _worth_keeping(
    record: Page | StatusUpdate | Outlinks | Postponed,
) -> tuple[str, CachedResponse | None] | None:
    """The URL and the response to cache, if any. A response of None voids the one before."""
    if isinstance(record, Postponed) or (isinstance(record, Outlinks) and record.redirect):
        return None
    if isinstance(record, Outlinks):
        return _sitemaps_key(record.url), CachedResponse(sitemaps=tuple(record.links))
    if isinstance(record, Page):
        headers = [
            header for header in record.headers if not header[0].lower().startswith("set-cookie")
        ]
        whole = CachedResponse(record.http_status, headers, record.content)
        is_cut = cut_parts(record) or keys.STREAMED_BYTES in record.metadata
        return record.url, None if is_cut else whole
    code = record.http_status or 0
    if record.status is Status.REDIRECTION and keys.BOUNCED not in record.metadata:
        return record.url, CachedResponse(code, [("Location", record.detail)])
    if record.status is Status.ERROR and record.reason == DENIED:
        return record.url, CachedResponse(denied=True)
    if record.status is Status.ERROR and code >= 400:
        return record.url, CachedResponse(code)
    return (record.url, None) if record.reason == "banned" else None
