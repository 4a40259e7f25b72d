"""A page that lists seeds, one a line. It may be a stranger's, so a line gives only its URL."""

import contextlib
import itertools
from collections.abc import Iterator

from crawlkit.discovery.listings import lines_of
from crawlkit.discovery.unpacking import UnpackedText
from crawlkit.metadata import Metadata, first
from crawlkit.records import Page
from crawlkit.seeds.lines import parse_seed
from topology.settings import ConfigError

IS_SEED_LIST = "isseedlist"
MAX_SEEDS = 100_000
MAX_LENGTH = 2048


def is_seed_list(metadata: Metadata) -> bool:
    return IS_SEED_LIST in metadata and first(metadata, IS_SEED_LIST).lower() == "true"


def seeds_in(page: Page, text: UnpackedText) -> Iterator[str | None]:
    """Yields None between pieces of the text, so that the caller can do other work."""
    count = itertools.count(1)
    for line in lines_of(page, text):
        if line is None:
            yield None
        elif line and not line.startswith("#"):
            if next(count) > MAX_SEEDS:
                text.cut = True
                return
            with contextlib.suppress(ConfigError):
                url = parse_seed(line.partition("\t")[0]).url
                if len(url) <= MAX_LENGTH:
                    yield url
