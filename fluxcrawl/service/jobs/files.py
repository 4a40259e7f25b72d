"""A job's results as whole files: its Markdown, its report and its archive. Use a process pool."""

import contextlib
import functools
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

from crawlkit.links.canonical import CanonicalSettings
from crawlstore.folder import CrawlFolder
from fluxcrawl import results
from fluxcrawl.errors import UsageError
from fluxcrawl.export.formats import CHUNK_BYTES
from fluxcrawl.export.markdown import MarkdownStyle
from fluxcrawl.export.tree import markdown_files
from fluxcrawl.export.truncation import TruncationReport
from fluxcrawl.export.wacz import write_wacz
from fluxcrawl.service.jobs.results import Export, current

SUFFIXES = {"markdown": "zip", "report": "html", "wacz": "wacz"}


def export(wanted: Export, config: Mapping[str, Any]) -> Iterator[bytes]:
    if wanted.format == "report":
        from fluxcrawl.report import build_report

        yield build_report(current(wanted), [wanted.folder], CanonicalSettings.read(config))
        return
    # A ZIP file is written with seeks. The system's temporary folder may be in memory.
    with tempfile.TemporaryFile(dir=wanted.folder.path) as file:
        if wanted.format == "wacz":
            write_wacz(file, current(wanted), results.archives(wanted.folder))
        else:
            _write_markdown(file, wanted)
        file.seek(0)
        yield from iter(functools.partial(file.read, 16 * CHUNK_BYTES), b"")


def has_archives(folder: CrawlFolder) -> bool:
    return bool(results.warc_files(folder))


def _write_markdown(file: IO[bytes], wanted: Export) -> None:
    pages = markdown_files(
        current(wanted), TruncationReport(), MarkdownStyle(has_front_matter=True)
    )
    # Before any page has Markdown, the file is empty.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as tree, contextlib.suppress(UsageError):
        for path, pieces in pages:
            tree.writestr(str(path), b"".join(pieces))
