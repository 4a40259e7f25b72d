"""Runs a validated topology in its crawl folder, for both `crawl` and `run`."""

import contextlib
import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.fetching.run_limits import RunLimits, RunLimitSettings
from crawlkit.parsing.reader import FUNCTION_FAILED
from crawlkit.records import Status
from crawlkit.revisits.scheduling import ScheduleSettings
from crawlkit.urls import address_of
from crawlstore import pages
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder, FolderSettings
from crawlstore.inventory import InventoryUpdater
from crawlstore.retention.sweeper import RetentionSweeper
from flux.loading.building import build
from flux.loading.classes import has_loaded_foreign_code
from flux.loading.document import FluxDocument
from fluxcrawl import results
from fluxcrawl.cli import logs
from fluxcrawl.crawling.fingerprint import fingerprint
from fluxcrawl.crawling.monitoring import monitoring
from fluxcrawl.crawling.progress import ProgressReporter, RunCounts
from fluxcrawl.crawling.reconfiguring import Reconfiguration
from fluxcrawl.crawling.rescheduling import describe_schedule, reschedule
from fluxcrawl.crawling.restoring import Restoration
from fluxcrawl.crawling.saved_settings import LostSettingsError, SavedSettings
from fluxcrawl.crawling.seeding import Seeder, SeedSource
from fluxcrawl.crawling.summary import lost_seeds, result_locations, summary
from fluxcrawl.errors import CommandError, UsageError
from fluxcrawl.stop_signals import signals_call
from frontier_server.access import FrontierSettings
from frontier_server.lock import locked
from frontier_server.sqlite.store import SqliteFrontierStore
from spouts.frontier import FrontierSpoutSettings
from topology.components import settings_class
from topology.graph import Topology
from topology.local.supervisor import Ending, Supervisor

log = logging.getLogger(__name__)

_CRAWLING_KEYS = {"crawl.dir", "urlfrontier.embedded.path"}


def deploy(
    document: FluxDocument,
    seeds: SeedSource,
    to_save: SavedSettings,
    *,
    until_idle: bool,
    is_round: bool = False,
) -> int | None:
    """Run the topology. If a crawl ended by itself, return how many URLs it finished."""
    topology = build(document)
    on_kafka = bool(topology.settings.kafka.brokers)
    digests = fingerprint(document, to_save) if on_kafka else {}
    if not crawls(topology):
        if seeds.given:
            raise UsageError("this topology uses no frontier, so it cannot take seeds.")
        supervisor = _supervisor(document, digests)
        with signals_call(supervisor.stop):
            supervisor.run((lambda: True) if until_idle else None)
        return None

    storage = FolderSettings.read(document.config)
    with contextlib.ExitStack() as stack:
        stack.enter_context(storage.folder.locked(shared=on_kafka))
        if on_kafka and not storage.writer:
            name = stack.enter_context(storage.folder.free_writer_name())
            document = document.with_config({"crawl.writer.name": name})
        if directory := FrontierSettings.read(document.config).directory:
            stack.enter_context(locked(directory))
        if until_idle:
            document = _ending_between_revisits(document)
        if not (reconfiguration := _begin(document, seeds, to_save, alone=not on_kafka)):
            logs.say("Stopped before the stored pages were all read. The same command resumes.")
            return None
        supervisor = _supervisor(document, digests)
        finished = _crawl(
            supervisor, seeds, until_idle=until_idle, alone=not on_kafka, is_round=is_round
        )
        if finished is not None:
            reconfiguration.pass_on_revisits(_run_until_idle)
        return finished


