"""The new project while it is made, and the report on it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flux.errors import Diagnostic, Location
from flux.loading.document import FluxDocument
from flux.loading.saving import graph_of
from flux.migration.java_sources import JavaProject

Definition = dict[str, Any]
"""A spout, bolt, component or stream in a flux file's grammar."""


@dataclass
class Draft:
    original: FluxDocument
    java: JavaProject
    graph: dict[str, Any] = field(init=False)
    config: dict[str, Any] = field(init=False)
    files: dict[str, str | Path] = field(default_factory=dict)
    """By name, the text of each file or the file to copy."""
    changes: list[Diagnostic] = field(default_factory=list)
    to_do: list[Diagnostic] = field(default_factory=list)
    """What the user has to supply before the crawl is the same as before."""

    def __post_init__(self) -> None:
        self.graph = graph_of(self.original)
        self.config = {entry.key: entry.value for entry in self.original.entries}

    @property
    def members(self) -> list[Definition]:
        return [*self.graph["spouts"], *self.graph["bolts"]]

    def member(self, name: str) -> Definition | None:
        return next((member for member in self.members if member["id"] == name), None)

    def key(self, name: str) -> str | None:
        """A setting's key as it is spelt in the draft."""
        return next((key for key in self.config if key.lower() == name), None)

    def value(self, name: str) -> Any:
        return self.config.get(self.key(name) or name)

    def set(self, name: str, value: Any) -> None:
        self.config[self.key(name) or name] = value

    def streams(self, end: str, name: str) -> list[Definition]:
        """The streams whose `end`, from or to, is `name`."""
        return [stream for stream in self.graph["streams"] if stream[end] == name]

    def connect(self, source: str, target: str, stream_id: str = "default") -> None:
        known = ((s["to"], s["grouping"]["streamId"]) for s in self.streams("from", source))
        if (target, stream_id) not in known:
            grouping = {"type": "LOCAL_OR_SHUFFLE", "streamId": stream_id}
            self.graph["streams"].append({"from": source, "to": target, "grouping": grouping})

    def changed(self, subject: str, message: str) -> None:
        self.changes.append(Diagnostic(self.place(subject), message))

    def needs(self, subject: str, message: str) -> None:
        self.to_do.append(Diagnostic(self.place(subject), message))

    def place(self, subject: str) -> Location:
        """Where the original has this id or key."""
        original = self.original
        if subject in original.members:
            return original.members[subject].at
        if subject in original.components:
            return original.components[subject].at
        places = (entry.at for entry in original.entries if entry.key.lower() == subject.lower())
        return next(places, None) or Location(original.files[0])
