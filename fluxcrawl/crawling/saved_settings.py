"""The flux and settings that a crawl folder keeps, so that a later command need not repeat them.

What is given anew overrides what was saved. A flux or settings file that is given again replaces
all that it said before. Of a secret, only the name is saved.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from crawlkit.callbacks.settings import CODE_KEY
from crawlkit.links.canonical import CanonicalSettings
from crawlstore.database import StoreError
from crawlstore.folder import CrawlFolder, FolderSettings, MalformedError, read_json, write_json
from flux import bundle
from flux.catalogue import declarations_of
from flux.errors import Location
from flux.loading import saving
from flux.loading.building import build
from flux.loading.document import ConfigEntry, FluxDocument, entries_of, layered
from flux.loading.filter_files import filter_files
from flux.secret_masking import Secrets
from flux.validation.validator import read_config
from fluxcrawl.errors import UsageError
from topology.settings import Settings, SettingsError

FORMAT_VERSION = 1
FLUX, COMMAND_LINE = "flux", "command line"
# These say where a run writes, and would tie a folder to its place.
_NOT_SAVED = {"crawl.dir", "crawl.writer.name", "urlfrontier.embedded.path"}
_NOT_SAVED |= {CODE_KEY}  # It may hold the values of the user's variables.
# A field named `key`, or a pattern with `token=` in it, only looks like a secret.
_NEVER_SECRET = ("extractors", "filters.", "focus.", "canonical.", "fetchinterval.", "indexer.")
_PUBLIC_HEADER = re.compile(r"\s*(accept[\w-]*|cache-control|dnt|from|referer)\s*=", re.IGNORECASE)
_URL_WITHOUT_LOGIN = re.compile(r"[\w+]+://[\w.:,\[\]-]+(/\w*)?")
_LONGEST_SHOWN = 60


class LostSettingsError(StoreError):
    """The folder's `settings.json` is missing or damaged."""

    def __init__(self, folder: CrawlFolder, state: str) -> None:
        super().__init__(
            f"{folder.settings} is {state}. Give the crawl's flux and settings again, with "
            "`fluxcrawl crawl --reset-settings`."
        )


class SavedSetting(msgspec.Struct, omit_defaults=True):
    """One setting, and where it was given."""

    key: str
    source: str
    """`FLUX`, `COMMAND_LINE` or the path of a settings file."""
    value: Any = None
    secret: bool = False
    by_run: bool = False
    """Whether `run` gave it. The next `run` replaces all such settings."""


class SavedFlux(msgspec.Struct):
    """The user's topology."""

    file: str
    graph: dict[str, Any] | None
    """None for a bundle, and for a graph with a secret among its arguments."""
    embeds_frontier: bool = False


class SavedSettings(msgspec.Struct):
    """The content of `settings.json`."""

    format: int = FORMAT_VERSION
    command: str = "crawl"
    """`crawl` or `run`, whose defaults differ."""
    flux: SavedFlux | None = None
    """None for the standard topology, which then follows the installed release."""
    folders: list[str] = []
    """Where the user's classes and named files may be."""
    settings: list[SavedSetting] = []
    """Later ones override earlier ones."""

    @classmethod
    def read(cls, folder: CrawlFolder) -> "SavedSettings":
        try:
            if saved := read_json(folder.settings, cls, FORMAT_VERSION, "settings"):
                return saved
        except MalformedError:
            raise LostSettingsError(folder, "damaged") from None
        if (manifest := folder.read_manifest()).has_settings:
            raise LostSettingsError(folder, "missing")
        # All that 0.1.0 kept is a phrase such as "scope host, depth 2".
        reach = re.fullmatch(r"scope (\w+), depth (\w+)", manifest.reach)
        settings = []
        if reach and reach[1] != "host":
            settings.append(SavedSetting("crawl.scope", COMMAND_LINE, reach[1]))
        if reach and reach[2].isdecimal():
            settings.append(SavedSetting("crawl.max.depth", COMMAND_LINE, int(reach[2])))
        return cls(settings=settings)

    @classmethod
    def read_or_empty(cls, folder: CrawlFolder) -> "SavedSettings":
        """Like `read`, but lost settings count as none, for a command that can do without them."""
        try:
            return cls.read(folder)
        except LostSettingsError:
            return cls()

    def write(self, folder: CrawlFolder) -> None:
        write_json(folder.settings, self)

    @property
    def in_effect(self) -> dict[str, SavedSetting]:
        return {setting.key.lower(): setting for setting in self.settings}

    @property
    def config(self) -> dict[str, Any]:
        """The values in effect, without the secrets."""
        return {
            setting.key: setting.value for setting in self.in_effect.values() if not setting.secret
        }

    def changes_since(self, before: "SavedSettings") -> Iterator[str]:
        if self.flux and self.flux.graph != (before.flux and before.flux.graph):
            yield f"the topology is now that of {self.flux.file}"
        old, new = before.in_effect, self.in_effect
        for key, setting in (old | new).items():
            was, now = _shown(old.get(key)), _shown(new.get(key))
            if was != now:
                is_long = max(len(was), len(now)) > _LONGEST_SHOWN
                verb = "is new" if key not in old else "is removed" if now == "unset" else "differs"
                yield f"{setting.key} {verb}" if is_long else f"{setting.key}: {was} -> {now}"


