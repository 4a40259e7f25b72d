"""Parses a crawl's stored pages again from its WARC files, with the bolts of its own topology."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bolts.fetcher import FetcherBolt
from bolts.reparse_status import ReparseStatusBolt
from bolts.status_updater import StatusUpdaterBolt
from crawlkit import metadata as keys
from crawlkit.discovery.focus import SCORE
from crawlkit.fetching.host_keys import key_of
from crawlkit.metadata import FrontierLocation, Metadata
from crawlkit.parsing.truncation import without_cuts
from crawlkit.records import Outlinks, Status
from crawlkit.revisits.history import VisitHistory
from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.inventory import Inventory
from crawlstore.pages import Content, PageWriter, Visit
from crawlstore.reparse_plan import PlannedPage, ReparsePlan
from flux.loading.building import build
from flux.loading.document import COMMAND_LINE, FluxDocument, MemberDef, ObjectDef, Role
from fluxcrawl import results
from frontier_client import FrontierUrl, KnownUrl
from frontier_server.sqlite.store import SqliteFrontierStore
from spouts.reparse import ReparseSpout

_BATCH = 1000
_FROM_THE_PARSER = ("parse.", "parsed.by", "robots.", "error.", "_redirto", SCORE)


@contextlib.contextmanager
def new_plan() -> Iterator[ReparsePlan]:
    with (
        tempfile.TemporaryDirectory(prefix="fluxcrawl-") as scratch,
        contextlib.closing(ReparsePlan(Path(scratch, "plan.sqlite"))) as plan,
    ):
        yield plan


def stored_pages(
    folder: CrawlFolder, *, redirects: bool, since: float = 0
) -> Iterator[PlannedPage | Outlinks]:
    """Each URL that last answered 2xx, whatever the parser made of it."""
    for visit in pages.latest(results.visits(folder)):
        code = visit.http_status or 0
        if 200 <= code < 300 and visit.status != Status.FETCH_ERROR and visit.time >= since:
            yield planned(visit, visit.content())
        elif redirects and visit.status == Status.REDIRECTION and code:
            metadata = as_fetched(visit.url, visit.crawl_id, visit.content().metadata)
            yield Outlinks(visit.url, metadata, [visit.detail], redirect=True)


def planned(visit: Visit, content: Content) -> PlannedPage:
    metadata = as_fetched(visit.url, visit.crawl_id, content.metadata)
    versions = [visit.version(), *visit.former_versions] if visit.is_page else []
    metadata[keys.REPARSED] = [repr(visit.time), *versions]
    return PlannedPage(visit.url, visit.crawl_id, visit.time, content.digest, metadata)


def as_fetched(url: str, crawl_id: str, stored: Metadata) -> Metadata:
    metadata = {
        key: values
        for key, values in without_cuts(stored).items()
        if not key.startswith(_FROM_THE_PARSER)
    }
    return FrontierLocation(key_of(url, "byHost"), crawl_id).stamp(metadata)


def reparsing_flux(document: FluxDocument, plan: ReparsePlan) -> FluxDocument | None:
    """The topology from the fetcher on, fed from the plan instead. None if it has no fetcher."""
    samples = {node.id: node.sample for node in build(document).nodes}
    fetchers = [name for name, sample in samples.items() if isinstance(sample, FetcherBolt)]
    if not fetchers:
        return None
    streams = [
        stream
        for stream in document.streams
        if stream.stream_id not in ("archive", "queue") and stream.target not in fetchers
    ]
    kept = {fetchers[0]}
    while more := {stream.target for stream in streams if stream.source in kept} - kept:
        kept |= more
    members = {fetchers[0]: _member("spout", ReparseSpout, str(plan.path))}
    for name, member in document.members.items():
        if name in kept and name not in members:
            is_updater = isinstance(samples[name], StatusUpdaterBolt)
            members[name] = _member("bolt", ReparseStatusBolt) if is_updater else member
    streams = [stream for stream in streams if stream.source in kept]
    alone = replace(document, members=members, streams=streams)
    return alone.with_config({"metrics.address": None, "topology.kafka.brokers": None})


def drop_replaced(folder: CrawlFolder, plan: ReparsePlan) -> None:
    """Remove the old reading of each page that has a new one, so that the store does not grow."""
    Inventory().write(folder)  # A file's last row may go, which is no loss.
    files = folder.page_files()
    replaced = _replaced(files, plan)
    while batch := list(itertools.islice(replaced, _BATCH)):
        for file in files:
            with contextlib.closing(PageWriter(file)) as writer:
                writer.delete(batch)


def renew_tracks(folder: CrawlFolder, store: SqliteFrontierStore) -> None:
    """Store each re-parsed page's new version in the frontier, for revisits to compare with."""
    renewed = (
        known for visit in pages.latest(results.visits(folder)) for known in _track(visit, store)
    )
    while batch := list(itertools.islice(renewed, _BATCH)):
        store.update(batch)


def _replaced(files: list[Path], plan: ReparsePlan) -> Iterator[tuple[str, str, float]]:
    """The visits that re-parsing has replaced. Unchanged visits stay: they hold no content."""
    for visit, after in itertools.pairwise(pages.visits(files, None, content=False)):
        if visit[:2] == after[:2] and not visit.is_repeat and plan.replaces(visit[:3]):
            yield visit[:3]


def _track(visit: Visit, store: SqliteFrontierStore) -> Iterator[KnownUrl]:
    if not visit.former_versions:
        return
    for known in store.find(
        visit.url, [key_of(visit.url, mode) for mode in ("byHost", "byDomain")]
    ):
        info, track = known.info, VisitHistory.of(known.info.metadata)
        if track and info.crawl_id == visit.crawl_id and track.signature in visit.former_versions:
            metadata = track._replace(signature=visit.version()).stamp(info.metadata)
            metadata[keys.STORED] = [visit.content().fingerprint()]
            yield KnownUrl(FrontierUrl(info.url, info.key, info.crawl_id, metadata), known.due)


def _member(role: Role, kind: type, *args: str) -> MemberDef:
    name, at = f"{kind.__module__}.{kind.__name__}", COMMAND_LINE
    return MemberDef(role, ObjectDef(name, at, list(args), at, None, [], [], False), 1, at)
