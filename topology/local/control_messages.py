"""What a supervisor and its worker processes say to each other."""

import socket
from collections.abc import Callable
from dataclasses import dataclass

from topology.graph import Topology
from topology.metrics import Snapshot
from topology.runtime.worker import Activity

RESTART_EXIT_CODE = 75
"""The exit code of a worker that asks to be replaced, and has logged why."""


@dataclass(frozen=True)
class WorkerSpec:
    """All that a new worker process is given."""

    build: Callable[[], Topology]
    address: int
    epoch: int
    """Goes up whenever a worker is lost. Tuples and reports of earlier epochs are ignored."""
    links: dict[int, socket.socket]
    """A socket to each of the other workers, by address."""
    log_levels: dict[str, int]
    on_kafka: bool
    until_idle: bool
    began: float
    """When the supervisor started, as Unix time."""
    clock_epoch: float


@dataclass(frozen=True)
class Start:
    """Start polling the spouts. `suspects` are the messages that crashed a worker, by origin."""

    suspects: dict[int, str]


@dataclass(frozen=True)
class Reset:
    """Another worker was lost, so fail all trees. `link` is a socket to its replacement."""

    epoch: int
    sibling: int
    link: socket.socket


@dataclass(frozen=True)
class AskIfIdle:
    """Report when the spouts are exhausted. See `IdleDetector` for the rounds."""

    round: int


class Pause:
    """Take nothing new until the next `Start`."""


class Drain:
    """Take nothing new, and finish or give back what is in flight."""


class Stop:
    """Close all tasks and exit."""


ControlMessage = Start | Reset | AskIfIdle | Pause | Drain | Stop


@dataclass(frozen=True)
class WorkerReport:
    """A worker's state, sent regularly. The first of an epoch means that its tasks are open."""

    epoch: int
    ready: bool
    draining: bool
    activity: Activity
    memory_bytes: int
    metrics: Snapshot
    totals: Snapshot
    """The shared gauges, summed over all machines."""


@dataclass(frozen=True)
class Fatal:
    """A worker has met an error that stops the whole topology."""

    error: BaseException
