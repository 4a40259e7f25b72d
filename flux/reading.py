"""Gathers a flux file, its includes and the command line's settings into one document."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flux.errors import Diagnostic, FluxError, Location, error_at
from flux.files import MAVEN_RESOURCES, include_candidates, maven_root, read_text, resource
from flux.loading.definitions import FILE_KEYS, JAVA_KEYS, read_definitions, read_entries
from flux.loading.document import ConfigEntry, FluxDocument, entries_of, layered
from flux.loading.placeholders import Placeholders
from flux.loading.sections import Section
from flux.loading.yaml_syntax import YamlNode, parse
from flux.stormcrawler import with_memory_queue

# Nearly every StormCrawler flux includes this. Our defaults are declared in code, and always apply.
_STOCK_DEFAULTS = "crawler-default.yaml"


def read_flux(
    path: Path | str,
    *,
    defaults: Mapping[str, Any] = {},
    conf_files: Sequence[Path] = (),
    overrides: Sequence[str] = (),
    forced: Mapping[str, Any] = {},
    properties: Path | None = None,
    default_properties: Mapping[str, str] = {},
    environment: bool = False,
    bundled: Mapping[str, Path] | None = None,
) -> FluxDocument:
    """Settings rank, from low to high: defaults, the flux, conf files, overrides, forced.

    `bundled` holds a bundle's includes, which no file in the working directory may replace.

    Raises `FluxError` only for a file that cannot be read or parsed. Other mistakes stay in the
    document until `validate` reports them together with its own.
    """
    path = Path(path)
    placeholders = Placeholders(properties, environment, default_properties)
    reader = FluxReader(placeholders, bundled)
    document = with_memory_queue(reader.flux(path))
    given = reader.settings(conf_files, overrides)
    conf_folders = [Path(file).parent.resolve() for file in conf_files]
    root = maven_root(path.parent) if bundled is None else None
    if root and root not in document.folders:
        conf_folders.append(root / MAVEN_RESOURCES)
    return replace(
        document,
        name=document.name or path.stem,
        entries=layered(entries_of(defaults, None), document.entries, given),
        own_entries=document.entries,
        files=tuple(reader.files),
        includes=reader.includes,
        placeholders=placeholders.filled,
        folders=tuple(dict.fromkeys([*document.folders, *conf_folders])),
        diagnostics=tuple(reader.diagnostics),
    ).with_config(forced)


class FluxReader:
    """Reads flux files and settings, and keeps the files' names and the mistakes that it met."""

    def __init__(
        self, placeholders: Placeholders, bundled: Mapping[str, Path] | None = None
    ) -> None:
        self.files: list[str] = []
        self.includes: dict[str, Path] = {}
        self.diagnostics: list[Diagnostic] = []
        self._placeholders = placeholders
        self._bundled = bundled

    def flux(self, path: Path) -> FluxDocument:
        document, top = self._definitions(path)
        for include in top.children("includes", "an include", ("file", "resource", "override")):
            override = include.get("override", bool, False)
            if file := self._find(include, path.parent):
                included, its_top = self._definitions(file)
                document = _merged(document, included, override)
                if its_top.has("includes"):
                    message = f"an included file's includes are not read. List them in {path}."
                    self.diagnostics.append(
                        Diagnostic(its_top.where("includes"), message, warning=True)
                    )
        return document

    def settings(self, conf_files: Sequence[Path], overrides: Sequence[str]) -> list[ConfigEntry]:
        return layered(*map(self._conf_file, conf_files), *map(self._override, overrides))

    def _parse(self, path: Path) -> YamlNode:
        self.files.append(str(path))
        item = parse(read_text(path), Location(str(path), 1), self.diagnostics, self._placeholders)
        if item.value is None:
            return item._replace(value={})
        if not isinstance(item.value, dict):
            raise error_at(item.at, "the file must be a YAML map. Write lines of 'key: value'.")
        return item

    def _definitions(self, path: Path) -> tuple[FluxDocument, Section]:
        top = Section(self._parse(path), "a flux file", FILE_KEYS + JAVA_KEYS, self.diagnostics)
        document = read_definitions(top, self.diagnostics)
        return replace(document, folders=(path.parent.resolve(),)), top

    def _find(self, include: Section, folder: Path) -> Path | None:
        name, is_resource = include.text("file"), include.get("resource", bool, False)
        if not name or (is_resource and name.lstrip("/") == _STOCK_DEFAULTS):
            return None
        at = include.where("file")
        candidates = include_candidates(name, folder, is_resource=is_resource)
        key = f"resource:{name}" if is_resource else name
        if self._bundled is not None and (key in self._bundled or not is_resource):
            candidates = [self._bundled.get(key, folder / name)]
        found = [path for path in candidates if os.path.isfile(path)]  # noqa: PTH113 - never raises
        if not found:
            tried = ", ".join(dict.fromkeys(str(path.absolute()) for path in candidates))
            raise error_at(at, f"the include {name!r} does not exist. Looked for: {tried}.")
        if other := next((path for path in found if not path.samefile(found[0])), None):
            message = f"{found[0].absolute()} is included, and not {other}."
            self.diagnostics.append(Diagnostic(at, message, warning=True))
        if not (is_resource and found[0] == resource(name)):
            self.includes[key] = found[0]
        return found[0]

    def _conf_file(self, path: Path) -> list[ConfigEntry]:
        item = self._parse(Path(path))
        config = item.value
        if any(key.lower() == "config" for key in config):
            top = Section(item, "a file with a 'config' map", ("config", "name"), self.diagnostics)
            config = top.get("config", dict, {})
        return read_entries(config, self.diagnostics)

    def _override(self, text: str) -> list[ConfigEntry]:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals) or re.search(r"[:\s]", key):
            # What follows the key is left out, as it may be a secret.
            at = Location("-c " + re.split(r"[^\w.-]", key)[0])
            self.diagnostics.append(Diagnostic(at, "this is not a setting. Write NAME=VALUE."))
            return []
        at = Location(f"-c {key}")
        try:
            item = parse(value, at, self.diagnostics)
        except FluxError as error:
            self.diagnostics += error.diagnostics
            return []
        if item.value is None and not item.written:
            # The shell turns key="" into key=, and YAML would take key=#top for a comment.
            item = YamlNode(value, at)
        return read_entries({key: item}, self.diagnostics)


def _merged(main: FluxDocument, included: FluxDocument, override: bool) -> FluxDocument:
    """Merge an include into the main file. Definitions keep the order of first appearance."""
    loser, winner = (main, included) if override else (included, main)
    return FluxDocument(
        name=winner.name or loser.name,
        entries=layered(loser.entries, winner.entries),
        components=main.components | included.components | winner.components,
        members=main.members | included.members | winner.members,
        streams=main.streams + included.streams,
        folders=tuple(dict.fromkeys(main.folders + included.folders)),
        ids_missing=main.ids_missing or included.ids_missing,
    )
