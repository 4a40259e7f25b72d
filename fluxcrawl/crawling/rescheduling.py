"""Applies new revisit settings to the URLs that a crawl folder has visited already."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from crawlkit import metadata as keys
from crawlkit.fetching.host_keys import key_of
from crawlkit.metadata import Metadata, MetadataSettings, MetadataTransfer
from crawlkit.records import Status
from crawlkit.revisits.history import VisitHistory
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from crawlstore.pages import Visit
from flux.loading.document import FluxDocument
from frontier_client import FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from topology import clock
from topology.settings import SettingsError

BY_HAND = "marked by hand"
_BATCH = 1000
_FORGOTTEN = {*keys.VALIDATORS, keys.STORED, keys.ERROR_COUNT, keys.RETRY_COUNT, keys.FAILURE_COUNT}


def due_anew(info: FrontierUrl) -> KnownUrl:
    """The URL, due now, to be asked for in full, stored again, and given all its tries."""
    metadata = {key: values for key, values in info.metadata.items() if key not in _FORGOTTEN}
    return KnownUrl(FrontierUrl(info.url, info.key, info.crawl_id, metadata), clock.now())


def with_first_interval(document: FluxDocument) -> FluxDocument:
    """Naming the adaptive scheduler asks for revisits. That outranks a command's default of never,
    but not the user's own interval.
    """
    key = "fetchInterval.default"
    if any(entry.key == key and entry.at is None for entry in document.entries):
        with contextlib.suppress(SettingsError):  # Validation is about to report it.
            if (schedule := ScheduleSettings.read(document.config)).is_adaptive:
                return document.with_config({key: schedule.adaptive.first_mins})
    return document


def describe_schedule(settings: ScheduleSettings) -> str:
    """A text that differs between two runs if their due dates would; empty without revisits."""
    if not settings.has_revisits and settings.error_mins < 0:
        return ""
    intervals = {"default": settings.fetched_mins, "error": settings.error_mins}
    if settings.is_adaptive:
        intervals["adaptive.max"] = settings.adaptive.max_mins
    return json.dumps(intervals | settings.custom_mins, sort_keys=True)


def reschedule(
    current: Iterable[Visit], store: SqliteFrontierStore, config: Mapping[str, Any]
) -> int:
    """Give visited URLs their new due dates. Returns how many changed."""
    changes, count = _changes(current, store, config), 0
    while batch := list(itertools.islice(changes, _BATCH)):
        store.update(batch)
        count += len(batch)
    return count


def _changes(
    current: Iterable[Visit], store: SqliteFrontierStore, config: Mapping[str, Any]
) -> Iterator[KnownUrl]:
    scheduler = Scheduler(ScheduleSettings.read(config))
    transfer = MetadataTransfer(MetadataSettings.read(config))
    for visit in current:
        if visit.status == Status.FETCH_ERROR or visit.reason == BY_HAND:
            continue
        queues = key_of(visit.url, "byHost"), key_of(visit.url, "byDomain")
        for known in store.find(visit.url, queues):
            info = known.info
            # A URL that a cookie gate sent back is due whatever the schedule.
            if info.crawl_id != visit.crawl_id or keys.BOUNCED in info.metadata:
                continue
            if known.due is None:
                info = FrontierUrl(info.url, info.key, info.crawl_id, _recalled(visit, transfer))
            metadata = visit.content().metadata | info.metadata
            due = scheduler.due_after(Status(visit.status), metadata, visit.time)
            if due != known.due:
                yield KnownUrl(info, due)


def _recalled(visit: Visit, transfer: MetadataTransfer) -> Metadata:
    """Rebuild a URL's metadata from its visit. The frontier keeps none for a completed URL."""
    content = visit.content()
    metadata = transfer.to_store(content.metadata)
    if not visit.is_page:
        return metadata
    held = metadata | {keys.STORED: [content.fingerprint()]}
    return VisitHistory(visit.time, visit.version()).stamp(held)
