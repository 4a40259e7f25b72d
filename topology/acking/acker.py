"""Tracks the tuple trees that pass through one process, and reports to the workers that own them.

A tree is owned by the worker whose spout emitted its root. Inside a process a tree's tuples are
counted. One that goes to another process gets a random token, which both sides report, and the tree
is complete when the XOR of all its tokens is zero: see `tuple_trees`.

A tuple is "parked" when its bolt has called `Ticket.when_last`: it then waits until the rest of its
tree is acked.
"""

import asyncio
import itertools
import math
import os
import random
import zlib
from collections import deque
from collections.abc import Callable

from topology import clock
from topology.acking.tuple_trees import PendingTrees, TupleTree
from topology.records import TIMED_OUT, Failure
from topology.runtime.messages import (
    Ack,
    Fail,
    FlushRequest,
    Park,
    Release,
    Signal,
    Transport,
    sendable,
)

# While other trees are still at work, a parked tuple waits this long before it asks the bolts to
# flush, so that their batches can grow.
LINGER_S = 0.08
# A tree times out this long after its deadline. A bolt that overruns the deadline fails its tuple
# right then, and its reason says more than "timed out".
GRACE_S = 0.25

_tokens = random.Random()  # Not the shared generator, which a user's bolt may seed.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tokens.seed)  # Equal tokens would cancel each other out.


def new_token() -> int:
    return _tokens.getrandbits(63) or 1


def origin_of(message_id: str) -> int:
    """A hash of the message id, which stays the same when the message is replayed.

    It forms the high bits of the tree's id, so the supervisor can tell which message a dead worker
    was processing.
    """
    return zlib.crc32(message_id.encode(errors="surrogatepass"))


def origin_in(tree_id: int) -> int:
    return tree_id >> 31


class Branch:
    """The tuples that one arrival of a tree in this process has given rise to.

    They are only counted, which is cheaper than a token for each. When the count reaches zero, one
    `Ack` goes to the tree's owner.
    """

    __slots__ = ("acker", "checksum", "deadline", "epoch", "note", "open", "owner", "tree")

    def __init__(self, acker: "Acker", tree: int, owner: int, deadline: float, token: int) -> None:
        self.acker = acker
        self.epoch = acker.epoch
        self.tree = tree
        self.owner = owner
        self.deadline = deadline
        self.checksum = token
        self.open = 1
        self.note = ""

    @property
    def expired(self) -> bool:
        return self.epoch != self.acker.epoch or clock.now() >= self.deadline

    def close_one(self) -> None:
        self.open -= 1
        if not self.open and self.epoch == self.acker.epoch:
            self.acker.send(self.owner, Ack(self.tree, self.checksum, self.note))

    def fail(self, reason: str, own_fault: bool) -> None:
        if self.epoch == self.acker.epoch:
            self.epoch = -1  # The tree's other tuples here are now not worth running.
            self.acker.send(self.owner, Fail(self.tree, sendable(reason), own_fault))


class Acker:
    """One worker's acker. It owns the trees of this worker's spouts, and reports on all others."""

    def __init__(self, transport: Transport, flush_batches: Callable[[], None]) -> None:
        self.epoch = 0
        self.trees = PendingTrees(lambda worker, token: self.send(worker, Release(token)))
        self.moves_tasks, self.owns_tasks = transport.moves_tasks, transport.owns_tasks
        self._deferred: deque[Signal] = deque()
        self._transport = transport
        self._flush_batches = flush_batches
        self._serials = itertools.count(_tokens.getrandbits(30))
        self._parked: dict[int, tuple[Branch, Callable[[Branch], None]]] = {}
        self._flush_timer: asyncio.Handle | None = None

    def begin(
        self, message_id: str, timeout_s: float, on_end: Callable[[str | Failure], None]
    ) -> Branch:
        tree = origin_of(message_id) << 31 | next(self._serials) & 0x7FFFFFFF
        deadline, token = clock.now() + timeout_s, new_token()
        self.trees.begin(tree, TupleTree(token, deadline, on_end))
        return Branch(self, tree, self._transport.address, deadline, token)

    def park(self, branch: Branch, resume: Callable[[Branch], None]) -> None:
        """Take one tuple out of `branch`. It comes back in a branch of its own."""
        if branch.epoch == self.epoch:
            token = new_token()
            self._parked[token] = branch, resume
            # The order matters: the owner must know of the parked tuple before the checksum can
            # reach zero.
            self.send(branch.owner, Park(branch.tree, self._transport.address, token))
            branch.close_one()

    def send(self, worker: int, signal: Signal) -> None:
        if worker == self._transport.address:
            self.receive(signal)
        else:
            self._transport.send(worker, signal)

    def receive(self, signal: Signal) -> None:
        if self.moves_tasks and (self._deferred or not self.owns_tasks()):
            self._deferred.append(signal)  # It could release a write that a successor has outdated.
        else:
            self._apply(signal)

    def catch_up(self) -> None:
        """Apply the signals that came while it was not certain that our tasks were still ours."""
        while self._deferred and self.owns_tasks():
            self._apply(self._deferred.popleft())

    def _apply(self, signal: Signal) -> None:
        if type(signal) is Ack:
            self.trees.ack(signal.tree, signal.checksum, signal.note)
        elif type(signal) is Park:
            self.trees.park(signal.tree, signal.worker, signal.token)
            self._schedule_flush()
        elif type(signal) is Release:
            if waiter := self._parked.pop(signal.token, None):
                old, resume = waiter
                resume(Branch(self, old.tree, old.owner, old.deadline, signal.token))
        elif type(signal) is Fail:
            self.trees.fail(signal.tree, Failure(signal.reason, signal.own_fault))
        else:
            self._flush_batches()

    def expire(self) -> None:
        cutoff = clock.now() - GRACE_S
        self.trees.fail_older(cutoff, TIMED_OUT)
        self._parked = {k: v for k, v in self._parked.items() if v[0].deadline > cutoff}

    def abandon(self, reason: str) -> None:
        """Fail every tree that this worker owns, and expire every ticket that it holds."""
        self.epoch += 1
        self._parked.clear()
        self.trees.fail_older(math.inf, Failure(reason, own_fault=False))

    def _schedule_flush(self) -> None:
        nothing_else_runs = self.trees.waiting == len(self.trees)
        if self._flush_timer is not None:
            if not nothing_else_runs:
                return
            self._flush_timer.cancel()
        delay = 0 if nothing_else_runs else LINGER_S
        self._flush_timer = asyncio.get_running_loop().call_later(delay, self._ask_for_flush)

    def _ask_for_flush(self) -> None:
        self._flush_timer = None
        if self.trees.waiting:
            # Ask again later: a tuple still on its way will miss this flush.
            self._flush_timer = asyncio.get_running_loop().call_later(LINGER_S, self._ask_for_flush)
            self._transport.broadcast(FlushRequest())
            self._flush_batches()