class ResumedSettings:
    """Lays what a command was given over what its folder has saved."""

    def __init__(
        self,
        before: SavedSettings,
        given: FluxDocument,
        conf_files: Sequence[Path],
        flux: Path | None,
    ) -> None:
        """`flux` is the file that the command named. Without one, `given` is the standard graph."""
        self._before = before
        self._given, self._flux = given, flux
        self._conf_files = {str(path): str(path.resolve()) for path in conf_files}
        self._new = [
            entry for entry in given.entries if entry.at and entry not in given.own_entries
        ]
        replaced = {*self._conf_files.values(), *([FLUX] if flux else [])}
        overridden = {
            entry.key.lower() for entry in (*self._new, *(given.own_entries if flux else ()))
        }
        self._kept = [
            setting
            for setting in self._before.settings
            if setting.source not in replaced
            and (setting.source == FLUX or setting.key.lower() not in overridden)
        ]

    def document(self, folder: CrawlFolder, defaults: Iterable[ConfigEntry]) -> FluxDocument:
        """The flux to run. Raises `UsageError` if a secret must be given again."""
        self._require_secrets()
        document, saved = self._given, self._before.flux
        own_entries, at = document.own_entries, Location(str(folder.settings))
        if saved and saved.graph and not self._flux:
            graph = saving.document_of(saved.graph, at)
            document = replace(
                graph,
                files=(str(at), *document.files),
                folders=document.folders,
                diagnostics=document.diagnostics,
                embeds_frontier=saved.embeds_frontier,
            )
            own_entries = []
        kept = [
            ConfigEntry(setting.key, setting.value, at)
            for setting in self._kept
            if not setting.secret
        ]
        folders = [*document.folders, *map(Path, self._before.folders)]
        return replace(
            document,
            entries=layered(defaults, own_entries, kept, self._new),
            folders=tuple(dict.fromkeys(folders)),
        )

    def to_save(self, document: FluxDocument, command: str) -> SavedSettings:
        """The settings to save for the next run.

        `document` is the validated result of `document`.
        """
        classes = [type(node.sample) for node in build(document).nodes]
        secrets = Secrets(document, declarations_of(classes))
        placeholders = self._given.placeholders.items()
        substituted = [value for name, value in placeholders if value and secrets.covers(name)]

        def saved(entry: ConfigEntry, source: str) -> SavedSetting:
            if _is_secret(entry, secrets) or _holds_any(entry.value, substituted):
                return SavedSetting(entry.key, source, secret=True, by_run=command == "run")
            return SavedSetting(entry.key, source, entry.value, by_run=command == "run")

        flux, settings = self._before.flux, list(self._kept)
        is_bundle = bool(self._flux and bundle.is_bundle(self._flux))
        if self._flux:
            graph = saving.graph_of(document)
            is_kept = not (is_bundle or secrets.in_graph(graph) or _holds_any(graph, substituted))
            file = str(self._flux.resolve())
            flux = SavedFlux(file, graph if is_kept else None, document.embeds_frontier)
            settings = [saved(entry, FLUX) for entry in self._given.own_entries] + settings
        for entry in self._new:
            source = self._conf_files.get(entry.at.source if entry.at else "", COMMAND_LINE)
            settings.append(saved(entry, source))
        folders = [] if is_bundle else list(document.folders)
        if not all(file.is_absolute() for file in filter_files(document).values()):
            folders.append(Path.cwd())  # A filter file was found here, and not beside a flux.
        return SavedSettings(
            command=command,
            flux=flux,
            folders=[
                str(folder)
                for folder in dict.fromkeys(folders)
                if _is_users(folder, self._given, flux)
            ],
            settings=[setting for setting in settings if setting.key.lower() not in _NOT_SAVED],
        )

    def _require_secrets(self) -> None:
        given = {entry.key.lower() for entry in self._new}
        kept = {setting.key.lower(): setting for setting in self._kept}
        if missing := [
            setting for key, setting in kept.items() if setting.secret and key not in given
        ]:
            raise UsageError(_ask_for(missing))
        saved = self._before.flux
        if saved and not saved.graph and not self._flux:
            raise UsageError(
                "this crawl's flux is a bundle or has a secret in it, so its folder has no copy. "
                f"Give it again: --flux {saved.file}"
            )


