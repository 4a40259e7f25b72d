"""The seeds of one call: checked, counted, and packed for the way to the coordinator."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from crawlkit.discovery.seed_lists import IS_SEED_LIST
from crawlkit.metadata import DEPTH, IS_SITEMAP, MAX_DEPTH, PRIORITY, Metadata
from crawlkit.protocols.schemes import WEB
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import Seed, parse_seed, split_seeds
from crawlkit.user_files import unquoted
from flux.secret_masking import MASK, without_secrets
from fluxcrawl.service.jobs.field_errors import (
    MAX_FIELD_PROBLEMS,
    FieldProblem,
    InvalidError,
    TooManySeedsError,
    sentence,
)
from fluxcrawl.service.jobs.request_bodies import ParsedBody
from fluxcrawl.service.jobs.skipped_seeds import MAX_TEXT, SkippedSeed, packs_of
from fluxcrawl.service.jobs.spec import Sources
from topology.settings import ConfigError

_PACK = 1000
_LOGIN_WITHOUT_SCHEME = re.compile(r"^\s*(?!mailto:)[^\s/:]+:(?!//)\S*(?=@)", re.IGNORECASE)


class SeedFile(NamedTuple):
    """An uploaded file. One that is said to be CSV is read as the command line reads `*.csv`."""

    data: bytes
    is_csv: bool = False


class Seeds:
    """Valid seeds, encoded in batches, since unpickling all at once would block the event loop."""

    def __init__(
        self, seeds: list[Seed], faults: list[FieldProblem], skipped: list[SkippedSeed]
    ) -> None:
        starts = range(0, len(seeds), _PACK)
        self._packs = [msgspec.msgpack.encode(seeds[start : start + _PACK]) for start in starts]
        self.skipped = faults[:MAX_FIELD_PROBLEMS]
        """The first of those that were not seeds."""
        self.skipped_count, self.skipped_packs = len(skipped), packs_of(skipped)

    def __bool__(self) -> bool:
        return bool(self._packs)

    def __iter__(self) -> Iterator[Seed]:
        for pack in self._packs:
            yield from msgspec.msgpack.decode(pack, type=list[Seed])


class SeedReader:
    """Collects the seeds of a call from its fields and its file, and notes the invalid ones."""

    def __init__(
        self, limit: int, schemes: Collection[str], refusal: Callable[[Metadata], str | None] | None
    ) -> None:
        """`refusal` judges a client's metadata. Without it, the seeds are the operator's."""
        self._limit, self._count = limit, 0
        self._schemes = [scheme for scheme in schemes if scheme in WEB] if refusal else schemes
        self._refusal = refusal
        self._seeds: list[Seed] = []
        self._skipped: list[SkippedSeed] = []
        self.faults: list[FieldProblem] = []

    def take_fields(self, parsed: ParsedBody, given: Sources) -> None:
        for field in ("seeds", *_SOURCES):
            for index, item in enumerate(getattr(given, field)):
                for text in [item] if _has_several_lines(item) else split_seeds(item):
                    if reason := self._take(text, _SOURCES.get(field)):
                        self._skip(text, parsed.fault((field, index), reason))

    def take_file(self, upload: SeedFile) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "seeds.csv" if upload.is_csv else "seeds")).write_bytes(
                upload.data
            )
            try:
                for line, text in seed_lines(str(file), self._takes_key):
                    if reason := self._take(text, None):
                        self._skip(text, FieldProblem("seeds", sentence(reason), line))
            except ConfigError as error:
                place = re.match(rf"{re.escape(str(file))}:(\d+): ", str(error))
                detail = str(error)[place.end() if place else 0 :].replace(
                    str(file), "the seed file"
                )
                at = int(place[1]) if place else None
                raise InvalidError(FieldProblem("seeds", sentence(detail), at)) from None

    def seeds(self) -> Seeds:
        return Seeds(self._seeds, self.faults, self._skipped)

    def _skip(self, text: str, fault: FieldProblem) -> None:
        self.faults.append(fault)
        url, tab, pairs = text.partition("\t")
        written = (unquoted(url) + tab + pairs)[: 10 * MAX_TEXT]
        shown = without_secrets(_LOGIN_WITHOUT_SCHEME.sub(MASK, written))[:MAX_TEXT]
        reason = without_secrets(fault.detail)[:MAX_TEXT]
        self._skipped.append(SkippedSeed(fault.line, shown, reason))

    def _takes_key(self, key: str) -> bool:
        """Whether a key may be metadata. From a client, a cell such as `utm_source=news` is not."""
        return key in (MAX_DEPTH, PRIORITY) or not (self._refusal and self._refusal({key: [""]}))

    def _take(self, text: str, as_source: Callable[[str], Seed] | None) -> str | None:
        self._count += 1
        if self._count > self._limit:
            raise TooManySeedsError(
                f"One call may bring {self._limit:,} seeds. Add the rest later."
            )
        if _has_several_lines(text):  # A URL's parser would join the lines.
            return "This has several lines. Give each URL as an item of its own."
        try:
            seed = parse_seed(text, self._schemes)
        except ConfigError as error:
            foreign = self._refusal and "URLs are not enabled" in str(error)
            return "Only http and https URLs are taken." if foreign else str(error)
        if self._refusal and (reason := self._refusal(seed.metadata)):
            return reason
        if as_source:
            url, marks = as_source(seed.url)
            seed = Seed(url, seed.metadata | marks)
        self._seeds.append(seed)
        return None


def _has_several_lines(text: str) -> bool:
    return "\n" in text.strip() or "\r" in text.strip()


def seed_list(url: str) -> Seed:
    """A seed whose page has further seeds, one on each line and on any host.

    It is fetched like any URL, under the job's own settings.
    """
    return Seed(url, {IS_SITEMAP: ["true"], IS_SEED_LIST: ["true"]})


def sitemap(url: str) -> Seed:
    """A seed for a sitemap. Its entries get depth 0, and must be in scope as seen from `url`."""
    return Seed(url, {IS_SITEMAP: ["true"], DEPTH: ["-1"], "sitemap.discovery": ["false"]})


_SOURCES: dict[str, Callable[[str], Seed]] = {
    "seed_lists": seed_list,
    "sitemaps": sitemap,
}
