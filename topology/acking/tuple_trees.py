"""The state of every tuple tree that one worker owns. No I/O and no clock.

A tuple that crosses to another process gets a random token, which is XORed into its tree's
checksum once by the sender and once by the receiver. The checksum is zero exactly when all are
finished, in whatever order the reports arrive.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from topology.records import Failure


@dataclass(slots=True)
class TupleTree:
    """One unfinished tree. `parked` has the worker and the token of each parked tuple."""

    checksum: int
    deadline: float
    on_end: Callable[[str | Failure], None]
    note: str = ""
    parked: list[tuple[int, int]] = field(default_factory=list)


class PendingTrees:
    """The unfinished trees of one worker, by id. Each ends with one call of its `on_end`."""

    def __init__(self, release: Callable[[int, int], None]) -> None:
        """`release(worker, token)` is called when a parked tuple has become the last."""
        self._release = release
        self._trees: dict[int, TupleTree] = {}
        self.waiting = 0
        """How many trees have a parked tuple."""

    def __len__(self) -> int:
        return len(self._trees)

    def begin(self, tree_id: int, tree: TupleTree) -> None:
        self._trees[tree_id] = tree

    def park(self, tree_id: int, worker: int, token: int) -> None:
        if tree := self._trees.get(tree_id):
            self.waiting += not tree.parked
            tree.parked.append((worker, token))

    def ack(self, tree_id: int, checksum: int, note: str) -> None:
        tree = self._trees.get(tree_id)
        if tree is None:
            return
        tree.checksum ^= checksum
        tree.note = note or tree.note
        if tree.checksum:
            return
        if not tree.parked:
            del self._trees[tree_id]
            tree.on_end(tree.note)
            return
        parked, tree.parked = tree.parked, []
        self.waiting -= 1
        # Add all their tokens before releasing any, since a released tuple may be acked at once.
        for _, token in parked:
            tree.checksum ^= token
        for worker, token in parked:
            self._release(worker, token)

    def fail(self, tree_id: int, failure: Failure) -> None:
        if tree := self._trees.pop(tree_id, None):
            self.waiting -= bool(tree.parked)
            tree.on_end(failure)

    def fail_older(self, deadline: float, failure: Failure) -> None:
        for tree_id in [key for key, tree in self._trees.items() if tree.deadline <= deadline]:
            self.fail(tree_id, failure)
