"""Makes the new project's files from a StormCrawler flux file, and writes them."""

import filecmp
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from flux import catalogue
from flux.errors import Diagnostic, FluxError, Location, error_at, in_file_order
from flux.migration import data_files
from flux.migration.components import replace_components
from flux.migration.draft import Draft
from flux.migration.java_sources import JavaProject
from flux.migration.settings import migrate_settings
from flux.reading import read_flux
from flux.secret_masking import Secrets


def migrate(
    flux_file: Path,
    conf_files: Sequence[Path] = (),
    overrides: Sequence[str] = (),
    properties: Path | None = None,
) -> Draft:
    """The new project, which holds the flux file under its old name. Raises `FluxError`."""
    java = JavaProject(flux_file)
    original = read_flux(
        flux_file,
        conf_files=conf_files,
        overrides=overrides,
        properties=properties,
        default_properties=java.properties(),
    )
    if errors := [diagnostic for diagnostic in original.diagnostics if not diagnostic.warning]:
        raise FluxError(*Secrets(original, catalogue.stock_declarations()).scrub(errors))
    if not original.members:
        raise error_at(Location(str(flux_file)), "there is no spout or bolt. Name the flux file.")
    draft = Draft(original, java)
    if original.placeholders:
        filled = ", ".join(f"${{{name}}}" for name in original.placeholders)
        draft.changed("", f"filled in: {filled}.")
    draft.changes += (
        Diagnostic(warning.at, warning.message)
        for warning in original.diagnostics
        if not warning.message.startswith("${")  # What is left unfilled is reported later.
    )
    replace_components(draft)
    data_files.copy_filter_files(draft)
    data_files.copy_seeds(draft)
    data_files.move_warc_input(draft)
    data_files.move_warc_output(draft)
    migrate_settings(draft)
    draft.files[flux_file.name] = _flux_text(draft)
    draft.changes = in_file_order(draft.changes, original.files)
    draft.to_do = in_file_order(draft.to_do, original.files)
    return draft


def write(draft: Draft, folder: Path) -> None:
    """Write all files or, if that would overwrite someone's work, none. Raises `FluxError`."""
    new = {name: content for name, content in draft.files.items() if not (folder / name).exists()}
    for name, content in draft.files.items():
        if (
            name not in new
            and content != data_files.NO_SEEDS
            and not _holds(folder / name, content)
        ):
            message = "this file exists, with other content. Remove it, or choose another folder."
            raise error_at(Location(str(folder / name)), message)
    for name, content in new.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.touch(0o600 | content.stat().st_mode & 0o066)
            shutil.copyfile(content, path)
        else:
            is_flux = name == Path(draft.original.files[0]).name
            path.touch(0o600 if is_flux and _has_secrets(draft) else 0o666)
            path.write_text(content, encoding="utf-8")


def _has_secrets(draft: Draft) -> bool:
    secrets = Secrets(draft.original, catalogue.stock_declarations())
    return secrets.hides_any("", [draft.config, draft.original.placeholders]) or secrets.in_graph(
        draft.graph
    )


def _holds(path: Path, content: str | Path) -> bool:
    if isinstance(content, Path):
        return filecmp.cmp(path, content, shallow=False)
    return path.is_file() and path.read_bytes() == content.encode()


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Unquoted, a placeholder's value could be taken for a number or a list.
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if "${" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _flux_text(draft: Draft) -> str:
    def dumped(value: Any, **style: Any) -> str:
        return str(yaml.dump(value, None, _Dumper, sort_keys=False, allow_unicode=True, **style))

    graph = draft.graph
    sections = {"name": graph["name"], "config": draft.config}
    sections |= {key: graph[key] for key in ("components", "spouts", "bolts")}
    parts = [dumped({key: value}, width=1000) for key, value in sections.items() if value]
    lines = []
    for stream in graph["streams"]:
        grouping = {
            k: v for k, v in stream["grouping"].items() if (k, v) != ("streamId", "default")
        }
        lines.append(
            "  - " + dumped(stream | {"grouping": grouping}, default_flow_style=True, width=1000)
        )
    return "\n".join([*parts, "streams:\n" + "".join(lines)])
