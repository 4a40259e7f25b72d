"""A flux file as plain data. It pickles, so a worker process never reads the files again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec

from crawlstore.folder import FolderSettings
from flux.errors import Diagnostic, Location
from topology.groupings import GroupingType

Role = Literal["spout", "bolt"]
COMMAND_LINE = Location("command line")
_EMBEDDED_PATH = "urlfrontier.embedded.path"


class Ref(msgspec.Struct, frozen=True):
    """An argument that refers to an entry of `components` by its id."""

    id: str
    at: Location


class Call(NamedTuple):
    """A method and its arguments, or a property and its one value."""

    name: str
    args: list[Any]
    at: Location


class ObjectDef(NamedTuple):
    """How to make one object: its class, arguments, properties and methods to call."""

    class_name: str
    at: Location
    args: list[Any]
    args_at: Location
    factory: Call | None
    properties: list[Call]
    methods: list[Call]
    damaged: bool
    """Part of it could not be read, so making the object would only give further errors."""


class MemberDef(NamedTuple):
    """The definition of a spout or a bolt. A `parallelism` of None is one task for each worker."""

    role: Role
    definition: ObjectDef
    parallelism: int | None
    at: Location


class StreamDef(NamedTuple):
    """The definition of a stream between two members, with its grouping."""

    source: str
    target: str
    stream_id: str
    grouping: GroupingType
    fields: tuple[str, ...]
    custom: ObjectDef | None
    at: Location


class ConfigEntry(NamedTuple):
    """A setting as it was given. The program's own defaults have no location."""

    key: str
    value: Any
    at: Location | None
    rounded: bool = False
    """YAML read it as a number that prints differently, as 1.10 does."""
    inner: Mapping[tuple[str, ...], Location] = {}
    """The location of each part of the value, by the keys and list indexes that lead there."""

    @property
    def typed_by_user(self) -> bool:
        return self.at not in (None, COMMAND_LINE)


def layered(*layers: Iterable[ConfigEntry]) -> list[ConfigEntry]:
    """Later entries replace earlier ones, in any letter case."""
    return list({entry.key.lower(): entry for layer in layers for entry in layer}.values())


def entries_of(config: Mapping[str, Any], at: Location | None) -> list[ConfigEntry]:
    return [ConfigEntry(key, value, at) for key, value in config.items()]


@dataclass(frozen=True, repr=False)  # A repr would show secrets.
class FluxDocument:
    """A flux file with its includes, and the settings from all other sources."""

    name: str = ""
    entries: list[ConfigEntry] = field(default_factory=list)
    own_entries: list[ConfigEntry] = field(default_factory=list)
    """The settings of the flux file and its includes, even where others override them."""
    components: dict[str, ObjectDef] = field(default_factory=dict)
    members: dict[str, MemberDef] = field(default_factory=dict)
    """The spouts and bolts, by id."""
    streams: list[StreamDef] = field(default_factory=list)
    files: tuple[str, ...] = ()
    """Every file that was read, as messages name it. The flux file is first."""
    includes: dict[str, Path] = field(default_factory=dict)
    """Where each include was found, except those that ship with fluxcrawl."""
    placeholders: dict[str, str] = field(default_factory=dict)
    """The value of each placeholder that was filled in."""
    folders: tuple[Path, ...] = ()
    """Where the user's own classes and named files may be."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Mistakes found while reading, kept so that `validate` can report everything at once."""
    ids_missing: bool = False
    """A definition was too broken to have an id, so an unknown id may well be that one."""
    embeds_frontier: bool = False
    """Unless a setting says where, the frontier lies in the crawl folder."""

    @property
    def config(self) -> dict[str, Any]:
        config = {entry.key: entry.value for entry in self.entries}
        given = {key.lower(): value for key, value in config.items()}
        if self.embeds_frontier and not given.get(_EMBEDDED_PATH):
            folder = FolderSettings(
                directory=str(given.get("crawl.dir") or FolderSettings().directory)
            )
            config[_EMBEDDED_PATH] = str(folder.folder.default_frontier)
        return config

    def with_config(self, forced: Mapping[str, Any]) -> Self:
        return replace(self, entries=layered(self.entries, entries_of(forced, COMMAND_LINE)))
