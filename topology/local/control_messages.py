"""What a supervisor and its worker processes say to each other."""

import socket
from collections.abc import Callable
from dataclasses import dataclass

from topology.graph import Topology
from topology.metrics import Snapshot
from topology.runtime.worker import Activity

RESTART_EXIT_CODE = 75
"""The exit code of a worker that has said why it wants replacing."""


@dataclass(frozen=True)
class WorkerSpec:
    """All that a new worker process is given."""

    build: Callable[[], Topology]
    address: int
    epoch: int
    """Goes up whenever a worker is lost. Whatever an earlier epoch began is void."""
    links: dict[int, socket.socket]
    log_levels: dict[str, int]
    on_kafka: bool
    until_idle: bool
    began: float
    """When the supervisor started, as Unix time."""
    clock_epoch: float


@dataclass(frozen=True)
class Start:
    suspects: dict[int, str]


@dataclass(frozen=True)
class Reset:
    """A sibling was lost. `link` leads to its replacement."""

    epoch: int
    sibling: int
    link: socket.socket


@dataclass(frozen=True)
class AskIfIdle:
    round: int


class Pause:
    """Take nothing new until the next `Start`."""


class Drain:
    pass


class Stop:
    pass


ControlMessage = Start | Reset | AskIfIdle | Pause | Drain | Stop


@dataclass(frozen=True)
class WorkerReport:
    """The first one of an epoch also says that the worker has opened its tasks."""

    epoch: int
    ready: bool
    draining: bool
    activity: Activity
    memory_bytes: int
    metrics: Snapshot


@dataclass(frozen=True)
class Fatal:
    error: BaseException
