"""Applies a job's new rules to this machine's folder of the job. Run it in a process pool.

On one machine the folder has all that the job has stored, so pages are parsed and links are judged
again as in a crawl's folder. A worker of a cluster can only judge the links of its own pages.
"""

import contextlib
import functools
from dataclasses import replace

from crawlstore.folder import FolderSettings
from crawlstore.link_log import LinkLog
from flux.loading.building import build
from flux.loading.document import FluxDocument
from fluxcrawl.service.jobs.job import Job, config_of
from fluxcrawl.service.jobs.url_index import UrlIndex
from fluxcrawl.service.worker.wiring import KEEPER
from topology.local.supervisor import Ending, Supervisor


def note_rules(service: FluxDocument, job: Job) -> None:
    """Has the folder record the rules that it was written by, unless it has already."""
    from fluxcrawl.crawling.reconfiguring import Reconfiguration

    document = _document_of(service, job)
    # Given the settings of an earlier run, it takes the link log to be incomplete.
    Reconfiguration(document, None if job.has_seeds_and_links else document.config, alone=True)


def apply_rules(service: FluxDocument, job: Job, *, alone: bool) -> None:
    """It does nothing if the folder is up to date, and goes on where it was interrupted."""
    from fluxcrawl.crawling.reconfiguring import Reconfiguration

    document = _document_of(service, job)
    folder = FolderSettings.read(document.config).folder
    with contextlib.closing(LinkLog(folder.link_log, sync=True)) as links, links.transaction():
        if not links.judged_with():  # No coordinator can reach a worker's folder to note them.
            links.set_judged_with("unknown")
    if not Reconfiguration(document, None, alone=alone).apply(_run_until_idle):
        raise RuntimeError("reading the stored pages again was stopped")
    if alone:
        UrlIndex(folder).rewind()


def _document_of(service: FluxDocument, job: Job) -> FluxDocument:
    """The flux of a plain crawl with the job's settings, and with only the bolts that it uses."""
    gone = {KEEPER, *job.left_out}
    members = {name: member for name, member in service.members.items() if name not in gone}
    streams = [stream for stream in service.streams if not gone & {stream.source, stream.target}]
    own = config_of(job, {"crawl.dir": service.config["crawl.dir"]})
    return replace(service, members=members, streams=streams).with_config(own)


def _run_until_idle(document: FluxDocument) -> bool:
    alone = document.with_config({"topology.workers": 1})  # The other jobs go on meanwhile.
    return Supervisor(functools.partial(build, alone)).run(lambda: True) is Ending.IDLE
