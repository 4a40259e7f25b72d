"""Makes the fetcher's requests, each within its limits on time and size."""

import asyncio
import functools
import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from crawlkit.fetching.fetch_context import FetchSchedulerSettings
from crawlkit.fetching.fetch_request import ActiveRequest, FetchItem
from crawlkit.fetching.host_keys import PartitionSettings
from crawlkit.fetching.outcomes import SPELLING
from crawlkit.fetching.sent_once import SentOnce
from crawlkit.metadata import FOR_BROWSER, GUESSED, REQUEST, FrontierLocation, first, is_sitemap
from crawlkit.protocols.base import Request
from crawlkit.protocols.http.credentials import Credentials, SeedSites, SeveralSitesError
from crawlkit.protocols.http.redaction import without_echoes
from crawlkit.protocols.http.request_metadata import unsupported_key
from crawlkit.protocols.http.response import Declined, FetchError
from crawlkit.protocols.http.sessions import MAX_HOSTS, SessionMonitor
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.middlewares import ProtocolStack, StackSettings
from crawlkit.records import Page, digest_of
from crawlkit.urls import PartitionMode, address_of, domain_of, host_of, normalize, origin_of
from crawlstore.database import StoreError
from crawlstore.logins import ControlPageFiles, LoginPages, seed_hosts
from crawlstore.warc.settings import ArchiveSettings
from topology import FatalError, Settings, Ticket, To, clock, setting
from topology.lru import LruCache
from topology.settings import group

if TYPE_CHECKING:
    from bolts.large_downloads import LargeDownloads
    from crawlkit.links.link_requests import LinkRequest

log = logging.getLogger(__name__)

# A protocol enforces its own deadline, and gets this much longer to return a partial response.
OVERRUN_S = 0.5


class FetcherSettings(Settings):
    threads: int = setting(
        "fetcher.threads.number", 10, "Requests in flight for each fetcher task.", minimum=1
    )
    timeout_s: float = setting(
        "fetcher.thread.timeout",
        60.0,
        "Seconds for a whole fetch. What is left of the tuple's time also limits it; -1 leaves "
        "only that.",
        minimum=-1,
    )
    wait_s: float = setting(
        "fetcher.timeout.queue",
        15.0,
        "Seconds that a URL may wait for its host before it is handed back to the frontier. "
        "40% of the tuple's time also limits it; -1 leaves only that.",
        minimum=-1,
    )
    queue_mode: PartitionMode | None = setting(
        "fetcher.queue.mode",
        None,
        "What shares a delay inside a fetcher. Unset, it is `partition.url.mode`.",
    )
    plan: FetchSchedulerSettings = group(FetchSchedulerSettings)
    stack: StackSettings = group(StackSettings)
    http: HttpSettings = group(HttpSettings)
    partition: PartitionSettings = group(PartitionSettings)
    storage: ArchiveSettings = group(ArchiveSettings)


