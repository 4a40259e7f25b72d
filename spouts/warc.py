"""Replays the responses of WARC files as if they had just been fetched."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from crawlkit.fetching.outcomes import RedirectSettings, of_response, signals_of
from crawlkit.metadata import WARC_FILE
from crawlkit.records import Outlinks, Page, StatusUpdate
from crawlkit.seeds.files import numbered_lines
from crawlkit.urls import mark_of, normalize
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder, FolderSettings
from crawlstore.warc.originals import Originals
from crawlstore.warc.policies import local_path
from crawlstore.warc.reading import WarcError, intact_pages, is_warc, read_pages
from spouts.finite import FiniteSpout, Item
from spouts.inputs import locate, named_paths, split_arguments
from topology import Problem, setting
from topology.graph import Topology
from topology.settings import ConfigError

log = logging.getLogger(__name__)

_ENDINGS = (".warc", ".warc.gz", ".warc.open", ".warc.gz.open")


class WarcSpoutSettings(FolderSettings):
    inputs: tuple[str, ...] = setting(
        "warc.input",
        (),
        "What a WARC spout without arguments reads: crawl folders, WARC files, folders of them, "
        "or text files that list them.",
    )


class WarcSpout(FiniteSpout):
    """Pages that answered 2xx go to `default`, others to `status`. Tasks share out the files."""

    outputs = {"default": Page, "status": StatusUpdate}
    settings: WarcSpoutSettings
    fatal_errors = (StoreError, ConfigError)

    def __init__(self, *args: Any) -> None:
        _, self._names = split_arguments(args)
        self._damaged: list[Path] = []

    def check(self, topology: Topology, name: str) -> Iterator[Problem]:
        key = None if self._names else "warc.input"
        try:
            files = self._files(topology.folders)
        except (ConfigError, StoreError) as error:
            yield Problem(str(error), key)
            return
        own = self.settings.folder
        if not files:
            fix = "Name a crawl folder or a WARC file with -c warc.input=PATH."
            yield Problem(f"{name!r} has nothing to read. {fix}", key)
        elif any(file.parent.resolve() == own.warc.resolve() for file in files):
            message = f"{own.path} is the crawl that is read. Set crawl.dir to another folder."
            yield Problem(message, "crawl.dir")

    def items(self) -> Iterator[Item]:
        context = self.context
        files = self._files(context.folders)
        # The body of a revisit record may be in a file beside the ones that were named.
        folders = dict.fromkeys(file.parent for file in files)
        beside = [file for folder in folders for file in sorted(folder.glob("*.warc.gz"))]
        with Originals([*files, *beside]) as originals:
            for path in files[context.task :: context.tasks]:
                for page in self._intact_pages(path, originals):
                    yield from _replayed(page, path)

    async def exhausted(self) -> bool:
        if (is_over := await super().exhausted()) and self._damaged:
            names = ", ".join(map(str, self._damaged))
            raise StoreError(f"the result is incomplete, since records are damaged in {names}.")
        return is_over

    def _intact_pages(self, path: Path, originals: Originals) -> Iterator[Page]:
        count = 0
        try:
            for page in read_pages(path, originals=originals):
                count += 1
                yield page
        except WarcError as error:
            log.warning("%s Its intact records are read.", error)
            self._damaged.append(path)
            # The last one again: its checksum may be what failed, and then it is not among these.
            yield from itertools.islice(intact_pages(path, originals), max(count - 1, 0), None)

    def _files(self, folders: Sequence[Path]) -> list[Path]:
        paths = named_paths(self._names or self.settings.inputs, folders)
        return list(dict.fromkeys(file for path in paths for file in _warc_files(path)))


def _warc_files(path: Path) -> list[Path]:
    if path.is_dir():
        folder = CrawlFolder(path).warc if CrawlFolder(path).exists else path
        if files := sorted(
            file for file in folder.glob("*") if file.name.lower().endswith(_ENDINGS)
        ):
            return files
        raise ConfigError(f"there is no WARC file in {folder}.")
    if is_warc(path):
        return [path]
    try:
        return [_listed(path, number, line) for number, line in numbered_lines(str(path))]
    except ConfigError as error:
        raise ConfigError(f"{str(error).removesuffix('.')}.") from None


def _listed(listing: Path, number: int, line: str) -> Path:
    try:
        path = locate(local_path(line), [listing.parent])
    except ValueError as error:
        raise ConfigError(f"{listing}:{number}: {error}.") from None
    if not (path and path.is_file() and is_warc(path)):
        raise ConfigError(
            f"{listing} is neither a WARC file nor a list of them: "
            f"its line {number}, {line[:80]!r}, names none."
        )
    return path


def _replayed(page: Page, source: Path) -> Iterator[Item]:
    # A 304 says that an earlier record still holds.
    if page.http_status != 304 and (url := normalize(page.url)):
        if (page.metadata and "#" in page.url) or mark_of(page.url):  # A view, or a request's own.
            url += page.url[page.url.index("#") :]
        metadata = page.metadata | signals_of(page) | {WARC_FILE: [str(source)]}
        outputs = of_response(page.replace(url=url, metadata=metadata), (), RedirectSettings())
        yield from (output for output in outputs if not isinstance(output, Outlinks))
