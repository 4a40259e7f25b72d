"""The fields and shards of an index.

Each combination has its own folder, so that a new index can be built while the old one is searched.
"""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from crawlstore.database import StoreError, explained, require_version
from crawlstore.folder import CrawlFolder, write_json
from crawlstore.search.scorers import Scorer
from crawlstore.search.settings import SearchSettings

FORMAT_VERSION = 3
_MANIFEST = "index.json"


class IndexLayout(msgspec.Struct, frozen=True):
    """The content of `index.json`."""

    shards: int
    weights: dict[str, float]
    """The weight of each field."""
    format: int = FORMAT_VERSION

    @property
    def shape(self) -> str:
        """The name of the shards' folder.

        It is the same for layouts that can use the same files.
        """
        shape = msgspec.json.encode([self.format, self.shards, sorted(self.weights)])
        return f"shards-{hashlib.sha256(shape).hexdigest()[:12]}"

    @property
    def has_groups(self) -> bool:
        """Format 1 left duplicates out, so it has nothing to fold."""
        return self.format > 1

    @property
    def has_shown_text(self) -> bool:
        """Earlier formats take snippets from the field that is searched."""
        return self.format > 2

    def shard_paths(self, folder: CrawlFolder) -> list[Path]:
        return [folder.index / self.shape / str(number) for number in range(self.shards)]


def read_layout(folder: CrawlFolder) -> IndexLayout | None:
    """None if the folder has no index."""
    path = folder.index / _MANIFEST
    if not path.exists():
        return None
    try:
        with explained(path):
            raw = msgspec.json.decode(path.read_bytes(), type=dict)
        require_version(path, int(raw["format"]), FORMAT_VERSION)
        return msgspec.convert(raw, IndexLayout)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, error) from None


def plan(folder: CrawlFolder, settings: SearchSettings, scorers: Sequence[Scorer]) -> IndexLayout:
    before = read_layout(folder)
    shards = settings.shards or (before.shards if before else 1)
    return IndexLayout(shards, dict(settings.field_weights(scorers)))


def publish(folder: CrawlFolder, layout: IndexLayout) -> None:
    """Make searches use this layout, and delete the files of any other."""
    write_json(folder.index / _MANIFEST, layout)
    for path in folder.index.glob("shards-*"):
        if path.name != layout.shape:
            shutil.rmtree(path, ignore_errors=True)


def damaged(folder: CrawlFolder, cause: object) -> StoreError:
    if re.search("Permission ?Denied|Read-only file system", str(cause), re.IGNORECASE):
        return StoreError(f"cannot use {folder.index}: {str(cause).rstrip('.')}. Check its rights.")
    return StoreError(
        f"cannot use {folder.index}: {str(cause).rstrip('.')}. Unless the disk is full, "
        "delete that folder, and `fluxcrawl index` builds it anew."
    )
