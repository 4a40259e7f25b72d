"""The classes that users extend: spouts, bolts, and bolts that ack for themselves."""

import inspect
import pkgutil
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from topology.records import Failure, Message, Output
from topology.settings import Problem, Settings


def _raise(error: Exception) -> None:
    raise error


@dataclass(frozen=True)
class Context:
    """Where a task runs. The defaults suit a unit test."""

    component: str = "test"
    task: int = 0
    tasks: int = 1
    config: Mapping[str, Any] = field(default_factory=dict)
    consumers: Mapping[str, int] = field(default_factory=dict)
    """For each stream that is wired, the fewest tasks that any of its readers has."""
    took_over: bool = False
    """True if tasks can move between machines, so this one may have had a predecessor."""
    owned_since: Callable[[], float] = float
    """When the key of the tuple at hand came to this task from elsewhere; 0 if keys never move."""
    still_owns: Callable[[float], bool] = lambda _since: True
    """Whether the key that came at this `owned_since` has stayed. Work may outlast a tuple."""
    overlaps: bool = False
    """True if this spout's predecessor is alive, and is finishing its own messages."""
    restarted: bool = False
    """True if the run was already under way: an outage is then no sign of a wrong setting."""
    load_class: Callable[[str], type] = pkgutil.resolve_name
    """Finds a class by name, as the flux file does."""
    folders: Sequence[Path] = ()
    """The folders of the flux file and its includes, where files named in settings are sought."""
    abort: Callable[[Exception], None] = _raise
    """Stops the topology, for an error met outside a call from the runtime."""


class Ticket(Protocol):
    """A tuple's place in its tree. Whoever holds one must ack or fail it, once."""

    @property
    def deadline(self) -> float:
        """When the tree times out, as Unix time."""

    @property
    def expired(self) -> bool:
        """True once the tree can no longer succeed, so that work on it would be wasted."""

    def emit(self, output: Output) -> None:
        """Send a record on, anchored to this tuple."""

    def ack(self, note: str = "") -> None:
        """Finish this tuple. A note reaches the spout's `ack`."""

    def fail(self, reason: str, *, own_fault: bool = True) -> None:
        """Fail the whole tree."""

    def when_last(self, then: Callable[[], None]) -> None:
        """Call `then` once the rest of the tree is acked; never, if the tree fails."""


class Component:
    """The base of spouts and bolts.

    A constructor should only keep its arguments, because instances are also made just to check the
    topology. Open sockets and files in `open`.
    """

    outputs: Mapping[str, Any] = {}
    """Each stream's record type, or union of types."""
    settings: Settings
    """Annotate this with a `Settings` subclass, and the runtime fills it in."""
    context: Context = Context()
    fatal_errors: tuple[type[Exception], ...] = ()
    """Errors that, like `FatalError`, stop the topology with their message."""

    def __new__(cls, *_args: Any, **_kwargs: Any) -> typing.Self:
        component = super().__new__(cls)
        component.settings = settings_class(cls)()
        return component

    def __init__(self) -> None:
        pass  # With `__new__` overridden, `object.__init__` would swallow stray arguments.

    def check(self, topology: Any, name: str) -> Iterable[Problem]:
        """Report, before anything starts, what is wrong with how this component is set up.

        `topology` is the `topology.graph.Topology` that holds this component under `name`.
        """
        return ()

    async def open(self) -> None:
        """Called once, before the first tuple."""

    async def close(self) -> None:
        """Called once, after the last tuple."""


class Spout(Component):
    """A source of tuple trees. It owns replay: the runtime only tells it how each one ended."""

    pause_s: float = 0.1
    """How long to wait after an empty poll. An ack or a failure ends the wait early."""

    @property
    def may_overlap(self) -> bool:
        """Whether a task that moves may open on its new worker before it closes on the old one."""
        return False

    async def poll(self, room: int) -> Iterable[Message]:
        """Return at most `room` messages."""
        raise NotImplementedError

    def ack(self, message_id: str, note: str) -> None:
        """The whole tree was processed."""

    def fail(self, message_id: str, failure: Failure) -> None:
        """The tree failed or timed out."""

    async def exhausted(self) -> bool:
        """Whether nothing more is to come. Asked when no tree is pending, to end an idle run."""
        return False


class Bolt(Component):
    """Define `process(self, record)`, plain or async, and yield the records to send on.

    The runtime anchors them, acks when the method returns and fails the tuple if it raises.
    """

    concurrency: int = 1
    """How many tuples an async `process` handles at once."""
    tick_s: float | None = None

    def process(self, record: Any) -> Any:
        raise NotImplementedError

    def tick(self) -> Iterable[Output] | None:
        """Called every `tick_s` seconds. What it yields is not replayed on failure."""
        return None


class ManualBolt(Bolt):
    """A bolt that acks or fails each tuple itself, so that it can keep tuples for later."""

    def accept(self, record: Any, ticket: Ticket) -> None:
        """Take a tuple without blocking. Raising fails it."""
        raise NotImplementedError

    def flush(self) -> None:
        """Start writing any partial batch: other tuples wait for it."""

    def drain(self) -> None:
        """The topology is stopping: give back whatever has not started."""

    def give_back(self, tickets: Collection[Ticket]) -> None:
        """Another worker waits for these: give back any that has not started, or has expired."""

    def holds(self) -> Mapping[str, float]:
        """When keys may next be served, for the tasks that take them over."""
        return {}

    def hold(self, holds: Mapping[str, float]) -> None:
        """Take the `holds` of a task on another worker."""


def is_async(method: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)


def settings_class(component: type[Component]) -> type[Settings]:
    owner = next(cls for cls in component.__mro__ if "settings" in inspect.get_annotations(cls))
    declared = inspect.get_annotations(owner, eval_str=True)["settings"]
    if not (isinstance(declared, type) and issubclass(declared, Settings)):
        raise TypeError(f"{owner.__name__}.settings must be annotated with a Settings subclass")
    return declared