def _crawl(
    supervisor: Supervisor, seeds: SeedSource, *, until_idle: bool, alone: bool, is_round: bool
) -> int | None:
    config = supervisor.topology.config
    folder = FolderSettings.read(config).folder
    progress = ProgressReporter(supervisor.cluster_metrics)
    seeder = Seeder(seeds, supervisor.topology, supervisor.abort)

    def finished() -> int:
        return RunCounts.of(supervisor.metrics()).statuses.total()

    limits = RunLimits(RunLimitSettings.read(config), finished)

    parts = InventoryUpdater(folder)
    sweeper = RetentionSweeper(FolderSettings.read(config).retention, folder.path, lambda: [folder])

    @contextlib.contextmanager
    def beside() -> Iterator[None]:
        with seeder.running(), sweeper.running(), monitoring(supervisor.topology):
            yield

    def watch() -> None:
        progress.update()
        parts.update(progress.elapsed_s)
        if not supervisor.stopping and (reason := limits.reached(progress.elapsed_s)):
            log.warning("Stopping the crawl: %s.", reason)
            supervisor.stop()

    idle, has_failed = False, True
    try:
        with signals_call(supervisor.stop):
            may_end = (lambda: seeder.done) if until_idle else None
            idle = supervisor.run(may_end, watch, beside()) is Ending.IDLE
            sweeper.sweep(lambda: supervisor.stopping, with_visits=idle)
        has_failed = False
    finally:
        progress.close()
        snapshot = supervisor.metrics()
        totals = RunCounts.of(snapshot)
        with contextlib.suppress(StoreError):  # A full disk has been reported already.
            manifest = folder.read_manifest()
            manifest.finished = idle
            manifest.dropped_links = dict(totals.dropped + Counter(manifest.dropped_links))
            folder.write_manifest(manifest)
            parts.close(has_failed=has_failed)
    spout = FrontierSpoutSettings.read(config)
    limited = bool(spout.max_pages or spout.max_pages_per_host) and not is_round
    said = summary(folder, snapshot, progress.elapsed_s, idle=idle, limited=limited)
    logs.say("\n".join([*said, *(() if is_round else result_locations(folder))]))
    if idle and alone and _got_nowhere(folder, totals):
        raise CommandError(f"no seed could be fetched: {', '.join(totals.failures)}.")
    if idle and alone and CallbackSettings.read(config).entry and (cause := _only_failure(folder)):
        raise CommandError(cause)
    if idle and seeds.lost:
        raise CommandError(lost_seeds(seeds.lost))
    return totals.statuses.total() if idle else None


def _supervisor(document: FluxDocument, digests: Mapping[str, str]) -> Supervisor:
    make = functools.partial(_build, document, digests)
    # What a user's module does on import, such as opening a file, must happen in each worker.
    is_foreign = has_loaded_foreign_code()
    if CallbackSettings.read(document.config).entry:
        from crawlkit.callbacks.functions import Loading

        is_foreign |= Loading.has_imported
    return Supervisor(make, fork=not is_foreign)


def _build(document: FluxDocument, digests: Mapping[str, str]) -> Topology:
    return dataclasses.replace(build(document), fingerprint=digests)


def crawls(topology: Topology) -> bool:
    """Whether the topology uses a crawl folder or a frontier. The engine also runs others."""
    classes = (settings_class(type(node.sample)) for node in topology.nodes)
    return any(
        declaration.key in _CRAWLING_KEYS
        for settings in classes
        for declaration in settings.declarations()
    )


