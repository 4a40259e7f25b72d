"""Keeps the seeds that a job was given and could not take, so that its owner can mend them."""

import hashlib
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from fluxcrawl.export.formats import Format
from fluxcrawl.export.table import ColumnType, Table
from fluxcrawl.service.state.store import StateEntry, StateStore

MAX_TEXT = 300
_PACK = 500  # So that even the longest lines fit a Kafka record.
_COLUMNS = {"line": ColumnType.INTEGER, "seed": ColumnType.TEXT, "reason": ColumnType.TEXT}


class SkippedSeed(NamedTuple):
    """A seed as it was written, less its secrets. One from a JSON body has no line."""

    line: int | None
    seed: str
    reason: str


class Pack(NamedTuple):
    """Some skipped seeds, as a deflated MessagePack list."""

    size: int
    data: bytes


class SkippedSeeds(StateEntry, frozen=True, kw_only=True):
    """One pack of one job. Its id follows from the content, so a repeated call adds nothing."""

    kind = "skipped-seeds"
    job_id: str
    created: float
    pack: Pack


def packs_of(seeds: Sequence[SkippedSeed]) -> list[Pack]:
    parts = (seeds[start : start + _PACK] for start in range(0, len(seeds), _PACK))
    return [Pack(len(part), zlib.compress(msgspec.msgpack.encode(part))) for part in parts]


async def add(store: StateStore, job_id: str, packs: list[Pack]) -> None:
    for pack in packs:
        entry_id = f"{job_id}-{hashlib.sha256(pack.data).hexdigest()[:16]}"
        if store.get(SkippedSeeds, entry_id) is None:
            await store.put(
                SkippedSeeds(id=entry_id, job_id=job_id, created=time.time(), pack=pack)
            )


async def delete(store: StateStore, job_id: str) -> None:
    for entry in of_job(store, job_id):
        await store.delete(SkippedSeeds, entry.id)


def of_job(store: StateStore, job_id: str) -> list[SkippedSeeds]:
    return [entry for entry in store.all(SkippedSeeds).values() if entry.job_id == job_id]


def packs_of_job(store: StateStore, job_id: str) -> list[Pack]:
    """In the order that the seeds were given in."""
    return [entry.pack for entry in sorted(of_job(store, job_id), key=lambda entry: entry.created)]


def count(store: StateStore, job_id: str) -> int:
    return sum(entry.pack.size for entry in of_job(store, job_id))


def as_csv(packs: list[Pack]) -> Iterator[bytes]:
    """The file in chunks. Use a process pool."""
    rows = (
        seed._asdict()
        for pack in packs
        for seed in msgspec.msgpack.decode(zlib.decompress(pack.data), type=list[SkippedSeed])
    )
    yield from Format.for_file("", "csv", bom=True).chunks(Table(dict(_COLUMNS), rows))
