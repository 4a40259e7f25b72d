"""Keeps each job's seeds in the state store, to show them and to run the job again."""

import asyncio
import itertools
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from crawlkit.seeds.lines import Seed
from fluxcrawl.service.state.store import StateEntry, StateStore

_BATCH_BYTES = 1 << 20


class SeedBatch(StateEntry, frozen=True, kw_only=True):
    """Some of a job's seeds. Its id starts with the job's, and sorts by age."""

    kind = "seeds"
    count: int
    packed: bytes
    """A MessagePack list, deflated, since every process has a copy of the state."""


async def add(store: StateStore, job_id: str, seeds: Iterable[Seed]) -> tuple[int, int]:
    """Stores the seeds that the job lacks. Returns how many it has then, and the bytes added."""
    new = await asyncio.to_thread(list, _new_batches(job_id, seeds, batches_of(store, job_id)))
    for batch in new:
        await store.put(batch)
    count = sum(batch.count for batch in batches_of(store, job_id))
    return count, sum(len(batch.packed) for batch in new)


async def delete(store: StateStore, job_id: str) -> None:
    for batch in batches_of(store, job_id):
        await store.delete(SeedBatch, batch.id)


def batches_of(store: StateStore, job_id: str) -> list[SeedBatch]:
    batches = store.all(SeedBatch)
    return [batches[name] for name in sorted(name for name in batches if name.startswith(job_id))]


def read(batches: Iterable[SeedBatch], start: int = 0) -> Iterator[Seed]:
    """The seeds in the order that they were given in, from the position `start` on."""
    for batch in batches:
        if start < batch.count:
            seeds = msgspec.msgpack.decode(zlib.decompress(batch.packed), type=list[Seed])
            yield from seeds[start:]
        start = max(start - batch.count, 0)


def _new_batches(job_id: str, seeds: Iterable[Seed], known: list[SeedBatch]) -> Iterator[SeedBatch]:
    had = set(map(msgspec.msgpack.encode, read(known)))
    new = [seed for seed in dict.fromkeys(map(msgspec.msgpack.encode, seeds)) if seed not in had]
    prefix = f"{job_id}-{time.time_ns():016x}{secrets.token_hex(2)}"
    ends = itertools.accumulate(map(len, new))
    for number, group in itertools.groupby(new, lambda _: next(ends) // _BATCH_BYTES):
        encoded = list(map(msgspec.Raw, group))
        packed = zlib.compress(msgspec.msgpack.encode(encoded))
        yield SeedBatch(id=f"{prefix}-{number:04x}", count=len(encoded), packed=packed)