def _begin(
    document: FluxDocument, seeds: SeedSource, to_save: SavedSettings, *, alone: bool
) -> Reconfiguration | None:
    """Make the folder ready for a run with these settings. None if the user stopped that."""
    config = document.config
    folder = FolderSettings.read(config).folder
    log.info("%s %s", "Resuming the crawl in" if folder.exists else "Crawling into", folder.path)
    restoration = Restoration(document) if folder.exists and alone else None
    if restoration:
        restoration.repair_files()
    before = _settings_before(folder) if restoration else None
    # The manifest comes last in a new folder, so that no kill leaves a crawl without its settings.
    if alone and not before:
        to_save.write(folder)
    seeds.resume(folder)
    reconfiguration = Reconfiguration(document, before.config if before else None, alone=alone)
    if before and not folder.settings.exists():
        log.info("This folder had no saved settings. It keeps those of this command from now on.")
        to_save.write(folder)
    elif before:
        for change in to_save.changes_since(before):
            log.info("Changed: %s", change)
            if change.lower().startswith(("sitemap.discovery", "http.content.limit")):
                log.info("That applies to later requests. `frontier requeue` asks for pages again.")
        to_save.write(folder)
    manifest = folder.read_manifest()
    manifest.has_settings |= alone
    seeds.note_in(manifest)
    folder.write_manifest(manifest)
    if seeds.lost:
        log.warning("%s", lost_seeds(seeds.lost))
    if restoration and not restoration.restore_pages(reconfiguration, _run_until_idle):
        return None
    _schedule(folder, config)
    return reconfiguration if reconfiguration.apply(_run_until_idle) else None


def _settings_before(folder: CrawlFolder) -> SavedSettings:
    """The last run's settings. If they are lost, the user is giving them anew, so go on."""
    try:
        return SavedSettings.read(folder)
    except LostSettingsError:
        manifest = folder.read_manifest()
        manifest.has_unknown_settings, manifest.extractors = True, []
        folder.write_manifest(manifest)
        return SavedSettings()


def _run_until_idle(document: FluxDocument) -> bool:
    supervisor = _supervisor(document, {})
    with (
        signals_call(supervisor.stop),
        contextlib.closing(ProgressReporter(supervisor.metrics)) as line,
    ):
        return supervisor.run(lambda: True, line.update) is Ending.IDLE


def _schedule(folder: CrawlFolder, config: Mapping[str, Any]) -> None:
    manifest, frontier = folder.read_manifest(), FrontierSettings.read(config)
    if directory := frontier.directory:
        with SqliteFrontierStore(directory) as store:
            schedule = ScheduleSettings.read(config)
            if (outlined := describe_schedule(schedule)) != manifest.schedule:
                visited = pages.latest(results.visits(folder))
                if count := reschedule(visited, store, config):
                    said = "have new dates for a revisit" if outlined else "are no longer revisited"
                    log.info("The intervals have changed, so %d URLs %s.", count, said)
                manifest.schedule = outlined
            # Without revisits, all that lies in the future is retries. Whoever runs a finished
            # crawl again has probably seen to their cause.
            only_retries = manifest.finished and not schedule.has_revisits
            if only_retries and (count := store.make_all_due(frontier.crawl_id)):
                log.info(
                    "URLs that were left for later, and are tried again now: %s.", f"{count:,}"
                )
    manifest.frontier = _relative(directory, folder.path) if directory else None
    manifest.finished = False
    folder.write_manifest(manifest)


def _ending_between_revisits(document: FluxDocument) -> FluxDocument:
    """Shorten the idle horizon, or a run would always have a revisit to wait for."""
    interval_s = ScheduleSettings.read(document.config).shortest_s
    if interval_s / 10 >= FrontierSpoutSettings.read(document.config).horizon_s:
        return document
    return document.with_config({"urlfrontier.idle.horizon.secs": interval_s / 10})


def _relative(path: Path, folder: Path) -> str:
    """The path relative to the folder if it is inside, so that the folder can be moved."""
    path, folder = path.resolve(), folder.resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _got_nowhere(folder: CrawlFolder, totals: RunCounts) -> bool:
    unanswered = (Status.FETCH_ERROR, Status.DISCOVERED)
    return set(totals.statuses) == {Status.FETCH_ERROR} and all(
        visit.status in unanswered for visit in results.current(folder, content=False)
    )


def _only_failure(folder: CrawlFolder) -> str | None:
    """What went wrong in the user's function, if it has worked for no page."""
    cause = None
    for visit in results.current(folder, content=False):
        if visit.is_page:
            return None
        if visit.reason == FUNCTION_FAILED:
            cause = cause or f"{address_of(visit.url)}: {visit.detail}"
    return cause