def folder_of(document: FluxDocument) -> CrawlFolder:
    try:
        return FolderSettings.read(document.config).folder
    except SettingsError:
        return FolderSettings().folder  # Validation is about to say what is wrong.


def read_folder_config(
    folder: CrawlFolder | None,
    conf_files: Sequence[Path],
    overrides: Sequence[str],
    settings_classes: Iterable[type[Settings]],
) -> dict[str, Any]:
    """Checked settings for a command that works on a folder: those given, over those saved."""
    saved = SavedSettings.read_or_empty(folder).config if folder else {}
    given = read_config(conf_files, overrides, settings_classes)
    return {
        entry.key: entry.value
        for entry in layered(entries_of(saved, None), entries_of(given, None))
    }


def _is_users(folder: Path, given: FluxDocument, flux: SavedFlux | None) -> bool:
    """Whether a folder is the user's. That of the standard flux moves with the installation."""
    return bool(flux) or folder != given.folders[0]


def _ask_for(missing: Collection[SavedSetting]) -> str:
    names = " and ".join(setting.key for setting in missing)
    ways = dict.fromkeys(
        f"-c {setting.key}=..."
        if setting.source in (FLUX, COMMAND_LINE)
        else f"--conf {setting.source}"
        for setting in missing
    )
    return (
        f"this crawl needs {names} again, since a folder keeps no secrets. Add {' '.join(ways)} "
        f"(or -c {next(iter(missing)).key}=null to go on without)."
    )


def _is_secret(entry: ConfigEntry, secrets: Secrets) -> bool:
    key, value = entry.key.lower(), entry.value
    if "webhook" in key and "://" in str(value):  # Its address is all that a caller needs.
        return True
    if key.startswith(_NEVER_SECRET) or value == "" or not secrets.hides_any(key, value):
        return False
    if key == "http.custom.headers":
        headers = value if isinstance(value, list) else [value]
        return not all(_PUBLIC_HEADER.match(str(header)) for header in headers)
    # The address of a store or a proxy is declared secret only for the login that it may hold.
    is_address = key.endswith(
        ("mongodb.url", "redis.url", ".proxy")
    ) and _URL_WITHOUT_LOGIN.fullmatch(str(value))
    return not is_address


def _holds_any(value: Any, secrets: list[str]) -> bool:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return any(_holds_any(part, secrets) for part in parts)
    return any(secret in str(value) for secret in secrets)


def _shown(setting: SavedSetting | None) -> str:
    if setting is None or (setting.value is None and not setting.secret):
        return "unset"
    return "a secret" if setting.secret else json.dumps(setting.value, ensure_ascii=False)


def canonical_settings(folder: CrawlFolder) -> CanonicalSettings:
    """The rules by which a folder's URLs are spelled."""
    return CanonicalSettings.read(SavedSettings.read_or_empty(folder).config)
