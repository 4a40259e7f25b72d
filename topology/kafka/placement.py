"""Which worker runs each task of a component, and which task gets a key. No I/O.

A change of workers moves as little as it can. What moves is a "part": a whole task, or a group of
keys if the bolt has one task on each worker.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

KEY_GROUPS = 1024
ANY_PART = -1
"""Stands for the part of a tuple that any task may take."""

Hosts = dict[int, int]
"""The address of the worker that runs each task of one component."""


class Shape(msgspec.Struct, array_like=True):
    """How many tasks a component has. With `per_worker`, that is the most that it can have."""

    tasks: int
    per_worker: bool
    is_spout: bool


def place(shape: Shape, before: Mapping[int, int], willing: Sequence[int]) -> Hosts:
    """Share out the tasks among the `willing` addresses, which come oldest first."""
    if not willing:
        return {}
    hosts = {task: address for task, address in before.items() if address in willing}
    if shape.per_worker and not shape.is_spout:
        free = (task for task in range(shape.tasks) if task not in hosts)
        idle = [address for address in willing if address not in hosts.values()]
        return hosts | dict(zip(free, idle, strict=False))
    # Spouts split their input by their number, so theirs have no gaps.
    count = min(shape.tasks, len(willing)) if shape.per_worker else shape.tasks
    hosts = {task: address for task, address in hosts.items() if task < count}
    load = Counter(hosts.values())
    for task in itertools.chain(sorted(set(range(count)) - hosts.keys()), reversed(range(count))):
        least = min(willing, key=load.__getitem__)
        if task in hosts:
            if load[hosts[task]] <= load[least] + 1:
                continue
            load[hosts[task]] -= 1
        hosts[task] = least
        load[least] += 1
    return hosts


@functools.lru_cache(8)
def tasks_of_groups(tasks: frozenset[int]) -> list[int]:
    """The task for each key group, by rendezvous hashing.

    A task also gets the group of its own number, which is where DIRECT and CUSTOM streams aim.
    """
    return [
        group if group in tasks else max(tasks, key=functools.partial(_weight, group))
        for group in range(KEY_GROUPS if tasks else 0)
    ]


def _weight(group: int, task: int) -> int:
    mixed = (group << 16 | task) + 1
    for _ in range(2):
        mixed = mixed * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
        mixed ^= mixed >> 32
    return mixed