class FetchClient:
    """The protocols and sockets of one fetch context, and its requests in flight."""

    def __init__(self, settings: FetcherSettings, stack: ProtocolStack, *, archives: bool) -> None:
        self.settings, self.stack = settings, stack
        self.sent_once = SentOnce()
        self.wait_s = _or_infinite(settings.wait_s)
        self.requests: dict[asyncio.Task[None], ActiveRequest[Ticket]] = {}
        self.on_response: Callable[[Page], None] | None = None
        self._timeout_s = _or_infinite(settings.timeout_s)
        self._http, self._folder = settings.http, settings.storage.folder
        self.login_pages = LoginPages(self._folder) if settings.stack.callbacks.entry else None
        self._checks_sessions = False
        self._passwords = LruCache[str, set[str]](MAX_HOSTS)
        has_secrets = settings.http.credentials.has_credentials
        self.large: LargeDownloads | None = None
        if archives and settings.storage.large_bytes:
            from bolts import large_downloads

            self.large = large_downloads.LargeDownloads(settings.storage, has_secrets=has_secrets)
        if has_secrets:
            self._guard_credentials()

    @functools.cached_property
    def sessions(self) -> SessionMonitor:
        http, is_seed_host = self._http, self.stack.surroundings.addresses.is_seed_host
        credentials = Credentials(http.credentials, is_seed_host, http.tls.verifies)
        return SessionMonitor(credentials, ControlPageFiles(self._folder))

    async def fetch(self, active: ActiveRequest[Ticket]) -> Page | FetchError:
        item = active.item
        is_own = not (active.for_robots or item.answer or item.is_step)
        if is_own and item.request and not item.request.is_repeatable:
            result = self.sent_once.earlier(item.url, item.metadata, active.started)
            if result is None:
                result = await self._request(active)
                self.sent_once.note(item.url, result, clock.now())
        else:
            result = await self._request(active)
        if is_own and isinstance(result, Page) and (item.check_session or self._checks_sessions):
            return self._checked_session(result.replace(url=active.url), item)
        return result

    def _checked_session(self, page: Page, item: FetchItem[Ticket]) -> Page | FetchError:
        if item.check_session:
            check = item.check_session(page)
        else:
            check = self.sessions.observe(page, item.request)
        if check is None:
            return page
        archived = page.replace(url=item.link, metadata=item.metadata | page.metadata)
        check.archive, check.stop = lambda: emit_to_archive(item.ticket, archived), _stop
        return check

    async def _request(self, active: ActiveRequest[Ticket]) -> Page | FetchError:
        item = active.item
        if not active.for_robots and (refusal := unsupported_key(item.metadata)):
            return Declined("unsupported metadata", refusal)
        request = Request(
            _as_spelled(active),
            metadata={} if item.is_control else item.metadata,
            timeout_s=min(self._timeout_s, item.end_by - active.started),
            limit_bytes=_limit_bytes(active),
            for_robots=active.for_robots,
            withdrawn=lambda: item.ticket.expired,
            fragment="" if item.answer else address_of(item.url).partition("#")[2],
        )
        own = None if active.for_robots or item.is_control else item.request
        if own and origin_of(own.url) == origin_of(active.url):  # A bounce may lead elsewhere.
            request = request.replace(
                url=request.url if item.answer else own.url,
                method=own.method,
                headers=own.headers,
                body=own.body,
                repeatable=own.is_repeatable,
            )
        if item.guess:  # Its response may be stored as the sitemap's own.
            request = request.replace(metadata={GUESSED: ["true"]}, for_robots=False)
        timeout, download = asyncio.timeout(request.timeout_s + OVERRUN_S), None
        if self.large and request.limit_bytes < 0 and not (item.is_control or item.is_step):
            download = self.large.new_download(item, timeout)
            request = request.replace(new_body=download.new_body)
        try:
            async with timeout:
                kept = None if own else item.context.usual_sitemaps.take_response(active.url)
                page = kept or await self.stack.fetch(request)
            if own or self._passwords:
                page = self._without_secrets(page, own, active.url)
            page = page.replace(digest=digest_of(page.content))
            if download and own:
                metadata = {REQUEST: item.metadata[REQUEST]} | page.metadata
                page = await download.archived(page.replace(url=item.link, metadata=metadata))
            elif download:
                page = await download.archived(page.replace(url=active.url))
            return page
        except FetchError as error:
            return error
        except StoreError:
            raise
        except SeveralSitesError as error:
            raise FatalError(str(error)) from None
        except TimeoutError:
            return FetchError("timed out", "the whole fetch took too long")
        except Exception as error:  # A middleware's or a protocol's bug costs only this URL.
            log.exception("fetching %s failed", active.url)
            return FetchError("fetch failed", f"{type(error).__name__}: {error}")
        finally:
            if download:
                download.close()

    def _without_secrets(self, page: Page, request: "LinkRequest | None", url: str) -> Page:
        """A site may show a login's password on any later page, such as that of the account."""
        site, sent = domain_of(host_of(url)), request.passwords if request else set()
        earlier = self._passwords.use(site) or set()
        # A short password or a number would be found where it is a price or an id.
        if request and request.login and (lasting := set(filter(_is_unusual, sent))):
            self._passwords.put(site, lasting)
        page = without_echoes(page, sent | earlier)
        return page.replace(url=url) if request else page

    def _guard_credentials(self) -> None:
        http = self._http
        self._seed_sites = SeedSites(http.credentials)
        self._may_log_in = http.credentials.may_log_in
        self._checked_hosts: set[str] = set()
        self.stack.before_sending = self._check_request
        self._checks_sessions = http.session.check and self._may_log_in

    def _check_request(self, request: Request) -> None:
        if self._may_log_in and self._http.session.skips(request.url):
            raise Declined("logout link")
        host, addresses = host_of(request.url), self.stack.surroundings.addresses
        is_new = self._seed_sites.is_limited and host not in self._checked_hosts
        if is_new and addresses.is_seed_host(host):
            # The file has the seeds of all workers and of earlier runs.
            for seed_host in seed_hosts(self._folder.hosts):
                self._seed_sites.add([seed_host])
                self._checked_hosts.add(seed_host)


def emit_to_archive(ticket: Ticket, page: Page) -> None:
    """What a browser loaded goes in tuples of its own, so that none grows too large."""
    if page.sources:
        home = FrontierLocation.of(page.metadata)
        for source in page.sources:
            if FOR_BROWSER in source.metadata:
                metadata = home.stamp(source.metadata) if home else source.metadata
                ticket.emit(To("archive", source.replace(metadata=metadata)))
        sent = [source for source in page.sources if FOR_BROWSER not in source.metadata]
        page = page.replace(sources=sent)
    ticket.emit(To("archive", page))


def _is_unusual(password: str) -> bool:
    return len(password) >= 8 and not password.isdigit()


def _stop(message: str) -> None:
    raise FatalError(message)


def _as_spelled(active: ActiveRequest[Ticket]) -> str:
    if SPELLING not in active.item.metadata:
        return active.url
    spelled = first(active.item.metadata, SPELLING)
    return spelled if normalize(spelled) == active.url else active.url


def _limit_bytes(active: ActiveRequest[Ticket]) -> int:
    settings, metadata = active.item.context.settings, active.item.metadata
    if active.item.guess:
        return settings.sitemaps.limit_bytes
    if active.for_robots:
        return settings.robots.limit_bytes
    if is_sitemap(metadata) and "http.content.limit" not in metadata:
        return settings.sitemaps.limit_bytes
    return -1


def _or_infinite(limit_s: float) -> float:
    return limit_s if limit_s > 0 else math.inf
